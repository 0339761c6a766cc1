"""Writes `statistics.h5` and `summary.json`."""

import json
import math
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from eddywall.closure.corrector.simulation import CorrectedSimulation
from eddywall.closure.pou_mor.stress import PouMorStress
from eddywall.closure.weights import Provenance as Training
from eddywall.postprocess.files import replace_text
from eddywall.postprocess.statistics import (
    STATISTICS_FILE,
    FittedReference,
    Gates,
    Provenance,
    Slice,
    Statistics,
    pool,
    write_statistics,
)
from eddywall.runs.driver.averaging import batch_averages
from eddywall.runs.driver.folder import SUMMARY_FILE
from eddywall.runs.driver.loop import Run
from eddywall.runs.driver.slices import velocity_slice
from eddywall.runs.driver.state import RunState
from eddywall.runs.launch import together
from eddywall.solver.closure import Closure
from eddywall.solver.flow import estimated_friction_reynolds

SUMMARY_FORMAT, SUMMARY_FORMAT_VERSION = "eddywall-summary", 1
OBSTACLES = (
    "the channel holds obstacles: the wall stress includes their drag, profiles average over solid and fluid alike, "
    "and a score against a smooth channel measures their effect as well as any error"
)
CORRECTED = (
    "a state corrector supplies drag and drive as one, so the wall stress, Re_tau and skin friction are estimates from "
    "the law of the wall in the first cell, and the subgrid stress is unknown"
)
UNRECORDED = "the closure's weights do not say what they were fitted to, so a score shown as held out may not be"


class Results:
    """The outputs of a run, with its closure and, for a learned one, what that was trained on."""

    def __init__(self, out: Path, run: Run, closure: Closure | None, training: Training | None) -> None:
        self.out, self.run, self.closure, self.training = out, run, closure, training
        self.grid, self.flow = run.simulation.grid, run.simulation.flow
        self.viscosity, self.version = float(self.flow.viscosity), version("eddywall")

    def warnings(self) -> list[str]:
        """What a reader of the statistics should know."""
        has_weights = self.closure is not None and bool(list(self.closure.parameters()))
        is_unrecorded = has_weights and self.training is not None and not self.training.references
        notes = [*[UNRECORDED] * is_unrecorded, *[OBSTACLES] * bool(self.run.case.walls.mask)]
        notes += [CORRECTED] * isinstance(self.run.simulation, CorrectedSimulation)
        return [*self._range_warnings(), *notes, *self.run.warnings]

    def _range_warnings(self) -> list[str]:
        """A step that follows the CFL limit is judged by its mean, once the run has ended."""
        if self.training is None:
            return []
        case, clock = self.run.case, self.run.clock
        re_tau = case.flow.re_tau or estimated_friction_reynolds(1 / self.viscosity)
        dt = case.time.dt or (clock.time / clock.steps if self.run.is_finished else None)
        return self.training.scheme_warnings(case.solver.backend) + self.training.range_warnings(
            re_tau=re_tau,
            dx_plus=re_tau * case.flow.box[0] / case.grid.modes[0],
            dz_plus=re_tau * case.flow.box[1] / case.grid.modes[2],
            first_y_plus=re_tau * (1 + self.grid.axis.heights[1]),
            dt_plus=None if dt is None else dt * re_tau**2 * self.viscosity,
        )

    def are_complete(self) -> bool:
        """Whether the folder holds the results of a run that finished at the present step. Every rank calls this."""
        try:
            summary = json.loads((self.out / SUMMARY_FILE).read_text())
            is_current = summary["finished"] and summary["steps"] == self.run.clock.steps
        except OSError, ValueError, LookupError:
            is_current = False
        return self.grid.ranks.share(is_current and (self.out / STATISTICS_FILE).is_file())[0]

    def write(self, state: RunState) -> None:
        """Every rank calls this, and the first one writes."""
        planes = velocity_slice(self.grid, self.flow, self.run.velocity(), state.clock.time)
        with together(self.grid.ranks):
            if self.grid.ranks.rank == 0:
                statistics = self._statistics(state, planes)
                write_statistics(self.out / STATISTICS_FILE, statistics)
                replace_text(self.out / SUMMARY_FILE, json.dumps(self._summary(state, statistics), indent=2) + "\n")

    def _statistics(self, state: RunState, planes: Slice) -> Statistics:
        (nx, ny, nz), box = self.run.case.grid.modes, self.run.case.flow.box
        batches = batch_averages(state.totals, self.grid, self.viscosity)
        return Statistics(
            y=self.grid.axis.heights,
            kx=2 * np.pi / box[0] * np.arange(nx // 2),
            kz=2 * np.pi / box[1] * np.arange(nz // 2),
            viscosity=self.viscosity,
            box=box,
            modes=(nx, ny, nz),
            batches=batches,
            history=state.recorder.history(state.latest),
            provenance=self._provenance(state),
            slice=planes,
            gates=self._gates((pool(batches) if batches else state.latest).wall_shear_stress),
        )

    def _provenance(self, state: RunState) -> Provenance:
        case, warnings = self.run.case, self.warnings()
        if not self.run.is_finished:
            warnings.append(f"the run is unfinished: it has reached t = {state.clock.time:g} of {case.time.end:g}")
        references = self.training.references if self.training else {}
        return Provenance(
            case=json.dumps(state.case),
            version=self.version,
            closure=case.closure.model,
            closure_sha256=state.contents.closure_sha256,
            fitted_references=[FittedReference(name, re_tau) for name, re_tau in references.items()],
            warnings=warnings,
        )

    def _gates(self, wall_shear_stress: float) -> Gates | None:
        """The walls take the gates of the nearest point, since a polynomial would overshoot 0 and 1."""
        if isinstance(self.run.simulation, CorrectedSimulation):
            names, weights = self.run.simulation.gate_profile()
            return Gates(names=names, weights=weights)
        if not isinstance(self.closure, PouMorStress):
            return None
        names, weights = self.closure.gate_profile(self.grid, self.flow, math.sqrt(abs(wall_shear_stress)))
        return Gates(names=names, weights=np.pad(weights[:, self.grid.axis.is_fluid], ((0, 0), (1, 1)), mode="edge"))

    def _summary(self, state: RunState, statistics: Statistics) -> dict[str, Any]:
        average = pool(statistics.batches) if statistics.batches else None
        return {
            "format": SUMMARY_FORMAT,
            "format_version": SUMMARY_FORMAT_VERSION,
            "eddywall_version": self.version,
            "finished": self.run.is_finished,
            "steps": state.clock.steps,
            "closure_calls": state.closure_calls,
            "time": state.clock.time,
            **asdict(state.timing),
            "ranks": self.grid.ranks.size,
            "device": self.grid.device.type,
            "averaged_time": average.duration if average else 0.0,
            "re_tau": math.sqrt(abs(average.wall_shear_stress)) / self.viscosity if average else None,
            "closure_sha256": state.contents.closure_sha256,
            "warnings": statistics.provenance.warnings,
            "case": state.case,
        }
