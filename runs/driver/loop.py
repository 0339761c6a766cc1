"""The time loop, the same for every back end and any number of ranks."""

from collections.abc import Iterator

import torch
from torch import Tensor

from eddywall.runs.driver.averaging import Accumulator
from eddywall.runs.driver.clock import ROUND_OFF, Clock
from eddywall.runs.driver.ladder import Ladder
from eddywall.runs.driver.monitor import HistoryRow, Monitor, Reading, Recorder
from eddywall.runs.driver.snapshots import Schedule
from eddywall.runs.driver.state import Contents, RunState
from eddywall.runs.driver.stopping import StopRequest
from eddywall.runs.driver.stopwatch import Stopwatch, Timing
from eddywall.runs.launch import RunError
from eddywall.runs.schema import Case
from eddywall.solver.moments import plane_moments
from eddywall.solver.simulation import Simulation

STEPS_PER_READING = 5
STEPS_PER_SAMPLE = 10  # a multiple of the above, so that the two share a velocity field
# These may change on resuming, but the statistics then mix two settings, which their reader must be told.
NUMERICS = ("time.dt", "time.cfl", "solver.backend", "solver.precision", "solver.scheme", "solver.substeps")


class Run:
    """Steps a simulation, whose velocity is set, to the end of a case: from t = 0, or from a `saved` state.

    Readings and samples fall on fixed step numbers, so neither a checkpoint nor a restart changes the result.
    """

    def __init__(
        self, case: Case, simulation: Simulation, contents: Contents | None = None, saved: RunState | None = None
    ) -> None:
        self.case, self.simulation, self.contents = case, simulation, contents or Contents()
        self.monitor, self.accumulator = Monitor(simulation, case.time.cfl), Accumulator(simulation.grid)
        self.snapshots = Schedule(case)
        self._velocity: Tensor | None = None
        self.clock, self.recorder, self.timing = Clock(), Recorder(), Timing()
        self.warnings: list[str] = []
        if saved is None:
            self.ladder = Ladder.for_first_step(self._read().stable_dt)
        else:
            self._restore(saved)
        self.stopwatch = Stopwatch(self.clock, simulation.grid.device)

    def _restore(self, saved: RunState) -> None:
        self.clock, self.recorder, self.timing, self.ladder = saved.clock, saved.recorder, saved.timing, saved.ladder
        self.latest, self.warnings = saved.latest, saved.warnings
        self.simulation.closure_calls = saved.closure_calls
        self.accumulator.restore(saved.totals)
        now = self.case.model_dump(mode="json")
        for table, name in (key.split(".") for key in NUMERICS):
            if (earlier := saved.case[table][name]) != now[table][name] and not self.is_finished:
                self.warnings.append(f"{table}.{name} was {earlier or 'unset'} until t = {self.clock.time:g}")
        if self.case.time.cfl < saved.case["time"]["cfl"]:
            self.ladder.follow(min(self.ladder.dt, self._read().stable_dt))  # no damping rate is known yet

    @property
    def is_finished(self) -> bool:
        return self.clock.time >= self.case.time.end

    def velocity(self) -> Tensor:
        if self._velocity is None:
            self._velocity = self.simulation.velocity()
        return self._velocity

    def state(self) -> RunState:
        """Every rank must call this."""
        return RunState(
            case=self.case.model_dump(mode="json"),
            contents=self.contents,
            closure_calls=self.simulation.closure_calls,
            clock=self.clock,
            ladder=self.ladder,
            recorder=self.recorder,
            latest=self.latest,
            totals=self.accumulator.totals(),
            timing=self.timing,
            warnings=self.warnings,
        )

    @torch.no_grad()
    def advance(self, stop: StopRequest) -> Iterator[bool]:
        """Step to the end, or until a rank asks to stop. After each reading, yields whether a checkpoint is due.

        There is a reading at the time of every snapshot.
        """
        interval = self.case.output.checkpoint_every
        while not self.is_finished:
            self.stopwatch.note_step()
            dt, checkpoints_before = self.case.time.dt or self.ladder.dt, self.clock.multiples_reached(interval)
            self._step(dt)
            is_due = self.is_finished or self.clock.multiples_reached(interval) > checkpoints_before
            is_regular = self.clock.steps == 1 or self.clock.steps % STEPS_PER_READING == 0
            if is_due or is_regular or self.snapshots.is_due(self.clock.time):
                reading = self._read(bool(stop))
                self._take_in(reading, dt, is_regular=is_regular)
                yield is_due or reading.stop_wanted
                if reading.stop_wanted:
                    return

    def _step(self, dt: float) -> None:
        """A sample pairs the velocity at the start of a step with the subgrid stress that the step finds for it."""
        is_sampled = self.clock.steps % STEPS_PER_SAMPLE == 0 or not self.accumulator.durations
        dt = self.clock.tick(dt, self.snapshots.next_landing(self.clock.time))
        averaged = min(dt, self.clock.time - self.case.average_from)
        is_averaged = averaged > ROUND_OFF * dt or (averaged > 0 and bool(self.accumulator.durations))
        moments = plane_moments(self.simulation.grid, self.velocity()) if is_averaged and is_sampled else None
        self.simulation.step(dt)
        self._velocity = None
        if moments is not None:
            self.accumulator.hold(moments, self.simulation.mean_stress)
        if is_averaged:
            self.accumulator.elapse(averaged)

    def _read(self, stop_wanted: bool = False) -> Reading:
        reading = self.monitor.read(self.velocity(), stop_wanted)
        if reading.has_diverged:
            time = self.case.time
            setting = f"time.cfl than {time.cfl:g}" if time.dt is None else f"time.dt than {time.dt:g}"
            raise RunError(
                f"the flow diverged (non-finite or runaway velocity) by step {self.clock.steps}, "
                f"t = {self.clock.time:g}; try a smaller {setting}"
            )
        return reading

    def _take_in(self, reading: Reading, dt: float, *, is_regular: bool) -> None:
        cfl = reading.advection_rate * dt
        self.latest = HistoryRow(self.clock.time, reading.bulk_velocity, reading.wall_shear_stress, dt, cfl)
        self.timing = self.stopwatch.timing() or self.timing
        if is_regular:
            self.recorder.offer(self.latest)
            self.ladder.follow(reading.stable_dt)
        if self.case.time.dt is not None and dt > reading.stable_dt:
            warning = f"time.dt = {dt:g} has exceeded the estimated stability limit"
            if warning not in self.warnings:
                self.warnings.append(warning)
