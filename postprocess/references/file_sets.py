"""Find the files that belong together, from their folder or from any one of them."""

import glob
import re
from dataclasses import dataclass, field
from pathlib import Path

from eddywall.postprocess.references.reference import ReferenceDataError

_MEAN_PROFILE_PATTERNS = ("profiles.txt", "*.means", "*_mean_prof.dat", "*.prof", "*.csv")


@dataclass(frozen=True)
class FileSet:
    """The files of one flow. `stresses` is the file with the Reynolds stresses, where those are kept apart."""

    name: str
    mean: Path
    stresses: Path | None = None
    spectra_x: list[Path] = field(default_factory=list)
    spectra_z: list[Path] = field(default_factory=list)


def find_file_set(path: Path) -> FileSet:
    """Tell the set by its publisher's file names. A file with any other name stands alone."""
    path = _only_mean_profile(path) if path.is_dir() else path
    folder = path.resolve().parent
    if re.fullmatch(r"(profiles|re-tau|y|y-knots|spectra-k[xz]-yplus-[\d.]+)\.txt", path.name):
        files = _jhtdb(folder)
    elif match := re.fullmatch(r"(.+)\.(means|reystress|[xz]spec\.\d+)", path.name):
        files = _moser_kim_mansour(folder, match[1])
    elif match := re.fullmatch(r"(.+)_(mean|vel_fluc)_prof\.dat", path.name):
        files = _lee_moser(folder, match[1])
    else:
        files = FileSet(path.stem, path)
    if not files.mean.is_file():
        raise FileNotFoundError(f"{path} needs the mean profile of its set, {files.mean}, which does not exist")
    return files


def _only_mean_profile(folder: Path) -> Path:
    found = sorted(
        path for depth in ("", "*/") for name in _MEAN_PROFILE_PATTERNS for path in folder.glob(depth + name)
    )
    if not found:
        raise FileNotFoundError(f"{folder} holds no mean profile ({', '.join(_MEAN_PROFILE_PATTERNS)})")
    if len(found) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in found)
        raise ReferenceDataError(f"{folder} holds several references; name one of {names}")
    return found[0]


def _jhtdb(folder: Path) -> FileSet:
    x, z = (sorted(folder.glob(f"spectra-k{direction}-yplus-*[0-9].txt")) for direction in "xz")
    return FileSet(folder.name, folder / "profiles.txt", spectra_x=x, spectra_z=z)


def _moser_kim_mansour(folder: Path, stem: str) -> FileSet:
    """The files lie in one folder or, as published, in the neighbours `profiles` and `spectra`."""
    apart = folder.name in ("profiles", "spectra")
    profiles, spectra = (folder.parent / "profiles", folder.parent / "spectra") if apart else (folder, folder)
    x, z = (sorted(spectra.glob(f"{glob.escape(stem)}.{direction}spec.*[0-9]")) for direction in "xz")
    return FileSet(stem, profiles / f"{stem}.means", _if_present(profiles / f"{stem}.reystress"), x, z)


def _lee_moser(folder: Path, stem: str) -> FileSet:
    return FileSet(stem, folder / f"{stem}_mean_prof.dat", _if_present(folder / f"{stem}_vel_fluc_prof.dat"))


def _if_present(path: Path) -> Path | None:
    return path if path.is_file() else None
