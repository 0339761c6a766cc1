"""From JHTDB's cell means to states of the solver, in its units and on its travelling grid."""

import json
from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebint, chebpts2, chebvander
from torch import Tensor

from eddywall.closure.training.data_set import Description
from eddywall.closure.training.filtering import LesFilter
from eddywall.postprocess.references.catalogue import KNOWN_FLOWS
from eddywall.runs.data_sets import check_les_modes
from eddywall.runs.jhtdb.box_filter import BoxFilter
from eddywall.runs.jhtdb.database import BULK_VELOCITY, GRID_VELOCITY, LENGTHS, VISCOSITY, Database, frame_time
from eddywall.solver import chebyshev
from eddywall.solver.flow import Flow
from eddywall.solver.grid import Grid, along_y
from eddywall.solver.truncation import truncate

FLOW_RATE_TOLERANCE = 0.01


def les_time(frame: int) -> float:
    """In h / U_b."""
    return frame_time(frame) * BULK_VELOCITY


class LesFrames:
    """The cells in y lie around the Gauss points. A `sharp` filter takes twice as many, and fits the LES's modes."""

    def __init__(self, database: Database, modes: tuple[int, int, int], *, sharp: bool) -> None:
        check_les_modes(modes, [size // 2 for size in database.points], "that are half of JHTDB's points")
        self.database, self.grid, self.filter_name = database, Grid(modes, LENGTHS), "sharp" if sharp else "box"
        nx, ny, nz = modes
        cells = 2 * ny if sharp else ny
        edges = chebpts2(cells + 1)
        self.box_filter = BoxFilter(database, nx, edges, nz, sharp=sharp)
        self.les_filter = LesFilter(self.grid, cells)
        self.thickness = np.diff(edges)
        # A cell's mean is not the value at its Gauss point: at the wall it is twice that.
        integrals = np.diff(chebvander(edges, cells) @ chebint(chebyshev.analysis(cells)), axis=0)
        self.values_from_means = self.grid.tensor(np.linalg.inv(integrals / self.thickness[:, None]))

    def state(self, frame: int, means: np.ndarray) -> Tensor:
        """The velocity [3, y, kz, kx] of a frame whose `box_filter` gave `means`."""
        flow_rate = means[0].mean(axis=(1, 2)) @ self.thickness / 2
        if not abs(flow_rate / BULK_VELOCITY - 1) <= FLOW_RATE_TOLERANCE:
            raise ValueError(f"frame {frame} has a bulk velocity of {flow_rate:.4g}, not the channel's {BULK_VELOCITY}")
        modes = truncate(torch.fft.rfft2(self.grid.tensor(means), norm="forward"), *self.grid.modes[::2])
        lead = Flow.frame_velocity * les_time(frame) - GRID_VELOCITY * frame_time(frame)
        modes = modes * torch.exp(1j * self.grid.kx * lead) / BULK_VELOCITY
        return self.les_filter(along_y(self.values_from_means, modes))

    def describe(self, frames: Sequence[int]) -> Description:
        """The published Re_tau is what makes a report call JHTDB fitted."""
        flow = KNOWN_FLOWS["jhtdb"]
        source = {"source": flow.name, "credit": flow.credit, "filter": self.filter_name, "frames": list(frames)}
        return Description(
            modes=self.grid.modes,
            box=LENGTHS,
            viscosity=VISCOSITY / BULK_VELOCITY,
            re_tau=flow.re_tau,
            frame_velocity=Flow.frame_velocity,
            interval=les_time(frames[1]) - les_time(frames[0]),
            provenance=json.dumps({"eddywall_version": version("eddywall"), **source}),
        )
