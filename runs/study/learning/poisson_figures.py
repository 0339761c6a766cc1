"""The paper's figures 4, 16 and 17: predictions and errors, the smooth extension, and the gates."""

import math
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from torch import Tensor

from eddywall.closure.operators.extension import SmoothExtension
from eddywall.closure.operators.supervised import relative_errors
from eddywall.postprocess.report import style
from eddywall.runs.settings import Table
from eddywall.runs.study.learning.curves import draw_error_curves
from eddywall.runs.study.learning.poisson_data import PERIOD, grid_points
from eddywall.runs.study.learning.problems.gaussian_process import GaussianProcess

FINE_POINTS = 64
NUDGE = 1e-5  # of the central difference that gives the exact slope
MOST_COLUMNS = 5
OUTLINE = np.r_[0, np.exp(1j * np.linspace(0, 1.5 * math.pi, 100)), 0]


def draw_errors(rows: list[Table]) -> Figure:
    """Against the number of weights. A model without any is a line across."""
    figure = style.new_figure(3.6)
    axes, learned = figure.subplots(), [row for row in rows if row["parameters"]]
    looks = dict(zip(dict.fromkeys(row["model"] for row in learned), cycle(style.COLOURS)))
    curves = [(colour, [row for row in learned if row["model"] == model]) for model, colour in looks.items()]
    draw_error_curves(axes, curves, "parameters")
    legend: style.Legend = [(model, {"color": colour}) for model, colour in looks.items()]
    for row in rows:
        if not row["parameters"]:
            axes.axhline(100 * row["error"], **style.FILTERED)
            legend.append((row["model"], style.FILTERED))
    axes.set_xlabel("weights")
    style.add_legend(figure, legend)
    return figure


def draw_predictions(source: Tensor, solution: Tensor, predictions: Mapping[str, Tensor], mask: Tensor) -> Figure:
    """One sample [y, x]. Solutions share a scale, and so do errors."""
    figure = style.new_figure(3.3)
    top, bottom = figure.subplots(2, 1 + len(predictions))
    _show(bottom[0], source, mask, "source")
    size = float(solution.abs().max())
    worst = max(float((each - solution)[mask].abs().max()) for each in predictions.values())
    _show(top[0], solution, mask, "finite elements", size)
    for above, below, (model, predicted) in zip(top[1:], bottom[1:], predictions.items(), strict=True):
        error = relative_errors(predicted[None], solution[None], mask).item()
        images = _show(above, predicted, mask, model, size), _show(below, predicted - solution, mask, "", worst)
        below.set_title(f"error, {100 * error:.1f} %")
    for image, row in zip(images, (top, bottom), strict=True):
        figure.colorbar(image, ax=row, shrink=0.8)
    return figure


def draw_gates(gates: Tensor, experts: int) -> Figure:
    """[gates, y, x]. One beyond the `experts` is the zero expert's."""
    columns = min(len(gates), MOST_COLUMNS)
    rows = math.ceil(len(gates) / columns)
    figure = style.new_figure(rows * (0.3 + 6 / max(columns, 3)))
    panels = figure.subplots(rows, columns, squeeze=False)
    for index, axes in enumerate(panels.flat):
        axes.set_visible(index < len(gates))
        if index < len(gates):
            title = f"expert {index + 1}" if index < experts else "zero expert"
            image = _image(axes, gates[index], title, cmap="Blues", vmin=0, vmax=1)
            axes.plot(OUTLINE.real, OUTLINE.imag, **style.DNS)
    figure.colorbar(image, ax=panels, shrink=0.8)
    return figure


def extension_comparison(length: float, seed: int) -> tuple[Tensor, Tensor, dict[str, tuple[Tensor, Tensor]]]:
    """For a source on a quarter disk: the mask, the exact u (dx u + dy u), and each extension with its spectral one."""
    grid = grid_points(FINE_POINTS)
    mask = torch.from_numpy((np.hypot(*(grid + 0.5)) < 1) & (grid > -0.5).all(0))
    points = np.hstack([grid[:, mask.numpy()] + shift for shift in (NUDGE, -NUDGE, 0)])
    ahead, behind, values = torch.from_numpy(GaussianProcess(length, points).draw(np.random.default_rng(seed))).chunk(3)
    zeros = torch.zeros(mask.shape, dtype=values.dtype)
    fields = {"zeros": zeros.masked_scatter(mask, values)}
    fields |= {f"$H^{order}$": SmoothExtension(mask, order).extend(values) for order in (1, 2)}
    exact = zeros.masked_scatter(mask, values * (ahead - behind) / (2 * NUDGE))
    return mask, exact, {name: (field, _burgers_action(field)) for name, field in fields.items()}


def draw_extensions(length: float, seed: int) -> Figure:
    mask, exact, extensions = extension_comparison(length, seed)
    figure = style.new_figure(4.4)
    columns = figure.subplots(2, len(extensions)).T
    for (above, below), (name, (field, action)) in zip(columns, extensions.items(), strict=True):
        error = relative_errors(action[None], exact[None], mask).item()
        images = (
            _show(above, field, torch.ones_like(mask), f"$u$, extended by {name}", float(field[mask].abs().max())),
            _show(below, action, mask, f"$u \\cdot \\nabla u$, error {100 * error:.1f} %", float(exact.abs().max())),
        )
    for image, row in zip(images, columns.T, strict=True):
        figure.colorbar(image, ax=row, shrink=0.8)
    return figure


def _burgers_action(field: Tensor) -> Tensor:
    k = 2 * math.pi * torch.fft.fftfreq(len(field), PERIOD / len(field), dtype=field.dtype)
    return field * torch.fft.ifft2(1j * (k + k[:, None]) * torch.fft.fft2(field)).real


def _show(axes: Axes, field: Tensor, mask: Tensor, title: str, size: float | None = None) -> AxesImage:
    size = size or float(field[mask].abs().max())
    return _image(axes, field.where(mask, math.nan), title, cmap="RdBu_r", vmin=-size, vmax=size)


def _image(axes: Axes, field: Tensor, title: str, **colours: Any) -> AxesImage:
    axes.set(title=title, xticks=[], yticks=[])
    edge = PERIOD / 2
    return axes.imshow(field.numpy(force=True), origin="lower", extent=(-edge, edge, -edge, edge), **colours)
