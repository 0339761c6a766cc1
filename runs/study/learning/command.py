"""One launch of a learning study: make the data, search the learning rates, train, and write the results."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path

from eddywall.runs.driver.folder import locked
from eddywall.runs.driver.stopping import StopRequest
from eddywall.runs.study.learning.results import collect_result, write_results
from eddywall.runs.study.learning.study import DataSet, Entry, LearningStudy, Result, Trial
from eddywall.runs.study.learning.tasks import Record, Task, perform_all, record_in
from eddywall.runs.study.plan import chosen_names
from eddywall.runs.study.processes import usable_cores


def select_entries(study: LearningStudy, only: Sequence[str] = (), skip: Sequence[str] = ()) -> list[Entry]:
    """`only` and `skip` hold names of models and of data sets."""
    entries = study.entries()
    groups = [entry.model for entry in entries], [entry.data.name for entry in entries]
    models, data_sets = chosen_names(groups, only, skip)
    if chosen := [entry for entry in entries if entry.model in models and entry.data.name in data_sets]:
        return chosen
    raise ValueError("--only and --skip leave nothing to run")


def run_learning_study(
    study: LearningStudy, entries: list[Entry], out: Path, jobs: int | None, say: Callable[[str], None]
) -> list[Result]:
    """The result of each entry, in their order. By default there are as many `jobs` at a time as cores."""
    launch = _Launch(study, out, jobs or usable_cores(), say)
    with locked(out, say):
        with launch.stop.listening():
            launch.generate(list({entry.data.name: entry.data for entry in entries}.values()))
            launch.train("Search", [trial for entry in entries for trial in launch.search_trials(entry)])
            trials = [launch.full_trials(entry) for entry in entries]
            launch.train("Training", [trial for same_seed in zip_longest(*trials) for trial in same_seed if trial])
        results = [collect_result(entry, each) for entry, each in zip(entries, trials, strict=True)]
        write_results(study, results, out)
    say(f"The results are in {out}.")
    if any(result.row["status"] == "unfinished" for result in results):
        say("Repeat the command to go on.")
    return results


class _Launch:
    def __init__(self, study: LearningStudy, out: Path, jobs: int, say: Callable[[str], None]) -> None:
        self.study, self.out, self.jobs, self.say, self.stop = study, out, jobs, say, StopRequest(None)

    def generate(self, data_sets: list[DataSet]) -> None:
        tasks = [
            Task(data.name, folder, data.settings, partial(self.study.generate, data, folder))
            for data in data_sets
            for folder in [data.folder(self.out)]
        ]
        self._perform("Data", tasks)
        for task in tasks:
            if reason := record_in(task.folder).get("reason"):
                raise ValueError(f"cannot make the data {task.name}: {reason}")

    def train(self, stage: str, trials: list[Trial]) -> None:
        tasks = [Task(str(each), each.folder, each.settings, partial(self.study.train, each)) for each in trials]
        self._perform(stage, tasks)

    def search_trials(self, entry: Entry) -> list[Trial]:
        search = self.study.search
        if not entry.is_learned or len(search.learning_rates) == 1:
            return []
        return [Trial(entry, self.out, self.study.seeds[0], rate, search.share) for rate in search.learning_rates]

    def full_trials(self, entry: Entry) -> list[Trial]:
        """None until the search is over. If every rate diverged there, the lowest gets a full training."""
        if not entry.is_learned:
            return [Trial(entry, self.out, seed=0, learning_rate=0.0)]
        records = {trial.learning_rate: record_in(trial.folder) for trial in self.search_trials(entry)}
        if not all(records.values()):
            return []
        errors = {rate: each["scores"]["validation_error"] for rate, each in records.items() if "scores" in each}
        rate = min(errors, key=errors.__getitem__, default=min(self.study.search.learning_rates))
        return [Trial(entry, self.out, seed, rate) for seed in entry.seeds or self.study.seeds]

    def _perform(self, stage: str, tasks: list[Task]) -> None:
        left = list({task.folder: task for task in tasks if not record_in(task.folder)}.values())
        if self.stop or not left:
            return
        self.say(f"{stage}: {len(left)} of {len(tasks)} left to do, {min(self.jobs, len(left))} at a time.")
        for count, task in enumerate(perform_all(left, self.jobs, self.stop), len(tasks) - len(left) + 1):
            if record := record_in(task.folder):
                self.say(f"[{count}/{len(tasks)}] {task.name}: {_headline(record)}")


def _headline(record: Record) -> str:
    if "reason" in record:
        return f"diverged, {record['reason']}"
    scores = record["scores"]
    errors = [
        f"{name.replace('_', ' ')} {scores[name]:.4g}" for name in ("error", "validation_error") if name in scores
    ]
    return ", ".join([*errors[:1], f"{record['cpu_seconds']:.0f} s"])
