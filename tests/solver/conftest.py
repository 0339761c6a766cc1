"""Fixtures that build either back end."""

import pytest

from eddywall.solver.engine import TorchEngine
from eddywall.solver.grid import Grid


@pytest.fixture(scope="session")
def build_engine():
    """`build_engine(backend, modes, box, flow)` gives a float64 engine on one rank."""

    def build(backend, modes, box, flow):
        if backend == "torch":
            return TorchEngine(Grid(modes, box), flow)
        from eddywall.solver.dedalus_engine import DedalusEngine

        return DedalusEngine(modes, box, flow)

    return build


@pytest.fixture(scope="module", params=["torch", "dedalus"])
def backend(request):
    return request.param
