"""What every command that makes a training data set does: check the grid, split by time, and write the file whole."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from torch import Tensor

from eddywall.closure.training.data_set import PARTS, Description, Part, write_data_set
from eddywall.postprocess.files import replacing
from eddywall.runs.schema import check_modes

FEWEST_FRAMES = 2  # in each part


def check_les_modes(modes: tuple[int, int, int], most: Sequence[int], reason: str) -> None:
    """`reason` ends the sentence "more than the [most] ..."."""
    try:
        check_modes(modes)
    except ValueError as error:
        raise ValueError(f"--modes: {error}") from None
    if any(wanted > limit for wanted, limit in zip(modes, most, strict=True)):
        raise ValueError(f"--modes: {list(modes)} is more than the {list(most)} {reason}")


def split_by_time[T](times: Mapping[T, float], validation: float, gap: float) -> dict[Part, list[T]]:
    """The last `validation` share of the frames is kept apart, at least `gap` in time after the training part."""
    if not 0 < validation < 1:
        raise ValueError(f"--validation: should be a share between 0 and 1, not {validation:g}")
    if not gap >= 0:
        raise ValueError(f"--gap: should be a time of 0 or more, not {gap:g}")
    frames = list(times)
    first_later = len(frames) - round(validation * len(frames))
    later = frames[first_later:]
    earlier = [each for each in frames[:first_later] if later and times[later[0]] - times[each] >= gap * (1 - 1e-9)]
    if min(len(earlier), len(later)) < FEWEST_FRAMES:
        raise ValueError(
            f"{len(frames)} frames leave fewer than {FEWEST_FRAMES} frames in a part with "
            f"--validation {validation:g} and --gap {gap:g}: change those, or give a longer series"
        )
    return {"train": earlier, "validation": later}


def publish(
    out: Path, description: Description, times: Mapping[Part, Sequence[float]], frames: Iterable[Tensor]
) -> str:
    """Write `out` whole or not at all, and return a sentence about it."""
    with replacing(out) as partial:
        write_data_set(partial, description, times, frames)
    counts = " and ".join(f"{len(times[part])} {part}" for part in PARTS)
    return f"{out} holds {counts} frames at Re_tau {description.re_tau:.0f}"
