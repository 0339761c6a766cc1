"""Operator learning on arrays [samples, *grid] or [samples, channels, *grid]."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eddywall.closure.operators import supervised
from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.arrays import as_fields, as_mask, as_pairs
from eddywall.closure.operators.domain import MaskedOperator, Operator
from eddywall.closure.operators.fitting import VALIDATION_SHARE, held_out, prepare_fit
from eddywall.closure.operators.schedule import Schedule
from eddywall.closure.operators.storage import load_operator, save_operator
from eddywall.closure.operators.symmetries import Symmetries

__all__ = ["Architecture", "Schedule", "Symmetries", "fit", "load_operator", "predict", "save_operator"]


def fit(
    inputs: ArrayLike,
    outputs: ArrayLike,
    architecture: Architecture,
    schedule: Schedule,
    *,
    mask: ArrayLike | None = None,
    validation_share: float = VALIDATION_SHARE,
    **options: Any,
) -> Operator:
    """The operator that did best on the last `validation_share` of the samples, which it does not train on.

    `options` are `symmetries`, `extension_order`, `processes` and `checkpoint`.
    """
    inside = None if mask is None else as_mask("mask", mask, len(architecture.modes))
    pairs = as_pairs(("inputs", "outputs"), inputs, outputs, len(architecture.modes), inside)
    operator, trainer = prepare_fit(architecture, *held_out(pairs, validation_share), schedule, mask=inside, **options)
    trainer.run()
    return operator.eval()


def predict(operator: Operator, inputs: ArrayLike) -> np.ndarray:
    """A lone output channel has an axis only if `inputs` have one for theirs."""
    mask = operator.mask.cpu() if isinstance(operator, MaskedOperator) else None
    fields = as_fields("inputs", inputs, len(operator.architecture.modes), mask)
    outputs = supervised.predict(operator.eval(), fields)
    return (outputs if np.ndim(inputs) == fields.ndim else outputs.squeeze(1)).numpy()
