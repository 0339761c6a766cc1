"""`eddywall export`: a run's saved fields as point values in the frame of the walls, for ParaView and xarray."""

import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np
import torch

from eddywall.postprocess.files import replace_text, replacing
from eddywall.postprocess.xdmf import xdmf_index
from eddywall.runs.driver.checkpoints import newest_sound_checkpoint
from eddywall.runs.driver.fields import SavedField, open_field
from eddywall.runs.driver.folder import CHECKPOINT_FOLDER, locked
from eddywall.runs.driver.snapshots import saved_snapshots
from eddywall.runs.schema import Case
from eddywall.solver.fourier import to_grid
from eddywall.solver.ranks import Ranks

FORMAT, FORMAT_VERSION = "eddywall-field", 1
EXPORT_FOLDER, INDEX_FILE = "fields", "velocity.xdmf"
POINTS_AT_A_TIME = 2**22


def export_fields(run: Path, out: Path | None, say: Callable[[str], None]) -> Path:
    """Export every snapshot, or without any the newest checkpoint. Returns the index."""
    if not run.is_dir():
        raise FileNotFoundError(f"{run}: no such folder")
    series = [open_field(folder) for folder in saved_snapshots(run)]
    series = series or [newest_sound_checkpoint(run / CHECKPOINT_FOLDER, Ranks(), say)]
    out, times = out or run / EXPORT_FOLDER, {f"{field.folder.name}.h5": field.time for field in series}
    with locked(out, say):
        for name, field in zip(times, series, strict=True):
            # Through a Python stream a full disk is an ordinary error, where HDF5's own driver may crash.
            with replacing(out / name) as partial, partial.open("w+b") as stream, h5py.File(stream, "w") as file:
                velocity = _write_points(file, field)
                shape, precision = velocity.shape[:3], velocity.dtype.itemsize
        replace_text(out / INDEX_FILE, xdmf_index(times, shape, precision=precision))
    return out / INDEX_FILE


def _write_points(file: h5py.File, field: SavedField) -> h5py.Dataset:
    """A few planes at a time. The walls of a Chebyshev grid, which are not among its points, are added as zeros."""
    case, (nx, ny, nz) = Case.model_validate(field.case), field.modes
    axis, (length_x, length_z) = case.axis(), case.flow.box
    y, first = (axis.heights, 1) if axis.is_fluid.all() else (axis.points, 0)
    file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, eddywall_version=version("eddywall"))
    file.attrs.update(time=field.time, case=json.dumps(field.case), closure_sha256=field.closure_sha256 or "")

    velocity = file.create_dataset("velocity", (nz, len(y), nx, 3), dtype=case.solver.precision)
    coordinates = {"z": np.arange(nz) * length_z / nz, "y": y, "x": np.arange(nx) * length_x / nx}
    for dimension, (name, values) in zip(velocity.dims, {**coordinates, "component": list("uvw")}.items(), strict=True):
        file[name] = values
        file[name].make_scale(name)
        dimension.attach_scale(file[name])

    kx = 2 * np.pi / length_x * np.arange(nx // 2)
    shift, planes = torch.tensor(np.exp(-1j * kx * field.frame_velocity * field.time)), -(-POINTS_AT_A_TIME // nx // nz)
    for start in range(0, ny, planes):
        values = to_grid((field.columns(slice(0, nx // 2), slice(start, start + planes)) * shift).contiguous())
        velocity[:, first + start : first + start + values.shape[1]] = values.permute(2, 1, 3, 0).numpy()
    return velocity
