"""A training's whole state in one safetensors file, so that it resumes exactly where it stopped."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from eddywall.closure.training.trainer import Trainer

FORMAT, FORMAT_VERSION = "eddywall-training", "1"


def save_checkpoint(path: Path, trainer: Trainer, notes: dict[str, Any]) -> None:
    """Write the trainer and the caller's JSON `notes`, whole or not at all."""
    tensors = _live_tensors(trainer)
    for index, state in trainer.optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser.{index}.{name}": value for name, value in state.items()}
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "counts": json.dumps([trainer.iteration, trainer.blow_ups]),
        "notes": json.dumps(notes),
    }
    partial = path.with_name(path.name + ".partial")
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, partial, header)
    partial.replace(path)


def read_notes(path: Path) -> dict[str, Any]:
    """The notes that were saved with a checkpoint."""
    try:
        with safe_open(path, framework="pt") as file:
            header = file.metadata() or {}
    except SafetensorError as error:
        raise ValueError(f"{path} is not a whole training checkpoint ({error})") from error
    if (header.get("format"), header.get("format_version")) != (FORMAT, FORMAT_VERSION):
        raise ValueError(f"{path} is not a training checkpoint of format version {FORMAT_VERSION}")
    return json.loads(header["notes"])


def restore_checkpoint(path: Path, trainer: Trainer) -> None:
    """Load into a trainer built from the same recipe."""
    live, optimiser = _live_tensors(trainer), trainer.optimiser.state_dict()
    with safe_open(path, framework="pt") as file:
        trainer.iteration, trainer.blow_ups = json.loads(file.metadata()["counts"])
        for name in file.keys():  # noqa: SIM118
            if name in live:
                live[name].copy_(file.get_tensor(name))
            else:
                _, index, key = name.split(".")
                optimiser["state"].setdefault(int(index), {})[key] = file.get_tensor(name).clone()
    trainer.optimiser.load_state_dict(optimiser)


def _live_tensors(trainer: Trainer) -> dict[str, Tensor]:
    tensors = {f"closure.{name}": tensor for name, tensor in trainer.closure.state_dict().items()}
    for index, batch in enumerate(trainer.batches):
        named = {
            "state": batch.rollout.state,
            "dt": batch.rollout.dt,
            "fallback": batch.fallback,
            "typical_norm": batch.typical_norm,
            **batch.running._asdict(),
        }
        tensors |= {f"batch.{index}.{name}": tensor for name, tensor in named.items()}
    for index, windows in enumerate(trainer.trajectory_batches):
        tensors[f"trajectory.{index}.typical_norm"] = windows.typical_norm
    return tensors
