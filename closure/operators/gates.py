"""Partitions of unity. Called with a grid's shape they give [gates, *shape], of size 1 on axes that they ignore."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.pointwise import coordinate_count, coordinates, perceptron

SINKHORN_ITERATIONS = 10


class LearnedGates(nn.Module):
    """A softmax of a network of position.

    With `architecture.shares`, Sinkhorn's iteration gives each gate its share of the domain, measured by the
    `quadrature` weights of the training grid. That comes to one bias for each gate, which training keeps up to date
    and evaluation uses as it is, on any grid.
    """

    bias: Tensor
    shares: Tensor | None
    quadrature: Tensor | None

    def __init__(self, architecture: Architecture, quadrature: Tensor | None = None) -> None:
        super().__init__()
        self.kind, self.axes = architecture.gate_inputs, architecture.gate_axes or range(len(architecture.modes))
        hidden = [architecture.gate_width] * architecture.gate_depth
        self.network = perceptron(coordinate_count(len(self.axes), self.kind), hidden, architecture.gates)
        if quadrature is not None and not (quadrature.ndim == len(architecture.modes) and _is_measure(quadrature)):
            raise ValueError("quadrature: needs an axis for each of the grid's, and finite weights, none negative")
        shares = None if architecture.shares is None else torch.tensor(architecture.shares)
        self.register_buffer("bias", torch.zeros(architecture.gates))
        self.register_buffer("shares", shares, persistent=False)
        self.register_buffer("quadrature", None if quadrature is None else quadrature.to(self.bias, copy=True))

    def forward(self, shape: Sequence[int]) -> Tensor:
        logits = self.network(coordinates(shape, self.axes, self.kind, self.bias)[None, None])[0, 0]
        bias = self._balance(logits, self.shares) if self.training and self.shares is not None else self.bias
        return (logits.flatten(1) + bias[:, None]).softmax(0).view_as(logits)

    def _balance(self, logits: Tensor, shares: Tensor) -> Tensor:
        weights = torch.ones_like(logits[0]) if self.quadrature is None else self.quadrature
        weights = weights.expand(torch.broadcast_shapes(weights.shape, logits.shape[1:])).sum_to_size(logits.shape[1:])
        logits, log_weights = logits.flatten(1), (weights / weights.sum()).flatten().log()
        bias, log_shares = self.bias, shares.log()
        for _ in range(SINKHORN_ITERATIONS):
            bias = bias + log_shares - ((logits + bias[:, None]).log_softmax(0) + log_weights).logsumexp(1)
        self.bias.copy_((bias - bias.mean()).detach())
        return bias


class FixedGates(nn.Module):
    """Gates that are known beforehand, on one grid."""

    fixed: Tensor

    def __init__(self, architecture: Architecture, gates: Tensor) -> None:
        super().__init__()
        if gates.ndim != len(architecture.modes) + 1 or len(gates) != architecture.gates:
            raise ValueError(f"fixed gates: need shape [{architecture.gates}, *grid], not {list(gates.shape)}")
        self.register_buffer("fixed", gates.to(torch.get_default_dtype(), copy=True))
        if not _is_measure(self.fixed) or (self.fixed.sum(0) - 1).abs().max() > 1e-5:
            raise ValueError("fixed gates: must sum to one at every point, and none may be negative")

    def forward(self, shape: Sequence[int]) -> Tensor:
        if any(size not in (1, points) for size, points in zip(self.fixed.shape[1:], shape, strict=True)):
            raise ValueError(f"the fixed gates are for a grid of {list(self.fixed.shape[1:])}, not {list(shape)}")
        return self.fixed


def _is_measure(weights: Tensor) -> bool:
    return bool(weights.isfinite().all() and (weights >= 0).all() and weights.any())
