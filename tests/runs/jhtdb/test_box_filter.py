"""JHTDB's grid, its tiles, and the means over coarse cells."""

import numpy as np
import pytest

from eddywall.runs.jhtdb.box_filter import BoxFilter
from eddywall.runs.jhtdb.boxes import Box
from eddywall.runs.jhtdb.database import CHANNEL


def test_grid_is_the_published_one(reference_data):
    np.testing.assert_allclose(CHANNEL.y, np.loadtxt(reference_data / "jhtdb" / "y.txt"), rtol=0, atol=1e-14)


@pytest.mark.parametrize(("before", "after"), [(1, 1000), (7, 30), (64, 5)])
def test_tiles_cover_a_box_once_though_their_size_changes(before, after):
    box = Box(range(2, 7), range(9), range(5, 11))
    begun = list(box.tiles(before))[:3]
    skip = sum(tile.points for tile in begun)
    rest, visits = list(box.tiles(after, skip=skip)), np.zeros(box.shape)
    for tile in begun + rest:
        visits[tile.within(box)] += 1
    assert (visits == 1).all()
    assert max(tile.points for tile in rest) <= after
    assert box.count_tiles(after, skip=skip) == len(rest)


@pytest.mark.parametrize(("nx", "nz", "edges"), [(7, 5, np.linspace(-1, 1, 6)), (8, 4, np.array([-1, -0.999, 0.3]))])
def test_means_are_volume_averages_on_cells_that_cut_the_grid_anywhere(channel, nx, nz, edges):
    whole, box_filter = channel.database.whole, BoxFilter(channel.database, nx, edges, nz)
    velocity = channel.wave(*list(channel.database.coordinates(whole).values())[::-1], 0)
    means = sum(box_filter.share(tile, velocity[tile.within(whole)]) for tile in whole.tiles(500))

    nodes, weights = np.polynomial.legendre.leggauss(8)
    x, z = (((np.arange(n)[:, None] + nodes / 2) * length / n).ravel() for n, length in ((nx, 8), (nz, 3)))
    y = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
    samples = channel.wave(np.pi * x, y, np.pi * z, 0).reshape(nz, 8, -1, 8, nx, 8, 3)
    np.testing.assert_allclose(means, np.einsum("zaybxdc,a,b,d->cyzx", samples, *[weights / 2] * 3), atol=1e-11)


def test_unresolved_modes_do_not_alias(channel):
    whole = channel.database.whole
    velocity = np.broadcast_to(np.cos(2 * np.pi * 7 * np.arange(20) / 20)[:, None], (*whole.shape, 3))
    assert np.abs(BoxFilter(channel.database, 8, np.array([-1, 1]), 4).share(whole, velocity)).max() < 1e-14


def test_cells_lie_within_the_walls(channel):
    with pytest.raises(ValueError, match="ascend within -1 to 1"):
        BoxFilter(channel.database, 8, np.array([-1.1, 0, 1]), 4)
