"""A mean profile for a Reynolds number between those of two references."""

import numpy as np

from eddywall.postprocess.profiles import half_channel_spline
from eddywall.postprocess.references import Reference

LOG_LAYER_TOP = 0.15  # in half-heights


def interpolated_reference(low: Reference, high: Reference, re_tau: float) -> Reference:
    """U+ = f(y+) + W(y / h), with the wake W interpolated linearly in 1 / Re_tau.

    The law of the wall f is the profile of `high` up to the top of its logarithmic layer, continued as a logarithm.
    The result equals each reference at its own Reynolds number. It has no variances or spectra.
    """
    if not low.re_tau <= re_tau <= high.re_tau or low.re_tau == high.re_tau:
        raise ValueError(f"Re_tau = {re_tau:g} is not between {low.re_tau:g} and {high.re_tau:g}")
    low_profile, high_profile = (half_channel_spline(each.wall_distance, each.mean_u) for each in (low, high))
    slope = (high_profile(LOG_LAYER_TOP) - high_profile(LOG_LAYER_TOP / 2)) / np.log(2)
    distance = 1 - np.cos(np.linspace(0, np.pi / 2, 513))

    def law_of_the_wall(reynolds: float) -> np.ndarray:
        scaled = distance * reynolds / high.re_tau
        return high_profile(np.minimum(scaled, LOG_LAYER_TOP)) + slope * np.log(np.maximum(scaled / LOG_LAYER_TOP, 1))

    share = (1 / re_tau - 1 / high.re_tau) / (1 / low.re_tau - 1 / high.re_tau)
    low_wake = low_profile(distance) - law_of_the_wall(low.re_tau)
    high_wake = high_profile(distance) - law_of_the_wall(high.re_tau)
    mean_u = law_of_the_wall(re_tau) + share * low_wake + (1 - share) * high_wake
    return Reference(
        name=f"{low.name}+{high.name}",
        credit=f"interpolated between {low.credit} and {high.credit}",
        re_tau=re_tau,
        bulk_velocity=float(np.trapezoid(mean_u, distance)),
        wall_distance=distance,
        mean_u=mean_u,
    )
