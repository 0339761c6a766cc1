"""Which of Dedalus's transforms a basis uses.

On the short axes of an LES a matrix product beats an FFT, whose output Dedalus must pad, scale and repack.
"""

import math

import numpy as np

from eddywall.solver.dedalus_backend.library import d3

LONGEST_MATRIX_TRANSFORM = 256
_MATRIX_LIBRARY = "matrix_without_copies"


def library_for(size: int) -> str | None:
    """The `library` argument for a basis of `size` modes. None is Dedalus's default, FFTW."""
    return _MATRIX_LIBRARY if size <= LONGEST_MATRIX_TRANSFORM else None


def _multiply(matrix: np.ndarray, source: np.ndarray, target: np.ndarray, axis: int) -> None:
    """Apply `matrix` along `axis` of contiguous arrays, which may share memory."""
    before, after = math.prod(source.shape[:axis]), math.prod(source.shape[axis + 1 :])
    rows, columns = matrix.shape
    if after == 1:
        np.matmul(source.reshape(before, columns), matrix.T, out=target.reshape(before, rows))
    else:
        np.matmul(matrix, source.reshape(before, columns, after), out=target.reshape(before, rows, after))


class _WithoutCopies:
    """Dedalus's own transform matrices, applied without first moving the axis to the front."""

    forward_matrix: np.ndarray
    backward_matrix: np.ndarray

    def forward(self, values: np.ndarray, coefficients: np.ndarray, axis: int) -> None:
        _multiply(self.forward_matrix, values, coefficients, axis)

    def backward(self, coefficients: np.ndarray, values: np.ndarray, axis: int) -> None:
        _multiply(self.backward_matrix, coefficients, values, axis)


for _basis in (d3.RealFourier, d3.Jacobi):
    _basis.transforms[_MATRIX_LIBRARY] = type("MatrixTransform", (_WithoutCopies, _basis.transforms["matrix"]), {})
