"""Load a reference by name or by path."""

import math
from dataclasses import replace
from pathlib import Path

from eddywall.postprocess.profiles import half_channel_spline
from eddywall.postprocess.references.catalogue import KNOWN_FLOWS, KnownFlow, how_to_get
from eddywall.postprocess.references.file_sets import FileSet, find_file_set
from eddywall.postprocess.references.half_channel import HalfChannel
from eddywall.postprocess.references.reference import Reference, ReferenceDataError
from eddywall.postprocess.references.spectra import read_spectra
from eddywall.postprocess.references.table import read_table


def load_reference(name_or_path: str | Path) -> Reference:
    """Load one of `KNOWN_FLOWS` from the data folder, or any set from its folder or from one of its files."""
    if isinstance(name_or_path, str) and name_or_path in KNOWN_FLOWS:
        return _load_known(KNOWN_FLOWS[name_or_path])
    path = Path(name_or_path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"the reference {str(path)!r} is neither a path nor one of {', '.join(KNOWN_FLOWS)}")
    return _read_set(find_file_set(path))


def _load_known(flow: KnownFlow) -> Reference:
    if not flow.path.is_file():
        raise FileNotFoundError(f"the reference {flow.name} is not at {flow.path}: {how_to_get(flow)}")
    reference = _read_set(find_file_set(flow.path))
    if not flow.matches(reference.re_tau, reference.bulk_velocity):
        raise ReferenceDataError(
            f"{flow.path} gives Re_tau {reference.re_tau:.2f} and U_b+ {reference.bulk_velocity:.3f}, "
            f"but {flow.name} has {flow.re_tau:.2f} and {flow.bulk_velocity:.3f}"
        )
    if reference.spectra is not None and (count := len(reference.spectra.heights)) < flow.spectra_heights:
        raise ReferenceDataError(
            f"{flow.path.parent} has spectra at {count} of {flow.spectra_heights} heights: {how_to_get(flow)}"
        )
    return replace(reference, name=flow.name)


def _read_set(files: FileSet) -> Reference:
    means = HalfChannel(read_table(files.mean))
    stresses = means if files.stresses is None else HalfChannel(read_table(files.stresses))
    if not math.isclose(stresses.re_tau, means.re_tau, rel_tol=1e-3):
        raise stresses.table.error(f"Re_tau is {stresses.re_tau:.2f}, but {means.re_tau:.2f} in {files.mean.name}")
    mean_u = means.mean_velocity()
    bulk_velocity = float(half_channel_spline(means.wall_distance, mean_u).integrate(0, 1))
    credits = (flow.credit for flow in KNOWN_FLOWS.values() if flow.matches(means.re_tau, bulk_velocity))
    reference = Reference(
        name=files.name,
        credit=next(credits, f"the file {files.mean.name}"),
        re_tau=means.re_tau,
        bulk_velocity=bulk_velocity,
        wall_distance=means.wall_distance,
        mean_u=mean_u,
        variances=stresses.variances(means.wall_distance),
        uv=stresses.shear_stress(means.wall_distance),
    )
    if files.spectra_x or files.spectra_z:
        return replace(reference, spectra=read_spectra(files, reference))
    return reference
