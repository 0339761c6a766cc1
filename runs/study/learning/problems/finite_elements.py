"""div tanh(grad v) = u with v = 0 on the boundary, in P1 elements. tanh acts on each component.

The solution minimises the convex energy, the integral of log cosh(dx v) + log cosh(dy v) + u v. That grows only
linearly in the slope, so a source that is too strong has no solution.
"""

import math

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import Delaunay
from skfem import Basis, ElementTriP1, MeshTri
from skfem.models.poisson import mass

MOST_ITERATIONS = 60
TOLERANCE = 1e-5  # on the last Newton step, relative and in the energy norm. About its square is left
LEAST_STIFFNESS = 1e-9  # keeps the Hessian definite where tanh has saturated


def in_missing_quarter(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x >= 0) & (y <= 0)


def three_quarter_disk(mesh_size: float) -> MeshTri:
    """Rings of points, `mesh_size` apart, in the unit disk without its lower right quarter."""
    rings = round(1 / mesh_size)
    arcs = [np.linspace(0, 1.5 * math.pi, round(1.5 * math.pi * ring) + 1) for ring in range(rings + 1)]
    nodes = np.concatenate([ring / rings * np.exp(1j * angles) for ring, angles in enumerate(arcs)])
    points = np.stack([nodes.real, nodes.imag])
    triangles = Delaunay(points.T).simplices
    return MeshTri(points, triangles[~in_missing_quarter(*points[:, triangles].mean(-1))].T.copy())


class PoissonSolver:
    """Sources and solutions are values at the mesh's nodes.

    Slopes are constant in an element, so the Hessian's band is a fixed linear map of their stiffnesses. With that
    map and a banded Cholesky factor, a Newton step needs no assembly.
    """

    def __init__(self, mesh: MeshTri) -> None:
        self.basis = Basis(mesh, ElementTriP1())
        slopes, interior = _slope_matrix(self.basis), mesh.interior_nodes()
        links = abs(slopes[:, interior])
        self._unknowns = interior[reverse_cuthill_mckee((links.T @ links).tocsr(), symmetric_mode=True)]
        self._slopes, self._areas = slopes[:, self._unknowns], np.tile(self.basis.dx.sum(1), 2)
        self._divergence = self._slopes.T.tocsr()
        self._mass = mass.assemble(self.basis)[self._unknowns]
        self._band = _band_map(self._slopes)
        self._laplacian = self._factorise(np.ones_like(self._areas))

    def solve_linear(self, source: np.ndarray) -> np.ndarray:
        """The solution of lap v = u."""
        return self._at_nodes(_solve(self._laplacian, -(self._mass @ source)))

    def solve(self, source: np.ndarray) -> np.ndarray | None:
        """Damped Newton, from the linear solution. None if it finds no solution."""
        load, v = self._mass @ source, self.solve_linear(source)[self._unknowns]
        for _ in range(MOST_ITERATIONS):
            slope = self._slopes @ v
            if self._areas @ abs(slope) + load @ v < 0:  # the energy falls without bound along v
                return None
            flux = np.tanh(slope)
            residual = self._divergence @ (self._areas * flux) + load
            step = _solve(self._factorise(np.maximum(1 - flux**2, LEAST_STIFFNESS)), -residual)
            if (decrement := -residual @ step) <= TOLERANCE**2 * abs(load @ v):
                return self._at_nodes(v + step)
            v = self._descend(v, step, decrement, load)
        return None

    def _descend(self, v: np.ndarray, step: np.ndarray, decrement: float, load: np.ndarray) -> np.ndarray:
        """Halve the step until the energy falls by a fair share of what its slope promises."""
        energy, length = self._energy(v, load), 1.0
        while length > 1e-12 and self._energy(v + length * step, load) > energy - length * decrement / 4:
            length /= 2
        return v + length * step

    def _energy(self, v: np.ndarray, load: np.ndarray) -> float:
        size = abs(self._slopes @ v)
        return self._areas @ (size + np.log1p(np.expm1(-2 * size) / 2)) + load @ v

    def _factorise(self, stiffness: np.ndarray) -> np.ndarray:
        band = (self._band @ (self._areas * stiffness)).reshape(len(self._unknowns), -1).T
        return cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)

    def _at_nodes(self, v: np.ndarray) -> np.ndarray:
        values = self.basis.zeros()
        values[self._unknowns] = v
        return values


def _solve(factor: np.ndarray, load: np.ndarray) -> np.ndarray:
    return cho_solve_banded((factor, True), load, check_finite=False)


def _slope_matrix(basis: Basis) -> sparse.csr_array:
    """From nodal values to dx v in every element, and then dy v."""
    values = np.stack([shape.grad[..., 0].ravel() for (shape,) in basis.basis])
    rows, columns = np.indices(values.shape)[1], np.tile(basis.element_dofs, 2)
    return sparse.csr_array((values.ravel(), (rows.ravel(), columns.ravel())), shape=(values.shape[1], basis.N))


def _band_map(slopes: sparse.csr_array) -> sparse.csc_array:
    """From w to the lower band of slopes^T diag(w) slopes, flattened from [column, offset]."""
    entries = slopes.tocoo()
    owners = sparse.csr_array((np.ones(entries.nnz), (np.arange(entries.nnz), entries.row)))
    first, second = (owners @ owners.T).nonzero()  # all pairs of entries that share a row
    offsets = entries.col[first] - entries.col[second]
    first, second, offsets = (each[offsets >= 0] for each in (first, second, offsets))
    width = int(offsets.max()) + 1
    places = entries.col[second] * width + offsets, entries.row[first]
    shape = slopes.shape[1] * width, slopes.shape[0]
    return sparse.csc_array((entries.data[first] * entries.data[second], places), shape=shape)
