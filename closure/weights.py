"""A stress closure's weights file, with its architecture and its provenance."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from eddywall.closure.pou_mor.stress import Architecture, PouMorStress
from eddywall.closure.tensor_file import tensors_sha256
from eddywall.closure.variational import draw_weights
from eddywall.closure.weights_file import read_weights, write_weights
from eddywall.postprocess.files import sha256
from eddywall.solver.closure import Closure

QUANTITIES = {
    "re_tau": "Re_tau",
    "dx_plus": "dx+",
    "dz_plus": "dz+",
    "first_y_plus": "the first point's y+",
    "dt_plus": "dt+",
}
RANGE_MARGIN = 1.1
LOG_SIGMA = "log_sigma."


@dataclass(frozen=True)
class Provenance:
    """What a closure was trained on."""

    recipe: dict[str, Any] = field(default_factory=dict)
    references: dict[str, float] = field(default_factory=dict)  # every fitted reference, with its Re_tau
    trained_range: dict[str, list[float]] = field(default_factory=dict)  # least and greatest of each of QUANTITIES
    sha256: str = ""  # of the file it was read from

    def scheme_warnings(self, backend: str) -> list[str]:
        """A closure also corrects the numerical errors of the scheme that it was trained in."""
        if not self.recipe:
            return []
        trained, running = (
            "penalized" if name == "penalized" else "Chebyshev"
            for name in (self.recipe.get("solver", {}).get("backend"), backend)
        )
        return [f"the closure was trained in the {trained} scheme, not in the {running} one"] * (trained != running)

    def range_warnings(self, **values: float | None) -> list[str]:
        """One line for each of `QUANTITIES` that lies outside the trained range."""
        return [
            f"{QUANTITIES[name]} = {value:.4g} is outside the range that the closure was trained for "
            f"({low:.4g} to {high:.4g})"
            for name, (low, high) in self.trained_range.items()
            if (value := values.get(name)) is not None and not low / RANGE_MARGIN <= value <= high * RANGE_MARGIN
        ]


def unrecorded_training(closure: Closure) -> Provenance:
    """For a closure that came from no file, and is known only by its tensors."""
    return Provenance(sha256=tensors_sha256(closure.state_dict()))


def architecture_of(closure: Closure) -> dict[str, Any]:
    """What rebuilds a POU-MOR closure. Of any other only the class's name is kept, and never its code."""
    return asdict(closure.architecture) if type(closure) is PouMorStress else {"class": type(closure).__name__}


def save_weights(
    path: Path, closure: Closure, provenance: Provenance, log_sigmas: Mapping[str, Tensor] | None = None
) -> None:
    """With `log_sigmas`, by parameter name, the closure holds the means of a posterior."""
    spreads = {LOG_SIGMA + name: each for name, each in (log_sigmas or {}).items()}
    header = {"architecture": architecture_of(closure), **asdict(provenance)}
    del header["sha256"]
    write_weights(path, "stress", closure.state_dict() | spreads, header)


def load_weights(path: Path, into: Closure | None = None, *, draw: int | None = None) -> tuple[Closure, Provenance]:
    """Read a weights file, `into` a closure of the caller's own or a new POU-MOR one. Nothing in it is run as code.

    Of a posterior this gives the means, or the weights that are drawn with the seed `draw`.
    """
    tensors, header = read_weights(path, "stress")
    log_sigmas = {key.removeprefix(LOG_SIGMA): tensors.pop(key) for key in sorted(tensors) if key.startswith(LOG_SIGMA)}
    if draw is not None and not log_sigmas:
        raise ValueError(f"{path} holds no posterior to draw from; train one with training.prior_sigma")
    try:
        keys = ("architecture", "recipe", "references", "trained_range")
        architecture, recipe, references, ranges = (header[key] for key in keys)
        closure = _closure_for(path, architecture, into)
        if draw is not None:
            tensors |= draw_weights(tensors, log_sigmas, torch.Generator().manual_seed(draw))
        closure.load_state_dict(tensors)
    except (KeyError, TypeError, RuntimeError) as error:
        if into is not None:
            raise ValueError(f"the weights in {path} do not fit this {type(into).__name__}") from error
        raise ValueError(f"{path} is damaged: its header and its weights do not make a closure") from error
    return closure, Provenance(recipe, references, ranges, sha256(path))


def _closure_for(path: Path, architecture: dict[str, Any], given: Closure | None) -> Closure:
    stored = dict(architecture).get("class", PouMorStress.__name__)
    if given is None and "class" in architecture:
        raise ValueError(f"{path} holds the weights of a {stored}, but not its code: pass one to eddywall.runs.api.run")
    if given is not None and type(given).__name__ != stored:
        raise ValueError(f"{path} holds the weights of a {stored}, not of a {type(given).__name__}")
    return PouMorStress(Architecture(**architecture)) if given is None else given
