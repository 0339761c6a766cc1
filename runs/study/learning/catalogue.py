"""Finds the study that a name or a file stands for, and imports only that one."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from eddywall.runs.settings import find_settings, load_settings, shipped_names
from eddywall.runs.study.learning.study import LearningStudy
from eddywall.runs.study.schema import STUDIES

LEARNING_STUDIES = Path(__file__).parent / "shipped"


class AnyStudy(BaseModel):
    study: Literal["poisson", "bregman", "ablation", "baselines"] | None = None  # modules here, with a class in STUDY


def load_learning_study(name_or_path: str | Path, overrides: Sequence[str] = ()) -> LearningStudy | None:
    """The study that the file's top-level key `study` names. A study of LES runs has no such key, and gives None."""
    path = _find(name_or_path)
    kind = load_settings(AnyStudy, path, overrides, LEARNING_STUDIES).study
    if kind is None:
        return None
    return load_settings(import_module(f"{__package__}.{kind}").STUDY, path, overrides, LEARNING_STUDIES)


def _find(name_or_path: str | Path) -> Path:
    folders = {name: folder for folder in (STUDIES, LEARNING_STUDIES) for name in shipped_names(folder)}
    try:
        return find_settings(name_or_path, folders.get(str(name_or_path), STUDIES))
    except FileNotFoundError:
        raise FileNotFoundError(f"{str(name_or_path)!r} is neither a file nor one of {', '.join(folders)}") from None
