"""Imports run one way."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "solver": ("eddywall.closure", "eddywall.postprocess", "eddywall.runs"),
    "closure": ("eddywall.runs", "dedalus"),
    "postprocess": ("eddywall.solver", "eddywall.closure", "eddywall.runs", "mpi4py", "dedalus"),
    "runs": ("dedalus",),
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_folder_imports_only_those_below_it(folder):
    imports = {(path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imported(path)}
    assert imports
    assert [each for each in imports if each[1].startswith(FORBIDDEN[folder])] == []
