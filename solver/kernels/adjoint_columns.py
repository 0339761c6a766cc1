"""The adjoints of `columns`, in torch's convention: where y = c x, the gradient in x is conj(c) times that in y.

Their `Tables` are those of the transposed basis, so a projection is undone by a synthesis, and the other way round.
"""

from typing import Any

import numpy as np

from eddywall.solver import pointwise
from eddywall.solver.kernels.columns import Tables, get, multiply, put, put_vector, wavenumbers
from eddywall.solver.kernels.compiler import inlined
from eddywall.solver.kernels.lanes import load, vectors, zero
from eddywall.solver.time_scheme import Stage


@inlined
def _horizontal_velocity(k: pointwise.Wavenumbers, u: Any, w: Any) -> tuple[Any, Any]:
    """From the gradients in u and w to those in dy v and eta."""
    return -(k.u_from_slope * u + k.w_from_slope * w), k.u_from_eta.conj() * u + k.w_from_eta.conj() * w


@inlined
def _folded(fields: np.ndarray, rows: np.ndarray, y: int, side: int, mode: int, modes: int) -> Any:
    lower, upper = rows[y], rows[len(rows) - 1 - y]
    return load(fields, lower + mode, lower + modes) + side * load(fields, upper + mode, upper + modes)


def retrace_synthesis(
    adjoint: np.ndarray, scale: float, fields: np.ndarray, rows: np.ndarray, tables: Tables, memory: np.ndarray
) -> None:
    """Add to `adjoint` [2, amplitude, mode] `scale` times the gradient that is in the three or six `rows`."""
    work, modes, half = vectors(memory), adjoint.shape[2], (rows.shape[1] + 1) // 2
    with_curl = len(rows) == 6
    for mode in range(0, modes, memory.shape[-1]):
        k = wavenumbers(tables, mode)
        # In turn v, eta, dy v, dy eta and dyy v, by the parity of their values.
        for parity in range(2):
            side = 1 - 2 * parity
            for y in range(half):
                u, w = _folded(fields, rows[0], y, side, mode, modes), _folded(fields, rows[2], y, side, mode, modes)
                v = _folded(fields, rows[1], y, side, mode, modes)
                work[2, parity, y], eta = _horizontal_velocity(k, u, w)
                if with_curl:
                    curl_x = _folded(fields, rows[3], y, side, mode, modes)
                    curl_z = _folded(fields, rows[5], y, side, mode, modes)
                    v += k.ikz * curl_x - k.ikx * curl_z
                    eta += k.is_fluctuation * _folded(fields, rows[4], y, side, mode, modes)
                    work[4, parity, y], work[3, parity, y] = _horizontal_velocity(k, -curl_z, curl_x)
                work[0, parity, y], work[1, parity, y] = v, eta
        product, total = work[5, 0], work[5, 1]
        for variable in range(2):
            for parity in range(2):
                first, count = tables.edges[parity], tables.edges[parity + 1] - tables.edges[parity]
                for i in range(count):
                    total[i] = get(adjoint[variable, first + i], mode)
                for index in range(variable, 5 if with_curl else 3, 2):
                    derivative = index // 2
                    column = work[index, parity ^ (derivative % 2), :half]
                    multiply(tables.projection[derivative, parity], column, product)
                    for i in range(count):
                        total[i] += scale * product[i]
                for i in range(count):
                    put(adjoint[variable, first + i], mode, total[i])


def retrace_solve(
    adjoint: np.ndarray,
    stage: Stage,
    solve: tuple[np.ndarray, np.ndarray, np.ndarray],
    history: np.ndarray,
    fields: np.ndarray,
    rows: np.ndarray,
    tables: Tables,
    memory: np.ndarray,
) -> None:
    """Take `adjoint` back through a stage's solve, and write the gradient in its force to the three `rows`.

    `history` holds what the following stage adds to the gradient in this one's tendencies.
    """
    work, tendencies, modes, ny = vectors(memory), vectors(history), adjoint.shape[2], rows.shape[1]
    v, eta = work[5, 0], work[5, 1]
    amplitudes = work[3, 0], work[3, 1], work[4, 0]  # as `columns` projects them
    gains, wall_response, drive_response = solve
    for block in range(len(tendencies)):
        mode, later = block * memory.shape[-1], tendencies[block]
        k = wavenumbers(tables, mode)
        is_mean, drive = 1 - k.is_fluctuation, zero(work)
        for i in range(adjoint.shape[1]):
            v[i], eta[i] = get(adjoint[0, i], mode), get(adjoint[1, i], mode)
            if tables.holds_flow_rate and block == 0:
                drive += is_mean * drive_response[i] * np.real(eta[i])
        for parity in range(2):
            slope = zero(work)
            for i in range(tables.edges[parity], tables.edges[parity + 1]):
                slope += get(wall_response[i], mode) * tables.wall_source[i] * v[i]
            for i in range(tables.edges[parity], tables.edges[parity + 1]):
                laplacian, gain = tables.eigenvalues[i] - k.k_squared, get(gains[i], mode)
                v[i] -= tables.wall_slope[i] * slope
                eta[i] -= tables.average[i] * drive
                for variable in range(2):
                    value = work[5, variable, i]
                    rate = gain * value
                    put(
                        adjoint[variable, i],
                        mode,
                        value + (stage.alpha + stage.beta) * tables.viscosity * laplacian * rate,
                    )
                    work[5, variable, i] = stage.gamma * rate + later[i, variable]
                    later[i, variable] = stage.zeta * rate
                source = v[i] / (is_mean - laplacian)
                amplitudes[0][i], amplitudes[1][i], amplitudes[2][i] = eta[i], k.k_squared * source, source
        for index in range(3):
            for parity in range(2):
                column = amplitudes[index][tables.edges[parity] : tables.edges[parity + 1]]
                multiply(tables.synthesis[index // 2, parity], column, work[index, parity ^ (index // 2)])
        for lower in range((ny + 1) // 2):
            for y, side in ((ny - 1 - lower, -1), (lower, 1)):
                curl, force_y = (
                    work[0, 0, lower] + side * work[0, 1, lower],
                    work[1, 0, lower] + side * work[1, 1, lower],
                )
                divergence = work[2, 0, lower] + side * work[2, 1, lower]
                force_x = k.eta_from_u.conj() * curl - k.ikx * divergence
                force_z = k.eta_from_w.conj() * curl - k.ikz * divergence
                put_vector(fields, rows[:, y], mode, modes, (force_x, force_y, force_z))
