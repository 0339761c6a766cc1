"""Run under torchrun: a few steps of each model, whose gradients and weights are saved in a folder."""

import sys
from pathlib import Path

import torch

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.network import NeuralOperator
from eddywall.closure.operators.parallel import whole
from eddywall.closure.operators.processes import process_group
from eddywall.closure.operators.schedule import Schedule
from eddywall.closure.operators.spectral import held_multipliers
from eddywall.closure.operators.trainer import Trainer
from eddywall.closure.variational import MeanField

MIXTURE = {"layer": "mor", "multiplier": "network", "experts": 2, "zero_expert": True, "shares": (0.5, 0.4, 0.1)}
MODELS = {"fno": {}, "mixture": MIXTURE, "posterior": MIXTURE}


def build_trainer(name, parallel, processes, checkpoint=None):
    torch.manual_seed(0)
    fields = torch.randn(12, 1, 6, 5, dtype=torch.float64).to(processes.device)
    torch.manual_seed(processes.rank)  # the first process's weights must win
    network = NeuralOperator(Architecture(modes=(4, 4), width=3, depth=2, **MODELS[name]))

    def loss(model, indices):
        """Over a window of two steps."""
        u = fields[indices]
        with held_multipliers(model):
            if name != "posterior":
                return (model(model(u)) - u).square().mean()
            weights = model.draw()
            return (model(weights, model(weights, u)) - u).square().mean() + model.kl() / 1e4

    return Trainer(
        (MeanField(network) if name == "posterior" else network).double(),
        loss,
        len(fields),
        Schedule(steps=3, batch_size=4, validate_every=1, clip_norm=0.5, clip_value=0.2, parallel=parallel),
        validate=lambda model: loss(model, slice(None)),
        processes=processes,
        checkpoint=checkpoint,
    )


def results(name, parallel, processes, checkpoint=None):
    """With a `checkpoint`, a second trainer takes over after two steps."""
    trainer = build_trainer(name, parallel, processes, checkpoint)
    stop = []
    gradients = {}

    def note(record):
        gradients[record["step"]] = {key: whole(each.grad) for key, each in trainer.parameters.items()}
        stop.extend([True] * (checkpoint is not None and record["step"] == 2 and processes.rank == 1))

    try:
        trainer.run(stop=lambda: bool(stop), report=note)
    except InterruptedError:
        trainer = build_trainer(name, parallel, processes, checkpoint)
        assert trainer.step == 2
        trainer.run(report=note)
    weights = {key: each.cpu() for key, each in trainer.model.state_dict().items()}
    return {"gradients": gradients, "weights": weights, "history": trainer.history}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with process_group(sys.argv[2]) as processes:
        for parallel in ("ddp", "fsdp"):
            for name in MODELS:
                found = results(name, parallel, processes, folder / f"{parallel}-{name}.checkpoint")
                torch.save(found, folder / f"{parallel}-{name}-{processes.rank}.pt")
