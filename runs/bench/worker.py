"""Takes one measurement. Its argument is a `Probe` as JSON, and its last line of output is the answer."""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from eddywall.runs.bench import command_probes, operator_probes, solver_probes, training_probes
from eddywall.runs.bench.plan import Probe
from eddywall.runs.launch import keep_freed_memory

# Each takes an empty folder to write in. Ranks other than the first answer nothing.
PROBES: dict[str, Callable[[Probe, Path], dict[str, float]]] = {
    "step": solver_probes.step,
    "new_dt": solver_probes.new_dt,
    "run": solver_probes.run,
    "statistics": solver_probes.statistics,
    "checkpoint": solver_probes.checkpoint,
    "recorded_step": training_probes.recorded_step,
    "backward": training_probes.backward,
    "rollout": training_probes.rollout,
    "fno": operator_probes.fno,
    "peer_fno": operator_probes.peer_fno,
    "help": command_probes.help_text,
    "start_up": command_probes.start_up,
    "report": command_probes.report,
}


@torch.no_grad()
def main() -> None:
    keep_freed_memory()
    kind, modes, *settings = json.loads(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        answer = PROBES[kind](Probe(kind, tuple(modes), *settings), Path(scratch))
    if answer:
        print(json.dumps(answer))


if __name__ == "__main__":
    main()
