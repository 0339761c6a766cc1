"""Smooth extension of a field from a masked domain to the torus, and the restriction back to that domain.

The extension keeps the values inside and minimises the sum of |k|^(2 order) |u_hat|^2. With A the operator of that
form, the values outside solve A_oo u_o = -A_oi u_i, which is symmetric and positive definite.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

MOST_FACTORISED_POINTS = 8192  # a factor of 0.5 GB. With more points outside, conjugate gradients take over
TOLERANCE = 1e-11
MOST_ITERATIONS = 20_000


class SmoothExtension:
    """`mask` [*grid] is true in the domain, on a periodic grid of any dimension with `spacing` between its points.

    `order` 1 is the paper's H1 extension, which has a kink at the boundary; 2 continues the slope too.
    Fields may have any leading axes, precision and device. The solve itself is in float64.
    """

    def __init__(self, mask: ArrayLike | Tensor, order: int = 1, spacing: Sequence[float] | None = None) -> None:
        self.mask = _checked_mask(mask)
        spacing = [1.0] * self.mask.ndim if spacing is None else spacing
        if order not in (1, 2):
            raise ValueError(f"the order of the extension should be 1 or 2, not {order!r}")
        if len(spacing) != self.mask.ndim or not all(0 < each < math.inf for each in spacing):
            raise ValueError(f"spacing should be {self.mask.ndim} positive numbers, not {list(spacing)}")
        self._symbol = _squared_wavenumbers(self.mask.shape, spacing) ** order
        self._systems: dict[torch.device, _OutsideSystem] = {}

    def __call__(self, field: Tensor) -> Tensor:
        """`field` [..., *grid] with its values outside the domain replaced. Those are never read."""
        return self.extend(self.restrict(field))

    def restrict(self, field: Tensor) -> Tensor:
        """The values in the domain, in row-major order: [..., *grid] to [..., points]."""
        if field.shape[-self.mask.ndim :] != self.mask.shape:
            raise ValueError(f"a field of shape {list(field.shape)} does not end in the mask's {list(self.mask.shape)}")
        return field[..., self.mask.to(field.device)]

    def extend(self, values: Tensor) -> Tensor:
        """The smoothest field with these values in the domain: [..., points] to [..., *grid]."""
        if not values.is_floating_point() or values.shape[-1:] != (points := int(self.mask.sum()),):
            wanted = f"real values [..., {int(self.mask.sum())}]"
            raise ValueError(f"the extension takes {wanted}, not {values.dtype} of shape {list(values.shape)}")
        if values.device not in self._systems:
            self._systems[values.device] = _OutsideSystem(self.mask.to(values.device), self._symbol.to(values.device))
        field = self._systems[values.device].extend(values.reshape(-1, points).double())
        return field.to(values.dtype).reshape(*values.shape[:-1], *self.mask.shape)


class _OutsideSystem:
    """The equations for the points outside, on one device. Fields are flat: [batch, points]."""

    def __init__(self, mask: Tensor, symbol: Tensor) -> None:
        self.shape, self.symbol = mask.shape, symbol
        self.inside, self.outside = mask.flatten().nonzero()[:, 0], (~mask).flatten().nonzero()[:, 0]
        self.factor = torch.linalg.cholesky(self._matrix()) if len(self.outside) <= MOST_FACTORISED_POINTS else None

    def extend(self, values: Tensor) -> Tensor:
        field = self._padded(values, self.inside)
        if not len(self.outside) or not len(values):
            return field
        load = -self._filtered(field, self.symbol)[:, self.outside]
        return field.index_copy(1, self.outside, _SymmetricSolve.apply(load, self.solve))

    def solve(self, load: Tensor) -> Tensor:
        if self.factor is not None:
            halfway = torch.linalg.solve_triangular(self.factor, load.T, upper=False)
            return torch.linalg.solve_triangular(self.factor.T, halfway, upper=True).T
        inverse = 1 / (self.symbol + self.symbol[self.symbol > 0].min())
        return _conjugate_gradients(self._outside_block(self.symbol), self._outside_block(inverse), load)

    def _matrix(self) -> Tensor:
        """A is a convolution, so each entry is its kernel at the offset between two points."""
        kernel = torch.fft.irfftn(self.symbol, s=self.shape).flatten()
        offsets = torch.zeros(2 * self.outside.shape, dtype=torch.int32, device=kernel.device)
        for size, index in zip(self.shape, torch.unravel_index(self.outside, self.shape), strict=True):
            offsets.mul_(size).add_((index.int()[:, None] - index.int()).remainder_(size))
        return kernel[offsets]

    def _outside_block(self, symbol: Tensor) -> Callable[[Tensor], Tensor]:
        return lambda values: self._filtered(self._padded(values, self.outside), symbol)[:, self.outside]

    def _padded(self, values: Tensor, places: Tensor) -> Tensor:
        return values.new_zeros(len(values), self.shape.numel()).index_copy(1, places, values)

    def _filtered(self, field: Tensor, symbol: Tensor) -> Tensor:
        axes = tuple(range(1, len(self.shape) + 1))
        field_hat = torch.fft.rfftn(field.unflatten(1, self.shape), dim=axes)
        return torch.fft.irfftn(symbol * field_hat, s=self.shape, dim=axes).flatten(1)


class _SymmetricSolve(torch.autograd.Function):
    """A symmetric solve is its own adjoint."""

    @staticmethod
    def forward(ctx: Any, load: Tensor, solve: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.solve = solve
        return solve(load)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _SymmetricSolve.apply(gradient, ctx.solve), None


def _conjugate_gradients(
    apply: Callable[[Tensor], Tensor], precondition: Callable[[Tensor], Tensor], load: Tensor
) -> Tensor:
    """Solves for every row of `load` at once. A row that has converged stays put."""
    solution, residual, goal = torch.zeros_like(load), load, TOLERANCE * load.norm(dim=1, keepdim=True)
    direction, product = torch.zeros_like(load), torch.ones_like(goal)
    for _ in range(MOST_ITERATIONS):
        is_open = residual.norm(dim=1, keepdim=True) > goal
        if not is_open.any():
            return solution.where(goal.isfinite(), math.nan)
        smoothed = precondition(residual)
        previous, product = product, (residual * smoothed).sum(1, keepdim=True)
        direction = (smoothed + product / previous * direction).where(is_open, 0)
        image = apply(direction)
        step = (product / (direction * image).sum(1, keepdim=True)).where(is_open, 0)
        solution, residual = solution + step * direction, residual - step * image
    raise FloatingPointError(f"the smooth extension did not converge in {MOST_ITERATIONS} iterations")


def _checked_mask(mask: ArrayLike | Tensor) -> Tensor:
    values = torch.as_tensor(mask).cpu()
    if values.ndim == 0 or not ((values == 0) | (values == 1)).all():
        raise ValueError("the mask should be an array that is 1 in the domain and 0 outside it")
    if not values.any():
        raise ValueError("the mask is 0 everywhere: it should be 1 in the domain")
    return values != 0


def _squared_wavenumbers(shape: Sequence[int], spacing: Sequence[float]) -> Tensor:
    """In the layout of `rfftn`."""
    axes = [torch.fft.fftfreq(size, step, dtype=torch.float64) for size, step in zip(shape, spacing, strict=True)]
    squares = torch.stack(torch.meshgrid(*axes, indexing="ij")).square().sum(0)
    return squares[..., : shape[-1] // 2 + 1]
