"""The wall-normal half of a stage, for one vector of modes at a time, whose whole columns stay in cache.

Fields are flat in (kz, kx). The matrices are folded about the centre plane: each parity of the eigenbasis meets only
half of the points, which halves the work.
"""

import inspect
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numba.extending import overload, register_jitable

from eddywall.solver import pointwise
from eddywall.solver.kernels.compiler import INLINE, inlined, subroutine
from eddywall.solver.kernels.lanes import load, prefetch, store, vectors, workspace, zero
from eddywall.solver.time_scheme import Stage
from eddywall.solver.wall_normal import TauBasis

if TYPE_CHECKING:
    from eddywall.solver.velocity_vorticity import Planes, VelocityVorticity

PANEL = 4  # rows of a matrix product that are summed in registers at once


@overload(torch.addcmul, jit_options=INLINE, strict=False)
def _addcmul(base: Any, first: Any, second: Any, value: Any = 1) -> Any:
    return lambda base, first, second, value=1: base + value * first * second


@overload(torch.add, jit_options=INLINE, strict=False)
def _add(base: Any, other: Any, alpha: Any) -> Any:
    return lambda base, other, alpha: base + alpha * other


for _formula in vars(pointwise).values():
    if inspect.isfunction(_formula):
        register_jitable(**INLINE)(_formula)


class Tables(NamedTuple):
    """An `Eigenbasis` and a `Flow` in the working precision."""

    synthesis: np.ndarray  # [derivative, parity, panels, amplitude, PANEL], for the lower half of the channel
    projection: np.ndarray  # [derivative, parity, panels, y, PANEL], from the lower half
    edges: tuple[int, int, int]  # the even amplitudes, then the odd ones
    eigenvalues: np.ndarray
    wall_slope: np.ndarray
    wall_source: np.ndarray
    drive: np.ndarray  # the tendency of the mean flow under steady forces
    average: np.ndarray
    modes: np.ndarray  # [3, modes]: kx, kz, and one for the mean mode
    viscosity: np.floating
    frame_velocity: np.floating
    holds_flow_rate: bool


