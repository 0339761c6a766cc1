"""The horizontal half of a stage: velocity x vorticity on the dealiased grid, a plane at a time."""

import numpy as np

from eddywall.solver.kernels import planes
from eddywall.solver.kernels.compiler import subroutine
from eddywall.solver.kernels.lanes import load, store, vectors


@subroutine
def _copy(source: np.ndarray, source_stride: int, target: np.ndarray, stride: int, shape: tuple, lanes: int) -> None:
    """Copy a block of `shape` between flat arrays whose rows lie a stride apart."""
    for column in range(0, shape[1], lanes):
        count = shape[1] - column
        for row in range(shape[0]):
            origin, start = row * source_stride + column, row * stride + column
            store(target, start, start + count, load(source, origin, origin + count))


def cross_product(
    fields: np.ndarray,
    pieces: np.ndarray,
    edges: np.ndarray,
    joined: np.ndarray,
    tables: planes.Plan,
    *memory: np.ndarray,
) -> None:
    """Overwrite the first three of six components with their cross product with the last three.

    Rank r's block of kx, between `edges`, of one component on one plane starts at `fields[pieces[y, component, r]]`.
    Several blocks are put side by side in `joined` [6, nz * nx / 2].
    """
    strips, lines, products = vectors(memory[0]), vectors(memory[1]), vectors(memory[2])
    spare, ranks, nz, width, lanes = lines[3], pieces.shape[2], tables.kz_rows.shape[1], edges[-1], len(tables.lanes)
    scale = 1 / (len(tables.along_z.order) * len(tables.along_x.order))
    for y in range(len(pieces)):

        def plane(component: int) -> np.ndarray:
            return joined[component] if ranks > 1 else fields[pieces[y, component, 0] :][: nz * width]  # noqa: B023

        for component in range(6 if ranks > 1 else 0):
            for rank in range(ranks):
                count = edges[rank + 1] - edges[rank]
                _copy(
                    fields[pieces[y, component, rank] :],
                    count,
                    joined[component, edges[rank] :],
                    width,
                    (nz, count),
                    lanes,
                )
        # Fields of like size share a transform, so that neither is lost in the round-off of the other.
        for pair, (a, b) in enumerate(((0, 2), (1, 4), (3, 5))):
            planes.modes_to_strips(plane(a), plane(b), strips[pair], tables, spare)
        for z_block in range(len(tables.z_rows)):
            for pair in range(3):
                planes.strips_to_line(strips[pair], z_block, lines[pair], tables, spare)
            for x, row in enumerate(tables.along_x.order):
                u, v, curl_x = np.real(lines[0, x]), np.real(lines[1, x]), np.real(lines[2, x])
                w, curl_y, curl_z = np.imag(lines[0, x]), np.imag(lines[1, x]), np.imag(lines[2, x])
                lines[4, row] = (v * curl_z - w * curl_y) + 1j * (u * curl_y - v * curl_x)
                lines[5, row] = w * curl_x - u * curl_z
            planes.line_to_strips(lines[4], z_block, products[0], tables, spare)
            planes.line_to_strips(lines[5], z_block, products[1, :1], tables, spare)
        planes.strips_to_modes(products[0], plane(0), plane(2), scale, tables, spare)
        planes.strips_to_modes(products[1, :1], plane(1), plane(1), scale, tables, spare)
        for component in range(3 if ranks > 1 else 0):
            for rank in range(ranks):
                count = edges[rank + 1] - edges[rank]
                _copy(
                    joined[component, edges[rank] :],
                    width,
                    fields[pieces[y, component, rank] :],
                    count,
                    (nz, count),
                    lanes,
                )
