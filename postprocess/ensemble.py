"""The spread of runs whose closures are draws from one posterior."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

COVERAGE = 0.9


def member_folder(run: Path, draw: int) -> Path:
    return run / "members" / str(draw)


def member_folders(run: Path) -> list[Path]:
    """Those that exist, by their draws."""
    draws = sorted(int(each.name) for each in run.glob("members/*/") if each.name.isdecimal())
    return [member_folder(run, draw) for draw in draws]


def predictive_interval(members: Sequence[ArrayLike]) -> np.ndarray:
    """[2, ...]: where a further member falls with the probability `COVERAGE`, if members are Gaussian.

    Student's t keeps that true for a few members, whose own quantiles would give too narrow a band.
    """
    values, count = np.array(members), len(members)
    reach = stdtrit(count - 1, (1 + COVERAGE) / 2) * values.std(0, ddof=1) * np.sqrt(1 + 1 / count)
    return values.mean(0) + np.stack([-reach, reach])
