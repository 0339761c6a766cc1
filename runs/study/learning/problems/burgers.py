"""dt u + u dx u = viscosity dxx u on the periodic unit interval, solved exactly by the Cole-Hopf transform."""

import math

import numpy as np
from scipy.special import softmax

WAVES = 4
RMS = 0.5
REACH = 9  # of the heat kernel, in its standard deviations


def random_waves(random: np.random.Generator) -> np.ndarray:
    """The complex amplitudes of a Gaussian field with no mean, whose spectrum falls as k^-2."""
    sizes = 1 / np.arange(1, WAVES + 1)
    return RMS * sizes / np.linalg.norm(sizes) * (random.normal(size=WAVES) + 1j * random.normal(size=WAVES))


def wave_values(amplitudes: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The real part of the sum of amplitudes[k - 1] exp(2 pi i k x)."""
    return (np.exp(2j * math.pi * x[..., None] * np.arange(1, len(amplitudes) + 1)) @ amplitudes).real


def solve_burgers(amplitudes: np.ndarray, x: np.ndarray, viscosity: float, time: float) -> np.ndarray:
    """u at `x` in [0, 1]: the mean of (x - y) / time, weighted by exp(-((x - y)^2 / (2 time) + U(y)) / (2 viscosity)).

    U is the integral of the initial field.
    """
    k, width = 2 * math.pi * np.arange(1, len(amplitudes) + 1), math.sqrt(2 * viscosity * time)
    reach = abs(amplitudes).sum() * time + REACH * width
    narrowest = min(width / math.sqrt(1 + time * k @ abs(amplitudes)), 1 / k[-1])
    y = np.arange(-reach, 1 + reach, narrowest / 2)
    speed = (x[:, None] - y) / time
    weights = softmax(-(speed**2 * time / 2 + wave_values(amplitudes / (1j * k), y)) / (2 * viscosity), axis=1)
    return (weights * speed).sum(1)
