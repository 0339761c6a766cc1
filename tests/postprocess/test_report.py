import csv
import json
from dataclasses import replace

import pytest
from matplotlib.figure import Figure
from rich.console import Console

from eddywall.postprocess.report import style
from eddywall.postprocess.report.build import build_report
from eddywall.postprocess.statistics import write_statistics

NAMES = ["<b>a&b", "$x_$ [red]", "_early"]
FIGURES = {"history", "mean_velocity", "rms", "shear_stress", "spectra_x", "spectra_z", "slices", "gates"}


def save_run(folder, statistics):
    folder.mkdir(parents=True, exist_ok=True)
    write_statistics(folder / "statistics.h5", statistics)
    return folder


@pytest.fixture(scope="module")
def report(model, tmp_path_factory):
    """A scored run, one at another Reynolds number, and one that never averaged."""
    root = tmp_path_factory.mktemp("runs")
    good = model.run()
    good = replace(good, batches=[replace(b, wall_shear_stress=1.03 * b.wall_shear_stress) for b in good.batches])
    runs = [good, model.run(viscosity=1e-3, batches=1, gates=None), model.run(batches=0, slice=None, gates=None)]
    folders = [save_run(root / name, run) for name, run in zip(NAMES, runs, strict=True)]
    return build_report(folders, model.write_files(root / "reference"))


@pytest.fixture(scope="module")
def page(report):
    return report.write()


def test_the_dictionary_is_strict_json_with_the_same_keys_for_every_run(report):
    scored, elsewhere, early = json.loads(json.dumps(report.as_dict(), allow_nan=False))["runs"]
    assert scored["scores"]["skin_friction"] == pytest.approx({"value": 0.03, "error": 0}, abs=1e-6)
    assert scored["fitted"] is False
    assert elsewhere["scores"] == early["scores"] == dict.fromkeys(scored["scores"])
    assert elsewhere["flow"]["re_bulk"] == {"value": pytest.approx(1000), "error": None}


def test_the_terminal_shows_names_as_they_are(report):
    console = Console(width=100)
    with console.capture() as capture:
        console.print(report.table())
    for text in [*NAMES, "+3.00 ± 0.00", "held out", "withheld", "another Reynolds number"]:
        assert text in capture.get()


def test_the_page_is_self_contained_and_escaped(page):
    html = page.read_text(encoding="utf-8")
    assert "&lt;b&gt;a&amp;b" in html
    assert "<b>" not in html
    assert html.count("src=") == html.count('src="data:image/png;base64,') == len(FIGURES)
    assert "href=" not in html


def test_figures_and_csv_lie_beside_the_page(page):
    assert {path.name for path in (page.parent / "figures").iterdir()} == {
        f"{name}.{kind}" for name in FIGURES for kind in ("pdf", "png")
    }
    rows = list(csv.DictReader((page.parent / "scores.csv").read_text(encoding="utf-8").splitlines()))
    assert [row["name"] for row in rows] == NAMES
    assert float(rows[0]["score_skin_friction"]) == pytest.approx(0.03, abs=1e-6)
    assert rows[1]["score_skin_friction"] == ""


def test_legends_show_names_as_they_are():
    figure = Figure(layout="constrained")
    style.add_legend(figure, [(name, {}) for name in NAMES])
    figure.draw_without_rendering()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == NAMES


def test_a_new_report_removes_figures_that_it_no_longer_has(model, tmp_path):
    save_run(tmp_path, model.run(batches=0, slice=None, gates=None))
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "rms.png").touch()
    build_report([tmp_path]).write()
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {"history"}


def test_runs_in_folders_of_one_name_are_told_apart(model, tmp_path):
    folders = [save_run(tmp_path / parent / "run", model.run(batches=0)) for parent in "ab"]
    assert [run.name for run in build_report(folders).runs] == ["a/run", "b/run"]


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"it has no statistics\.h5"):
        build_report([tmp_path])
