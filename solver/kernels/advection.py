"""The horizontal half of a stage: velocity x vorticity on the dealiased grid, a plane at a time."""

import numpy as np
import torch
from torch import Tensor

from eddywall.solver.kernels import fft, planes
from eddywall.solver.kernels.compiler import compiled, subroutine
from eddywall.solver.kernels.lanes import aligned, lane_count, load, store, vectors


def prepare(nz: int, nx: int, dtype: np.dtype) -> tuple[planes.Plan, tuple[np.ndarray, ...]]:
    """The last two arguments of `cross_product`."""
    # Products of wavenumbers up to K = n / 2 - 1 do not alias on 3 K + 1 points.
    mz, mx = (fft.fast_length(max(n, 3 * n // 2 - 2), lane_count(dtype)) for n in (nz, nx))
    tables = planes.plan((nz, nx), (mz, mx), dtype)
    return tables, (*planes.scratch(tables, pairs=5, lines=6), aligned((6, nz * nx // 2), dtype))


def cross(first: Tensor, second: Tensor) -> Tensor:
    """`cross_product` of two fields held as whole planes [3, ..., kz, kx]."""
    pair = torch.cat([first, second])
    fields, (nz, width) = pair.numpy().reshape(-1), pair.shape[-2:]
    pieces = np.arange(0, len(fields), nz * width).reshape(6, -1).T[..., None].copy()
    edges = np.array([0, width])
    compiled(cross_product, fields.dtype)(fields, pieces, edges, *prepare(nz, 2 * width, fields.dtype))
    return pair[:3]


def cross_product(
    fields: np.ndarray, pieces: np.ndarray, edges: np.ndarray, tables: planes.Plan, memory: tuple
) -> None:
    """Overwrite the first three of six components with their cross product with the last three.

    Rank r's block [kz, edges[r] : edges[r + 1]] of a plane starts at `fields[pieces[y, component, r]]`.
    """
    strips, lines, joined = vectors(memory[0]), vectors(memory[1]), memory[2]
    spare, is_split, scale = lines[5], len(edges) > 2, 1 / (len(tables.along_z.order) * len(tables.along_x.order))

    def plane(starts: np.ndarray, component: int) -> np.ndarray:
        return joined[component] if is_split else fields[starts[component, 0] :][: joined.shape[1]]

    for starts in pieces:
        if is_split:
            _copy_pieces(fields, starts, edges, joined, len(tables.lanes), True)
        # Fields of like size share a transform, so that neither is lost in the round-off of the other.
        for pair, (first, second) in enumerate(((0, 2), (1, 4), (3, 5))):
            a, b = plane(starts, first), plane(starts, second)
            planes.modes_to_strips(a, b, strips[pair], tables, spare)
        for z_block in range(len(tables.z_rows)):
            for pair in range(3):
                planes.strips_to_line(strips[pair], z_block, lines[pair], tables, spare)
            for x, row in enumerate(tables.along_x.order):
                u, v, curl_x = np.real(lines[0, x]), np.real(lines[1, x]), np.real(lines[2, x])
                w, curl_y, curl_z = np.imag(lines[0, x]), np.imag(lines[1, x]), np.imag(lines[2, x])
                lines[3, row] = (v * curl_z - w * curl_y) + 1j * (u * curl_y - v * curl_x)
                lines[4, row] = w * curl_x - u * curl_z
            planes.line_to_strips(lines[3], z_block, strips[3], tables, spare)
            planes.line_to_strips(lines[4], z_block, strips[4, :1], tables, spare)
        planes.strips_to_modes(strips[3], plane(starts, 0), plane(starts, 2), scale, tables, spare)
        planes.strips_to_modes(strips[4, :1], plane(starts, 1), plane(starts, 1), scale, tables, spare)
        if is_split:
            _copy_pieces(fields, starts[:3], edges, joined, len(tables.lanes), False)


@subroutine
def _copy_pieces(
    fields: np.ndarray, starts: np.ndarray, edges: np.ndarray, joined: np.ndarray, lanes: int, inward: bool
) -> None:
    """Put the ranks' blocks side by side in `joined` [component, kz * kx], or take them back."""
    for component in range(len(starts)):
        for rank in range(len(edges) - 1):
            width, plane = edges[rank + 1] - edges[rank], joined[component]
            for kz in range(len(plane) // edges[-1]):
                apart, together = starts[component, rank] + kz * width, edges[rank] + kz * edges[-1]
                for kx in range(0, width, lanes):
                    if inward:
                        store(plane, together + kx, together + width, load(fields, apart + kx, apart + width))
                    else:
                        store(fields, apart + kx, apart + width, load(plane, together + kx, together + width))
