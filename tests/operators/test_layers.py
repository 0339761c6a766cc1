"""Each kind of layer against its formula."""

import pytest
import torch

from eddywall.closure.operators.architecture import INVERTIBLE, Architecture
from eddywall.closure.operators.layers import LAYERS, layer_stack

INVERSES = {"softplus": lambda v: v.expm1().log(), "sigmoid": torch.logit, "tanh": torch.atanh}
RANGES = {"softplus": (1e-6, 12), "sigmoid": (1e-6, 1 - 1e-6), "tanh": (-1 + 1e-6, 1 - 1e-6)}


def random_layer(kind, **options):
    layer = LAYERS[kind](Architecture(modes=(4, 3), width=2, layer=kind, **options)).double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return layer.requires_grad_(False)


def field():
    return torch.randn(1, 2, 2, 5, 4, dtype=torch.float64)


def affine(layer, v):
    weight, bias = layer.pointwise.weight[0], layer.pointwise.bias[0]
    return torch.einsum("oi,ebixy->eboxy", weight, v) + layer.spectral(v) + bias[:, None, None]


def minimiser(name, slope):
    """Of phi(w) - slope w at each point, by search on a line. phi is the integral of the activation's inverse."""
    line = torch.linspace(*RANGES[name], 20001, dtype=torch.float64)
    phi = torch.cumulative_trapezoid(INVERSES[name](line), line)
    return line[1:][(phi - slope[..., None] * line[1:]).argmin(-1)]


@pytest.mark.parametrize("multiplier", ["tensor", "network"])
@pytest.mark.parametrize("name", INVERTIBLE)
def test_a_new_bregman_layer_is_the_identity(name, multiplier):
    sizes = Architecture(modes=(4, 3), width=2, layer="bregman", activation=name, multiplier=multiplier)
    z = field().float()
    assert torch.equal(LAYERS["bregman"](sizes)(z), z)


@pytest.mark.parametrize("name", INVERTIBLE)
def test_carrying_z_equals_the_literal_form(name):
    layers, z = [random_layer("bregman", activation=name) for _ in range(3)], field()
    v = layers[0].activation(z)
    for layer in layers:
        z, v = layer(z), layer.activation(INVERSES[name](v) + affine(layer, v))
    torch.testing.assert_close(layers[0].activation(z), v, atol=1e-11, rtol=0)


@pytest.mark.parametrize("name", INVERTIBLE)
def test_a_bregman_layer_minimises_its_proximal_objective(name):
    """D(w, v) - <A v, w>, where D(w, v) = phi(w) - phi'(v) w + a constant."""
    layer, z = random_layer("bregman", activation=name), field()
    v = layer.activation(z)
    best = minimiser(name, INVERSES[name](v) + affine(layer, v))
    torch.testing.assert_close(layer.activation(layer(z)), best, atol=6e-4, rtol=0)


@pytest.mark.parametrize("name", INVERTIBLE)
def test_a_euclidean_layer_minimises_its_proximal_objective(name):
    """|w - v|^2 / 2 + h(w) - <A v, w>, where h(w) = phi(w) - |w|^2 / 2."""
    layer, v = random_layer("euclidean", activation=name), field()
    torch.testing.assert_close(layer(v), minimiser(name, v + affine(layer, v)), atol=6e-4, rtol=0)


def test_the_euclidean_case_gives_back_fno():
    euclidean, fno, v = random_layer("euclidean"), random_layer("fno"), field()
    fno.load_state_dict(euclidean.state_dict())
    fno.pointwise.weight += torch.eye(2)
    torch.testing.assert_close(euclidean(v), fno(v))


@pytest.mark.parametrize("kind", ["fno", "residual"])
def test_fourier_layers_follow_their_formula(kind):
    layer, v = random_layer(kind), field()
    torch.testing.assert_close(layer(v), torch.nn.functional.gelu(affine(layer, v)) + (kind == "residual") * v)


@pytest.mark.parametrize("modes", [(3,), (300,)], ids=["by matrices", "by FFT"])
def test_a_layer_s_gradients_equal_finite_differences(modes, device):
    layer = LAYERS["fno"](Architecture(modes=modes, width=2, experts=2)).to(device, torch.float64)
    names = [name for name, _ in layer.named_parameters()]

    def output(v, *weights):
        return torch.func.functional_call(layer, dict(zip(names, weights, strict=True)), (v,))

    v = torch.randn(2, 3, 2, modes[0] + 1, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(output, (v, *layer.parameters()), fast_mode=True, nondet_tol=1e-12)


def test_a_mor_layer_is_normalised_as_one_group():
    layer, v = random_layer("mor", norm=True), field()
    gain, bias = 1 + layer.norm.extra_gain.flatten(), layer.norm.bias.flatten()
    expected = torch.nn.functional.group_norm((v + layer.pointwise(layer.spectral(v)))[0], 1, gain, bias)
    torch.testing.assert_close(layer(v)[0], expected)


@pytest.mark.parametrize("name", INVERTIBLE)
def test_saturated_values_stay_finite_in_float32(name):
    stack = layer_stack(Architecture(modes=(4, 3), width=2, layer="bregman", activation=name, sharpness=1000.0))
    z = (300 * field().float()).requires_grad_()
    stack(z).sum().backward()
    assert all(each.grad.isfinite().all() for each in (z, *stack.parameters()))
