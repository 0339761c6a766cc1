"""From checked pairs of fields to an operator and the trainer that fits it."""

from typing import Any

import torch
from torch import Tensor

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.domain import MaskedOperator, Operator
from eddywall.closure.operators.network import NeuralOperator
from eddywall.closure.operators.schedule import Schedule
from eddywall.closure.operators.supervised import Pairs, supervised_trainer
from eddywall.closure.operators.symmetries import SymmetricOperator, Symmetries
from eddywall.closure.operators.trainer import Trainer

VALIDATION_SHARE = 0.1


def held_out(pairs: Pairs, share: float) -> tuple[Pairs, Pairs]:
    """For training and for validation. The last samples validate, so that a time series is split by time."""
    inputs, outputs = pairs
    if not 0 < share < 1 or (count := max(1, round(share * len(inputs)))) >= len(inputs):
        raise ValueError(f"validation_share: {share} of {len(inputs)} samples leaves none to train or to validate on")
    return (inputs[:-count], outputs[:-count]), (inputs[-count:], outputs[-count:])


def prepare_fit(
    architecture: Architecture,
    training: Pairs,
    validation: Pairs,
    schedule: Schedule,
    *,
    mask: Tensor | None = None,
    extension_order: int = 1,
    symmetries: Symmetries | None = None,
    **options: Any,
) -> tuple[Operator, Trainer]:
    """A new operator, scaled to the training data. `options` are those of `supervised_trainer`."""
    torch.manual_seed(schedule.seed)
    symmetries = symmetries or Symmetries()
    try:
        network = NeuralOperator(_sized(architecture, training, symmetries.labels().shape[1]))
    except RuntimeError as error:
        raise ValueError(f"modes, width: the weights do not fit in memory ({error})") from error
    network.input_scaling.fit(training[0], mask)
    network.output_scaling.fit(training[1], mask)
    inner = SymmetricOperator(network, symmetries) if symmetries.average or symmetries.approximate else network
    options |= {"mask": mask, "symmetries": symmetries}
    if mask is None:
        return inner, supervised_trainer(network, training, validation, schedule, **options)
    masked = MaskedOperator(inner, mask, extension_order)
    training, validation = (_extended(masked, pairs) for pairs in (training, validation))  # once, not at every step
    trainer = supervised_trainer(network, training, validation, schedule, **options)
    masked.mask = masked.mask.to(trainer.processes.device)
    return masked, trainer


def _sized(architecture: Architecture, pairs: Pairs, labels: int) -> Architecture:
    channels, grid = {"in_channels": pairs[0].shape[1], "out_channels": pairs[1].shape[1]}, pairs[0].shape[2:]
    for key, count in channels.items():
        if key in architecture.model_fields_set and getattr(architecture, key) != count:
            raise ValueError(f"{key}: is {getattr(architecture, key)}, but the data have {count}")
    padded = [points + round(architecture.padding * points) for points in grid]
    if any(modes > points for modes, points in zip(architecture.modes, padded, strict=True)):
        raise ValueError(f"modes: {list(architecture.modes)} are more than the grid {list(grid)} can train")
    return architecture.model_copy(update=channels | {"in_channels": channels["in_channels"] + labels})


def _extended(masked: MaskedOperator, pairs: Pairs) -> Pairs:
    return torch.cat([masked.extension(part) for part in pairs[0].split(64)]), pairs[1]
