"""P(u) = sum_i G_i(x) N_i(u): gates of position times experts, from [batch, channels, *shape] to the same."""

import torch
from torch import Tensor, nn

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.gates import FixedGates, LearnedGates
from eddywall.closure.operators.layers import layer_stack
from eddywall.closure.operators.pointwise import coordinate_count, coordinates, perceptron
from eddywall.closure.operators.scaling import Scaling


class NeuralOperator(nn.Module):
    """Each expert lifts its input, passes it through the layers and projects it. All run as one batch."""

    def __init__(
        self, architecture: Architecture, *, fixed_gates: Tensor | None = None, quadrature: Tensor | None = None
    ) -> None:
        super().__init__()
        self.architecture = sizes = architecture
        inputs = sizes.in_channels + coordinate_count(len(sizes.modes), sizes.coordinates)
        self.input_scaling = Scaling(sizes.in_channels, len(sizes.modes))
        self.lifting = perceptron(inputs, _hidden(sizes.lifting_width), sizes.width, sizes.experts)
        self.layers = layer_stack(sizes)
        self.projection = perceptron(sizes.width, _hidden(sizes.projection_width), sizes.out_channels, sizes.experts)
        self.output_scaling = Scaling(sizes.out_channels, len(sizes.modes))
        self.gates: FixedGates | LearnedGates | None = None
        if fixed_gates is not None:
            self.gates = FixedGates(sizes, fixed_gates)
        elif sizes.gates > 1:
            self.gates = LearnedGates(sizes, quadrature)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.expert_outputs(inputs)
        if self.gates is None:
            return outputs.squeeze(0)
        return (self.gates(inputs.shape[2:])[: len(outputs), None, None] * outputs).sum(0)

    def expert_outputs(self, inputs: Tensor) -> Tensor:
        """[experts, batch, channels, *shape], without the zero expert."""
        sizes, shape = self.architecture, inputs.shape[2:]
        if len(shape) != len(sizes.modes) or inputs.shape[1] != sizes.in_channels:
            expected = ", ".join(["batch", str(sizes.in_channels), *"xyz"[: len(sizes.modes)]])
            raise ValueError(f"inputs: the operator takes shape [{expected}], not {list(inputs.shape)}")
        field = self.input_scaling(inputs)
        if sizes.coordinates != "none":
            position = coordinates(shape, range(len(shape)), sizes.coordinates, field)
            field = torch.cat([field, position.expand(len(field), *position.shape)], dim=1)
        field = self.lifting(field[None])
        if sizes.padding:
            padded = nn.functional.pad(field, [size for n in shape[::-1] for size in (0, round(sizes.padding * n))])
            field = self.layers(padded)[..., *map(slice, shape)]
        else:
            field = self.layers(field)
        return self.output_scaling.undo(self.projection(field))


def weight_count(network: nn.Module) -> int:
    """In real numbers."""
    return sum(each.numel() for each in network.parameters())


def _hidden(width: int) -> list[int]:
    return [width] if width else []
