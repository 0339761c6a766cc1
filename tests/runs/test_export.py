"""`eddywall export`, as other tools read it."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray

from eddywall.postprocess.statistics import read_statistics


@pytest.fixture
def exported(run, eddywall, tmp_path, monkeypatch):
    monkeypatch.setattr("eddywall.runs.export.POINTS_AT_A_TIME", 500)
    run(tmp_path, "time.end=1", "output.snapshot_every=0.25", "closure.model=pou-mor")
    eddywall("export", tmp_path)
    return tmp_path / "fields", read_statistics(tmp_path / "statistics.h5")


def test_xarray_reads_the_field_that_the_walls_see(exported):
    folder, statistics = exported
    with xarray.open_dataset(folder / "snapshot-0000000002.h5", engine="h5netcdf") as data:
        np.testing.assert_allclose(data.velocity.sel(z=0, component="u").T, statistics.slice.u_xy, atol=1e-12)
        np.testing.assert_allclose(data.x, statistics.slice.x)
        np.testing.assert_allclose(data.y, statistics.y)
        assert (data.time, data.closure_sha256) == (1, statistics.provenance.closure_sha256)
        assert json.loads(data.case) == json.loads(statistics.provenance.case)
    times = ElementTree.parse(folder / "velocity.xdmf").iter("Time")
    assert [float(each.get("Value")) for each in times] == [0.5, 0.75, 1]


def test_vtk_reads_the_index(exported):
    reader = pytest.importorskip("vtkmodules.vtkIOXdmf2").vtkXdmfReader()
    folder, statistics = exported
    reader.SetFileName(str(folder / "velocity.xdmf"))
    reader.UpdateTimeStep(1.0)
    mesh = reader.GetOutputDataObject(0)
    assert mesh.GetDimensions() == (12, 18, 8)
    for i, j in np.ndindex(12, 18):
        point = mesh.ComputePointId([i, j, 0])
        assert mesh.GetPoint(point) == pytest.approx((statistics.slice.x[i], statistics.y[j], 0))
        u = mesh.GetPointData().GetArray("velocity").GetTuple3(point)[0]
        assert u == pytest.approx(statistics.slice.u_xy[i, j], abs=1e-12)
    assert mesh.GetBounds()[5] == pytest.approx(1.75)


def test_a_run_without_snapshots_gives_its_last_field_solid_included(run, eddywall, tmp_path):
    run(tmp_path, "time.end=0.6", "solver.backend=penalized", "solver.precision=float32")
    eddywall("export", tmp_path, "--out", tmp_path / "elsewhere")
    (path,) = (tmp_path / "elsewhere").glob("step-*.h5")
    with xarray.open_dataset(path, engine="h5netcdf") as data:
        assert (data.velocity.shape, data.velocity.dtype) == ((8, 16, 12, 3), np.float32)
        assert data.velocity.sel(component="u", y=slice(-1, 1)).mean() == pytest.approx(1, abs=1e-5)
