"""Fits a module to pairs of fields [samples, channels, *shape], by their relative L2 error."""

from typing import Any

import torch
from torch import Tensor, nn

from eddywall.closure.operators.processes import Processes, choose_device
from eddywall.closure.operators.schedule import Schedule
from eddywall.closure.operators.symmetries import Symmetries, labelled, reordered
from eddywall.closure.operators.trainer import Trainer

type Pairs = tuple[Tensor, Tensor]  # inputs and outputs

POINTS_AT_ONCE = 2**15


def relative_errors(predicted: Tensor, outputs: Tensor, mask: Tensor | None = None) -> Tensor:
    """|predicted - outputs| / |outputs| for each sample, over its channels and the points where `mask` is true."""
    difference = predicted - outputs
    if mask is not None:
        difference, outputs = torch.where(mask, difference, 0), torch.where(mask, outputs, 0)
    return difference.flatten(1).norm(dim=1) / outputs.flatten(1).norm(dim=1)


@torch.no_grad()
def predict(model: nn.Module, inputs: Tensor) -> Tensor:
    """A few samples at a time on the model's device. The result is on that of `inputs`."""
    like, count = next(model.parameters()), max(1, POINTS_AT_ONCE // inputs[0, 0].numel())
    return torch.cat([model(part.to(like.device, like.dtype)).to(inputs.device) for part in inputs.split(count)])


def mean_error(model: nn.Module, pairs: Pairs, mask: Tensor | None = None) -> float:
    return relative_errors(predict(model, pairs[0]), pairs[1], mask).mean().item()


def supervised_trainer(
    model: nn.Module,
    training: Pairs,
    validation: Pairs,
    schedule: Schedule,
    *,
    mask: Tensor | None = None,
    symmetries: Symmetries | None = None,
    processes: Processes | None = None,
    graph: bool = True,
    **options: Any,
) -> Trainer:
    """`options` are the `Trainer`'s."""
    processes = processes or Processes(choose_device())
    inputs, outputs, held_inputs, held_outputs = (each.to(processes.device) for each in (*training, *validation))
    inside = None if mask is None else mask.to(processes.device)
    symmetries = symmetries or Symmetries()
    orders, labels = (
        each.to(processes.device) for each in (symmetries.orders(inputs.shape[2:], mask), symmetries.labels())
    )
    held_inputs = labelled(held_inputs, labels[:1])

    def batch(indices: Tensor) -> Pairs:
        if len(orders) == 1:
            return inputs[indices], outputs[indices]
        samples, images = indices // len(orders), indices % len(orders)
        given, wanted = (reordered(fields[samples], orders[images]) for fields in (inputs, outputs))
        return labelled(given, labels[images]), wanted

    def loss(model: nn.Module, indices: Tensor) -> Tensor:
        given, wanted = batch(indices)
        return relative_errors(model(given), wanted, inside).mean()

    return Trainer(
        model,
        loss,
        len(inputs) * len(orders),
        schedule,
        validate=lambda model: mean_error(model, (held_inputs, held_outputs), inside),
        processes=processes,
        graph=graph,
        **options,
    )
