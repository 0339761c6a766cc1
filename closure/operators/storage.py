"""An operator's weights file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.domain import MaskedOperator, Operator
from eddywall.closure.operators.network import NeuralOperator
from eddywall.closure.operators.symmetries import SymmetricOperator, Symmetries
from eddywall.closure.weights_file import read_weights, write_weights


def save_operator(path: str | Path, operator: Operator, notes: Mapping[str, Any] | None = None) -> None:
    """The weights, the scalings, the architecture, any mask or symmetries, and any JSON `notes`."""
    header: dict[str, Any] = {"architecture": operator.architecture.model_dump(), "notes": notes or {}}
    tensors = {}
    if isinstance(operator, MaskedOperator):
        header["extension_order"], tensors["mask"], operator = operator.order, operator.mask, operator.operator
    if isinstance(operator, SymmetricOperator):
        header["symmetries"], operator = operator.symmetries.model_dump(), operator.operator
    write_weights(Path(path), "operator", operator.state_dict() | tensors, header)


def load_operator(path: str | Path) -> Operator:
    """On the CPU, ready to evaluate."""
    tensors, header = read_weights(Path(path), "operator")
    try:
        mask = tensors.pop("mask", None)
        network = restore_operator(header["architecture"], tensors)
        inner = SymmetricOperator(network, Symmetries(**header["symmetries"])) if "symmetries" in header else network
        return (inner if mask is None else MaskedOperator(inner, mask, header["extension_order"])).eval()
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
