"""Turn a table of a full or a half channel into profiles from the wall to the centre, and check their units."""

import numpy as np

from eddywall.postprocess.profiles import fold, half_channel_spline
from eddywall.postprocess.references.table import Table

# A profile may stop this far short of the centre line, as Lee & Moser's do.
_CENTRE_GAP = 0.02
_SUBLAYER_EDGE = 5.0


class HalfChannel:
    """The rows of a table, placed by their distance from the lower wall."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.re_tau, position = _place_by_y(table) if "y" in table.columns else _place_by_y_plus(table)
        self._rows = np.argsort(position)
        self._position = position[self._rows]
        self._is_full = self._position[-1] > 1 + _CENTRE_GAP
        self.wall_distance = np.concatenate([[0], self._position[_is_inside(self._position)], [1]])
        self._check_coverage()

    def _check_coverage(self) -> None:
        if np.any(np.diff(self._position) <= 0):
            raise self.table.error("two rows have the same wall distance")
        first = self.wall_distance[1] * self.re_tau
        if first > _SUBLAYER_EDGE:
            raise self.table.error(f"the profile starts at y+ = {first:.3g}, above the viscous sublayer")
        last = self._position[-1]
        if last < 1 - _CENTRE_GAP or (self._is_full and abs(2 - last) * self.re_tau > _SUBLAYER_EDGE):
            raise self.table.error(f"the profile ends {last:.3g} h from the wall, at neither the centre nor a wall")

    def profile(self, values: np.ndarray, wall_distance: np.ndarray, *, parity: int = 1) -> np.ndarray:
        """Interpolate columns [..., row] that vanish at the walls, averaging the halves of a full channel."""
        position, values = self._position, values[..., self._rows]
        wall = np.zeros_like(values[..., :1])
        if position[0] > 1e-9:
            position, values = np.append(0, position), np.concatenate([wall, values], axis=-1)
        if self._is_full:
            return fold(position - 1, values, wall_distance, parity=parity)
        return half_channel_spline(position, values, parity=parity)(wall_distance)

    def mean_velocity(self) -> np.ndarray:
        """U+ at `wall_distance`."""
        mean_u = self.profile(self.table["U"], self.wall_distance)
        y_plus = self.wall_distance * self.re_tau
        probe = max(1, int(np.searchsorted(y_plus, _SUBLAYER_EDGE)) - 1)
        if not 0.9 < mean_u[probe] / y_plus[probe] < 1.1:
            raise self.table.error(f"U is not in wall units: it is {mean_u[probe]:.3g} at y+ = {y_plus[probe]:.3g}")
        return mean_u

    def variances(self, wall_distance: np.ndarray) -> np.ndarray | None:
        """uu+, vv+ and ww+ [3, wall distance], from columns of variances or of rms values."""
        if any(c + c in self.table.columns for c in "uvw"):
            columns = np.stack([self.table[c + c] for c in "uvw"])
        elif any(f"{c}_rms" in self.table.columns for c in "uvw"):
            columns = np.stack([self.table[f"{c}_rms"] ** 2 for c in "uvw"])
        else:
            return None
        if columns.min() < -1e-6 or not 4 < columns[0].max() < 20:
            extent = f"they run from {columns.min():.3g} to {columns.max():.3g}, and uu+ should peak near 8"
            raise self.table.error(f"the variances are not in wall units: {extent}")
        return np.maximum(self.profile(columns, wall_distance), 0)

    def shear_stress(self, wall_distance: np.ndarray) -> np.ndarray | None:
        """uv+ of the lower half, where it is negative, whichever sign the table gives it."""
        if "uv" not in self.table.columns:
            return None
        signs = np.empty_like(self._position)
        signs[self._rows] = np.sign(self._position - 1)
        return self.profile(signs * np.abs(self.table["uv"]), wall_distance, parity=-1)


def _is_inside(position: np.ndarray) -> np.ndarray:
    return (position > 1e-9) & (position < 1 - 1e-6)


def _place_by_y(table: Table) -> tuple[float, np.ndarray]:
    """Re_tau = y+ / (y/h), and each row's distance from the lower wall. That wall is at y = 0 or at y = -1."""
    y, y_plus = table["y"], table["y+"]
    position = y + 1 if y.min() < -0.5 else y
    lower = (position >= 0) & (position <= 1)
    farthest = np.argmax(np.where(lower, position, -1))
    re_tau = y_plus[farthest] / position[farthest] if position[farthest] > 0 else 0
    if not re_tau > 0 or np.abs(y_plus - re_tau * position)[lower].max() > 2e-3 * re_tau:
        raise table.error("y+ is not proportional to the distance from the wall at y/h = 0 (or -1)")
    # Near a wall y+ keeps more digits than y. In the upper half it may count from either wall.
    from_upper_wall = ~lower & (y_plus < re_tau)
    precise = np.where(from_upper_wall, 2 - y_plus / re_tau, y_plus / re_tau)
    if np.abs(precise - position).max() > 2e-3:
        raise table.error("y+ and y/h disagree in the upper half of the channel")
    return float(re_tau), precise


def _place_by_y_plus(table: Table) -> tuple[float, np.ndarray]:
    """Without y/h, the last y+ must be seen to lie on the far wall or on the centre line."""
    y_plus, mean_u = table["y+"], table["U"]
    before, last = np.argsort(y_plus)[-2:]
    if y_plus.min() < 0 or y_plus[before] == y_plus[last]:
        raise table.error("y+ is negative or repeats; add a column y/h")
    if abs(mean_u[last]) < 1e-6:
        return float(y_plus[last] / 2), 2 * y_plus / y_plus[last]
    # At a distance s from the centre line U+ has fallen by about 7 s^2.
    step = 1 - y_plus[before] / y_plus[last]
    if abs(mean_u[last] - mean_u[before]) > (8 * step + 0.02) * step:
        raise table.error(f"U+ is not level at the last y+, {y_plus[last]:.5g}: rows are missing, or y/h is needed")
    return float(y_plus[last]), y_plus / y_plus[last]
