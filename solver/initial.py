"""An initial field that becomes turbulent, the same on any back end and any number of ranks."""

import math

import numpy as np
import torch
from torch import Tensor

from eddywall.solver import chebyshev
from eddywall.solver.flow import Flow, estimated_friction_reynolds, law_of_the_wall
from eddywall.solver.grid import Grid

# In wall units. Stronger eddies, or no wake, flatten the outer profile, which then takes over 100 h / U_b to recover.
RMS_VELOCITY, WAKE = 1.3, 2.0
STRONGEST = 0.1  # in bulk velocities, which a creeping flow's u_tau exceeds
EDDY_WAVENUMBERS = (3.0, 6.0)  # in x and z
SHAPES = 4  # polynomials in y; with the wall factors they need ny >= 8


def turbulent_start(grid: Grid, flow: Flow, seed: int) -> Tensor:
    """A turbulent mean profile of unit bulk velocity plus random eddies, as columns [3, y, kz, kx]."""
    velocity = _eddies(grid, seed)
    weights, basis = grid.axis.weights, grid.axis.basis
    multiplicity = np.where(np.arange(grid.modes[0] // 2) == 0, 1, 2)[grid.kx_block]
    energy = grid.ranks.sum(torch.tensor(np.einsum("cyzx,y,x->", abs(velocity) ** 2, weights, multiplicity)))
    re_tau = estimated_friction_reynolds(1 / float(flow.viscosity))
    velocity *= min(RMS_VELOCITY * re_tau * float(flow.viscosity), STRONGEST) * math.sqrt(3 / energy)

    if grid.holds_mean:
        profile = _mean_profile(grid.points.clip(-1, 1), re_tau)
        profile = basis.synthesis[0] @ (basis.projection[0] @ profile)
        velocity[0, :, 0, 0] = profile / (weights @ profile)
    return torch.as_tensor(velocity, dtype=grid.dtype.to_complex(), device=grid.device)


def _mean_profile(y: np.ndarray, re_tau: float) -> np.ndarray:
    """The law of the wall, in a wall distance that is smooth across the centre, plus a wake."""
    return law_of_the_wall(re_tau * (1 - y**2) / 2) + WAKE * (1 - y**2) ** 2


def _eddies(grid: Grid, seed: int) -> np.ndarray:
    """Random solenoidal modes that meet the wall conditions exactly. Each kx has its own random stream."""
    _, ny, nz = grid.modes
    y = grid.points.clip(-1, 1)[:, None]
    shapes, slopes = (chebyshev.evaluation(SHAPES, y[:, 0], derivative=order) for order in (0, 1))
    bump = 1 - y**2
    first_kx, first_kz = 2 * np.pi / grid.box
    kz = first_kz * np.fft.fftfreq(nz, 1 / nz)
    scale_x, scale_z = max(EDDY_WAVENUMBERS[0], first_kx), max(EDDY_WAVENUMBERS[1], first_kz)

    indices = range(grid.kx_block.start, grid.kx_block.stop)
    velocity = np.zeros((3, ny, nz, len(indices)), dtype=np.complex128)
    for column, index in enumerate(indices):
        kx = first_kx * index
        noise = np.random.default_rng([seed, index]).normal(size=(2, SHAPES, nz, 2)) @ [1, 1j]
        if index == 0:
            noise = (noise + noise[..., -np.arange(nz)].conj()) / math.sqrt(2)
        noise[..., nz // 2] = 0
        k = np.hypot(kx, kz)
        noise *= np.exp(-((kx / scale_x) ** 2 + (kz / scale_z) ** 2) / 2)
        amplitude = noise[0] * k / (k + 3)
        v_slope = (bump**2 * slopes - 4 * y * bump * shapes) @ amplitude
        eta = (bump * shapes) @ noise[1] * k
        inverse = 1j / np.where(k > 0, k**2, np.inf)
        velocity[0, ..., column] = inverse * (kx * v_slope - kz * eta)
        velocity[1, ..., column] = (bump**2 * shapes) @ amplitude
        velocity[2, ..., column] = inverse * (kz * v_slope + kx * eta)
    return velocity
