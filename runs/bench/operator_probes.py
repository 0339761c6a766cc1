"""A training step of one FNO, here and in neuraloperator: the loss, its gradient and AdamW."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.network import NeuralOperator, weight_count
from eddywall.closure.operators.processes import Processes
from eddywall.closure.operators.schedule import Schedule
from eddywall.closure.operators.supervised import relative_errors, supervised_trainer
from eddywall.runs.bench.meters import seconds
from eddywall.runs.bench.plan import FNO_SIZES, FnoSize, Probe

DEPTH = 4


def own_network(size: FnoSize) -> NeuralOperator:
    modes, width, hidden = size.modes, size.width, 2 * size.width
    return NeuralOperator(
        Architecture(
            modes=modes, width=width, depth=DEPTH, coordinates="plain", lifting_width=hidden, projection_width=hidden
        )
    )


def peer_network(size: FnoSize) -> nn.Module:
    """Without the perceptron that it adds to each layer by default, so that the layers and weights are the same."""
    from neuralop.models import FNO

    return FNO(size.modes, 1, 1, hidden_channels=size.width, n_layers=DEPTH, use_channel_mlp=False)


def _seconds(step: Callable[[], None], probe: Probe) -> float:
    """On a CPU the process's own time, which other work on the machine disturbs least."""
    return seconds(step, clock=time.process_time if probe.device == "cpu" else time.perf_counter)


def _pairs(probe: Probe) -> tuple[Tensor, Tensor]:
    inputs, outputs = torch.randn(2, FNO_SIZES[probe.modes].batch, 1, *probe.modes, device=probe.device)
    return inputs, outputs


@torch.enable_grad()
def fno(probe: Probe, scratch: Path) -> dict[str, float]:
    size, pairs = FNO_SIZES[probe.modes], _pairs(probe)
    model, processes = own_network(size), Processes(torch.device(probe.device))
    schedule = Schedule(batch_size=size.batch, clip_norm=0.0)
    trainer = supervised_trainer(model, pairs, pairs, schedule, processes=processes)
    return {"seconds": _seconds(trainer.advance, probe), "weights": weight_count(model)}


@torch.enable_grad()
def peer_fno(probe: Probe, scratch: Path) -> dict[str, float]:
    model, (inputs, outputs) = peer_network(FNO_SIZES[probe.modes]).to(probe.device), _pairs(probe)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> None:
        optimiser.zero_grad()
        relative_errors(model(inputs), outputs).mean().backward()
        optimiser.step()

    weights = sum(each.numel() * (1 + each.is_complex()) for each in model.parameters())
    return {"seconds": _seconds(step, probe), "weights": weights}
