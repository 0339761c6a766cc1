"""The clock, the ladder of time steps and the history."""

import numpy as np
import pytest

from eddywall.postprocess.statistics import read_statistics
from eddywall.runs.driver.clock import Clock
from eddywall.runs.driver.ladder import PATIENCE, Ladder
from eddywall.runs.driver.loop import STEPS_PER_READING
from eddywall.runs.driver.monitor import MOST_HISTORY_ROWS, HistoryRow, Recorder


@pytest.mark.parametrize(
    ("dt", "end", "steps"), [(0.01, 1, 100), (0.1, 0.3, 3), (0.3, 1, 4), (5, 1, 1), (0.007, 700, 100_000)]
)
def test_clock_lands_on_the_end(dt, end, steps):
    clock, taken = Clock(), []
    while clock.time < end:
        taken.append(clock.tick(dt, end))
    assert (clock.time, clock.steps) == (end, steps)
    assert sum(taken) == pytest.approx(end, rel=1e-12)
    assert set(taken[:-1]) <= {dt}


def test_ladder_drops_at_once_and_climbs_with_patience():
    ladder = Ladder(rung=-24)
    ladder.follow(0.1)
    assert 0.1 / 2 ** (1 / 8) < ladder.dt <= 0.1
    low = ladder.dt
    for _ in range(PATIENCE - 1):
        ladder.follow(0.13)
    assert ladder.dt == low
    ladder.follow(0.13)
    assert low < ladder.dt <= 0.13


def test_ladder_leaves_the_first_step_at_once_and_is_capped():
    ladder = Ladder.for_first_step(0.1)
    assert ladder.dt < 1e-3
    ladder.follow(np.inf)
    assert ladder.dt == 0.25


def test_ladder_seldom_changes_under_a_noisy_limit():
    limits = 0.11 * 2 ** np.random.default_rng(0).normal(scale=1 / 8, size=4000)  # as noisy as les1000's
    ladder, steps = Ladder.for_first_step(0.11), []
    for limit in limits:
        ladder.follow(limit)
        steps.append(ladder.dt)
    assert np.all(steps <= limits)
    assert np.count_nonzero(np.diff(steps)) < len(steps) * STEPS_PER_READING / 150
    assert np.mean(steps) > 0.72 * limits.mean()


def test_history_is_bounded_and_evenly_spaced():
    recorder = Recorder()
    for time in range(50_000):
        recorder.offer(HistoryRow(time, 1, 1, 1, 1))
    times = recorder.history(HistoryRow(50_001, 1, 1, 1, 1)).time
    assert MOST_HISTORY_ROWS / 2 <= len(times) <= MOST_HISTORY_ROWS
    assert (times[0], times[-1], len(set(np.diff(times[:-1])))) == (0, 50_001, 1)


def test_fixed_step_is_counted_exactly(run, summary, tmp_path):
    run(tmp_path, "time.dt=0.01", "time.end=1")
    result = summary(tmp_path)
    assert (result["steps"], result["closure_calls"], result["time"], result["finished"]) == (100, 100, 1, True)
    assert result["seconds_per_time_unit"] == pytest.approx(100 * result["seconds_per_step"])


def test_free_step_follows_the_cfl_number(run, tmp_path):
    run(tmp_path, "time.cfl=0.8", "time.end=20")
    cfl = read_statistics(tmp_path / "statistics.h5").history.cfl
    assert 0.55 < np.median(cfl) < 0.8
    assert cfl.max() < 1
