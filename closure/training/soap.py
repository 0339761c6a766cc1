"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradient covariance.

Nearly every weight of a closure moves the skin friction. Plain Adam steps all of them that way at once, so the flow
rings at any learning rate that is high enough to teach it the spectra. SOAP gives that direction one coordinate.
"""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

MOMENTUM, MEMORY, STEPS_PER_BASIS = 0.6, 0.98, 5


class Soap(torch.optim.Optimizer):
    """For small networks on the CPU or a GPU. Every parameter is treated as a matrix [first axis, the rest].

    A group's `pace` multiplies its learning rate, and one that never `rotates` gets plain Adam.
    """

    def __init__(self, parameters: ParamsT, *, lr: float = 1e-3, weight_decay: float = 0.0) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "pace": 1.0, "rotates": True})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                gradient = parameter.grad.reshape(*parameter.shape[:1] or [1], -1)
                direction = _direction(self.state[parameter], gradient, rotates=group["rotates"])
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(direction.view_as(parameter), alpha=group["lr"] * group["pace"])


def _eigenvectors(covariance: Tensor) -> Tensor:
    """Stored by rows, as a checkpoint gives them back: the rounding of a product depends on the layout."""
    return torch.linalg.eigh(covariance.cpu().double())[1].to(covariance).contiguous()


def _direction(state: dict[str, Tensor], gradient: Tensor, *, rotates: bool) -> Tensor:
    if not state:
        state.update(step=torch.tensor(0.0), mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        for side, size in zip(("left", "right"), gradient.shape, strict=True):
            state[side], state[f"{side}_basis"] = gradient.new_zeros(size, size), torch.eye(size).to(gradient)
    step = int(state["step"].add_(1))
    state["left"].lerp_(gradient @ gradient.T, 1 - MEMORY)
    state["right"].lerp_(gradient.T @ gradient, 1 - MEMORY)
    if rotates and (step <= STEPS_PER_BASIS or step % STEPS_PER_BASIS == 0):
        left, right = _eigenvectors(state["left"]), _eigenvectors(state["right"])
        turn_left, turn_right = left.T @ state["left_basis"], state["right_basis"].T @ right
        state.update(left_basis=left, right_basis=right, square=turn_left**2 @ state["square"] @ turn_right**2)

    left, right = state["left_basis"], state["right_basis"]
    mean = left.T @ state["mean"].lerp_(gradient, 1 - MOMENTUM) @ right / (1 - MOMENTUM**step)
    square = state["square"].lerp_((left.T @ gradient @ right) ** 2, 1 - MEMORY) / (1 - MEMORY**step)
    # The floor keeps directions that hold only round-off from wandering at the full rate.
    return left @ (mean / (square.sqrt() + 1e-3 * square.max().sqrt() + 1e-20)) @ right.T
