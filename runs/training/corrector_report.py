"""What a finished corrector does on the test part and in a free run, as numbers and as a figure."""

import math
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddywall.closure.corrector.probes import PROFILES, data_profiles, folded, free_run_profiles, spreads, unseen_inputs
from eddywall.closure.corrector.series import Series
from eddywall.closure.corrector.skill import REFERENCES, Curves
from eddywall.closure.corrector.storage import Corrector
from eddywall.postprocess.files import replacing
from eddywall.postprocess.report import style
from eddywall.runs.training.corrector_fit import held_out_forecasts, held_out_scores
from eddywall.runs.training.corrector_recipe import CorrectorRecipe

FORMAT_VERSION = 1

type Report = dict[str, Any]


def assess(recipe: CorrectorRecipe, series: Series, corrector: Corrector) -> Report:
    forecasts = held_out_forecasts(recipe, series)
    members = [corrector.network(seed) for seed in range(recipe.assessment.members) if corrector.has_posterior]
    inputs = unseen_inputs(series.solver, forecasts.first()) if members else {}
    return {
        "format_version": FORMAT_VERSION,
        "y": series.discretisation.axis().points.tolist(),
        "gates": corrector.network().gates().tolist(),
        "forecasts": {"corrector": held_out_scores(recipe, series, corrector)}
        | {name: forecasts.reference_scores(name) for name in REFERENCES},
        "free_run": _free_run(series, corrector, recipe.assessment.flow_throughs),
        "spreads": {name: spreads(members, series, each) for name, each in inputs.items()},
    }


def _free_run(series: Series, corrector: Corrector, flow_throughs: float) -> Report:
    """From the test part's first frame. Its profiles are averaged over its second half, and over both walls."""
    setting = series.discretisation
    steps, start = math.ceil(flow_throughs * setting.box[0] / setting.dt), series.starts("test", 1)[0]
    history = free_run_profiles(corrector.network(), series.solver, series.frames("test", [start])[:, 0], steps)
    run, data = (each[..., setting.fluid].double().numpy(force=True) for each in (history, data_profiles(series)))
    run_energy, data_energy = (each[:, 1:4].sum(1).mean(-1) for each in (run, data))
    means = {"corrector": folded(run[steps // 2 :].mean(0)), "data": folded(data.mean(0))}
    errors = np.linalg.norm(means["corrector"] - means["data"], axis=1) / np.linalg.norm(means["data"], axis=1)
    return {
        "flow_throughs": steps * setting.dt / setting.box[0],
        "energy": (run_energy / data_energy.mean()).tolist(),
        "data_energy_range": (np.percentile(data_energy, [0, 100]) / data_energy.mean()).tolist(),
        "errors": dict(zip(PROFILES, errors.tolist(), strict=True)),
    } | {name: dict(zip(PROFILES, each.tolist(), strict=True)) for name, each in means.items()}


def summary(report: Report, window: int) -> str:
    forecasts, run = report["forecasts"], report["free_run"]
    own, lines = forecasts["corrector"], []
    for step in sorted({window, len(own["r2"])}):
        scores = ", ".join(f"{name} {curves['r2'][step - 1]:.3f}" for name, curves in forecasts.items())
        lines += [f"Test part, after {step} steps: 90 % intervals cover {own['coverage'][step - 1]:.1%}; R^2: {scores}"]
    low, high = run["data_energy_range"]
    lines += [
        f"Free run of {run['flow_throughs']:.3g} flow-throughs: turbulent energy {np.min(run['energy']):.2f} to "
        f"{np.max(run['energy']):.2f} of the data's mean (data: {low:.2f} to {high:.2f}); errors: "
        + ", ".join(f"{name} {error:.1%}" for name, error in run["errors"].items())
    ]
    lines += [
        f"Fluctuations {name}: spread {each['spread']:.2e}, sigma {each['sigma']:.2e}"
        for name, each in report["spreads"].items()
    ]
    return "\n".join(lines)


def draw_gates(axes: Axes, y: np.ndarray, gates: np.ndarray, *, zero_expert: bool) -> None:
    """The solid is shaded."""
    for number, gate in enumerate(gates, start=1):
        is_zero = zero_expert and number == len(gates)
        colour = "black" if is_zero else style.COLOURS[(number - 1) % len(style.COLOURS)]
        axes.plot(y, gate, ".-", color=colour, label="zero expert" if is_zero else f"expert {number}")
    edge = y[-1] + (y[1] - y[0]) / 2
    for side in (-1, 1):
        axes.axvspan(side, side * edge, color="0.88", linewidth=0)
    axes.set(xlabel="$y$", ylabel="gate", xlim=(-edge, edge), ylim=(-0.03, 1.4), yticks=[0, 0.5, 1])


def draw_skill(axes: Axes, forecasts: dict[str, Curves]) -> None:
    """The references are grey."""
    dashes, colours = dict(zip(REFERENCES, (":", "-.", "--"), strict=True)), iter(style.COLOURS * len(forecasts))
    for name, curves in forecasts.items():
        colour, dash = ("0.4", dashes[name]) if name in dashes else (next(colours), "-")
        axes.plot(range(1, len(curves["r2"]) + 1), curves["r2"], label=name, color=colour, linestyle=dash)
    axes.set(xlabel="steps", ylabel="$R^2$ of fluctuations", ylim=(-1.2, 1.05))


def save_figure(path: Path, report: Report, *, zero_expert: bool) -> None:
    with matplotlib.style.context(["default", style.SETTINGS]), replacing(path) as partial:
        _figure(report, zero_expert=zero_expert).savefig(partial, format="png", dpi=140)


def _figure(report: Report, *, zero_expert: bool) -> Figure:
    figure, y, run = style.new_figure(7.0), np.array(report["y"]), report["free_run"]
    (gates, skill), (coverage, energy), (mean, rms) = figure.subplots(3, 2)
    draw_gates(gates, y, np.array(report["gates"]), zero_expert=zero_expert)
    gates.legend(loc="upper center", ncols=2)
    draw_skill(skill, report["forecasts"])
    skill.set(ylim=(-1.2, 1.9), yticks=[-1, 0, 1])
    skill.legend(loc="upper center", ncols=2)

    own = report["forecasts"]["corrector"]
    for key, label in (("coverage", "calibrated"), ("uncalibrated_coverage", "as trained")):
        coverage.plot(range(1, len(own[key]) + 1), own[key], label=label)
    coverage.axhline(0.9, **style.GUIDE)
    coverage.set(xlabel="steps", ylabel="share within 90 % intervals")
    coverage.legend()

    energy.plot(np.linspace(0, run["flow_throughs"], len(run["energy"]) + 1)[1:], run["energy"])
    energy.axhspan(*run["data_energy_range"], color="0.88", linewidth=0)
    energy.set(xlabel="flow-throughs", ylabel="turbulent energy / data's", ylim=(0, None))

    for name, look in (("data", style.DNS), ("corrector", {"color": style.COLOURS[0]})):
        mean.plot(y[abs(y) < 1], run[name]["mean_u"], label=name, **look)
        rms.plot(y[abs(y) < 1], np.sqrt([run[name][each] for each in ("uu", "vv", "ww")]).T, **look)
    mean.set(xlabel="$y$", ylabel="mean velocity")
    mean.legend()
    rms.set(xlabel="$y$", ylabel="rms of $u$, $v$ and $w$")
    return figure
