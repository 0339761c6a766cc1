"""The parts of the trainer, each against an independent answer."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from eddywall.closure.classical.smagorinsky import Smagorinsky
from eddywall.closure.pou_mor.stress import Architecture, PouMorStress
from eddywall.closure.training.equilibrium import STRESS_EXPONENT, Equilibrium
from eddywall.closure.training.forecast import BLOWN_UP, Forecast, relative_error
from eddywall.closure.training.goals import Goals
from eddywall.closure.training.interpolation import interpolated_reference
from eddywall.closure.training.rollout import Rollout, Sample
from eddywall.closure.training.soap import Soap
from eddywall.closure.training.unrolling import clip_gradient
from eddywall.postprocess.profiles import half_channel_spline
from eddywall.postprocess.scores import score
from eddywall.runs.driver.ladder import Ladder
from eddywall.runs.recipe import TRAINING_CFL
from eddywall.solver.channel import Channel
from eddywall.solver.flow import Flow
from eddywall.solver.fourier import to_grid
from eddywall.solver.grid import Grid
from eddywall.solver.initial import turbulent_start
from eddywall.solver.stability import DEFAULT_CFL, stable_dt

ModelFlow = runpy.run_path(str(Path(__file__).parents[1] / "postprocess" / "conftest.py"))["ModelFlow"]
MODES, BOXES, VISCOSITIES = (8, 12, 8), [(3.0, 1.5), (4.0, 2.0)], np.array([1 / 2800, 1 / 4000])


@pytest.fixture
def closure():
    torch.manual_seed(0)
    closure = PouMorStress(Architecture(2, 4, 4, 2)).double()
    for parameter in closure.parameters():  # equal weights tie the damping rate's maxima, where it has kinks
        parameter.data += 0.05 * torch.randn_like(parameter)
    return closure


@pytest.fixture
def channel():
    return Channel(Grid(MODES, BOXES), Flow(VISCOSITIES))


def starts(seed=0):
    flows = zip(BOXES, VISCOSITIES, strict=True)
    return torch.stack([turbulent_start(Grid(MODES, box), Flow(viscosity), seed) for box, viscosity in flows], dim=1)


def assert_is_gradient(gradient, function, closure, step=1e-6):
    weights = parameters_to_vector(closure.parameters()).detach()
    for direction in (gradient / gradient.norm(), torch.randn_like(weights) / len(weights) ** 0.5):
        values = []
        for sign in (1, -1):
            vector_to_parameters(weights + sign * step * direction, closure.parameters())
            values.append(float(function()))
        slope = (values[0] - values[1]) / (2 * step)
        assert slope == pytest.approx(float(gradient @ direction), abs=1e-5 * float(gradient.norm()))


def test_rollout_gradient_matches_finite_differences(closure, channel):
    def window():
        # Advection sets dt at this CFL number, so that dt does not depend on the weights.
        rollout = Rollout(closure, channel, channel.state(starts()), channel.grid.tensor([0.4, 0.5]))
        return rollout, rollout.run(4)

    rollout, sample = window()
    assert sample.stiffness.max() < 1
    sensitivity = Sample(*(torch.randn_like(each) / each.norm() for each in sample))

    def objective():
        return sum((weight * each).sum() for weight, each in zip(sensitivity, window()[1], strict=True))

    assert_is_gradient(rollout.gradient(sensitivity, decay=1.0), objective, closure)


@pytest.mark.parametrize("limit", ["advection", "closure", "longest step"])
def test_a_rollout_takes_the_steps_that_a_run_would(closure, limit):
    box = (3.0, 1.5) if limit != "longest step" else (60.0, 30.0)
    grid, flow = Grid(MODES, [box]), Flow(VISCOSITIES[:1])
    channel, start = Channel(grid, flow), turbulent_start(Grid(MODES, box), Flow(VISCOSITIES[0]), 0)[:, None]
    model = Smagorinsky()
    model.COEFFICIENT = 3.0 if limit == "closure" else 0.001
    rollout = Rollout(model, channel, channel.state(start), grid.tensor([TRAINING_CFL]))
    damping = rollout.subgrid(start, rollout.dt).damping_rate
    stable = stable_dt(rollout.advection_rate(), damping, DEFAULT_CFL).item()
    ladder = Ladder.for_first_step(stable)
    ladder.follow(stable)
    rollout.run(1)
    assert rollout.dt.item() == pytest.approx(ladder.dt, rel=0.11)


def test_forecast_gradient_matches_finite_differences(closure, channel):
    forecast = Forecast(closure, channel, channel.grid.tensor([1.0, 1.0]), interval=0.3)
    weights = parameters_to_vector(closure.parameters()).detach()
    frames = [starts()]
    for _ in range(2):
        forecast.run([frames[-1], frames[-1]])
        frames.append(channel.velocity(forecast.state))
    assert forecast.run(frames).max() < 1e-8

    vector_to_parameters(weights + 0.2 * torch.randn_like(weights), closure.parameters())
    assert forecast.run(frames).min() > 1e-6
    assert all(len(leg.history) > 1 for leg in forecast.legs)
    assert_is_gradient(forecast.gradient(), lambda: forecast.run(frames).mean(), closure)


def test_a_window_that_blows_up_spares_the_others(closure, channel):
    forecast = Forecast(closure, channel, channel.grid.tensor([1.0, 1.0]), interval=0.1)
    broken = starts()
    broken[:, 0] *= torch.nan
    errors = forecast.run([broken, starts()])
    assert errors[0] == BLOWN_UP
    assert 0 < errors[1] < 1


def test_relative_error_is_a_ratio_of_energies_on_the_grid(channel):
    grid, target, velocity = channel.grid, starts(), starts(seed=1)
    velocity[0, ..., 0, 0] *= 1.1

    def energy(values):
        return values.square().sum(0).mean((-2, -1)) @ grid.weights

    values = to_grid(target)
    expected = energy(to_grid(velocity) - values) / energy(values - values.mean((-2, -1), keepdim=True))
    torch.testing.assert_close(relative_error(grid, velocity, target), expected)


def test_clipping_cuts_an_outlier_and_keeps_its_direction():
    typical, usual = torch.tensor(0.0), torch.tensor([3.0, 4.0])
    torch.testing.assert_close(clip_gradient(usual, typical), usual)
    torch.testing.assert_close(clip_gradient(1000 * usual, typical), 2 * usual)
    assert typical == pytest.approx(5.5)


class MixingLayer:
    """A channel at unit flow rate with stress = (c(y) |dU/dy|)^exponent, whose steady state is a quadrature."""

    grid = Grid((8, 64, 8), [(3.0, 1.5)])

    def __init__(self, strength):
        self.y = self.grid.y.flatten()
        self.coefficient = 0.002 * (1 + strength * (1 - self.y**2))
        fine = np.linspace(-1, 0, 20001)
        shear = abs(fine) ** (1 / STRESS_EXPONENT) / (0.002 * (1 + strength * (1 - fine**2)))
        profile = np.append(0, np.cumsum((shear[1:] + shear[:-1]) / 2 * np.diff(fine)))
        bulk = np.trapezoid(profile, fine)
        self.wall_stress = torch.tensor([bulk**-STRESS_EXPONENT])
        self.mean_u = torch.tensor(np.interp(-abs(self.grid.points), fine, profile / bulk))[None]
        self.shear = -self.y.sign() * (self.y.abs() * self.wall_stress) ** (1 / STRESS_EXPONENT) / self.coefficient

    def sample(self, flow):
        """What this stress law makes of the steady profile of `flow`, before that has had time to answer."""
        stress = flow.shear.sign() * (self.coefficient * flow.shear.abs()) ** STRESS_EXPONENT
        spectrum = torch.ones(3, 1, 64, 4, dtype=torch.float64)
        return Sample(flow.wall_stress, flow.mean_u, stress[None], spectrum, spectrum, torch.zeros(1))


def test_equilibrium_leaves_a_steady_flow_unchanged():
    reference, flow = MixingLayer(4.0), MixingLayer(9.0)
    sample = flow.sample(flow)
    torch.testing.assert_close(Equilibrium(flow.grid, reference.mean_u, reference.wall_stress)(sample), sample)


def test_equilibrium_predicts_where_a_changed_eddy_viscosity_leads():
    before, after = MixingLayer(4.0), MixingLayer(4.4)
    predicted = Equilibrium(before.grid, before.mean_u, before.wall_stress)(after.sample(before))
    for name in ("wall_stress", "mean_u"):
        settled = getattr(after, name)
        assert (getattr(predicted, name) - settled).norm() < 0.1 * (getattr(before, name) - settled).norm()
    assert float(predicted.mean_u @ before.grid.weights) == pytest.approx(float(before.mean_u @ before.grid.weights))


def test_goals_agree_with_the_scores_of_the_report():
    model = ModelFlow()
    model.heights = np.geomspace(0.02, 1, 16)
    statistics = model.run()
    perfect, y = statistics.batches[0], statistics.y
    # Uniform in y, since the report compares spectra at the reference's heights and training at the grid's.
    factors = np.array([1.4, 0.8, 1.2])[:, None, None] * np.linspace(1, 0.3, 8)
    spectra = {name: factors * getattr(perfect, name) for name in ("spectrum_x", "spectrum_z")}
    uu, vv, ww = spectra["spectrum_x"].sum(-1)
    mean_u = perfect.mean_u * (1 + 0.05 * np.cos(np.pi * y))
    average = replace(
        perfect, wall_shear_stress=1.07 * perfect.wall_shear_stress, mean_u=mean_u, uu=uu, vv=vv, ww=ww, **spectra
    )
    scores = {
        name: each.value for name, each in score(replace(statistics, batches=[average] * 8), model.reference()).items()
    }

    grid = Grid(statistics.modes, [statistics.box])
    sample = Sample(
        grid.tensor([average.wall_shear_stress]),
        grid.tensor(mean_u[None, 1:-1]),
        torch.zeros(1, 48, dtype=grid.dtype),
        *(grid.tensor(spectrum[:, None, 1:-1]) for spectrum in spectra.values()),
        torch.zeros(1),
    )
    errors = Goals(grid, [model.reference()]).errors(sample)
    assert float(errors.friction) == pytest.approx(scores["skin_friction"])
    assert float(errors.mean_u) == pytest.approx(scores["mean_velocity"], rel=0.01)
    for name in ("rms_u", "rms_v", "rms_w"):
        assert float(getattr(errors, name)) == pytest.approx(scores[name], rel=0.01)
    assert float(errors.spectra) == pytest.approx((scores["spectrum_x"] + scores["spectrum_z"]) / 2, rel=0.02)
    assert errors.stiffness == 0


def test_interpolation_gives_back_its_ends_and_stays_between_them():
    high_flow = ModelFlow()
    high_flow.re_tau = 3000.0
    low, high = ModelFlow().reference(), high_flow.reference()
    for end in (low, high):
        result = interpolated_reference(low, high, end.re_tau)
        profile = half_channel_spline(result.wall_distance, result.mean_u)(end.wall_distance)
        np.testing.assert_allclose(profile, end.mean_u, atol=1e-6)
        assert result.bulk_velocity == pytest.approx(end.bulk_velocity, rel=1e-4)
    high_flow.re_tau = 1200.0
    assert interpolated_reference(low, high, 1200).bulk_velocity == pytest.approx(high_flow.bulk_velocity, rel=3e-3)
    with pytest.raises(ValueError, match="not between 500 and 3000"):
        interpolated_reference(low, high, 400)


def test_soap_minimises_an_ill_conditioned_quadratic_that_stalls_adam():
    torch.manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(n, n))[0] * torch.logspace(0, -1.5, n) for n in (6, 5))
    target, iterations = torch.randn(6, 5), 300

    def distance_left(kind):
        weights = torch.nn.Parameter(torch.zeros(6, 5))
        optimiser = kind([weights], lr=0.1)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, iterations)
        for _ in range(iterations):
            optimiser.zero_grad()
            (left.T @ (weights - target) @ right).square().sum().backward()
            optimiser.step()
            schedule.step()
        return float((weights.detach() - target).norm() / target.norm())

    assert distance_left(Soap) < 0.2 < distance_left(torch.optim.Adam)
