"""Volume averages of the DNS over the cells of a coarse grid, summed a tile at a time."""

import numpy as np
from scipy.interpolate import make_interp_spline

from eddywall.runs.jhtdb.boxes import Box
from eddywall.runs.jhtdb.database import SPLINE_DEGREE, Database


class BoxFilter:
    """`nx` by `nz` equal cells, the first centred on x = z = 0, between any ascending `y_edges`.

    It integrates the DNS's own basis functions, so a cell need not hold a whole number of points. In x and z it drops
    the modes that the coarse grid does not resolve, which would alias. With `sharp` it leaves the others undamped.
    """

    def __init__(self, database: Database, nx: int, y_edges: np.ndarray, nz: int, *, sharp: bool = False) -> None:
        if not (len(y_edges) > 1 and y_edges[0] >= -1 and y_edges[-1] <= 1 and (np.diff(y_edges) > 0).all()):
            raise ValueError("the edges of cells in y should ascend within -1 to 1")
        self.shape = (3, len(y_edges) - 1, nz, nx)
        self.x = _periodic_weights(database.points[0], nx, sharp=sharp)
        self.z = _periodic_weights(database.points[2], nz, sharp=sharp)
        splines = make_interp_spline(database.y, np.eye(len(database.y)), SPLINE_DEGREE, database.knots)
        self.y = np.diff(splines.antiderivative()(y_edges), axis=0) / np.diff(y_edges)[:, None]

    def share(self, tile: Box, velocity: np.ndarray) -> np.ndarray:
        """What a tile [z, y, x, 3] adds to the cells' means [3, y, z, x]. The tiles of a frame add up to them."""
        nz, ny, nx = tile.shape
        layers = (self.y[:, tile.y] @ velocity.reshape(nz, ny, 3 * nx).astype(np.float64)).reshape(nz, -1, nx, 3)
        rows = np.tensordot(layers, self.x[:, tile.x], (2, 1))
        return np.tensordot(self.z[:, tile.z], rows, (1, 0)).transpose(2, 1, 0, 3)


def _periodic_weights(points: int, cells: int, *, sharp: bool) -> np.ndarray:
    """[cells, points]. A mean over one cell multiplies mode k by sinc(k / cells)."""
    k = np.arange((cells + 1) // 2)
    transfer = np.ones(len(k)) if sharp else np.sinc(k / cells)
    analysis = transfer[:, None] * np.exp(-2j * np.pi * np.outer(k, np.arange(points) / points)) / points
    return np.fft.irfft(analysis, cells, axis=0, norm="forward")
