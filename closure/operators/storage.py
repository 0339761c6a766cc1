"""An operator's weights file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.domain import MaskedOperator, Operator
from eddywall.closure.operators.network import NeuralOperator
from eddywall.closure.weights_file import read_weights, write_weights


def save_operator(path: str | Path, operator: Operator, notes: Mapping[str, Any] | None = None) -> None:
    """The weights, the scalings, the architecture, any mask and any JSON `notes`."""
    header: dict[str, Any] = {"architecture": operator.architecture.model_dump(), "notes": notes or {}}
    if isinstance(operator, MaskedOperator):
        header["extension_order"] = operator.order
    write_weights(Path(path), "operator", operator.state_dict(), header)


def load_operator(path: str | Path) -> Operator:
    """On the CPU, ready to evaluate."""
    tensors, header = read_weights(Path(path), "operator")
    try:
        mask = tensors.pop("mask", None)
        own = {name.removeprefix("operator."): each for name, each in tensors.items()}
        network = restore_operator(header["architecture"], own)
        return network if mask is None else MaskedOperator(network, mask, header["extension_order"]).eval()
    except (KeyError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: its header and its weights do not make an operator") from error


def restore_operator(architecture: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> NeuralOperator:
    """From `architecture.model_dump()` and `state_dict()`."""
    operator = NeuralOperator(
        Architecture.model_validate(architecture),
        fixed_gates=tensors.get("gates.fixed"),
        quadrature=tensors.get("gates.quadrature"),
    )
    operator.to(tensors["input_scaling.mean"].dtype).load_state_dict(tensors)
    return operator.eval()
