"""The trainer on one process."""

import pytest
import torch

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.network import NeuralOperator
from eddywall.closure.operators.schedule import Schedule
from eddywall.closure.operators.supervised import mean_error, supervised_trainer
from eddywall.closure.operators.trainer import Trainer
from eddywall.closure.variational import MeanField

MIXTURE = Architecture(modes=(6,), width=4, depth=1, layer="mor", experts=2, zero_expert=True, shares=(0.5, 0.4, 0.1))


def variational_trainer(device, checkpoint=None, steps=8):
    torch.manual_seed(0)
    model, fields = MeanField(NeuralOperator(MIXTURE)), torch.randn(10, 1, 8).to(device)

    def elbo(model, indices):
        weights = model.draw()
        return (model(weights, model(weights, fields[indices])) - fields[indices]).square().mean() + model.kl() / 1e5

    schedule = Schedule(steps=steps, batch_size=4, validate_every=3)
    return Trainer(model, elbo, 10, schedule, validate=lambda model: model.kl(), checkpoint=checkpoint, graph=True)


def test_it_learns_a_shift():
    inputs = torch.fft.irfft(torch.randn(64, 1, 3, dtype=torch.cfloat), 16)
    outputs = inputs.roll(3, -1)
    model = NeuralOperator(Architecture(modes=(6,), width=4, depth=1, projection_width=0))
    held = inputs[48:], outputs[48:]
    best = supervised_trainer(model, (inputs[:48], outputs[:48]), held, Schedule(steps=150, learning_rate=0.05)).run()
    assert mean_error(model, held) == pytest.approx(best["validation"], rel=1e-2)
    assert best["validation"] < 0.02


def test_a_resumed_training_equals_a_straight_one(tmp_path, device):
    straight = variational_trainer(device)
    straight.run()
    first = variational_trainer(device, tmp_path / "checkpoint")
    with pytest.raises(InterruptedError):
        first.run(stop=lambda: first.step == 4)
    second = variational_trainer(device, tmp_path / "checkpoint")
    assert second.step == 4
    second.run()
    assert second.history == straight.history
    torch.testing.assert_close(second.model.state_dict(), straight.model.state_dict(), atol=0, rtol=0)


def test_another_schedule_or_a_damaged_checkpoint_is_refused(tmp_path, device):
    path = tmp_path / "checkpoint"
    variational_trainer(device, path, steps=1).run()
    with pytest.raises(ValueError, match="steps: differs"):
        variational_trainer(device, path, steps=2)
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with pytest.raises(ValueError, match="damaged"):
        variational_trainer(device, path, steps=1)


def test_the_weights_that_validated_best_are_kept():
    model, scores, seen = torch.nn.Linear(1, 1), iter([float("nan"), 1.0, 2.0]), []

    def validate(model):
        seen.append(model.bias.item())
        return next(scores)

    schedule = Schedule(steps=3, validate_every=1)
    assert Trainer(model, lambda model, _: model.bias.sum(), 4, schedule, validate=validate).run()["step"] == 2
    assert model.bias.item() == seen[1] != seen[2]


def test_a_loss_that_is_not_finite_ends_the_training_and_writes_nothing(tmp_path):
    model, path = torch.nn.Linear(1, 1), tmp_path / "checkpoint"
    with pytest.raises(FloatingPointError, match="not finite"):
        Trainer(model, lambda model, _: model.bias.sum() / 0, 4, Schedule(steps=2), checkpoint=path).run()
    assert not path.exists()


@pytest.mark.parametrize(("clipping", "expected"), [({"clip_norm": 5.0}, 5.0), ({"clip_value": 0.5}, 0.5)])
def test_gradients_are_clipped(clipping, expected):
    model = torch.nn.Linear(1, 1)
    Trainer(model, lambda model, _: 100 * model.bias.sum(), 4, Schedule(**clipping)).advance()
    assert model.bias.grad.item() == pytest.approx(expected)


def test_the_rate_makes_one_cycle_and_follows_the_linear_rule():
    rates = [Schedule(steps=100, learning_rate=1.0, batch_size=8, reference_batch=2).rate(step) for step in range(100)]
    assert rates[:11] == sorted(rates[:11])
    assert rates[10:] == sorted(rates[10:], reverse=True)
    assert (rates[0], rates[10], rates[99]) == pytest.approx((4 / 25, 4, 0), abs=2e-3)


def test_each_epoch_visits_every_sample_in_a_new_order():
    indices = [index for step in range(5) for index in Schedule(batch_size=4).batch(step, 10)]
    assert sorted(indices[:10]) == sorted(indices[10:]) == list(range(10))
    assert indices[:10] != indices[10:]
