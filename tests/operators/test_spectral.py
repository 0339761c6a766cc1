"""The spectral layer against a dense sum over wavenumbers."""

import itertools
import math

import pytest
import torch

from eddywall.closure.operators import spectral
from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.spectral import Spectral
from eddywall.closure.operators.transforms import FastTransform, MatrixTransform, wavenumbers

GRIDS = {
    "1D truncated": ((12,), (5,)),
    "1D full": ((8,), (8,)),
    "2D odd": ((7, 9), (4, 5)),
    "2D full": ((6, 4), (6, 4)),
    "2D coarser than the modes": ((4, 5), (7, 8)),
    "3D mixed": ((5, 4, 6), (3, 4, 4)),
}


def dense(layer, field):
    shape = field.shape[3:]
    modes = tuple(map(min, layer.modes, shape, strict=True))
    points = torch.tensor(list(itertools.product(*map(range, shape)))).double() / torch.tensor(shape)
    k = torch.tensor(list(itertools.product(*wavenumbers(modes)))).double()
    waves = torch.exp(2j * math.pi * (k @ points.T))
    table = torch.complex(*layer.multiplier(modes))
    table = torch.diag_embed(table[:, :, 0]) if layer.diagonal else table
    twice = torch.where(2 * k[:, -1] % shape[-1] == 0, 1, 2)[:, None]
    values = field.flatten(3).to(waves.dtype)
    result = torch.einsum("ebix,kx,keio,ky->eboy", values, waves.conj(), table, twice * waves) / len(points)
    return result.real.reshape(field.shape)


@pytest.mark.parametrize("transform", [MatrixTransform, FastTransform])
@pytest.mark.parametrize("options", [{}, {"diagonal": True}, {"multiplier": "network"}], ids=str)
@pytest.mark.parametrize("grid", GRIDS)
def test_values_and_gradients_equal_the_dense_sum(grid, options, transform, monkeypatch, device):
    monkeypatch.setattr(spectral, "transform_for", transform)
    shape, modes = GRIDS[grid]
    layer = Spectral(Architecture(modes=modes, width=3, experts=2, **options)).double()
    field, probe = torch.randn(2, 2, 4, 3, *shape, dtype=torch.float64)

    def with_gradients(function, field):
        result = function(field.requires_grad_())
        gradients = torch.autograd.grad(result, [field, *layer.parameters()], probe.to(field.device))
        return [each.cpu() for each in (result, *gradients)]

    expected = with_gradients(lambda field: dense(layer, field), field)
    torch.testing.assert_close(with_gradients(layer.to(device), field.to(device)), expected, atol=1e-11, rtol=0)


@pytest.mark.parametrize("multiplier", ["tensor", "network"])
@pytest.mark.parametrize("coarse", [5, 12])
def test_a_smooth_field_has_the_same_image_on_every_grid(multiplier, coarse):
    layer = Spectral(Architecture(modes=(8, 8), width=1, multiplier=multiplier)).double()

    def image(points):
        x = torch.arange(points).double() * 2 * math.pi / points
        return layer((1 + torch.sin(2 * x[:, None] - x) + torch.cos(x[:, None]))[None, None, None])

    torch.testing.assert_close(image(3 * coarse)[..., ::3, ::3], image(coarse))


def test_a_network_multiplier_is_hermitian():
    table = Spectral(Architecture(modes=(7, 7), width=2, multiplier="network")).multiplier((7, 7))
    line = torch.complex(*table).unflatten(0, (7, 4))[:, 0]
    assert line.imag.abs().max() > 1e-3
    torch.testing.assert_close(line.flip(0), line.conj().resolve_conj())
