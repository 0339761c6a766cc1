"""Gates, experts and the weights file."""

import pytest
import torch

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.network import NeuralOperator
from eddywall.closure.operators.spectral import held_multipliers
from eddywall.closure.operators.storage import load_operator, save_operator
from eddywall.closure.weights_file import write_weights

SHAPE = (6, 5)
WALL = (torch.arange(6) < 2).float()[:, None]
KINDS = {
    "fno": {"coordinates": "plain", "padding": 0.25, "lifting_width": 3},
    "mor": {"layer": "mor", "norm": True, "multiplier": "network", "diagonal": True},
    "bregman": {"layer": "bregman", "activation": "tanh", "multiplier": "network"},
}


def mixture(fixed_gates=None, quadrature=None, **options):
    sizes = {"modes": (4, 4), "width": 3, "depth": 2, "in_channels": 2, "experts": 2, "zero_expert": True} | options
    return NeuralOperator(Architecture(**sizes), fixed_gates=fixed_gates, quadrature=quadrature)


def inputs():
    return torch.randn(3, 2, *SHAPE)


@pytest.mark.parametrize("kind", KINDS)
def test_batched_experts_equal_separate_operators(kind):
    model, u = mixture(**KINDS[kind]), inputs()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    expected = 0
    for index in range(2):
        expert = mixture(**KINDS[kind], experts=1, zero_expert=False)
        for name, parameter in expert.named_parameters():
            parameter.data = model.get_parameter(name).narrow(int(name.endswith("multiplier.weight")), index, 1)
        expected = expected + model.gates(SHAPE)[index] * expert(u)
    torch.testing.assert_close(model(u), expected)


@pytest.mark.parametrize("kind", ["plain", "periodic"])
def test_gates_sum_to_one_and_see_only_their_axes(kind):
    gates = mixture(gate_inputs=kind, gate_axes=(1,)).gates(SHAPE)
    assert gates.shape == (3, 1, 5)
    assert gates.min() >= 0
    assert gates.std(-1).min() > 0
    torch.testing.assert_close(gates.sum(0), torch.ones(1, 5))


def test_sinkhorn_gives_each_gate_its_share_and_evaluation_keeps_the_bias():
    shares, weights = (0.6, 0.3, 0.1), torch.rand(SHAPE)
    gates = mixture(quadrature=weights, shares=shares, gate_axes=(0,)).gates
    balanced = gates(SHAPE)
    torch.testing.assert_close((balanced * weights).sum((1, 2)) / weights.sum(), torch.tensor(shares))
    torch.testing.assert_close(balanced.sum(0), torch.ones(6, 1))
    (balanced * torch.randn_like(balanced)).sum().backward()
    assert gates.network[-1].bias.grad.abs().max() < 1e-5 < gates.network[-1].weight.grad.abs().max()
    torch.testing.assert_close(gates.eval()((12, 10))[:, ::2], balanced)


def test_the_zero_expert_gives_zero_in_the_data_s_units():
    model = mixture(fixed_gates=torch.stack([0.5 * (1 - WALL), 0.5 * (1 - WALL), WALL]))
    model.output_scaling.fit(5 + torch.randn(4, 1, *SHAPE))
    outputs = model(inputs())
    assert not outputs[:, :, :2].any()
    assert outputs[:, :, 2:].min() > 3
    with pytest.raises(ValueError, match="fixed gates are for a grid"):
        model(torch.randn(1, 2, 12, 10))


def test_held_multipliers_are_evaluated_once_and_change_no_gradient():
    model, u, calls = mixture(multiplier="network", out_channels=2), inputs(), []
    model.layers[0].spectral.multiplier.register_forward_hook(lambda *_: calls.append(1))
    with held_multipliers(model):
        held = torch.autograd.grad(model(model(u)).sum(), list(model.parameters()))
    assert len(calls) == 1
    torch.testing.assert_close(held, torch.autograd.grad(model(model(u)).sum(), list(model.parameters())))
    assert len(calls) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": (0.5, 0.5)}, "shares must be 3 numbers"),
        ({"layer": "bregman"}, "activation is one of"),
        ({"gate_axes": (2,)}, "gate_axes"),
        ({"fixed_gates": torch.ones(3, 6, 5)}, "sum to one"),
        ({"quadrature": -torch.ones(SHAPE), "shares": (0.6, 0.3, 0.1)}, "quadrature"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mixture(**options)


@pytest.mark.parametrize(
    "options",
    [{"fixed_gates": torch.ones(3, 1, 1) / 3}, {"quadrature": torch.ones(SHAPE), "shares": (0.6, 0.3, 0.1)}],
    ids=["fixed", "balanced"],
)
def test_a_loaded_operator_predicts_the_same(options, tmp_path):
    model, u = mixture(**options), inputs()
    model.input_scaling.fit(3 * u + 1)
    model(u)
    save_operator(tmp_path / "weights", model)
    assert torch.equal(load_operator(tmp_path / "weights")(u), model.eval()(u))


def test_other_weights_are_refused(tmp_path):
    write_weights(tmp_path / "stress", "stress", {}, {})
    with pytest.raises(ValueError, match="holds a stress closure"):
        load_operator(tmp_path / "stress")
