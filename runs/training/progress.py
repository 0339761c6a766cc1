"""Runs the operators' trainer with a line of progress, and a line in the log, for each validation."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eddywall.closure.operators.trainer import Record, Trainer
from eddywall.closure.weights_file import Role
from eddywall.postprocess.files import replace_text
from eddywall.runs.training.context import Context

LOG_FORMAT_VERSION = 1


def run_logged(trainer: Trainer, context: Context, role: Role) -> Record:
    first, started = trainer.step, time.monotonic()

    def report(record: Record) -> None:
        left = (time.monotonic() - started) / (trainer.step - first) * (trainer.schedule.steps - trainer.step)
        scores = f"training {record['loss']:.4g}, validation {record['validation']:.4g}"
        print(f"step {trainer.step}: {scores}, {left / 60:.1f} min left", flush=True)
        if context.processes.rank == 0:
            write_log(context.files.log, role, trainer)

    return trainer.run(stop=context.stop.__bool__, report=report)


def write_log(path: Path, role: Role, trainer: Trainer, more: Sequence[dict[str, Any]] = ()) -> None:
    lines = [{"kind": role, "format_version": LOG_FORMAT_VERSION}]
    lines += [*({"kind": "training", **record} for record in trainer.history), *more]
    replace_text(path, "".join(json.dumps(line) + "\n" for line in lines))
