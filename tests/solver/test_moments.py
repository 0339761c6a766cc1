"""`plane_moments` against averages in physical space."""

import numpy as np
import pytest
import torch

from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.grid import Grid
from eddywall.solver.moments import plane_moments


def spectrum(fluctuation):
    """The one-sided spectrum of lines along the last axis, averaged over the axis before it."""
    size = fluctuation.shape[-1]
    energy = (abs(np.fft.rfft(fluctuation) / size) ** 2).mean(-2)[..., : size // 2]
    energy[..., 1:] *= 2
    return energy


@pytest.mark.parametrize("modes", [(8, 9, 8), (14, 8, 10)], ids=str)
def test_plane_moments_are_physical_averages(modes):
    nx, ny, nz = modes
    velocity = to_modes(torch.from_numpy(np.random.default_rng(0).normal(0.5, size=(3, ny, nz, nx))))
    values = to_grid(velocity).numpy()
    fluctuation = values - values.mean((-2, -1), keepdims=True)
    expected = {
        "mean": values.mean((-2, -1)),
        "uv": (fluctuation[0] * fluctuation[1]).mean((-2, -1)),
        "spectrum_x": spectrum(fluctuation),
        "spectrum_z": spectrum(fluctuation.swapaxes(-2, -1)),
        "obstacle_slope": 0,
    }
    moments = plane_moments(Grid(modes, (6.0, 3.0)), velocity)
    for name, moment in moments._asdict().items():
        np.testing.assert_allclose(moment.numpy(), expected[name], rtol=0, atol=1e-14, err_msg=name)
    for energy in (moments.spectrum_x, moments.spectrum_z):
        np.testing.assert_allclose(energy.sum(-1).numpy(), values.var((-2, -1)), rtol=1e-13)
