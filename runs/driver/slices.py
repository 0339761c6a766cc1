"""Two planes of the streamwise velocity, for pictures."""

import numpy as np
import torch
from torch import Tensor

from eddywall.postprocess.statistics import Slice
from eddywall.solver.flow import Flow, estimated_friction_reynolds
from eddywall.solver.grid import Grid

STREAK_HEIGHT = 15.0  # in wall units


def velocity_slice(grid: Grid, flow: Flow, velocity: Tensor, time: float) -> Slice:
    """u at z = 0, and on the plane nearest the streaks, at the x that the walls see. Every rank calls this."""
    (nx, ny, nz), (length_x, length_z) = grid.modes, grid.box
    heights = np.where(grid.axis.is_fluid, 1 + grid.points, np.inf)[: ny // 2]
    plane = int(np.argmin(abs(heights - STREAK_HEIGHT / estimated_friction_reynolds(1 / float(flow.viscosity)))))
    planes_hat = torch.zeros(ny + nz, nx // 2, dtype=torch.complex128)
    planes_hat[:, grid.kx_block] = torch.cat([velocity[0].sum(1), velocity[0, plane]]).cpu()
    kx = 2 * np.pi / length_x * np.arange(nx // 2)
    xy_hat, xz_hat = np.split(grid.ranks.sum(planes_hat).numpy() * np.exp(-1j * kx * flow.frame_velocity * time), [ny])
    return Slice(
        x=np.arange(nx) * length_x / nx,
        y=grid.axis.heights,
        z=np.arange(nz) * length_z / nz,
        u_xy=np.fft.irfft(grid.axis.velocity_to_heights @ xy_hat, nx, norm="forward").T,
        u_xz=np.fft.irfft2(xz_hat, (nz, nx), norm="forward").T,
        height=float(heights[plane]),
    )
