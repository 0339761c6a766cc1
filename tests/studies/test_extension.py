"""The smooth extension solves the paper's constrained problem, by either of its two methods."""

import numpy as np
import pytest
import torch

from eddywall.closure.operators import extension
from eddywall.closure.operators.extension import SmoothExtension


@pytest.fixture(params=["factorised", "iterated"])
def method(request, monkeypatch):
    if request.param == "iterated":
        monkeypatch.setattr(extension, "MOST_FACTORISED_POINTS", 0)


def random_problem(shape):
    random = np.random.default_rng(0)
    return random.random(shape) < 0.5, random.normal(size=(2, 3, *shape))


def saddle_point_solution(mask, field, order, spacing):
    """The paper's equation 18, with dense matrices."""
    k = np.meshgrid(*map(np.fft.fftfreq, mask.shape, spacing, strict=True), indexing="ij")
    units = np.eye(mask.size).reshape(-1, *mask.shape)
    axes = range(1, mask.ndim + 1)
    form = np.fft.ifftn(sum(each**2 for each in k) ** order * np.fft.fftn(units, axes=axes), axes=axes).real
    restriction = np.eye(mask.size)[mask.ravel()]
    system = np.block([[form.reshape(mask.size, -1), restriction.T], [restriction, np.zeros([mask.sum()] * 2)]])
    return np.linalg.solve(system, np.r_[np.zeros(mask.size), field[mask]])[: mask.size].reshape(mask.shape)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("shape", [(17,), (8, 9), (5, 4, 6)])
def test_it_solves_the_constrained_problem(method, shape, order):
    (mask, fields), spacing = random_problem(shape), [1.0, 0.7, 1.5][: len(shape)]
    extended = SmoothExtension(mask, order, spacing)(torch.tensor(np.where(mask, fields, np.nan)))
    assert extended[1, 2].numpy() == pytest.approx(saddle_point_solution(mask, fields[1, 2], order, spacing), abs=1e-8)


def test_the_gradient_is_right(method):
    mask, fields = random_problem((4, 5))
    assert torch.autograd.gradcheck(SmoothExtension(mask), torch.tensor(fields[0, :2], requires_grad=True))


def test_constants_and_the_values_inside_are_kept(method):
    mask, fields = random_problem((8, 8))
    smooth = SmoothExtension(mask, order=2)
    values = smooth.restrict(torch.tensor(fields[0], dtype=torch.float32))
    values[0], values[1] = 0, 3
    extended = smooth.extend(values)
    assert torch.equal(smooth.restrict(extended), values)
    assert extended[:2].numpy() == pytest.approx(np.array([0, 3])[:, None, None] * np.ones((8, 8)), abs=1e-6)


def test_a_full_mask_changes_nothing():
    field = torch.randn(2, 6)
    assert torch.equal(SmoothExtension(np.ones(6))(field), field)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SmoothExtension(np.zeros(4)), "0 everywhere"),
        (lambda: SmoothExtension([0.5, 1]), "1 in the domain and 0 outside"),
        (lambda: SmoothExtension([0, 1], order=3), "order"),
        (lambda: SmoothExtension([0, 1], spacing=[1, 1]), "spacing"),
        (lambda: SmoothExtension([0, 1])(torch.zeros(3)), "does not end in the mask's"),
        (lambda: SmoothExtension([0, 1]).extend(torch.zeros(2)), r"real values \[..., 1\]"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
