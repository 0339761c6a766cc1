"""Compiled CPU kernels: the differentiable solver's formulas, fused so that their data stay in cache.

Import the modules only once `accept` has said yes, since numba is slow to load and a GPU run does not need it.
"""

from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

AVAILABLE = find_spec("numba") is not None


def accept(*tensors: Tensor) -> bool:
    """Whether the kernels can stand in for torch: on the CPU, when no gradient must pass through."""
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return AVAILABLE and not needs_gradient and all(tensor.is_cpu for tensor in tensors)


def as_array(tensor: Tensor) -> np.ndarray:
    """A contiguous array, which shares the tensor's memory if it can."""
    return tensor.contiguous().numpy(force=True)
