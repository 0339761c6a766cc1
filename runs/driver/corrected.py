"""Fits a case to a state corrector, which serves only the one discrete problem that it was trained on."""

import math
from pathlib import Path

import numpy as np

from eddywall.closure.corrector.storage import Corrector, load_corrector
from eddywall.closure.weights import Provenance
from eddywall.postprocess.files import sha256
from eddywall.runs.driver.clock import ROUND_OFF
from eddywall.runs.schema import Case
from eddywall.runs.settings import dotted


def open_corrector(case: Case, path: Path) -> tuple[Case, Corrector, Provenance]:
    """The case takes the corrector's time step, scheme and solid cells, where it leaves them open."""
    corrector = load_corrector(path)
    problem, data = corrector.discretisation, corrector.provenance["data"]
    if (case.closure.members or case.closure.draw) and not corrector.has_posterior:
        raise ValueError(f"{path} holds no posterior to draw from; train one with model.posterior = true")
    needed = {
        "solver.backend": "penalized",
        "flow.re_bulk": round(1 / problem.viscosity, 6),
        "flow.box": list(problem.box),
        "grid.modes": list(problem.modes),
    }
    implied = {"time.dt": problem.dt, "walls.solid_cells": problem.solid_cells, "solver.scheme": problem.scheme}
    implied |= {"solver.substeps": problem.substeps} if problem.scheme == "euler" else {}
    tables = case.model_dump(mode="json", exclude_unset=True)
    given = dotted(tables)
    wrong = [f"{key} = {value}" for key, value in needed.items() if not _agree(given.get(key), value)]
    wrong += [f"{key} = {value}" for key, value in implied.items() if not _agree(given.get(key, value), value)]
    wrong += [f"no {key}, since it has learned its walls" for key in ("walls.eta", "walls.mask") if key in given]
    wrong += [
        f"{key} a multiple of {problem.dt:g}"
        for key, time in _landings(case).items()
        if not _is_multiple(time, problem.dt)
    ]
    if wrong:
        raise ValueError(f"the state corrector in {path} needs {'; '.join(wrong)}")
    for key, value in implied.items():
        table, name = key.split(".")
        tables.setdefault(table, {})[name] = value
    training = Provenance(references={f"{data['name']} ({data['sha256']:.8})": data["re_tau"]}, sha256=sha256(path))
    return Case.model_validate(tables), corrector, training


def _agree(given: object, needed: object) -> bool:
    if given is None or isinstance(needed, str):
        return given == needed
    return np.allclose(np.array(given), np.array(needed), rtol=1e-5, atol=0)


def _landings(case: Case) -> dict[str, float]:
    """The times that a run would shorten a step to reach."""
    interval = case.output.snapshot_every
    snapshots = {"time.average_from": case.average_from, "output.snapshot_every": interval} if interval else {}
    return {"time.end": case.time.end, **snapshots}


def _is_multiple(time: float, dt: float) -> bool:
    return abs(math.remainder(time, dt)) <= ROUND_OFF * dt
