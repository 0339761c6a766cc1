import shutil

import numpy as np
import pytest

from eddywall.postprocess.references import ReferenceDataError, load_reference
from eddywall.postprocess.references.catalogue import KNOWN_FLOWS, nearest_flow


@pytest.mark.parametrize(
    ("name", "re_bulk", "peak_u_rms"),
    [
        ("jhtdb", 19999, 2.84),
        ("mkm180", 2793, 2.66),
        ("mkm395", 6882, 2.74),
        ("mkm590", 10954, 2.77),
        ("lm550", 10000, 2.77),
        ("lm1000", 20000, None),
        ("lm5200", 125000, 3.02),
        ("jimenez550", 10061, 2.76),
    ],
)
def test_published_sets(reference_data, name, re_bulk, peak_u_rms):
    reference = load_reference(name)
    assert reference.re_bulk == pytest.approx(re_bulk, abs=1)
    assert (0 if reference.spectra is None else len(reference.spectra.heights)) == KNOWN_FLOWS[name].spectra_heights
    if peak_u_rms is None:
        assert reference.variances is None
    else:
        assert np.sqrt(reference.variances[0].max()) == pytest.approx(peak_u_rms, abs=0.01)
        assert -1 < reference.uv.min() < -0.7


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("jhtdb", "jhtdb"),
        ("jhtdb/spectra-kz-yplus-99.75.txt", "jhtdb"),
        ("mkm1999/chan395/chan395.xspec.80", "mkm395"),
        ("lee_moser2015/LM_Channel_0550_vel_fluc_prof.dat", "lm550"),
        ("jimenez", "jimenez550"),
    ],
)
def test_a_folder_or_any_file_gives_the_whole_set(reference_data, path, name):
    by_path, by_name = load_reference(reference_data / path), load_reference(name)
    assert by_path.credit == by_name.credit
    np.testing.assert_array_equal(by_path.variances, by_name.variances)
    assert (by_path.spectra is None) == (by_name.spectra is None)


