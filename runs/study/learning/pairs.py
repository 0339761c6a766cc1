"""Data sets of input and output fields, and the training and scoring of a model on one."""

from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import Field
from torch import Tensor

from eddywall.closure.checked import Count, NonNegative
from eddywall.closure.operators.deeponet import DeepONet
from eddywall.closure.operators.network import NeuralOperator, weight_count
from eddywall.closure.operators.processes import Processes, choose_device
from eddywall.closure.operators.schedule import Schedule
from eddywall.closure.operators.storage import save_operator
from eddywall.closure.operators.supervised import Pairs, mean_error, supervised_trainer
from eddywall.closure.weights_file import write_weights
from eddywall.postprocess.files import replacing
from eddywall.runs.settings import Section
from eddywall.runs.study.learning.study import Scores, Stopped, Trial

DATA_FILE, CHECKPOINT_FILE, WEIGHTS_FILE = "pairs.npz", "checkpoint.safetensors", "weights.safetensors"
VALIDATIONS = 5

Split = Annotated[list[Count], Field(min_length=3, max_length=3)]  # for training, validation and test


class Training(Section):
    steps: Count
    batch_size: Count
    weight_decay: NonNegative = 0.0


class Samples(NamedTuple):
    """Fields are [samples, 1, *grid]."""

    training: Pairs
    validation: Pairs
    test: Pairs
    mask: Tensor | None


def write_arrays(folder: Path, **arrays: ArrayLike) -> None:
    """`inputs` and `outputs` [samples, *grid], their `split` into three counts, and perhaps a `mask` and others."""
    with replacing(folder / DATA_FILE) as partial, partial.open("wb") as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def read_array(folder: Path, name: str) -> Tensor:
    with np.load(folder / DATA_FILE) as arrays:
        return torch.from_numpy(arrays[name])


def read_samples(folder: Path, mask: Tensor | None = None) -> Samples:
    split = read_array(folder, "split").tolist()
    inputs, outputs = (read_array(folder, name).float()[:, None].split(split) for name in ("inputs", "outputs"))
    training, validation, test = zip(inputs, outputs, strict=True)
    return Samples(training, validation, test, mask)


def fit(
    model: NeuralOperator | DeepONet, samples: Samples, training: Training, trial: Trial, device: str, stopped: Stopped
) -> Scores | None:
    """Train, keep the weights that do best on the validation split, and only then take the test error."""
    steps = trial.shortened(training.steps)
    own = {"steps": steps, "validate_every": steps if trial.search_share else -(-steps // VALIDATIONS)}
    schedule = Schedule.model_validate(
        training.model_dump() | own | {"learning_rate": trial.learning_rate, "seed": trial.seed}
    )
    model.input_scaling.fit(samples.training[0], samples.mask)
    model.output_scaling.fit(samples.training[1], samples.mask)
    trainer = supervised_trainer(
        model,
        samples.training,
        samples.validation,
        schedule,
        mask=samples.mask,
        processes=Processes(choose_device(device)),
        checkpoint=trial.folder / CHECKPOINT_FILE,
    )
    try:
        validation = {"validation_error": trainer.run(stop=stopped)["validation"]}
    except InterruptedError:
        return None
    if trial.search_share:
        return validation
    if isinstance(model, NeuralOperator):
        save_operator(trial.folder / WEIGHTS_FILE, model, notes=trial.settings)
    else:
        write_weights(trial.folder / WEIGHTS_FILE, "operator", model.state_dict(), {"deeponet": trial.settings})
    return {"parameters": weight_count(model), "error": mean_error(model, samples.test, samples.mask)} | validation
