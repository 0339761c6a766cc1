"""P: from the bare solver's field to the mean and the standard deviation of the true one."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from eddywall.closure.corrector.bare_solver import Discretisation
from eddywall.closure.corrector.baseline_layers import ConvolutionLayer, WaveletLayer
from eddywall.closure.corrector.design import Design
from eddywall.closure.operators.gates import LearnedGates
from eddywall.closure.operators.multipliers import TensorMultiplier
from eddywall.closure.operators.network import NeuralOperator
from eddywall.closure.operators.pointwise import Pointwise
from eddywall.closure.variational import MeanField

MEAN_CENTRE, MEAN_SCALE = 0.8, 0.4  # of the mean profile, as an input
LEAST_SIGMA = 0.02  # in units of `step_scale`
FIRST_ZERO_GATE = 0.01
FIRST_ZERO_SHARE = 3e-4
GATE_GAIN = 4.0


class CorrectorNetwork(nn.Module):
    """Each expert proposes a whole state B tanh(atanh(u / B) + change / B), and the gates mix the proposals.

    The zero expert proposes rest, with a sigma of its own. The others start as the identity.
    """

    fluctuation_scale: Tensor
    step_scale: Tensor  # the size of one step's correction

    def __init__(self, design: Design, discretisation: Discretisation) -> None:
        super().__init__()
        nx, ny, nz = discretisation.modes
        self.design, self.shape = design, (ny, nz, nx)
        self.operator = _operator(design, discretisation)
        self.zero_sigma = nn.Parameter(torch.zeros(3, 1, 1, 1)) if design.zero_expert else None
        self.register_buffer("fluctuation_scale", torch.ones(3, 1, 1, 1))
        self.register_buffer("step_scale", torch.ones(3, 1, 1, 1))

    def gates(self) -> Tensor:
        """[gate, y], with the zero expert's last."""
        if self.operator.gates is None:
            return self.step_scale.new_ones(1, self.shape[0])
        return self.operator.gates(self.shape)[..., 0, 0]

    def phase_in_balance(self, progress: float) -> None:
        """Raise the zero expert's Sinkhorn share from almost nothing, as `progress` goes from 0 to 1.

        At its full share from the start, the other experts learn to undo a uniform gate, which then never moves.
        """
        if isinstance(gates := self.operator.gates, LearnedGates) and gates.shares is not None:
            share = self.design.zero_share * (FIRST_ZERO_SHARE / self.design.zero_share) ** max(0, 1 - progress)
            gates.shares = gates.shares.new_tensor(self.design.shares(share))

    def forward(self, velocity: Tensor) -> tuple[Tensor, Tensor]:
        """All three are values at the grid's points: [batch, component, y, z, x]."""
        change, spread = self.operator.expert_outputs(self._features(velocity)).chunk(2, dim=2)
        bound, gates = self.design.bound, self.gates()[:, None, None, :, None, None]
        start, turn = (velocity / bound).clamp(-0.999, 0.999), (change * (self.step_scale / bound)).tanh()
        mean = (bound * gates[: len(change)] * ((start + turn) / (1 + start * turn))).sum(0)
        sigma = (gates[: len(change)] * nn.functional.softplus(spread)).sum(0)
        if self.zero_sigma is not None:
            sigma = sigma + gates[-1] * nn.functional.softplus(self.zero_sigma - 2)
        return mean, (sigma + LEAST_SIGMA) * self.step_scale

    def _features(self, velocity: Tensor) -> Tensor:
        profiles = velocity.mean((-2, -1), keepdim=True)
        streamwise = ((profiles[:, :1] - MEAN_CENTRE) / MEAN_SCALE).expand(-1, -1, *self.shape)
        return torch.cat([(velocity - profiles) / self.fluctuation_scale, streamwise], dim=1)


type Model = CorrectorNetwork | MeanField[CorrectorNetwork]


def new_model(design: Design, discretisation: Discretisation) -> Model:
    network = CorrectorNetwork(design, discretisation)
    return MeanField(network, prior_sigma=design.prior_sigma) if design.posterior else network


def mean_network(model: Model) -> CorrectorNetwork:
    return model.network if isinstance(model, MeanField) else model


class _Gain(nn.Module):
    """A gate must fall from 1 to 1e-3 within a cell of the wall, so its logits have far to go."""

    def forward(self, logits: Tensor) -> Tensor:
        return GATE_GAIN * logits


@torch.no_grad()
def _operator(design: Design, discretisation: Discretisation) -> NeuralOperator:
    architecture, (nx, ny, nz) = design.architecture(discretisation.modes), discretisation.modes
    fixed = _known_gates(design.experts, discretisation) if design.gates == "fixed" else None
    operator = NeuralOperator(architecture, fixed_gates=fixed)
    if design.layer == "convolution":
        operator.layers = nn.Sequential(*(ConvolutionLayer(architecture) for _ in range(design.depth)))
    if design.layer == "wavelet":
        operator.layers = nn.Sequential(*(WaveletLayer(architecture, (ny, nz, nx)) for _ in range(design.depth)))
    cast(Pointwise, operator.projection[-1]).zero()
    for module in operator.modules():
        if isinstance(module, TensorMultiplier):
            module.zero()  # random weights for each mode would be a filter of noise, slow to unlearn
    if isinstance(operator.gates, LearnedGates):
        last = cast(Pointwise, operator.gates.network[-1])
        last.zero()
        if design.zero_expert:
            last.bias[:, -1] = math.log(FIRST_ZERO_GATE * design.experts) / GATE_GAIN
        operator.gates.network.append(_Gain())
    return operator


def _known_gates(experts: int, discretisation: Discretisation) -> Tensor:
    """The zero expert has the solid, and the others equal bands of wall distance: [gate, y, 1, 1]."""
    heights = torch.tensor(discretisation.axis().points).abs()
    owner = (heights * experts).long().clamp(max=experts)
    return nn.functional.one_hot(owner, experts + 1).T[..., None, None].float()
