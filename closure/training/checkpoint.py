"""A training's whole state in one safetensors file, so that it resumes exactly where it stopped."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from eddywall.closure.tensor_file import read_tensors, tensors_sha256, write_tensors
from eddywall.closure.training.crew import Worker
from eddywall.closure.training.trainer import Trainer
from eddywall.postprocess.files import replacing

FORMAT, FORMAT_VERSION = "eddywall-training", "1"


class Checkpoint(NamedTuple):
    path: Path
    tensors: dict[str, Tensor]
    counts: list[int]
    notes: dict[str, Any]

    def restore(self, trainer: Trainer) -> None:
        """Load into a trainer built from the same recipe."""
        live, optimiser = _live_tensors(trainer), trainer.optimiser.state_dict()
        if any(name not in self.tensors or self.tensors[name].shape != each.shape for name, each in live.items()):
            raise ValueError(f"{self.path} holds a closure of another shape")
        trainer.iteration, trainer.blow_ups = self.counts
        for name, tensor in self.tensors.items():
            if name in live:
                live[name].copy_(tensor)
            else:
                _, index, key = name.split(".")
                optimiser["state"].setdefault(int(index), {})[key] = tensor
        trainer.optimiser.load_state_dict(optimiser)


def previous(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def save_checkpoint(path: Path, trainer: Trainer, notes: dict[str, Any]) -> None:
    """Write the trainer and the caller's JSON `notes`, whole or not at all. The checkpoint before is kept.

    Of several processes one calls this, after all have called `trainer.crew.synchronise`.
    """
    tensors = _live_tensors(trainer)
    for index, state in trainer.optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser.{index}.{name}": value for name, value in state.items()}
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "counts": json.dumps([trainer.iteration, trainer.blow_ups]),
        "notes": json.dumps(notes),
        "tensors_sha256": tensors_sha256(tensors),
    }
    with replacing(path) as partial:
        write_tensors(partial, tensors, header)
        if path.exists():
            path.replace(previous(path))


def newest_sound_checkpoint(path: Path, say: Callable[[str], None]) -> Checkpoint:
    for candidate in filter(Path.is_file, (path, previous(path))):
        try:
            tensors, header = read_tensors(candidate)
            if header.get("tensors_sha256") != tensors_sha256(tensors):
                raise ValueError("its tensors do not match their checksum")
            checkpoint = Checkpoint(candidate, tensors, json.loads(header["counts"]), json.loads(header["notes"]))
        except (ValueError, KeyError) as error:
            say(f"The checkpoint {candidate} is damaged: {error}")
            continue
        if (header.get("format"), header.get("format_version")) != (FORMAT, FORMAT_VERSION):
            raise ValueError(f"{candidate} is not a training checkpoint of format version {FORMAT_VERSION}")
        return checkpoint
    raise ValueError(f"--resume: neither {path} nor the one before is a sound checkpoint")


def _live_tensors(trainer: Trainer) -> dict[str, Tensor]:
    tensors = {f"closure.{name}": tensor for name, tensor in trainer.closure.state_dict().items()}
    tensors |= trainer.estimate.tensors()
    kinds: dict[str, Sequence[Worker]] = {"batch": trainer.batches, "trajectory": trainer.trajectory_batches}
    for kind, batches in kinds.items():
        for index, batch in enumerate(batches):
            tensors |= {f"{kind}.{index}.{name}": tensor for name, tensor in batch.tensors().items()}
    return tensors
