import pytest
import torch

from eddywall.closure.operators.processes import choose_device


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def device():
    """A GPU where there is one."""
    return choose_device()
