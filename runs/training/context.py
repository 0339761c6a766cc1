"""What a training of any role stands in: its processes, the lock on its files, and the wish to stop."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from eddywall.closure.operators.processes import Processes, process_group
from eddywall.closure.training.checkpoint import previous
from eddywall.runs.driver.folder import locked_file
from eddywall.runs.driver.stopping import StopRequest
from eddywall.runs.launch import keep_to_one_thread, require_one_rank, together


@dataclass(frozen=True)
class Files:
    weights: Path

    @property
    def log(self) -> Path:
        return self.weights.with_name(self.weights.name + ".log.jsonl")

    @property
    def checkpoint(self) -> Path:
        return self.weights.with_name(self.weights.name + ".checkpoint")

    def is_resumed(self, *, resume: bool) -> bool:
        """Whether there is a training here to go on with."""
        found = [path for path in (self.weights, self.checkpoint, previous(self.checkpoint)) if path.exists()]
        if found and not resume:
            raise ValueError(f"{found[0]} exists: pass --resume to go on with it, or choose another --out")
        if found == [self.weights]:
            raise FileNotFoundError(f"there is no training to resume: {self.checkpoint} is missing")
        return bool(found)


class Context(NamedTuple):
    processes: Processes
    files: Files
    stop: StopRequest
    is_resumed: bool


@contextmanager
def training_context(out: str | Path, device: str, time_limit: float | None, *, resume: bool) -> Iterator[Context]:
    """Only the first process prints. An InterruptedError ends the block quietly."""
    require_one_rank("train")
    keep_to_one_thread()
    files, stop = Files(Path(out)), StopRequest(time_limit)
    with process_group(device) as processes, ExitStack() as held:
        with together(processes):
            if processes.rank == 0:
                held.enter_context(locked_file(files.weights, print))
            is_resumed = files.is_resumed(resume=resume)
        if processes.rank > 0:
            held.enter_context(redirect_stdout(None))
        try:
            with stop.listening():
                yield Context(processes, files, stop, is_resumed)
        except InterruptedError:
            print("Stopped. Add --resume to go on.")
