"""Carries a velocity field to another grid, box or back end."""

import torch
from scipy.interpolate import CubicSpline
from torch import Tensor

from eddywall.solver.axis import Axis
from eddywall.solver.engine import equations_on
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid, along_y
from eddywall.solver.truncation import truncate


def regrid(columns: Tensor, source: Axis, grid: Grid, flow: Flow) -> Tensor:
    """A solenoidal field of unit bulk velocity that meets the wall conditions of `grid`. Every rank calls this.

    `columns` [3, y, kz, kx] lie on the `source` axis, and are the first of this rank's kx. Modes keep their indices,
    so another box stretches the field; those that the source lacks start from zero.
    """
    nx, _, nz = grid.modes
    shared = truncate(columns, nx, min(nz, columns.shape[-2]))
    spline = CubicSpline(source.heights, source.velocity_to_heights)(grid.points.clip(-1, 1))
    shared = along_y(grid.tensor(spline * grid.axis.is_fluid[:, None]), shared.contiguous())

    velocity = shared.new_zeros(*shared.shape[:2], nz, grid.column_kx.shape[-1])
    half, count = shared.shape[-2] // 2, shared.shape[-1]
    velocity[..., :half, :count], velocity[..., -half:, :count] = torch.split(shared, half, dim=-2)

    equations = equations_on(grid, flow)
    velocity = equations.velocity(equations.state(velocity))
    return velocity / (grid.plane_mean(velocity[0]) @ grid.weights)
