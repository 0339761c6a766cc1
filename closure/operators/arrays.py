"""Checks a user's arrays, and makes tensors of them. Every refusal starts with the array's `name`."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eddywall.closure.operators.supervised import Pairs


def as_mask(name: str, values: ArrayLike, dimensions: int) -> Tensor:
    array = _real_array(name, values)
    if array.ndim != dimensions:
        raise ValueError(f"{name}: has shape {list(array.shape)}, but modes asks for a grid of {dimensions} axes")
    if not np.isin(array, (0, 1)).all() or not array.any():
        raise ValueError(f"{name}: should be 1 in the domain and 0 outside it")
    return torch.from_numpy(np.ascontiguousarray(array != 0))


def as_fields(name: str, values: ArrayLike, dimensions: int, mask: Tensor | None = None) -> Tensor:
    """[samples, channels, *grid] in float32, from that or from [samples, *grid]. Zero outside the `mask`."""
    array = _real_array(name, values)
    if array.ndim - dimensions not in (1, 2) or not array.size:
        grid = ", ".join("xyz"[:dimensions])
        layouts = f"[samples, {grid}] or [samples, channels, {grid}]"
        raise ValueError(f"{name}: has shape {list(array.shape)}, but modes asks for {layouts}")
    if mask is not None and array.shape[-dimensions:] != mask.shape:
        raise ValueError(f"{name}: has shape {list(array.shape)}, which does not end in the mask's {list(mask.shape)}")
    with np.errstate(over="ignore"):
        fields = torch.from_numpy(array.astype(np.float32, order="C"))
    if mask is not None:
        fields.masked_fill_(~mask, 0)
    if not (is_finite := fields.isfinite()).all():
        place = [int(index) for index in np.unravel_index(is_finite.numpy().argmin(), array.shape)]
        raise ValueError(f"{name}: the value at {place} is {array[*place]}, which is not finite in float32")
    return fields.view(len(fields), -1, *fields.shape[-dimensions:])


def as_pairs(
    names: tuple[str, str], inputs: ArrayLike, outputs: ArrayLike, dimensions: int, mask: Tensor | None = None
) -> Pairs:
    first, second = as_fields(names[0], inputs, dimensions, mask), as_fields(names[1], outputs, dimensions, mask)
    if len(first) != len(second):
        raise ValueError(f"{names[1]}: has {len(second)} samples, but {names[0]} has {len(first)}")
    if first.shape[2:] != second.shape[2:]:
        grids = f"the grid {list(second.shape[2:])}, but {names[0]} is on {list(first.shape[2:])}"
        raise ValueError(f"{names[1]}: is on {grids}; channels come before the grid's axes")
    sizes = second.flatten(1).norm(dim=1)
    if (is_unfit := (sizes < 1e-15) | (sizes > 1e15)).any():
        index = int(is_unfit.nonzero()[0])
        raise ValueError(
            f"{names[1]}: sample {index} has the norm {sizes[index]:.3g}, which gives no relative error in float32; "
            "leave it out, or change the units"
        )
    return first, second


def _real_array(name: str, values: ArrayLike) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ValueError(f"{name}: is a masked array; fill it, and give the domain as the mask")
    try:
        array = values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: is not an array of numbers ({error})") from None
    if array.dtype.kind not in "biuf":
        advice = "; give the real and imaginary parts as channels" * (array.dtype.kind == "c")
        raise ValueError(f"{name}: holds {array.dtype}, not real numbers{advice}")
    return array
