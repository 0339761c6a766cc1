"""The layers of an expert, on fields [experts, batch, channels, *shape]. s is the activation."""

import torch
from torch import Tensor, nn

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.pointwise import Pointwise, activation, perceptron
from eddywall.closure.operators.spectral import Spectral


class Layer(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.spectral = Spectral(architecture)


class AffineLayer(Layer):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.pointwise = Pointwise(architecture.width, architecture.width, architecture.experts)
        self.activation = activation(architecture.activation, architecture.sharpness)

    def affine(self, field: Tensor) -> Tensor:
        """W v + K v + b."""
        return self.pointwise(field, onto=self.spectral(field))


class FourierLayer(AffineLayer):
    """v' = s(W v + K v + b)."""

    def forward(self, field: Tensor) -> Tensor:
        return self.activation(self.affine(field))


class ResidualLayer(AffineLayer):
    """v' = v + s(W v + K v + b)."""

    def forward(self, field: Tensor) -> Tensor:
        return field + self.activation(self.affine(field))


class EuclideanLayer(AffineLayer):
    """v' = s(v + W v + K v + b): the proximal step under the Euclidean distance, or an FNO layer with W + I."""

    def forward(self, field: Tensor) -> Tensor:
        return self.activation(field + self.affine(field))


class BregmanLayer(AffineLayer):
    """v' = s(s^-1(v) + W v + K v + b), which starts as the identity.

    It takes and returns z = s^-1(v), since an explicit inverse overflows.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.pointwise.zero()
        self.spectral.multiplier.zero()

    def forward(self, dual: Tensor) -> Tensor:
        return dual + self.affine(self.activation(dual))


class MorLayer(Layer):
    """v' = v + h(K v) for a perceptron h, optionally normalised over channels and space."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        width, experts = architecture.width, architecture.experts
        self.pointwise = perceptron(
            width, [architecture.pointwise_width] * architecture.pointwise_depth, width, experts
        )
        self.norm = _Norm(architecture) if architecture.norm else nn.Identity()

    def forward(self, field: Tensor) -> Tensor:
        return self.norm(field + self.pointwise(self.spectral(field)))


class _Norm(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        size = architecture.experts, 1, architecture.width, *[1] * len(architecture.modes)
        self.extra_gain, self.bias = nn.Parameter(torch.zeros(size)), nn.Parameter(torch.zeros(size))

    def forward(self, field: Tensor) -> Tensor:
        return torch.addcmul(self.bias, nn.functional.layer_norm(field, field.shape[2:]), 1 + self.extra_gain)


LAYERS = {
    "fno": FourierLayer,
    "residual": ResidualLayer,
    "euclidean": EuclideanLayer,
    "bregman": BregmanLayer,
    "mor": MorLayer,
}


def layer_stack(architecture: Architecture) -> nn.Sequential:
    """From the lifted field, which Bregman layers take for z, to the field that is projected."""
    layers = nn.Sequential(*(LAYERS[architecture.layer](architecture) for _ in range(architecture.depth)))
    if architecture.layer == "bregman":
        layers.append(activation(architecture.activation, architecture.sharpness))
    elif architecture.layer != "mor":
        layers[-1].activation = nn.Identity()  # the projection has its own
    return layers
