"""Two-dimensional real FFTs between coefficients [kz, kx] and values [z, x], a plane at a time.

Two real fields travel as one complex field a + i b. Its *strips* are vectors across kx, one for each sign of kx and
each block of lanes, and are transformed along z; its *lines* are vectors across z, and are transformed along x. The
columns that padding adds in x are never transformed along z.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eddywall.solver.kernels import as_array, fft
from eddywall.solver.kernels.compiler import compiled, inlined
from eddywall.solver.kernels.lanes import aligned, lane_count, load, store, transpose, vectors, workspace, zero


class Plan(NamedTuple):
    """Index tables. Those that are cut into blocks of lanes send their surplus lanes to a spare last row."""

    along_z: fft.Plan
    along_x: fft.Plan
    kz_rows: np.ndarray  # [2, nz]: where kz and -kz enter a strip
    kx_rows: np.ndarray  # [2, blocks, lanes]: where kx and -kx enter a line
    z_rows: np.ndarray  # [blocks, lanes]: where z enters a strip
    x_rows: np.ndarray  # [blocks, lanes]: where x enters a line
    kz_results: np.ndarray  # [2, nz]: where a forward transform leaves kz and -kz
    kx_results: np.ndarray  # [2, blocks, lanes]: where a forward transform leaves kx and -kx
    kz_padding: np.ndarray  # the rows of a strip that hold no mode
    kx_padding: np.ndarray  # the rows of a line that hold no mode
    z_results: np.ndarray  # [blocks, lanes]: where an inverse transform leaves z
    x_results: np.ndarray  # [blocks, lanes]: where an inverse transform leaves x
    lanes: np.ndarray  # 0, 1, 2, ...


@cache
def plan(modes: tuple[int, int], points: tuple[int, int], dtype: np.dtype) -> Plan:
    """The tables between `modes` (nz, nx) and a grid of `points` (z, x) that is at least as fine."""
    (nz, nx), (mz, mx), lanes = modes, points, lane_count(dtype)
    if nz % 2 or nx % 2 or not (0 < nz <= mz and 0 < nx <= mx):
        raise ValueError(f"modes {modes} must be even, positive and no more than the points {(mz, mx)}")
    along_z, along_x = fft.plan(mz, dtype), fft.plan(mx, dtype)

    def blocks(rows: np.ndarray, spare: int) -> np.ndarray:
        padding = [(0, 0)] * (rows.ndim - 1) + [(0, -rows.shape[-1] % lanes)]
        return np.pad(rows, padding, constant_values=spare).reshape(*rows.shape[:-1], -1, lanes)

    kz = np.outer([1, -1], np.fft.ifftshift(np.arange(nz) - nz // 2))
    kx = np.outer([1, -1], np.arange(nx // 2))
    kx_rows = blocks(along_x.order[kx], mx)
    kx_rows[1, 0, 0] = mx + 1
    return Plan(
        along_z,
        along_x,
        kz_rows=along_z.order[kz],
        kx_rows=kx_rows,
        z_rows=blocks(along_z.order, mz),
        x_rows=blocks(along_x.order, mx),
        kz_results=-kz % mz,
        kx_results=blocks(-kx % mx, 0),
        kz_padding=along_z.order[nz // 2 : mz - nz // 2 + 1],
        kx_padding=along_x.order[nx // 2 : mx - nx // 2 + 1],
        z_results=blocks(np.arange(mz), 0),
        x_results=blocks(np.arange(mx), 0),
        lanes=np.arange(lanes),
    )


def scratch(tables: Plan, *, pairs: int, lines: int) -> tuple[np.ndarray, np.ndarray]:
    """Strips [pairs, 2, blocks, rows] and lines [lines, rows], with their spare rows."""
    dtype, (_, blocks, _) = tables.along_z.roots.dtype, tables.kx_rows.shape
    longest = max(len(tables.along_z.order), len(tables.along_x.order), lane_count(dtype))
    return workspace((pairs, 2, blocks, len(tables.along_z.order) + 1), dtype), workspace((lines, longest + 2), dtype)


@inlined
def modes_to_strips(a: np.ndarray, b: np.ndarray, strips: np.ndarray, tables: Plan, spare: np.ndarray) -> None:
    """Transform the coefficients a and b along z."""
    nz, width = tables.kz_rows.shape[1], len(a) // tables.kz_rows.shape[1]
    for block in range(strips.shape[1]):
        ahead, behind = strips[0, block], strips[1, block]
        for kz in range(nz):
            start, stop = kz * width + block * len(tables.lanes), (kz + 1) * width
            first, second = load(a, start, stop), 1j * load(b, start, stop)
            ahead[tables.kz_rows[0, kz]], behind[tables.kz_rows[1, kz]] = first + second, np.conj(first - second)
        for row in tables.kz_padding:
            ahead[row] = behind[row] = zero(strips)
        fft.transform(ahead, tables.along_z, spare)
        fft.transform(behind, tables.along_z, spare)


@inlined
def strips_to_line(strips: np.ndarray, z_block: int, line: np.ndarray, tables: Plan, spare: np.ndarray) -> None:
    """Finish the inverse transform for one block of z."""
    for sign in range(2):
        for block in range(strips.shape[1]):
            transpose(strips[sign, block], tables.z_results[z_block], line, tables.kx_rows[sign, block])
    # kx = 0 came under both signs, and their mean is the part that belongs to real fields.
    line[0] = 0.5 * (line[0] + line[tables.kx_rows[1, 0, 0]])
    for row in tables.kx_padding:
        line[row] = zero(line)
    fft.transform(line, tables.along_x, spare)


@inlined
def line_to_strips(line: np.ndarray, z_block: int, strips: np.ndarray, tables: Plan, spare: np.ndarray) -> None:
    """Transform one block of z along x. A lone real field needs the strips of only the first sign."""
    fft.transform(line, tables.along_x, spare)
    for sign in range(len(strips)):
        for block in range(strips.shape[1]):
            transpose(line, tables.kx_results[sign, block], strips[sign, block], tables.z_rows[z_block])


@inlined
def strips_to_modes(
    strips: np.ndarray, a: np.ndarray, b: np.ndarray, scale: float, tables: Plan, spare: np.ndarray
) -> None:
    """Finish the forward transform into a and b, or into a alone if the strips have one sign."""
    nz, width = tables.kz_rows.shape[1], len(a) // tables.kz_rows.shape[1]
    scale /= len(strips)
    for block in range(strips.shape[1]):
        for sign in range(len(strips)):
            fft.transform(strips[sign, block], tables.along_z, spare)
            strips[sign, block, tables.kz_results[sign, nz // 2]] = zero(strips)
        for kz in range(nz):
            start, stop = kz * width + block * len(tables.lanes), (kz + 1) * width
            ahead = scale * strips[0, block, tables.kz_results[0, kz]]
            if len(strips) == 1:
                store(a, start, stop, ahead)
            else:
                behind = scale * np.conj(strips[1, block, tables.kz_results[1, kz]])
                store(b, start, stop, 1j * (behind - ahead))
                store(a, start, stop, ahead + behind)


def _to_grid(modes: np.ndarray, values: np.ndarray, tables: Plan, memory: tuple) -> None:
    strips, lines = vectors(memory[0])[0], vectors(memory[1])
    line, spare, lanes = lines[0], lines[1], tables.lanes
    planes, nz, nx = values.shape
    for first in range(0, planes, 2):
        second = min(first + 1, planes - 1)
        modes_to_strips(modes[first], modes[second], strips, tables, spare)
        for z_block in range(len(tables.z_rows)):
            strips_to_line(strips, z_block, line, tables, spare)
            for x_block in range(len(tables.x_rows)):
                transpose(line, tables.x_results[x_block], spare, lanes)
                for z in range(z_block * len(lanes), min((z_block + 1) * len(lanes), nz)):
                    start, stop, pair = z * nx + x_block * len(lanes), (z + 1) * nx, spare[z - z_block * len(lanes)]
                    store(values[second], start, stop, np.imag(pair))
                    store(values[first], start, stop, pair)


def _to_modes(values: np.ndarray, modes: np.ndarray, scale: float, tables: Plan, memory: tuple) -> None:
    strips, lines = vectors(memory[0])[0], vectors(memory[1])
    line, spare, lanes = lines[0], lines[1], tables.lanes
    planes, nz, nx = values.shape
    for first in range(0, planes, 2):
        second = min(first + 1, planes - 1)
        for z_block in range(len(tables.z_rows)):
            for x_block in range(len(tables.x_rows)):
                for z in range(z_block * len(lanes), min((z_block + 1) * len(lanes), nz)):
                    start, stop = z * nx + x_block * len(lanes), (z + 1) * nx
                    pair = load(values[first], start, stop) + 1j * load(values[second], start, stop)
                    spare[z - z_block * len(lanes)] = pair
                transpose(spare, lanes, line, tables.x_rows[x_block])
            line_to_strips(line, z_block, strips, tables, spare)
        strips_to_modes(strips, modes[first], modes[second], scale, tables, spare)


def to_grid(modes: Tensor, points: tuple[int, int]) -> Tensor:
    """Coefficients [..., nz, nx / 2] to values [..., *points] on a grid that is at least as fine."""
    if not modes.is_complex():
        raise TypeError(f"Fourier coefficients must be complex, not {modes.dtype}")
    *batch, nz, width = modes.shape
    source = as_array(modes).reshape(-1, nz * width)
    tables, values = plan((nz, 2 * width), points, source.dtype), aligned((len(source), *points), source.real.dtype)
    compiled(_to_grid, source.dtype)(source, values, tables, scratch(tables, pairs=1, lines=2))
    return torch.from_numpy(values.reshape(*batch, *points))


def to_modes(values: Tensor, shape: tuple[int, int], scale: float) -> Tensor:
    """`scale` times the Fourier sums [..., nz, nx / 2] of values [..., z, x], up to the modes of `shape` (nz, nx)."""
    if not values.is_floating_point():
        raise TypeError(f"grid values must be real, not {values.dtype}")
    (nz, nx), points = shape, values.shape[-2:]
    source = as_array(values).reshape(-1, *points)
    modes = aligned((len(source), nz * nx // 2), np.result_type(source, 1j))
    tables = plan(shape, points, modes.dtype)
    compiled(_to_modes, modes.dtype)(source, modes, scale, tables, scratch(tables, pairs=1, lines=2))
    return torch.from_numpy(modes.reshape(*values.shape[:-2], nz, nx // 2))
