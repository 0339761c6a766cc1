"""The channel's Dedalus bases, with the fields and operators that the equations are written in."""

from typing import Any

import numpy as np
from mpi4py import MPI

from eddywall.solver.dedalus_backend.library import d3
from eddywall.solver.dedalus_backend.transforms import library_for
from eddywall.solver.grid import Grid

type Operand = Any  # a Dedalus field, or an expression in fields


class Domain:
    """Fourier in x and z with 3/2 dealiasing, and Chebyshev in y. Dedalus needs y last: its axes are (x, z, y)."""

    def __init__(self, grid: Grid) -> None:
        (nx, ny, nz), (length_x, length_z) = grid.modes, grid.box
        self.coordinates = d3.CartesianCoordinates("x", "z", "y", right_handed=False)
        self.distributor = d3.Distributor(self.coordinates, comm=grid.ranks.comm or MPI.COMM_SELF, dtype=np.float64)
        self.x = d3.RealFourier(self.coordinates["x"], nx, (0, length_x), dealias=3 / 2, library=library_for(nx))
        self.z = d3.RealFourier(self.coordinates["z"], nz, (0, length_z), dealias=3 / 2, library=library_for(nz))
        self.y = d3.ChebyshevT(self.coordinates["y"], ny, (-1, 1), library=library_for(ny))
        self.holds_mean = grid.holds_mean
        kx, kz = (basis.wavenumbers[self.distributor.local_modes(basis)] for basis in (self.x, self.z))
        k_squared = kx**2 + kz**2
        self._inverse_laplacian = -1 / np.where(k_squared > 0, k_squared, np.inf)

    def field(self, name: str, axes: str = "xzy") -> Operand:
        """A scalar field that varies along `axes`."""
        return self.distributor.Field(name=name, bases=tuple(getattr(self, axis) for axis in axes))

    def dx(self, operand: Operand) -> Operand:
        return d3.Differentiate(operand, self.coordinates["x"])

    def dy(self, operand: Operand) -> Operand:
        return d3.Differentiate(operand, self.coordinates["y"])

    def dz(self, operand: Operand) -> Operand:
        return d3.Differentiate(operand, self.coordinates["z"])

    def plane_mean(self, operand: Operand) -> Operand:
        return d3.Average(d3.Average(operand, self.coordinates["x"]), self.coordinates["z"])

    def lift(self, taus: tuple[Operand, Operand]) -> Operand:
        """The tau terms of one Helmholtz equation: the last two Chebyshev polynomials of the second kind."""
        second_kind = self.y.derivative_basis(1)
        return d3.Lift(taus[0], second_kind, -1) + d3.Lift(taus[1], second_kind, -2)

    def solve_planes(self, source: Operand, *, mean: Operand) -> Operand:
        """The f with (dxx + dzz) f = `source` whose plane mean is the profile `mean`."""

        def solve(source: Operand, mean: Operand) -> np.ndarray:
            coefficients = source["c"] * self._inverse_laplacian
            if self.holds_mean:
                coefficients[0, 0] = mean["c"][0, 0]
            return coefficients

        mean = d3.Convert(mean, source.domain.get_basis(self.coordinates["y"]))
        return d3.GeneralFunction(self.distributor, source.domain, (), np.float64, "c", solve, [source, mean])
