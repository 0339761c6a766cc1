"""Obstacles of any shape: 1 in the solid and 0 in the fluid."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from eddywall.solver.axis import Axis

# A function of (x, y, z), or an array [x, y, z] on the grid's points.
type Mask = Callable[[np.ndarray, np.ndarray, np.ndarray], ArrayLike] | np.ndarray


def mask_planes(mask: Mask, modes: tuple[int, int, int], box: ArrayLike, axis: Axis, block: slice) -> np.ndarray:
    """A block of the mask's planes: [y, z, x]. The others are checked too, one at a time, so all ranks agree."""
    kept, has_solid, is_closed = [], False, np.ones(modes[0], dtype=bool)
    for index, plane in enumerate(_planes(mask, modes, box, axis)):
        if plane.dtype.kind not in "buif" or not 0 <= plane.min() <= plane.max() <= 1:
            raise ValueError("the mask must lie between 0 (fluid) and 1 (solid) everywhere")
        if axis.is_fluid[index]:
            has_solid |= bool(plane.any())
            is_closed &= plane.min(1) == 1
        if block.start <= index < block.stop:
            kept.append(plane.T)
    if not has_solid:
        raise ValueError("the mask is 0 at every grid point between the walls")
    if is_closed.any():
        raise ValueError("the mask closes the whole channel: it should be 1 in the solid, and 0 in the fluid")
    return np.array(kept, dtype=np.float64)


def _planes(mask: Mask, modes: tuple[int, int, int], box: ArrayLike, axis: Axis) -> Iterator[np.ndarray]:
    """Each is [x, z]."""
    (nx, _, nz), (length_x, length_z) = modes, np.asarray(box)
    if callable(mask):
        x, z = np.meshgrid(np.arange(nx) * length_x / nx, np.arange(nz) * length_z / nz, indexing="ij")
        return (np.broadcast_to(mask(x, np.full_like(x, y), z), x.shape) for y in axis.points)
    if mask.shape != modes:
        raise ValueError(f"the mask has the shape {list(mask.shape)}, but the grid has {list(modes)} points")
    return iter(mask.swapaxes(0, 1))
