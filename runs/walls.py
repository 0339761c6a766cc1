"""The keys that shape the solids of the penalized back end."""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from eddywall.closure.checked import Positive
from eddywall.postprocess.files import sha256
from eddywall.runs.settings import Section
from eddywall.solver.periodic.axis import PeriodicAxis
from eddywall.solver.periodic.mask import Mask

ARRAY_SUFFIX = ".npy"
FEWEST_FLUID_CELLS = 4
THINNEST_SOLID = 2.0  # in penetration lengths: the flow reaches through a thinner one


class WallSettings(Section):
    eta: Positive | None = None
    solid_cells: Annotated[int, Field(ge=1, strict=True)] | None = None
    mask: Annotated[str, Field(min_length=1)] | None = None

    def layout(self, ny: int) -> tuple[int, float]:
        """The solid cells beyond each wall, and eta: by default the least that costs no steps."""
        solid_cells = self.solid_cells or max(2, round(ny / 32))
        if ny - 2 * solid_cells < FEWEST_FLUID_CELLS:
            raise ValueError(f"walls.solid_cells: {solid_cells} beyond each wall leave too few of {ny} for the fluid")
        return solid_cells, self.eta or 2 / (ny - 2 * solid_cells)

    def axis(self, ny: int, viscosity: float) -> PeriodicAxis:
        solid_cells, eta = self.layout(ny)
        thickness, penetration = 4 * solid_cells / (ny - 2 * solid_cells), math.sqrt(viscosity * eta)
        if thickness < THINNEST_SOLID * penetration:
            raise ValueError(
                f"walls.eta: the flow enters the walls by sqrt(viscosity eta) = {penetration:.3g}, and the solid "
                f"between them is only {thickness:.3g} thick; lower walls.eta, or raise walls.solid_cells"
            )
        return PeriodicAxis(ny, solid_cells, penetration)

    def obstacles(self) -> Mask | None:
        if self.mask is None:
            return None
        return np.load(self.mask, mmap_mode="r") if self.mask.endswith(ARRAY_SUFFIX) else self._evaluate

    def mask_identity(self) -> str | None:
        """An array is known by its bytes, wherever its file now lies."""
        if self.mask is None or not self.mask.endswith(ARRAY_SUFFIX):
            return self.mask
        return f"the array with SHA-256 {sha256(Path(self.mask))}"

    def _evaluate(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        import numexpr

        names = {"x": x, "y": y, "z": z, "pi": math.pi}
        if error := numexpr.validate(self.mask, names, {}, sanitize=True):
            raise ValueError(f"neither a {ARRAY_SUFFIX} file nor a formula in x, y, z and pi ({error!r})")
        return numexpr.evaluate(self.mask, names, {}, sanitize=True)