def test_a_known_set_with_heights_or_rows_missing_is_refused(reference_data, tmp_path, monkeypatch):
    folder = shutil.copytree(reference_data / "jhtdb", tmp_path / "jhtdb", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    monkeypatch.setenv("EDDYWALL_DATA", str(tmp_path))
    for path in folder.glob("*99.75*"):
        path.unlink()
    with pytest.raises(ReferenceDataError, match="4 of 5 heights"):
        load_reference("jhtdb")
    profiles = folder / "profiles.txt"
    profiles.write_text("\n".join(profiles.read_text().splitlines()[:-1]))
    with pytest.raises(ReferenceDataError, match="rows are missing"):
        load_reference(profiles)


def test_a_set_reads_back(model, tmp_path):
    reference, expected = load_reference(model.write_files(tmp_path)), model.reference()
    assert reference.re_bulk == pytest.approx(expected.re_bulk, rel=1e-6)
    np.testing.assert_allclose(reference.spectra.heights, expected.spectra.heights)
    np.testing.assert_allclose(reference.spectra.z, expected.spectra.z, rtol=1e-7)


HALF = 1 - np.cos(np.linspace(0, np.pi / 2, 65))
FULL = 1 - np.cos(np.linspace(0, np.pi, 128))


def table(model, names="y/h y+ U+ uu+ vv+ ww+", *, position=HALF, separator=" ", **overrides):
    d = np.minimum(position, 2 - position)
    uu, vv, ww = model.variances(d)
    columns = {"y/h": position, "y": position - 1, "y+": position * model.re_tau, "yplus": d * model.re_tau}
    columns |= {"U+": model.mean_u(d), "uu+": uu, "vv+": vv, "ww+": ww}
    columns |= {"u_rms": uu**0.5, "v_rms": vv**0.5, "w_rms": ww**0.5, **overrides}
    rows = zip(*(columns[name] for name in names.split()), strict=True)
    return "\n".join([separator.join(names.split()), *(separator.join(f"{x:.9e}" for x in row) for row in rows)])


def edit_line(text, index, edit):
    lines = text.split("\n")
    lines[index] = edit(lines[index])
    return "\n".join(lines)


SAVED_FORMS = {
    "clean": table,
    "windows": lambda m: "\ufeff" + table(m).replace("\n", "\r\n"),
    "blank lines": lambda m: "\n" + table(m).replace("\n", "\n\n"),
    "notes": lambda m: "Saved 3 May 2020, y+ and U+ checked\n2020\n" + table(m) + "\nend of data\n# 1 2 3",
    "commas": lambda m: table(m, separator=", "),
    "quoted": lambda m: '"' + table(m, separator='","').replace("\n", '"\n"') + '"',
    "semicolons and decimal commas": lambda m: "Title;;\n" + table(m, separator=";").replace(".", ",") + "\n;;;;;",
    "other column order": lambda m: table(m, "ww+ U+ vv+ y+ uu+ y/h"),
    "rms": lambda m: table(m, "y/h y+ U+ u_rms v_rms w_rms"),
    "centre first": lambda m: table(m, position=HALF[::-1]),
    "no wall row": lambda m: table(m, position=HALF[1:]),
    "no centre row": lambda m: table(m, position=FULL[:64]),
    "y+ alone": lambda m: table(m, "y+ U+ uu+ vv+ ww+"),
    "full": lambda m: table(m, position=FULL),
    "full, y+ alone": lambda m: table(m, "y+ U+ uu+ vv+ ww+", position=FULL),
    "full about the centre": lambda m: table(m, "y yplus U+ uu+ vv+ ww+", position=FULL),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(model, tmp_path, form):
    (tmp_path / "mine.csv").write_bytes(SAVED_FORMS[form](model).encode())
    reference = load_reference(tmp_path / "mine.csv")
    assert reference.re_tau == pytest.approx(model.re_tau, rel=1e-8)
    assert reference.bulk_velocity == pytest.approx(model.bulk_velocity, rel=1e-6)
    np.testing.assert_allclose(reference.mean_u, model.mean_u(reference.wall_distance), atol=1e-5)
    np.testing.assert_allclose(reference.variances, model.variances(reference.wall_distance), atol=1e-5)


BAD_FORMS = {
    "names the columns": lambda m: table(m).split("\n", 1)[1],
    "only 0 rows": lambda m: "y+ U+",
    r"no column is named y\+": lambda m: table(m, "y/h U+"),
    "no column is named ww": lambda m: table(m, "y/h y+ U+ uu+ vv+"),
    "one quantity twice": lambda m: table(m, "y/h y+ U+ U+"),
    "line 11 has 5 columns": lambda m: edit_line(table(m), 10, lambda line: line.rsplit(" ", 1)[0]),
    "line 11 has 'nan' for y": lambda m: edit_line(table(m), 10, lambda line: "nan " + line.split(" ", 1)[1]),
    "same wall distance": lambda m: edit_line(table(m), 10, lambda line: f"{line}\n{line}"),
    "neither the centre nor a wall": lambda m: table(m, position=HALF[:50]),
    "rows are missing": lambda m: table(m, "y+ U+", position=HALF[:50]),
    "above the viscous sublayer": lambda m: table(m, position=HALF[20:]),
    "not proportional": lambda m: table(m, **{"y/h": 1 - HALF}),
    "U is not in wall units": lambda m: table(m, **{"U+": m.mean_u(HALF) / 20}),
    "variances are not in wall units": lambda m: table(m, **{"uu+": m.variances(HALF)[0] ** 0.5}),
}


@pytest.mark.parametrize("message", BAD_FORMS)
def test_a_bad_file_is_refused_with_its_cause(model, tmp_path, message):
    (tmp_path / "mine.csv").write_text(BAD_FORMS[message](model))
    with pytest.raises(ReferenceDataError, match=rf"mine\.csv: .*{message}"):
        load_reference(tmp_path / "mine.csv")


def test_an_incomplete_set_is_refused(model, tmp_path):
    spectrum = model.write_files(tmp_path) / "model.zspec.100"
    spectrum.write_text("\n".join(spectrum.read_text().splitlines()[:-20]))
    with pytest.raises(ReferenceDataError, match=r"zspec\.100: expected 200"):
        load_reference(tmp_path)
    shutil.copy(tmp_path / "model.zspec.30", spectrum)
    with pytest.raises(ReferenceDataError, match=r"z spectrum at the same height, y\+ = 100, is missing"):
        load_reference(tmp_path)
    (tmp_path / "model.means").unlink()
    with pytest.raises(FileNotFoundError, match=r"model\.means"):
        load_reference(spectrum)


def test_missing_and_ambiguous_references(model, tmp_path, no_reference_data):
    with pytest.raises(FileNotFoundError, match="eddywall data download"):
        load_reference("jhtdb")
    with pytest.raises(FileNotFoundError, match="neither a path nor one of jhtdb, mkm180"):
        load_reference("mkm181")
    model.write_files(tmp_path / "a")
    model.write_files(tmp_path / "b")
    with pytest.raises(ReferenceDataError, match="several references"):
        load_reference(tmp_path)


@pytest.mark.parametrize(
    ("re_bulk", "name"), [(20000, "jhtdb"), (2800, "mkm180"), (10000, "lm550"), (10060, "jimenez550"), (1e6, "lm5200")]
)
def test_the_nearest_flow(no_reference_data, re_bulk, name):
    assert nearest_flow(re_bulk).name == name
