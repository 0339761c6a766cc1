"""The corrector's data, network, step and loss."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from eddywall.closure.corrector.bare_solver import BareSolver
from eddywall.closure.corrector.baseline_layers import WaveletTransform
from eddywall.closure.corrector.design import Design
from eddywall.closure.corrector.network import CorrectorNetwork, new_model
from eddywall.closure.corrector.objective import Objective, fit_scales, mirrored
from eddywall.closure.corrector.series import Series, cell_averages
from eddywall.closure.corrector.skill import Forecasts, fluctuation_r2
from eddywall.closure.corrector.stepping import correct
from eddywall.solver.chebyshev import gauss_points
from eddywall.solver.fourier import to_grid, to_modes
from eddywall.solver.grid import along_y

LONE = {"experts": 1, "zero_expert": False}
DESIGNS = {
    "full-mode tensor": {"diagonal": False, "norm": True},
    "truncated": {"modes": (4, 6, 4)},
    "network": {"multiplier": "network", "gate_inputs": "plain"},
    "sinkhorn": {"gates": "sinkhorn"},
    "fixed": {"gates": "fixed"},
    "bregman": {"layer": "bregman"},
    "fno": LONE | {"layer": "fno", "coordinates": "periodic"},
    "convolution": {"layer": "convolution"},
    "wavelet": {"layer": "wavelet"},
}


def network_for(series, *, shaken=0.0, **design):
    torch.manual_seed(0)
    network = CorrectorNetwork(Design(**design), series.discretisation)
    fit_scales(network, series)
    with torch.no_grad():
        for each in network.parameters():
            each += shaken * torch.randn_like(each)
    return network


def test_cell_averages_are_exact_and_leave_the_solid_at_rest():
    faces = np.linspace(-1, 1, 6)
    expected = np.pad(np.diff(faces**4 / 4 + faces) / 0.4, 2)
    np.testing.assert_allclose(cell_averages(8, 9, 2) @ (gauss_points(8) ** 3 + 1), expected, atol=1e-13)


def test_the_parts_share_no_frame_and_follow_each_other(series):
    validation, test = series.numbers["validation"], series.numbers["test"]
    assert validation[-1] + 1 < test[0]
    assert series.starts("validation", 3)[-1] + 3 == validation[-1]
    assert series.starts("test", 3)[-1] + 3 == series.data.length("validation") - 1


def test_a_stride_lengthens_the_step(series):
    strided = Series(series.data, replace(series.discretisation, dt=0.1), torch.device("cpu"))
    torch.testing.assert_close(strided.frames("train", [1], 2), series.frames("train", [1], 4))


def test_the_bare_solver_has_no_walls_and_no_drive(series):
    uniform = to_modes(torch.tensor([0.7, 0.0, 0.2]).view(3, 1, 1, 1).expand(3, 13, 6, 6))
    torch.testing.assert_close(series.solver.step(uniform), uniform)


@pytest.mark.parametrize("image", [1, 2, 3])
def test_a_mirror_image_is_a_solution_too(series, image):
    start = series.frames("train", [3])
    stepped = to_grid(series.solver.step(to_modes(mirrored(to_grid(start), image))))
    torch.testing.assert_close(stepped, mirrored(to_grid(series.solver.step(start)), image))


def test_a_lone_expert_starts_as_the_identity(series):
    velocity = series.frames("train", [0, 5])
    torch.testing.assert_close(correct(network_for(series, **LONE), series.solver, velocity)[0], velocity)


def test_learned_gates_start_the_same_at_every_height(series):
    assert network_for(series).gates().std(1).max() < 1e-6


def test_fixed_gates_stop_the_solid_and_any_output_is_bounded(series):
    network = network_for(series, gates="fixed", shaken=30.0)
    mean, sigma = network(50 * torch.randn(1, 3, 13, 6, 6))
    assert not mean[:, :, [0, 1, -2, -1]].any()
    assert mean[:, :, 2:-2].abs().min() > 0
    assert mean.abs().max() <= 2.001
    assert sigma.min() > 0


def test_sinkhorn_gives_the_zero_expert_its_share_once_it_is_phased_in(series):
    network = network_for(series, gates="sinkhorn", zero_share=0.2, shaken=0.02)
    for progress, shares in ((0, [0.5, 0.5, 0]), (1, [0.4, 0.4, 0.2]), (2, [0.4, 0.4, 0.2])):
        network.phase_in_balance(progress)
        assert network.gates().mean(1).tolist() == pytest.approx(shares, abs=1e-3)


def test_a_correction_is_solenoidal_at_unit_flow_rate_and_its_noise_is_seeded(series):
    network, solver = network_for(series, shaken=0.3).double(), BareSolver(series.discretisation, "cpu", torch.float64)
    start, grid = series.frames("train", [0])[:, 0].to(torch.complex128), solver.grid
    first, again, other = (
        correct(network, solver, start, torch.Generator().manual_seed(seed))[0] for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.allclose(first, other)
    u, v, w = first
    assert (1j * grid.kx * u + along_y(grid.derivative, v) + 1j * grid.kz * w).abs().max() < 1e-12
    assert u[:, 0, 0].real.sum().item() * grid.axis.cell == pytest.approx(2)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_loss_reaches_every_weight_after_a_lead_in(series, name):
    network = network_for(series, shaken=0.01, **DESIGNS[name])
    torch.manual_seed(0)  # draws a lead-in of one step
    Objective(series, 2, 4)(network, torch.tensor([1, 6])).backward()
    assert [key for key, each in network.named_parameters() if not 0 < each.grad.norm() < torch.inf] == []


def test_a_perfect_model_has_no_error_whatever_the_lead_in(series):
    class Oracle(torch.nn.Module):
        step = 0

        def forward(self, velocity):
            self.step += 1
            true = mirrored(to_grid(series.frames("train", [2], self.step)), 3).transpose(0, 1)
            return true, torch.full_like(true, 1e-3 * (self.step == 1))

    for seed in range(4):
        torch.manual_seed(seed)
        loss = Objective(series, 2, 5)(Oracle(), torch.tensor([4 * 2 + 3]))
        assert loss.item() == pytest.approx(np.log(1e-3 * np.sqrt(2 * np.pi)), abs=1e-4)


def test_the_kl_term_is_counted_once_per_training_value(series):
    losses, objective = [], Objective(series, 2, 0)
    model = new_model(Design(), series.discretisation)
    for model.prior_sigma in (0.2, 0.02):
        torch.manual_seed(0)
        losses += [objective(model, torch.tensor([0, 1])) - model.kl() / (3 * 6 * 13 * 6 * series.data.length("train"))]
    assert losses[0].item() == pytest.approx(losses[1].item(), abs=1e-4)


def test_the_wavelet_transform_inverts_on_odd_sizes_too():
    field = torch.randn(2, 13, 6, 8)
    analysis, synthesis = (WaveletTransform((13, 6, 8), inverse=each) for each in (False, True))
    torch.testing.assert_close(synthesis(analysis(field)), field)


def test_the_mean_profile_earns_no_r2(series):
    true = to_grid(series.frames("train", [0, 4]))
    assert fluctuation_r2(true, true) == 1
    assert fluctuation_r2(true.mean((3, 4), keepdim=True), true).item() == pytest.approx(0, abs=1e-5)


def test_persistence_is_exact_for_a_field_that_the_walls_see_at_rest(series, monkeypatch):
    first, setting = series.frames("test", [9]), series.discretisation
    cell_steps = setting.box[0] / 6 / (setting.frame_velocity * setting.dt)  # for the grid to travel one cell
    monkeypatch.setattr(series, "discretisation", replace(setting, dt=setting.dt * cell_steps))
    monkeypatch.setattr(series, "frames", lambda part, starts, step=0: to_modes(to_grid(first).roll(-step, -1)))
    forecasts = Forecasts(series, "test", 1, 2)
    assert forecasts.reference_scores("persistence")["r2"] == pytest.approx([1, 1])
    assert max(forecasts.reference_scores("frozen-advection")["r2"]) < 0.9


def test_calibration_covers_nine_tenths_of_the_part_that_it_saw(series):
    network, forecasts = network_for(series), Forecasts(series, "validation", 4, 3)
    network.step_scale /= 100
    curves = forecasts.scores([network], forecasts.sigma_factors(network))
    assert curves["coverage"] == pytest.approx([0.9] * 3, abs=0.04)
    assert max(curves["uncalibrated_coverage"]) < 0.1
