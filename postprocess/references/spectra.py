"""Read one-dimensional spectra: one file for each direction and height."""

import re
from pathlib import Path

import numpy as np

from eddywall.postprocess.profiles import half_channel_spline
from eddywall.postprocess.references.file_sets import FileSet
from eddywall.postprocess.references.reference import Reference, ReferenceDataError, Spectra
from eddywall.postprocess.references.table import Table, read_table

_VARIANCE_TOLERANCE = 0.05


def read_spectra(files: FileSet, reference: Reference) -> Spectra:
    """Read the spectra of a set, and check that they sum to the variances of its profiles."""
    x, z = _by_height(files.spectra_x), _by_height(files.spectra_z)
    for y_plus in sorted(x.keys() ^ z.keys()):
        table, other = (x[y_plus], "z") if y_plus in x else (z[y_plus], "x")
        raise table.error(f"the {other} spectrum at the same height, y+ = {y_plus:g}, is missing")
    # The file names round y+, which can put the last height just past the centre line.
    heights = np.minimum(np.array(list(x)) / reference.re_tau, 1)
    if reference.variances is None:
        raise ReferenceDataError(f"{files.mean}: the set has spectra, but its Reynolds stresses are missing")
    variances = half_channel_spline(reference.wall_distance, reference.variances)(heights)
    kx, energy_x = _stack(list(x.values()), variances)
    kz, energy_z = _stack(list(z.values()), variances)
    return Spectra(heights=heights, kx=kx, kz=kz, x=energy_x, z=energy_z)


def _by_height(paths: list[Path]) -> dict[float, Table]:
    return dict(sorted({_y_plus(table): table for table in map(read_table, paths)}.items()))


def _y_plus(table: Table) -> float:
    """JHTDB gives the height in the file's name; Moser, Kim & Mansour give it exactly only in the header."""
    number = r"(\d+(?:\.\d+)?)"
    match = re.search(f"yplus-{number}", table.path.name) or re.search(rf"y\+\s*=\s*{number}", table.preamble)
    if match is None:
        raise table.error("the header does not give the height as `y+ = ...`")
    return float(match[1])


def _stack(tables: list[Table], variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The common wavenumbers [k] and the energy [3, height, k]."""
    longest = max((table["k"] for table in tables), key=len)
    k = np.linspace(0, longest[-1], len(longest))
    energies = []
    for table, variance in zip(tables, variances.T, strict=True):
        if len(table["k"]) != len(k) or not np.allclose(table["k"], k, rtol=1e-3):
            raise table.error(f"expected {len(k)} evenly spaced wavenumbers from 0 to {k[-1]:g}, as at other heights")
        energy = np.stack([table[f"E_{c}{c}"] for c in "uvw"])
        if energy.min() < 0 or not np.allclose(energy.sum(axis=1), variance, rtol=_VARIANCE_TOLERANCE):
            raise table.error("this is not energy per mode in wall units: it must sum to the profiles' variance")
        energies.append(energy)
    return k, np.stack(energies, axis=1)
