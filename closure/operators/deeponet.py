"""The unstacked DeepONet (Lu et al. 2021): v(x) = branch(u at the sensors) . trunk(x) + bias."""

import math

import torch
from torch import Tensor, nn

from eddywall.closure.operators.pointwise import coordinates, perceptron
from eddywall.closure.operators.scaling import Scaling


class DeepONet(nn.Module):
    """From [batch, 1, *grid] to the same. Its sensors are the points where `mask` is true; elsewhere it gives 0.

    Branch and trunk each have `depth` linear layers of `width` outputs.
    """

    inside: Tensor
    positions: Tensor

    def __init__(self, mask: Tensor, width: int, depth: int) -> None:
        super().__init__()
        self.register_buffer("inside", mask.flatten().nonzero()[:, 0])
        self.register_buffer("positions", coordinates(mask.shape, range(mask.ndim), "plain", torch.empty(0))[:, mask])
        self.input_scaling, self.output_scaling = Scaling(1, mask.ndim), Scaling(1, mask.ndim)
        self.branch = perceptron(len(self.inside), [width] * (depth - 1), width)
        self.trunk = perceptron(mask.ndim, [width] * (depth - 1), width)
        self.bias = nn.Parameter(torch.zeros(1))

    def forward(self, inputs: Tensor) -> Tensor:
        flat = self.input_scaling(inputs).flatten(1)
        coefficients = self.branch(flat.index_select(1, self.inside).T[None, None])[0, 0]
        basis = self.trunk(self.positions[None, None])[0, 0]
        values = coefficients.T @ basis / math.sqrt(len(basis)) + self.bias
        values = self.output_scaling.undo(values).reshape(len(flat), -1)
        return torch.zeros_like(flat).index_copy(1, self.inside, values).view_as(inputs)
