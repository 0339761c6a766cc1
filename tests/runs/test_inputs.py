"""Case files and `--set`: what is accepted, and how the rest is refused."""

import re
from pathlib import Path

import pytest

from eddywall.closure.catalogue import SHIPPED
from eddywall.runs import CASES
from eddywall.runs.schema import Case, load_case
from eddywall.runs.settings import dotted_keys, shipped_names

BAD_OVERRIDES = [
    ("time.ned=3", "time.ned: unknown key (did you mean time.end?)"),
    ("tmie.end=3", "tmie: unknown key (did you mean time?)"),
    ("re_tau=180", "re_tau: unknown key (did you mean flow.re_tau?)"),
    ("time.end", "--set takes KEY=VALUE"),
    ("time.end=", "--set takes KEY=VALUE"),
    ("=3", "--set takes KEY=VALUE"),
    ("time.end.x=3", "time.end.x: end is a value"),
    ("time=3", "time: should be a table"),
    ("time.end=0", "time.end: should be greater than 0"),
    ("time.end=inf", "time.end: should be a finite number"),
    ("time.end=true", "time.end: should be a valid number"),
    ("time.end=soon", "time.end: should be a valid number, not 'soon'"),
    ("time.dt=nan", "time.dt: should be a finite number"),
    ("time.dt=-0.1", "time.dt: should be greater than 0"),
    ("time.dt=1e-300", "time.dt is too small"),
    ("time.cfl=0", "time.cfl: should be greater than"),
    ("time.average_from=-1", "time.average_from: should be greater than or equal to 0"),
    ("flow.re_bulk=-5", "flow.re_bulk: should be greater than"),
    ("flow.re_bulk=100 flow.re_tau=180", "give either flow.re_bulk"),
    ("flow.re_tau=1e300", "flow.re_tau: should be less than"),
    ("flow.box=[1]", "flow.box: should be [Lx, Lz]"),
    ("flow.box=[1,0]", "flow.box[1]: should be greater than"),
    ("flow.box=[1,2", "flow.box: [1,2 is not a valid TOML value"),
    ("grid.modes=32", "grid.modes: should be [nx, ny, nz]"),
    ("grid.modes=[9,16,8]", "grid.modes: nx and nz must be even"),
    ("grid.modes=[8,16,2]", "grid.modes: nx and nz must be even and at least 4"),
    ("grid.modes=[8,7,8]", "ny at least 8"),
    ("grid.modes=[8,16.5,8]", "grid.modes[1]: should be a valid integer"),
    ("grid.modes=[65536,1024,65536]", "grid.modes: [65536, 1024, 65536] needs about"),
    ("grid.modes=[4,1000000,4]", "GB of memory"),
    ("solver.backend=fortran", "solver.backend: should be 'torch', 'dedalus' or 'penalized'"),
    ("solver.precision=float16", "solver.precision: should be 'float32' or 'float64'"),
    ("solver.backend=dedalus solver.precision=float32", "needs solver.precision = float64"),
    ("solver.device=tpu", "solver.device: should be"),
    ("closure.model=smagorinksy", "closure.model: 'smagorinksy' is neither a file nor one of"),
    ("closure.model=a[/b]", "closure.model: 'a[/b]' is neither"),
    ("closure.model=3", "closure.model: should be a valid string"),
    ("output.checkpoint_every=0", "output.checkpoint_every: should be greater than 0"),
    ("seed=-1", "seed: should be greater than or equal to 0"),
    ("seed=1.5", "seed: should be a valid integer"),
]


def assert_refused(result, cause):
    assert result.returncode == 1
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(("overrides", "cause"), BAD_OVERRIDES)
def test_bad_override_is_refused_before_any_work(run, tmp_path, overrides, cause):
    assert_refused(run(tmp_path / "out", *overrides.split(), check=False), cause)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "flow.box: missing; grid.modes: missing; time.end: missing"),
        (b"[flow\n", "is not valid TOML"),
        (b"seed = 1\nseed = 2\n", "is not valid TOML"),
        ("seed = 1".encode("utf-16"), "is not UTF-8 text"),
        (b"[flow]\nbox = [1, 1]\n", "give either flow.re_bulk"),
        (b"closure = 'wale'\n", "closure: should be a table"),
        (None, "is neither a file nor one of corrected180, demo"),
    ],
)
def test_bad_file_is_refused(run, case_file, tmp_path, contents, cause):
    case_file.unlink() if contents is None else case_file.write_bytes(contents)
    assert_refused(run(tmp_path / "out", check=False), cause)


def test_damaged_closure_file_is_refused(run, tmp_path):
    weights = tmp_path / "cut.safetensors"
    weights.write_bytes(SHIPPED["pou-mor"].read_bytes()[:-100])
    assert_refused(run(tmp_path / "out", f"closure.model={weights}", check=False), f"closure.model: {weights}")


def test_a_file_is_no_output_folder(run, case_file):
    assert_refused(run(case_file, check=False), "--out: cannot write in the folder")


def test_byte_order_mark_and_crlf_change_nothing(case_file, tmp_path):
    saved_on_windows = tmp_path / "windows.toml"
    saved_on_windows.write_text(case_file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_case(saved_on_windows) == load_case(case_file)


def test_setting_one_drive_replaces_the_other(case_file):
    flow = load_case(case_file, ["flow.re_tau=180"]).flow
    assert (flow.re_tau, flow.re_bulk) == (180, None)
    case_file.write_text(case_file.read_text().replace("re_bulk", "re_tau"))
    flow = load_case(case_file, ["flow.re_bulk = 3000"]).flow
    assert (flow.re_tau, flow.re_bulk) == (None, 3000)


def test_precision_follows_the_back_end():
    assert load_case("les1000").solver.precision == "float32"
    assert load_case("les1000", ["solver.backend=dedalus"]).solver.precision == "float64"


def test_closure_path_starts_from_the_file_that_names_it(case_file):
    case_file.write_text(case_file.read_text().replace("smagorinsky", "weights/mine.safetensors"))
    assert load_case(case_file).closure.model == str(case_file.parent / "weights/mine.safetensors")
    assert load_case(case_file, ["closure.model=other.safetensors"]).closure.model == "other.safetensors"


@pytest.mark.parametrize("name", shipped_names(CASES))
def test_shipped_case_is_listed_and_can_be_copied(eddywall, tmp_path, name):
    assert name in eddywall("cases").stdout
    (tmp_path / "copy.toml").write_text(eddywall("cases", name).stdout)
    case = load_case(tmp_path / "copy.toml")
    assert case == load_case(name)
    assert case.average_from < case.time.end


def test_manual_lists_every_key_and_no_other():
    keys = set(dotted_keys(Case))
    leaves = {key for key in keys if not any(other.startswith(f"{key}.") for other in keys)}
    pages = [(Path(__file__).parents[2] / "docs" / name).read_text() for name in ("cases.md", "penalized.md")]
    sections = [page.split("## Keys")[1].split("\n## ")[0] for page in pages]
    assert set(re.findall(r"^\| `([\w.]+)` \|", "".join(sections), re.MULTILINE)) == leaves
