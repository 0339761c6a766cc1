"""Cases, recipes, the run driver and the command line."""

from pathlib import Path

CASES = Path(__file__).parent / "cases"
RECIPES = Path(__file__).parent / "recipes"
