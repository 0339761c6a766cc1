"""Everything that rebuilds a neural operator, apart from its weights."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from eddywall.closure.checked import Checked, Count, Natural, NonNegative, Positive

INVERTIBLE = ("softplus", "sigmoid", "tanh")


class Architecture(Checked):
    """By default an FNO. With several experts, or the zero expert, it is a partition-of-unity mixture."""

    modes: tuple[Count, ...] = Field(min_length=1, max_length=3)  # keeps the wavenumbers of a grid of this shape
    in_channels: Count = 1
    out_channels: Count = 1
    width: Count = 32
    depth: Count = 4
    layer: Literal["fno", "residual", "bregman", "euclidean", "mor"] = "fno"
    activation: Literal["gelu", "silu", "relu", "softplus", "sigmoid", "tanh"] = "gelu"
    sharpness: Positive = 1.0  # softplus's beta
    lifting_width: Natural = 0  # of a hidden layer; 0 makes the map linear
    projection_width: Natural = 64
    coordinates: Literal["none", "plain", "periodic"] = "none"  # extra input channels
    padding: NonNegative = 0.0  # zeros after each axis, as a share of its length

    multiplier: Literal["tensor", "network"] = "tensor"
    diagonal: bool = False  # g does not mix channels
    multiplier_width: Count = 32
    multiplier_depth: Count = 2  # hidden layers, as for h and the gates
    pointwise_width: Count = 32  # of h, in a "mor" layer
    pointwise_depth: Natural = 1
    norm: bool = False  # after a "mor" layer

    experts: Count = 1
    zero_expert: bool = False  # the last gate's
    gate_inputs: Literal["plain", "periodic"] = "periodic"
    gate_axes: tuple[Natural, ...] | None = Field(default=None, min_length=1)  # by default all
    gate_width: Count = 32
    gate_depth: Count = 2
    shares: tuple[Positive, ...] | None = None  # of the domain, one for each gate: turns on Sinkhorn balance

    @property
    def gates(self) -> int:
        return self.experts + self.zero_expert

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.layer == "bregman" and self.activation not in INVERTIBLE:
            raise ValueError(f"a Bregman layer's activation is one of {', '.join(INVERTIBLE)}, not {self.activation}")
        if self.norm and self.layer != "mor":
            raise ValueError(f"norm is for layer = 'mor', not {self.layer!r}")
        if self.gate_axes is not None and max(self.gate_axes) >= len(self.modes):
            raise ValueError(f"gate_axes count from 0 to {len(self.modes) - 1}, not to {max(self.gate_axes)}")
        if self.shares is not None and not (len(self.shares) == self.gates and math.isclose(sum(self.shares), 1)):
            raise ValueError(f"shares must be {self.gates} numbers, one for each gate, that sum to 1")
        return self
