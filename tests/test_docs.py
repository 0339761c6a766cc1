"""The manual keeps up with the product."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from eddywall.postprocess.files import sha256
from eddywall.postprocess.statistics import read_statistics
from eddywall.runs.recipe import Recipe
from eddywall.runs.settings import dotted_keys

ROOT = Path(__file__).parents[1]
SHORT_TRAINING = [f"training.{key}=2" for key in ("iterations", "window", "spin_up", "check_steps")]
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


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_examples(page, count=None):
    names = {}
    for example in examples(page)[:count]:
        exec(example, names)
    return names


def test_the_periodic_example_runs():
    assert run_examples("penalized.md")["start"].grad.abs().max() > 0


def test_the_examples_of_stepping_and_differentiating_run():
    names = run_examples("python.md", 2)
    assert names["u"].shape == (32, 16, 16)
    assert names["u"].mean((1, 2)) @ names["simulation"].grid.weights == pytest.approx(1)
    assert names["start"].grad.abs().max() > 0
    assert any(each.grad.abs().max() > 0 for each in names["simulation"].closure.parameters())


def test_the_example_closure_trains_and_runs_on_two_ranks(mpirun, reference_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    closure, training, running = examples("python.md")[2:]
    Path("mine.py").write_text(closure)
    Path("mine.toml").write_text(*re.findall(r"```toml\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL))
    exec(training.replace('"mine.safetensors"', f'"mine.safetensors", {SHORT_TRAINING}'), {})
    mpirun(2, sys.executable, "-c", running.replace('"time.end=300"', '"time.end=1", "time.average_from=0"'))

    statistics = read_statistics("out/mine/statistics.h5")
    assert statistics.provenance.closure_sha256 == sha256(Path("mine.safetensors"))
    assert [each.name for each in statistics.provenance.fitted_references] == ["mkm180"]
    assert statistics.batches[-1].subgrid_stress[3, 4] < 0


def test_the_tutorial_runs(reference_data, tmp_path):
    """But for its times, which are cut short."""
    script = "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    script = re.sub(
        r"(time\.end|average_from|snapshot_every)=(\d+)", lambda key: f"{key[1]}={int(key[2]) / 400}", script
    )
    subprocess.run(["bash", "-euc", script], cwd=tmp_path, stdin=subprocess.DEVNULL, check=True, timeout=300)
    assert "vreman" in (tmp_path / "out/comparison/report.html").read_text()
    assert (tmp_path / "out/fine/fields/velocity.xdmf").is_file()

    with contextlib.chdir(tmp_path):
        assert run_examples("formats.md")["second_half"].duration > 0
        assert run_examples("scores.md")["report"].runs
    assert (tmp_path / "out/paper/figures/rms.pdf").is_file()
