"""POU-MOR against DeepONet, the FNO and the linear solve, on div tanh(grad v) = u in the three-quarter disk."""

import bisect
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

import torch
from matplotlib.figure import Figure
from pydantic import Field

from eddywall.closure.checked import Count
from eddywall.closure.operators.architecture import Architecture
from eddywall.closure.operators.deeponet import DeepONet
from eddywall.closure.operators.extension import SmoothExtension
from eddywall.closure.operators.network import NeuralOperator, weight_count
from eddywall.closure.operators.supervised import predict, relative_errors
from eddywall.closure.weights_file import read_weights
from eddywall.runs.settings import Section, Table
from eddywall.runs.study.learning import poisson_figures as draw
from eddywall.runs.study.learning.pairs import WEIGHTS_FILE, Samples, Training, fit, read_array, read_samples
from eddywall.runs.study.learning.poisson_data import PoissonData
from eddywall.runs.study.learning.study import DataSet, Entry, LearningStudy, Result, Scores, Stopped, Trial

Layers = Annotated[int, Field(ge=2, strict=True)]


class Family(Section):
    weights: list[Count] = Field(default=[])  # further sizes, with the first seed only
    depth: Count


class PouMor(Family):
    experts: Annotated[list[Count], Field(min_length=1)]
    modes: Count
    zero_expert: bool = True
    channels: Count | None = None  # if given, g and h are networks, and their width sets the size
    network_depth: Layers = 2  # the linear layers of h and of a network g
    gate_depth: Layers = 3

    def architecture(self, experts: int, width: int) -> Architecture:
        networks = {"width": self.channels, "multiplier": "network", "multiplier_width": width} if self.channels else {}
        hidden = self.network_depth - 1
        return Architecture.model_validate(
            {"layer": "mor", "modes": [self.modes] * 2, "depth": self.depth, "width": width, "projection_width": 0}
            | {"experts": experts, "zero_expert": self.zero_expert, "gate_depth": self.gate_depth - 1}
            | {"pointwise_width": width, "pointwise_depth": hidden, "multiplier_depth": hidden}
            | networks
        )


class Fno(Family):
    modes: Count

    def architecture(self, width: int) -> Architecture:
        sizes = {"modes": [self.modes] * 2, "depth": self.depth, "width": width, "projection_width": 2 * width}
        return Architecture.model_validate(sizes | {"activation": "silu", "coordinates": "plain"})


class DeepOnetFamily(Family):
    longer: Count = 1  # its steps cost less, so it may take this many times as many


class Poisson(LearningStudy):
    DESCRIPTION = "Error is the relative L2 error on the grid's points in the domain, averaged over the test samples."

    weights: Count  # the size at which every model is trained with every seed
    extension_order: Literal[1, 2] = 1
    data: PoissonData
    training: Training
    pou_mor: PouMor
    fno: Fno
    deeponet: DeepOnetFamily

    def entries(self) -> list[Entry]:
        data = DataSet("poisson", self.data.model_dump(mode="json"))
        families: dict[str, tuple[Family, Callable[[int], Table]]] = {
            f"pou-mor-{experts}": (self.pou_mor, partial(self._operator, partial(self.pou_mor.architecture, experts)))
            for experts in sorted(self.pou_mor.experts)
        }
        families["deeponet"] = self.deeponet, self._deeponet
        families["fno"] = self.fno, partial(self._operator, self.fno.architecture)
        seeds = {self.weights: self.seeds}
        learned = [
            Entry(name, data, self._sized(settings, size), {"size": size}, seeds.get(size, self.seeds[:1]))
            for name, (family, settings) in families.items()
            for size in sorted({self.weights, *family.weights})
        ]
        return [*learned, Entry("linear", data, {}, is_learned=False)]

    def generate(self, data: DataSet, folder: Path, stopped: Stopped) -> Scores | None:
        return self.data.generate(folder, stopped)

    def train(self, trial: Trial, stopped: Stopped) -> Scores | None:
        samples = self._samples(trial)
        if not trial.entry.is_learned:
            solutions = samples.test[1]
            linear = read_array(trial.data_folder, "linear")[-len(solutions) :, None]
            return {"parameters": 0, "error": relative_errors(linear, solutions, samples.mask).mean().item()}
        torch.manual_seed(trial.seed)
        model, training = self._model(trial.entry.settings), Training(**trial.entry.settings["training"])
        return fit(model, samples, training, trial, self.device, stopped)

    def figures(self, results: list[Result]) -> Iterator[tuple[str, Figure]]:
        yield "errors", draw.draw_errors([result.row for result in results])
        yield "extension", draw.draw_extensions(self.data.length, self.data.seed)
        firsts = {each.entry.model: each.trials[0] for each in results if each.row.get("size") == self.weights}
        mixture = [name for name in firsts if name.startswith("pou-mor")][-1:]
        models = {name: self._trained(firsts[name]) for name in (*mixture, "deeponet", "fno") if name in firsts}
        if not models:
            return
        samples, mask = self._samples(results[0].trials[0]), self.data.mask()
        source, solution = (fields[:1] for fields in samples.test)
        predictions = {name: predict(model, source)[0, 0] for name, model in models.items()}
        yield "predictions", draw.draw_predictions(source[0, 0], solution[0, 0], predictions, mask)
        for model in (models[name] for name in mixture):
            if isinstance(model, NeuralOperator) and model.gates is not None:
                yield "gates", draw.draw_gates(model.gates(mask.shape), model.architecture.experts)

    def _operator(self, architecture: Callable[[int], Architecture], width: int) -> Table:
        own = {"architecture": architecture(width).model_dump(mode="json"), "extension_order": self.extension_order}
        return own | {"training": self.training.model_dump()}

    def _deeponet(self, width: int) -> Table:
        training = self.training.model_dump() | {"steps": self.deeponet.longer * self.training.steps}
        return {"width": width, "depth": self.deeponet.depth, "training": training}

    def _sized(self, settings: Callable[[int], Table], weights: int) -> Table:
        """The settings at the width that comes nearest to this many weights."""

        def excess(width: int) -> float:
            return math.log(weight_count(self._model(settings(width))) / weights)

        wide = next(2**power for power in count() if excess(2**power) >= 0)
        above = bisect.bisect_left(range(wide), 0.0, lo=wide // 2 + 1, hi=wide, key=excess)
        return settings(min(max(above - 1, 1), above, key=lambda width: abs(excess(width))))

    def _model(self, settings: Table) -> NeuralOperator | DeepONet:
        if "architecture" in settings:
            return NeuralOperator(Architecture(**settings["architecture"]))
        return DeepONet(self.data.mask(), settings["width"], settings["depth"])

    def _trained(self, trial: Trial) -> NeuralOperator | DeepONet:
        model = self._model(trial.entry.settings)
        model.load_state_dict(read_weights(trial.folder / WEIGHTS_FILE, "operator")[0])
        return model.eval()

    def _samples(self, trial: Trial) -> Samples:
        return _extended_samples(trial.data_folder, self.extension_order)


@lru_cache(maxsize=1)
def _extended_samples(folder: Path, order: int) -> Samples:
    samples = read_samples(folder, mask := read_array(folder, "mask"))
    extension = SmoothExtension(mask, order)
    for sources, _ in (samples.training, samples.validation, samples.test):
        for part in sources.split(500):
            part.copy_(extension(part))
    return samples


STUDY = Poisson
