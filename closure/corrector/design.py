"""The choices that, with a grid, fix a corrector's network."""

from typing import Literal, Self

from pydantic import Field, model_validator

from eddywall.closure.checked import Checked, Count, Positive
from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.variational import PRIOR_SIGMA

INPUTS, OUTPUTS = 4, 6  # three fluctuations and the mean profile; a change and a sigma for each component


class Design(Checked):
    layer: Literal["mor", "fno", "bregman", "convolution", "wavelet"] = "mor"
    width: Count = 8
    depth: Count = 1
    pointwise_width: Count = 16
    norm: bool = False
    coordinates: Literal["none", "periodic"] = "none"

    multiplier: Literal["tensor", "network"] = "tensor"
    modes: tuple[Count, Count, Count] | None = None  # [nx, ny, nz] that the multipliers keep; by default all
    diagonal: bool = True
    multiplier_width: Count = 32

    experts: Count = 2
    zero_expert: bool = True
    gates: Literal["learned", "sinkhorn", "fixed"] = "learned"
    gate_inputs: Literal["periodic", "plain"] = "periodic"
    zero_share: float = Field(default=0.1, gt=0, lt=1, strict=True)  # of the box, under Sinkhorn balance

    bound: float = Field(default=2.0, gt=1.5, strict=True)  # on each component of the velocity
    posterior: bool = True
    prior_sigma: Positive = PRIOR_SIGMA

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.gates != "learned" and not self.zero_expert:
            raise ValueError(f"gates = {self.gates} needs zero_expert = true")
        if self.norm and self.layer != "mor":
            raise ValueError(f"norm is for layer = mor, not {self.layer}")
        return self

    def shares(self, zero_share: float) -> tuple[float, ...]:
        return *[(1 - zero_share) / self.experts] * self.experts, zero_share

    def architecture(self, grid_modes: tuple[int, int, int]) -> Architecture:
        """For fields [y, z, x]. The gates see y only, since a channel is homogeneous in x and z."""
        nx, ny, nz = self.modes or grid_modes
        return Architecture(
            **self.model_dump(include=Architecture.model_fields.keys() - {"layer", "modes"}),
            layer="fno" if self.layer in ("convolution", "wavelet") else self.layer,
            activation="softplus" if self.layer == "bregman" else "gelu",
            modes=(ny, nz, nx),
            in_channels=INPUTS,
            out_channels=OUTPUTS,
            projection_width=0 if self.layer == "mor" else self.pointwise_width,
            gate_axes=(0,),
            shares=self.shares(self.zero_share) if self.gates == "sinkhorn" else None,
        )
