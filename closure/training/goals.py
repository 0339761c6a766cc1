"""How far a batch of flows is from its references: differentiable twins of the report's scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import PchipInterpolator
from torch import Tensor

from eddywall.closure.training.rollout import Sample
from eddywall.postprocess.references import Reference
from eddywall.postprocess.targets import filtered_targets
from eddywall.solver.grid import Grid

SPECTRA_ABOVE_Y_PLUS = 20.0
FREE_STIFFNESS = 0.85
TINY = 1e-16


class Errors(NamedTuple):
    """One number for each flow. Those that a reference cannot judge are zero."""

    friction: Tensor  # signed
    mean_u: Tensor
    inner_u: Tensor  # the same, integrated over log y+ instead of y
    rms_u: Tensor
    rms_v: Tensor
    rms_w: Tensor
    spectra: Tensor
    imbalance: Tensor  # signed: the share of the wall stress that the tau terms carry, and the driving force does not
    stiffness: Tensor  # how far the closure goes beyond the share of the time-step limit that it may use


class Goals:
    """The filtered references of a batch of flows, at its points in y and in outer units."""

    def __init__(self, grid: Grid, references: Sequence[Reference]) -> None:
        self.weights, self.top_coefficient = grid.weights, grid.tensor(grid.axis.unbalanced_mode()[0])
        each = [_targets(reference, grid, box) for reference, box in zip(references, grid.box, strict=True)]
        wall_stress, mean_u, *rest = zip(*each, strict=True)
        self.wall_stress, self.mean_u = grid.tensor(np.array(wall_stress)), grid.tensor(np.array(mean_u))
        self.variances, *spectra = (grid.tensor(np.stack(values, axis=1)) for values in rest)
        self.is_known = [spectrum.isfinite() for spectrum in spectra]
        self.log_spectra = [spectrum.log10().nan_to_num() for spectrum in spectra]
        re_tau = grid.tensor([reference.re_tau for reference in references])[:, None]
        self.log_measure = 1 / (1 - grid.y.flatten().abs() + 10 / re_tau).sqrt()
        self.has_variances = self.variances.sum((0, 2)) > 0

    def errors(self, sample: Sample) -> Errors:
        """Relative L2 errors over y with both halves folded, and the spectra's mean |log10| error."""
        spectra = [(each + each.flip(-2)) / 2 for each in (sample.spectrum_x, sample.spectrum_z)]
        rms = self._distance((spectra[0].sum(-1) + TINY).sqrt(), self.variances.sqrt()) * self.has_variances
        spectral = sample.wall_stress.new_zeros(len(self.wall_stress))
        for spectrum, target, is_known in zip(spectra, self.log_spectra, self.is_known, strict=True):
            misfit = (((spectrum + TINY).log10() - target).square() + 0.02**2).sqrt() * is_known
            spectral = spectral + misfit.sum((0, 2, 3)) / is_known.sum((0, 2, 3)).clamp_min(1) / 2
        mean_u = (sample.mean_u + sample.mean_u.flip(-1)) / 2
        return Errors(
            friction=sample.wall_stress / self.wall_stress - 1,
            mean_u=self._distance(mean_u, self.mean_u),
            inner_u=self._distance(mean_u * self.log_measure, self.mean_u * self.log_measure),
            rms_u=rms[0],
            rms_v=rms[1],
            rms_w=rms[2],
            spectra=spectral,
            imbalance=-(sample.total_stress @ self.top_coefficient) / self.wall_stress,
            stiffness=(sample.stiffness.clamp_min(TINY) / FREE_STIFFNESS).log().relu(),
        )

    def _distance(self, profile: Tensor, target: Tensor) -> Tensor:
        return ((profile - target).square() @ self.weights / (target.square() @ self.weights + TINY) + TINY).sqrt()


def loss(errors: Errors, tolerances: Sequence[float]) -> Tensor:
    """For each flow: quadratic within the tolerances and linear beyond, so that no hopeless flow drowns the rest."""
    return torch.stack(
        [(1 + (error / size) ** 2).sqrt() - 1 for error, size in zip(errors, tolerances, strict=True)]
    ).sum(0)


def _targets(reference: Reference, grid: Grid, box: np.ndarray) -> tuple[np.ndarray, ...]:
    """Wall stress, mean velocity, variances and both spectra. Spectra are NaN wherever they are not compared."""
    nx, ny, nz = grid.modes
    distance = 1 - abs(grid.points.clip(-1, 1))
    kx, kz = (2 * np.pi / length * np.arange(count // 2) for length, count in zip(box, (nx, nz), strict=True))
    targets = filtered_targets(reference, distance, kx, kz)
    variances, spectra = np.zeros((3, ny)), [np.full((3, ny, len(k)), np.nan) for k in (kx, kz)]
    if targets.variances is not None and targets.heights is not None:
        variances = targets.variances
        compared = (distance * reference.re_tau > SPECTRA_ABOVE_Y_PLUS) & (distance >= targets.heights[0])
        heights = np.log(np.minimum(distance[compared], targets.heights[-1]))
        for spectrum, known in zip(spectra, (targets.spectrum_x, targets.spectrum_z), strict=True):
            assert known is not None
            count = np.isfinite(known).all((0, 1)).sum()
            logs = PchipInterpolator(np.log(targets.heights), np.log(known[..., 1:count]), axis=1)(heights)
            spectrum[:, compared, 1:count] = np.exp(logs)
    wall_stress = np.array(reference.bulk_velocity**-2)
    return (
        wall_stress,
        targets.mean_u / reference.bulk_velocity,
        *(each * wall_stress for each in (variances, *spectra)),
    )
