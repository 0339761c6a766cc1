"""The manual keeps up with the product."""

import re
from pathlib import Path

import pytest

from eddywall.runs.recipe import Recipe
from eddywall.runs.settings import dotted_keys

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_recipe_key_is_documented():
    manual = (ROOT / "docs/training.md").read_text() + (ROOT / "docs/data.md").read_text()
    assert [key for key in dotted_keys(Recipe) if not re.search(rf"[`.]{key.rpartition('.')[2]}\b", manual)] == []


def run_example(page):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    names = {}
    exec(example, names)
    return names


def test_the_periodic_example_runs():
    assert run_example("penalized.md")["start"].grad.abs().max() > 0


def test_the_closure_example_runs():
    shear_stress = run_example("closures.md")["simulation"].mean_stress[3]
    assert shear_stress[3] < 0 < shear_stress[-4]
