import subprocess
import sys
from dataclasses import asdict, replace

import h5py
import numpy as np
import pytest

from eddywall.postprocess.statistics import (
    Averages,
    FittedReference,
    Gates,
    Provenance,
    StatisticsError,
    pool,
    read_statistics,
    write_statistics,
)


def measure(u):
    """Average samples u[time, y, x] directly."""
    mean = u.mean(axis=(0, 2))
    energy = np.mean(np.abs(np.fft.rfft(u - mean[:, None], norm="forward")) ** 2, axis=0) * [1, 2, 2]
    zero, spectrum = 0 * mean, np.stack([energy, 0 * energy, 0 * energy])
    return Averages(
        duration=len(u),
        bulk_velocity=u.mean(),
        wall_shear_stress=mean[0],
        mean_u=mean,
        mean_shear=zero,
        uu=u.var(axis=(0, 2)),
        vv=zero,
        ww=zero,
        uv=zero,
        subgrid_stress=np.stack([mean] * 6),
        spectrum_x=spectrum,
        spectrum_z=spectrum,
    )


def test_pooling_unequal_batches_equals_one_long_average():
    u = np.random.default_rng(0).normal(size=(20, 4, 5)) + np.arange(20)[:, None, None]
    pooled = pool([measure(part) for part in np.split(u, [3, 11])])
    for name, expected in asdict(measure(u)).items():
        np.testing.assert_allclose(getattr(pooled, name), expected, rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("changes", [{}, {"batches": 1}, {"batches": 0, "slice": None, "gates": None}])
def test_a_file_gives_back_what_was_written(model, tmp_path, changes):
    provenance = Provenance(
        case="{}",
        version="1",
        closure="é",
        closure_sha256="ab",
        fitted_references=[FittedReference("jhtdb", 999.35)],
        warnings=["beware"],
    )
    statistics = model.run(provenance=provenance, **changes)
    write_statistics(tmp_path / "s.h5", statistics)
    np.testing.assert_equal(asdict(read_statistics(tmp_path / "s.h5")), asdict(statistics))


def test_the_root_holds_the_pooled_average_with_named_coordinates(model, tmp_path):
    statistics = model.run()
    write_statistics(tmp_path / "s.h5", statistics)
    average = statistics.batches[0]
    with h5py.File(tmp_path / "s.h5") as file:
        for name in ("mean_u", "uu", "vv", "ww", "uv"):
            np.testing.assert_allclose(file[name], getattr(average, name), atol=1e-15)
        assert file.attrs["viscosity"] == statistics.viscosity
        assert file.attrs["bulk_velocity"] == pytest.approx(1)
        assert file.attrs["wall_shear_stress"] == pytest.approx(average.wall_shear_stress)
        assert [axis[0].name for axis in file["spectrum_z"].dims] == ["/component", "/y", "/kz"]


def test_xarray_names_the_coordinates(model, tmp_path):
    xarray = pytest.importorskip("xarray")
    pytest.importorskip("h5netcdf")
    write_statistics(tmp_path / "s.h5", model.run())
    with (
        xarray.open_dataset(tmp_path / "s.h5") as root,
        xarray.open_dataset(tmp_path / "s.h5", group="batches") as parts,
    ):
        np.testing.assert_allclose(root.spectrum_x.sel(component="v").sum("kx"), root.vv)
        assert parts.subgrid_stress.dims == ("batch", "stress_component", "y")


def test_a_failed_write_leaves_the_earlier_file(model, tmp_path):
    write_statistics(tmp_path / "s.h5", model.run())
    with pytest.raises(TypeError):
        write_statistics(tmp_path / "s.h5", model.run(batches=2, viscosity=object()))
    assert len(read_statistics(tmp_path / "s.h5").batches) == 8
    assert [path.name for path in tmp_path.iterdir()] == ["s.h5"]


REWRITE_WITH_LITTLE_ROOM = """
import resource, sys
from eddywall.postprocess.statistics import read_statistics, write_statistics

resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
try:
    write_statistics(sys.argv[1], read_statistics(sys.argv[1]))
except OSError as error:
    print(error)
"""


def test_running_out_of_room_is_an_error_and_not_a_crash(model, tmp_path):
    write_statistics(tmp_path / "s.h5", model.run())
    command = [sys.executable, "-c", REWRITE_WITH_LITTLE_ROOM, tmp_path / "s.h5"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("cannot write")
    assert len(read_statistics(tmp_path / "s.h5").batches) == 8
    assert [path.name for path in tmp_path.iterdir()] == ["s.h5"]


def set_attribute(name, value):
    def change(path):
        with h5py.File(path, "r+") as file:
            file.attrs[name] = value

    return change


def flip_a_bit(path):
    with h5py.File(path) as file:
        offset = file["batches/uu"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 20] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (set_attribute("format", "other"), "not a statistics file"),
        (set_attribute("format_version", 2), "version 2 is newer"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: path.write_text("<html>"), "damaged"),
        (flip_a_bit, "damaged"),
    ],
)
def test_a_bad_file_is_refused(model, tmp_path, damage, message):
    write_statistics(tmp_path / "s.h5", model.run())
    damage(tmp_path / "s.h5")
    with pytest.raises(StatisticsError, match=message):
        read_statistics(tmp_path / "s.h5")


def test_inconsistent_statistics_are_refused(model):
    statistics = model.run()
    with pytest.raises(StatisticsError, match="y must ascend"):
        replace(statistics, y=statistics.y[::-1])
    with pytest.raises(StatisticsError, match="spectrum_x has the shape"):
        replace(statistics, kx=np.arange(5.0))
    with pytest.raises(StatisticsError, match="weights has the shape"):
        replace(statistics, gates=Gates(names=["one"], weights=statistics.gates.weights))


def test_scoring_loads_no_heavy_library():
    code = "import sys, eddywall.postprocess.report.build; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"matplotlib", "torch", "dedalus", "pooch"} & set(loaded)