def tables(equations: VelocityVorticity, planes: Planes, index: tuple[int, ...]) -> Tables:
    """For the flow at `index` in the batch."""
    grid, flow, basis = equations.grid, equations.flow, planes.basis
    ny, size = basis.synthesis.shape[1:]
    half, evens = (ny + 1) // 2, (size + 1) // 2
    per_flow = torch.broadcast_tensors(grid.column_kx, grid.kz, equations.viscosity)
    kx, kz = (k[index].numpy().ravel() for k in per_flow[:2])
    real = kx.dtype.type

    def panels(blocks: list[np.ndarray]) -> np.ndarray:
        padded = np.zeros((2, len(blocks[0]), -(-blocks[0].shape[1] // PANEL) * PANEL, blocks[0].shape[2]), real)
        for target, block in zip(padded, blocks, strict=True):
            target[:, : block.shape[1], : block.shape[2]] = block
        return padded.reshape(*padded.shape[:2], -1, PANEL, padded.shape[-1]).transpose(1, 0, 2, 4, 3).copy()

    # The centre point of an odd grid is its own mirror image, so folding counts it twice.
    projection = basis.projection[..., :half] / (1 + (np.arange(half) == ny // 2))
    walls = (basis.wall_slope.sum(0), basis.wall_source.sum(1)) if isinstance(basis, TauBasis) else np.zeros((2, size))
    drive = (flow.pressure_gradient or 0) * equations.uniform.numpy() + planes.steady_force
    return Tables(
        synthesis=panels(np.split(basis.synthesis[:, :half], [evens], axis=2)),
        projection=panels(np.split(projection, [evens], axis=1)),
        edges=(0, evens, size),
        eigenvalues=basis.eigenvalues.astype(real),
        wall_slope=walls[0].astype(real),
        wall_source=walls[1].astype(real),
        drive=drive.astype(real),
        average=equations.average.numpy(),
        modes=np.stack([kx, kz, (kx == 0) & (kz == 0)]),
        viscosity=real(equations.viscosities[index]),
        frame_velocity=real(flow.frame_velocity),
        holds_flow_rate=flow.pressure_gradient is None,
    )


def scratch(ny: int, dtype: np.dtype) -> np.ndarray:
    """Columns [6, 2, rows]: five folded fields by parity, then the amplitudes of v and eta."""
    return workspace((6, 2, ny + PANEL), dtype)


@subroutine
def multiply(matrix: np.ndarray, column: np.ndarray, product: np.ndarray) -> None:
    """product = matrix @ column, to a whole number of panels."""
    for panel in range(len(matrix)):
        a = b = c = d = zero(column)
        for index in range(len(column)):
            weights, value = matrix[panel, index], column[index]
            a, b, c, d = a + weights[0] * value, b + weights[1] * value, c + weights[2] * value, d + weights[3] * value
        rows = product[PANEL * panel :]
        rows[0], rows[1], rows[2], rows[3] = a, b, c, d


@inlined
def get(row: np.ndarray, mode: int) -> Any:
    """A column crosses more rows than the CPU can follow, so each access announces a later one."""
    prefetch(row, mode)
    return load(row, mode, len(row))


@inlined
def put(row: np.ndarray, mode: int, value: Any) -> None:
    prefetch(row, mode)
    store(row, mode, len(row), value)


@inlined
def put_vector(fields: np.ndarray, starts: np.ndarray, mode: int, modes: int, vector: tuple) -> None:
    for axis in range(3):
        prefetch(fields, starts[axis] + mode)
        store(fields, starts[axis] + mode, starts[axis] + modes, vector[axis])


@inlined
def wavenumbers(tables: Tables, mode: int) -> pointwise.Wavenumbers:
    return pointwise.wavenumbers(get(tables.modes[0], mode), get(tables.modes[1], mode), get(tables.modes[2], mode))


@subroutine
def _synthesise(
    amplitudes: np.ndarray, mode: int, fields: np.ndarray, rows: np.ndarray, tables: Tables, work: np.ndarray
) -> None:
    """Write the velocity to the `rows` [3, y] of `fields`, or with six rows that in the moving frame and its curl."""
    k, modes, ny = wavenumbers(tables, mode), tables.modes.shape[1], rows.shape[1]
    with_curl = len(rows) == 6
    frame = (1 - k.is_fluctuation) * (tables.frame_velocity if with_curl else 0)
    # In turn v, eta, dy v, dy eta and dyy v. In the upper half, the odd part of each changes sign.
    for index in range(5 if with_curl else 3):
        for parity in range(2):
            column = amplitudes[index % 2, tables.edges[parity] : tables.edges[parity + 1]]
            multiply(tables.synthesis[index // 2, parity], column, work[index, parity])
    for lower in range((ny + 1) // 2):
        for y, side in ((ny - 1 - lower, -1), (lower, 1)):
            v, eta = work[0, 0, lower] + side * work[0, 1, lower], work[1, 0, lower] + side * work[1, 1, lower]
            u, w = pointwise.horizontal_velocity(k, side * work[2, 0, lower] + work[2, 1, lower], eta)
            put_vector(fields, rows[:3, y], mode, modes, (u - frame, v, w))
            if with_curl:
                deta, ddv = side * work[3, 0, lower] + work[3, 1, lower], work[4, 0, lower] + side * work[4, 1, lower]
                put_vector(fields, rows[3:, y], mode, modes, pointwise.vorticity(k, v, ddv, eta, deta))


@inlined
def _force(fields: np.ndarray, rows: np.ndarray, held: np.ndarray, axis: int, y: int, mode: int) -> Any:
    """One component of the advection plus the held force, which is empty if there is none."""
    prefetch(fields, rows[axis, y] + mode)
    advection = load(fields, rows[axis, y] + mode, rows[axis, y] + held.shape[2])
    return advection + get(held[axis, y], mode) if len(held) else advection


@inlined
def _project(
    fields: np.ndarray, rows: np.ndarray, held: np.ndarray, mode: int, tables: Tables, work: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The amplitudes of the force's y component, horizontal curl, and dy of its horizontal divergence."""
    k, ny = wavenumbers(tables, mode), rows.shape[1]
    for y in range((ny + 1) // 2):
        for axis in range(3):
            lower, upper = _force(fields, rows, held, axis, y, mode), _force(fields, rows, held, axis, ny - 1 - y, mode)
            work[axis, 0, y], work[axis, 1, y] = lower + upper, lower - upper
        for parity in range(2):
            x, z = work[0, parity, y], work[2, parity, y]
            work[0, parity, y] = pointwise.horizontal_curl(k, x, z)
            work[2, parity, y] = pointwise.horizontal_divergence(k, x, z)
    amplitudes = work[3, 0], work[3, 1], work[4, 0]
    for index in range(3):
        for parity in range(2):
            column = work[index, parity ^ (index // 2), : (ny + 1) // 2]
            multiply(tables.projection[index // 2, parity], column, amplitudes[index][tables.edges[parity] :])
    return amplitudes


def synthesise(state: np.ndarray, fields: np.ndarray, rows: np.ndarray, tables: Tables, memory: np.ndarray) -> None:
    """`_synthesise` for every mode of a state [2, amplitude, mode]."""
    work = vectors(memory)
    amplitudes = work[5]
    for mode in range(0, state.shape[2], memory.shape[-1]):
        for variable in range(2):
            for index in range(state.shape[1]):
                amplitudes[variable, index] = get(state[variable, index], mode)
        _synthesise(amplitudes, mode, fields, rows, tables, work)


def finish_stage(
    state: np.ndarray,
    result: np.ndarray,
    stage: Stage,
    solve: tuple[np.ndarray, np.ndarray, np.ndarray],
    is_last: bool,
    history: np.ndarray,
    held: np.ndarray,
    fields: np.ndarray,
    rows: np.ndarray,
    tables: Tables,
    memory: np.ndarray,
) -> None:
    """Advance `state` to `result` under the advection in `fields`, and leave there what the next stage transforms.

    `solve` holds the tables of `ImplicitSolve`, and `history` [block, amplitude, 2] the previous stage's tendencies.
    """
    work, tendencies = vectors(memory), vectors(history)
    v, eta = work[5, 0], work[5, 1]
    gains, wall_response, drive_response = solve
    for block in range(len(tendencies)):
        mode, previous = block * memory.shape[-1], tendencies[block]
        k = wavenumbers(tables, mode)
        is_mean = 1 - k.is_fluctuation
        curl, force_y, divergence_slope = _project(fields, rows, held, mode, tables, work)
        bulk = zero(work)
        for parity in range(2):
            slope = zero(work)
            for i in range(tables.edges[parity], tables.edges[parity + 1]):
                laplacian, gain = tables.eigenvalues[i] - k.k_squared, get(gains[i], mode)
                diffusion = tables.viscosity * laplacian
                tendency = (
                    pointwise.v_tendency(k, laplacian - is_mean, divergence_slope[i], force_y[i]),
                    curl[i] + tables.drive[i] * is_mean,
                )
                for variable in range(2):
                    before = previous[i, variable] if stage.zeta else zero(work)
                    value = get(state[variable, i], mode)
                    work[5, variable, i] = pointwise.advance(value, tendency[variable], before, stage, diffusion, gain)
                    previous[i, variable] = tendency[variable]
                slope += tables.wall_slope[i] * v[i]
                bulk += tables.average[i] * np.real(eta[i])
            for i in range(tables.edges[parity], tables.edges[parity + 1]):
                v[i] -= get(wall_response[i], mode) * tables.wall_source[i] * slope
        for i in range(state.shape[1]):
            if tables.holds_flow_rate and block == 0:
                eta[i] += is_mean * (1 - bulk) * drive_response[i]
            put(result[0, i], mode, v[i])
            put(result[1, i], mode, eta[i])
        if not is_last:
            _synthesise(work[5], mode, fields, rows, tables, work)
