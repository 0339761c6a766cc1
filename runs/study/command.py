"""One launch of a study: plan it, run what is left, score everything and write the results."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from eddywall.runs.driver.folder import locked
from eddywall.runs.driver.stopping import StopRequest
from eddywall.runs.study.endings import NOT_STARTED, recorded_ending
from eddywall.runs.study.figures import save_figures
from eddywall.runs.study.outcomes import Outcome, score_trial
from eddywall.runs.study.plan import Trial
from eddywall.runs.study.processes import run_trials, usable_cores
from eddywall.runs.study.tables import tally, write_tables


def run_study(trials: list[Trial], out: Path, jobs: int | None, say: Callable[[str], None]) -> list[Outcome]:
    """The outcome of each trial, in their order. By default there are as many `jobs` at a time as cores."""
    with locked(out, say):
        outcomes = _gather_outcomes(trials, out, jobs or usable_cores(), say)
        write_tables(outcomes, out)
        save_figures(outcomes, out / "figures")
    say(f"Runs: {tally(outcomes)}. The results are in {out}.")
    if any(outcome.status == "unfinished" for outcome in outcomes):
        say("Repeat the command to go on.")
    return outcomes


def _gather_outcomes(trials: list[Trial], out: Path, jobs: int, say: Callable[[str], None]) -> list[Outcome]:
    known = {
        trial.folder: score_trial(trial, ending, out)
        for trial in trials
        if (ending := recorded_ending(trial, out / trial.folder))
    }
    left, stop = [trial for trial in trials if trial.folder not in known], StopRequest(None)
    say(f"{len(left)} of {len(trials)} runs are left to do, {jobs} at a time.")
    with stop.listening(), closing(run_trials(left, out, jobs, stop)) as endings:
        for trial, ending in endings:
            outcome = known[trial.folder] = score_trial(trial, ending, out)
            say(f"[{len(known)}/{len(trials)}] {_headline(outcome)}")
    return [known.get(trial.folder) or score_trial(trial, NOT_STARTED, out) for trial in trials]


def _headline(outcome: Outcome) -> str:
    detail = " ".join(outcome.notes[:1]) if outcome.error is None else f"error {outcome.error:.2%}"
    return f"{outcome.trial}: {outcome.status}, {detail}"
