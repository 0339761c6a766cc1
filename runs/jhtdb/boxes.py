"""Boxes of grid points, and their division into tiles."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple


class Box(NamedTuple):
    """Indices from 0, in the order of a cutout's axes. Users and the service count from 1 and include both ends."""

    z: range
    y: range
    x: range

    def __str__(self) -> str:
        return ", ".join(f"{name} {span.start + 1}:{span.stop}" for name, span in zip("xyz", self[::-1], strict=True))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(span) for span in self)

    @property
    def points(self) -> int:
        return math.prod(self.shape)

    def within(self, outer: Box) -> tuple[slice, ...]:
        """Where this box lies in an array that holds `outer`."""
        return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(self, outer, strict=True))

    def tiles(self, most: int, *, skip: int = 0, slabs: bool = False) -> Iterator[Box]:
        """Tiles of at most `most` points: near cubes, or `slabs` that are contiguous in a file.

        The box is cut in two again and again, at places that do not depend on `most`. So a count of points says how
        far a download came, and it can `skip` those and go on with tiles of another size.
        """
        if skip >= self.points:
            return
        if skip <= 0 and self.points <= most:
            yield self
            return
        first, second = self._halves(slabs=slabs)
        yield from first.tiles(most, skip=skip, slabs=slabs)
        yield from second.tiles(most, skip=skip - first.points, slabs=slabs)

    def count_tiles(self, most: int, *, skip: int = 0) -> int:
        """How many `tiles` there are, without going through them."""
        return _count_tiles(self.shape, most, skip)

    def _halves(self, *, slabs: bool = False) -> tuple[Box, Box]:
        """Cut at a power of two."""
        axis = self.shape.index(next(size for size in self.shape if size > 1) if slabs else max(self.shape))
        name, span = self._fields[axis], self[axis]
        cut = 2 ** ((len(span) - 1).bit_length() - 1)
        return self._replace(**{name: span[:cut]}), self._replace(**{name: span[cut:]})


@cache
def _count_tiles(shape: tuple[int, ...], most: int, skip: int) -> int:
    box = Box(*map(range, shape))
    if skip >= box.points:
        return 0
    if skip == 0 and box.points <= most:
        return 1
    first, second = box._halves()
    return _count_tiles(first.shape, most, skip) + _count_tiles(second.shape, most, max(0, skip - first.points))
