"""An operator on part of the torus."""

import torch
from torch import Tensor, nn

from eddywall.closure.operators.extension import SmoothExtension
from eddywall.closure.operators.network import NeuralOperator
from eddywall.closure.operators.symmetries import SymmetricOperator


class MaskedOperator(nn.Module):
    """Extends its input smoothly from where `mask` is true, applies `operator`, and gives zero outside."""

    mask: Tensor

    def __init__(self, operator: NeuralOperator | SymmetricOperator, mask: Tensor, order: int = 1) -> None:
        super().__init__()
        self.operator, self.order, self.extension = operator, order, SmoothExtension(mask, order)
        self.architecture = operator.architecture
        self.register_buffer("mask", self.extension.mask)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.where(self.mask, self.operator(self.extension(inputs)), 0)


type Operator = NeuralOperator | SymmetricOperator | MaskedOperator
