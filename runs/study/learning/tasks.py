"""Does pieces of work a few at a time, and records the end of each in its folder, so that none is done twice."""

import json
import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.synchronize import Event
from pathlib import Path

from eddywall.postprocess.files import replace_text
from eddywall.runs.driver.stopping import STOP_SIGNALS, StopRequest
from eddywall.runs.launch import keep_freed_memory
from eddywall.runs.settings import Table
from eddywall.runs.study.endings import read_record
from eddywall.runs.study.learning.study import FORMAT_VERSION, Scores, Stopped
from eddywall.runs.study.processes import POLL_SECONDS

RECORD_FILE = "record.json"

type Record = Table  # `status` is finished, with `scores`, or diverged, with a `reason`. Empty before the end

_stop_event: Event  # in a worker


@dataclass(frozen=True)
class Task:
    name: str
    folder: Path
    settings: Table
    work: Callable[[Stopped], Scores | None]

    def perform(self, stopped: Stopped) -> None:
        if stopped():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        start = time.process_time()
        if ending := self._ending(stopped):
            facts = {"cpu_seconds": time.process_time() - start, "format_version": FORMAT_VERSION}
            record = ending | facts | {"settings": self.settings}
            replace_text(self.folder / RECORD_FILE, json.dumps(record, indent=2) + "\n")

    def _ending(self, stopped: Stopped) -> Record:
        try:
            scores = self.work(stopped)
        except FloatingPointError as error:
            return {"status": "diverged", "reason": str(error)}
        if scores is None:
            return {}
        finite = {name: value for name, value in scores.items() if math.isfinite(value)}
        if lost := (scores.keys() - finite.keys()) & {"error", "validation_error"}:
            return {"status": "diverged", "reason": f"{min(lost)} is not finite"}
        return {"status": "finished", "scores": finite}


def record_in(folder: Path) -> Record:
    return read_record(folder / RECORD_FILE)


def perform_all(tasks: list[Task], jobs: int, stop: StopRequest) -> Iterator[Task]:
    """Yield each task as it ends. After a `stop` the running ones checkpoint, and the others do nothing."""
    if min(jobs, len(tasks)) <= 1:
        for task in tasks:
            task.perform(stop.__bool__)
            yield task
        return
    with _workers(jobs) as (pool, stop_event):
        running: dict[Future[None], Task] = {pool.submit(_perform_in_worker, task): task for task in tasks}
        while running:
            if stop:
                stop_event.set()
            for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                future.result()
                yield running.pop(future)


@contextmanager
def _workers(jobs: int) -> Iterator[tuple[ProcessPoolExecutor, Event]]:
    context = multiprocessing.get_context("spawn")
    stop_event, others = context.Event(), set(multiprocessing.active_children())
    with ProcessPoolExecutor(jobs, context, _start_worker, (stop_event,)) as pool:
        try:
            yield pool, stop_event
        except BrokenProcessPool:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise OSError("a worker was killed, perhaps for memory: repeat the command with fewer --jobs") from None
        finally:
            stop_event.set()


def _start_worker(stop_event: Event) -> None:
    """Signals are the parent's to act on."""
    global _stop_event
    _stop_event = stop_event
    keep_freed_memory()
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    """The parent holds the folder's lock, so nothing may write there once it is gone."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _perform_in_worker(task: Task) -> None:
    task.perform(_stop_event.is_set)
