"""The adjoint of a `Stepper`, from the compiled kernels."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from eddywall.solver.fourier import multiplicity
from eddywall.solver.kernels import adjoint_columns, advection, columns
from eddywall.solver.kernels.compiler import compiled
from eddywall.solver.kernels.lanes import aligned, lane_count, workspace
from eddywall.solver.kernels.stepper import Stepper
from eddywall.solver.velocity_vorticity import Planes, TimeStep


class Adjoint:
    """Takes gradients in a `stepper`'s results back to its arguments, on one rank.

    Inside, a gradient is divided by its mode's multiplicity, which makes it the spectrum of a real field.
    """

    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        self.tables, self.point_tables = (
            columns.tables(stepper.equations, _transposed(each), stepper.index)
            for each in (stepper.planes, stepper.points)
        )
        heights, lanes = stepper.exchange.rows.shape[1], lane_count(stepper.dtype)
        # The velocity and its curl as the stepper lays them out, then the gradient in their cross product.
        self.fields = workspace((9, heights, stepper.exchange.fields.size // (6 * heights * lanes)), stepper.dtype)
        self.fields = self.fields.reshape(9, heights, -1)
        self.rows = np.arange(9 * heights).reshape(9, heights) * self.fields.shape[-1]
        # Where a = u x curl has the gradient g, u has curl x g and the curl has g x u.
        self.products = [
            np.ascontiguousarray(self.rows[order][:, stepper.is_advected].T[..., None])
            for order in ([3, 4, 5, 6, 7, 8], [6, 7, 8, 0, 1, 2])
        ]
        self.multiplicity = multiplicity(stepper.equations.grid.kx)

    def velocity(self, gradient: Tensor) -> Tensor:
        stepper = self.stepper
        adjoint = np.zeros((2, stepper.size, stepper.modes), stepper.dtype)
        fields = stepper.flat(gradient, 3, stepper.ny).ravel()
        self._add_synthesis(adjoint, 1.0, fields, stepper.point_rows, self.point_tables)
        return torch.from_numpy(adjoint).unflatten(-1, stepper.plane)

    def step(self, gradient: Tensor, time_step: TimeStep, tape: list[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The gradients in the state, and in the force at the stepper's heights."""
        stepper, fields, flat = self.stepper, self.fields, self.fields.ravel()
        retrace_solve = compiled(adjoint_columns.retrace_solve, stepper.dtype)
        cross_product = compiled(advection.cross_product, stepper.dtype)
        adjoint = aligned((2, stepper.size, stepper.modes), stepper.dtype)
        adjoint[:] = stepper.flat(gradient * (1 / self.multiplicity), 2, stepper.size)
        in_force = fields[6:, :, : stepper.modes]
        force, reals, passive = np.zeros_like(in_force), in_force.view(adjoint.real.dtype), ~stepper.is_advected
        stepper.history.fill(0)
        for solve, recorded in zip(reversed(time_step), reversed(tape), strict=True):
            place = (flat, self.rows[6:], self.tables, stepper.column_work)
            retrace_solve(adjoint, solve.stage, stepper.solve_tables(solve), stepper.history, *place)
            force += in_force
            # The product pairs up fields in one transform, where a much smaller one would drown in round-off.
            size = max(float(reals.max()), -float(reals.min()), 1e-30)
            reals *= 1 / size
            fields[:6] = recorded.reshape(fields[:6].shape)
            for pieces in self.products:
                cross_product(flat, pieces, stepper.exchange.kx_edges, *stepper.plane_work)
            fields[3:6, passive], fields[6:, passive] = fields[6:, passive], 0
            fields.imag[3:6, passive, 0] = 0
            self._add_synthesis(adjoint, size, flat, self.rows[3:], self.tables)
        state, held = (torch.from_numpy(each).unflatten(-1, stepper.plane) for each in (adjoint, force))
        return state * self.multiplicity, held * self.multiplicity

    def _add_synthesis(
        self, adjoint: np.ndarray, scale: float, fields: np.ndarray, rows: np.ndarray, tables: columns.Tables
    ) -> None:
        kernel = compiled(adjoint_columns.retrace_synthesis, self.stepper.dtype)
        kernel(adjoint, scale, fields, rows, tables, self.stepper.column_work)


def _transposed(planes: Planes) -> Planes:
    basis = planes.basis
    return planes._replace(basis=replace(basis, synthesis=basis.projection.mT, projection=basis.synthesis.mT))
