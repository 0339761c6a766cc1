"""What the benchmark measures, and what it compares each measurement with."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

type Modes = tuple[int, ...]

DEFAULT_BASELINE = Path("../shared/baseline/plain_dedalus.py")
LES, AWKWARD, CUBE = (32, 48, 32), (44, 57, 70), (64, 64, 64)
LARGE_AWKWARD, LARGE, HUGE, JHTDB = (118, 75, 86), (192, 128, 192), (256, 256, 256), (128, 48, 96)
CLOSURES = ("smagorinsky", "dynamic-smagorinsky", "vreman", "wale", "amd", "pou-mor")


class FnoSize(NamedTuple):
    modes: Modes
    width: int
    batch: int


FNO_SIZES = {  # by grid
    (16, 16): FnoSize((12, 12), 24, 32),
    (64, 64): FnoSize((32, 32), 64, 8),
    (16, 16, 16): FnoSize((8, 8, 8), 16, 4),
    (48, 48, 48): FnoSize((16, 16, 16), 32, 2),
}


class Probe(NamedTuple):
    """One measurement: `kind` is "baseline" or one of `worker.PROBES`, and the rest changes the shipped `case`."""

    kind: str
    modes: Modes = LES
    closure: str = "none"
    backend: str = "torch"
    precision: str = "float32"
    device: str = "cpu"
    ranks: int = 1
    case: str = "les1000"
    length: int = 0  # of a run in h / U_b, or of a rollout in steps

    def overrides(self) -> list[str]:
        solver = [f"solver.{name}={getattr(self, name)}" for name in ("backend", "precision", "device")]
        return [f"grid.modes={list(self.modes)}", f"closure.model={self.closure}", *solver]


class Row(NamedTuple):
    """A line of the table. Its time is also given as a multiple of `unit`'s, which is called `unit_name`."""

    name: str
    probe: Probe
    unit: Probe | None = None
    unit_name: str = ""


def _dedalus(kind: str, modes: Modes = LES, closure: str = "none") -> Probe:
    return Probe(kind, modes, closure, backend="dedalus", precision="float64")


def _beside_baseline(name: str, probe: Probe) -> Row:
    return Row(name, probe, _dedalus("baseline", probe.modes), "baseline")


def _steps() -> Iterator[Row]:
    for modes in (LES, AWKWARD, CUBE):
        yield Row("plain Dedalus baseline", _dedalus("baseline", modes))
        for precision in ("float32", "float64"):
            yield _beside_baseline(f"torch {precision}", Probe("step", modes, precision=precision))
    yield _beside_baseline("penalized float32", Probe("step", CUBE, backend="penalized"))
    for modes in (LARGE_AWKWARD, LARGE):  # the baseline would take minutes
        yield Row("torch float32", Probe("step", modes))


def _dedalus_steps() -> Iterator[Row]:
    yield _beside_baseline("no closure", _dedalus("step"))
    yield _beside_baseline("pou-mor", _dedalus("step", closure="pou-mor"))
    yield _beside_baseline("no closure", _dedalus("step", CUBE))
    yield Row("a step with a new dt", _dedalus("new_dt"), _dedalus("step"), "step")


def _closures() -> Iterator[Row]:
    for closure in CLOSURES:
        yield Row(f"step with {closure}", Probe("step", closure=closure), Probe("step"), "bare step")
    dynamic = Probe("step", JHTDB, "dynamic-smagorinsky")
    yield Row("step with dynamic-smagorinsky", dynamic)
    yield Row("step with pou-mor", dynamic._replace(closure="pou-mor"), dynamic, "dynamic")
    yield Row("step with pou-mor", Probe("step", LARGE, "pou-mor"), Probe("step", LARGE), "bare step")


def _run() -> Iterator[Row]:
    step = Probe("step", closure="pou-mor")
    yield _beside_baseline("les1000, per h/U_b", Probe("run", closure="pou-mor", length=120))
    yield Row("statistics and dt, per step", step._replace(kind="statistics"), step, "step")
    yield Row("checkpoint and results", step._replace(kind="checkpoint"), step, "step")


def _ranks() -> Iterator[Row]:
    alone = Probe("run", JHTDB, "pou-mor", case="jhtdb", length=6)
    yield Row("jhtdb on 1 rank, per h/U_b", alone)
    yield Row("jhtdb on 2 ranks, per h/U_b", alone._replace(ranks=2), alone, "1 rank")


def _training() -> Iterator[Row]:
    recorded = Probe("recorded_step", closure="pou-mor")
    yield Row("forward step, recorded", recorded)
    yield Row("forward and backward", recorded._replace(kind="backward"), recorded, "recorded step")
    for steps in (24, 200):
        yield Row(
            f"iteration of {steps} steps", recorded._replace(kind="rollout", length=steps), recorded, "recorded step"
        )


def _operators(device: str = "cpu") -> Iterator[Row]:
    for grid in FNO_SIZES:
        peer = Probe("peer_fno", grid, device=device)
        yield Row("neuraloperator's FNO", peer)
        yield Row("FNO training step", peer._replace(kind="fno"), peer, "neuraloperator")


def _commands() -> Iterator[Row]:
    yield Row("eddywall --help", Probe("help"))
    yield Row("start-up: a run of one step", Probe("start_up", closure="pou-mor"))
    yield Row("eddywall report", Probe("report", closure="pou-mor"))


def _cuda() -> Iterator[Row]:
    for modes in (LES, CUBE, LARGE, HUGE):
        yield Row("torch float32", Probe("step", modes, device="cuda"))
        yield Row("step with pou-mor", Probe("step", modes, "pou-mor", device="cuda"))
    yield Row("torch float64", Probe("step", HUGE, precision="float64", device="cuda"))
    yield _beside_baseline("les1000, per h/U_b", Probe("run", closure="pou-mor", device="cuda", length=120))
    yield Row("iteration of 24 steps", Probe("rollout", closure="pou-mor", device="cuda", length=24))


GROUPS: dict[str, Callable[[], Iterator[Row]]] = {
    "step": _steps,
    "dedalus": _dedalus_steps,
    "closures": _closures,
    "run": _run,
    "ranks": _ranks,
    "training": _training,
    "operators": _operators,
    "commands": _commands,
    "cuda": _cuda,
    "operators-cuda": lambda: _operators("cuda"),
}
