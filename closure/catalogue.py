"""Closures by name or by file."""

from pathlib import Path

from eddywall.closure.classical.gradient_models import AnisotropicMinimumDissipation, Vreman, Wale
from eddywall.closure.classical.smagorinsky import DynamicSmagorinsky, Smagorinsky
from eddywall.closure.weights import Provenance, load_weights
from eddywall.closure.weights_file import stored_role
from eddywall.solver.closure import Closure

CLASSICAL: dict[str, type[Closure]] = {
    "smagorinsky": Smagorinsky,
    "dynamic-smagorinsky": DynamicSmagorinsky,
    "vreman": Vreman,
    "wale": Wale,
    "amd": AnisotropicMinimumDissipation,
}
SHIPPED = {path.stem: path for path in sorted((Path(__file__).parent / "shipped").glob("*.safetensors"))}
NAMES = ("none", *CLASSICAL, *SHIPPED)


def weights_path(model: str) -> Path:
    return SHIPPED.get(model, Path(model).expanduser())


def is_corrector(model: str) -> bool:
    """Whether `model` names a state corrector, and so is not for `load_closure`."""
    path = weights_path(model)
    return model not in ("none", *CLASSICAL) and path.is_file() and stored_role(path) == "corrector"


def load_closure(
    model: str, into: Closure | None = None, *, draw: int | None = None
) -> tuple[Closure | None, Provenance | None]:
    """The closure that `model` names, and for a learned one where its weights came from. See `load_weights`."""
    if draw is not None and model in ("none", *CLASSICAL):
        raise ValueError(f"{model} has no posterior to draw from")
    if model == "none":
        return None, None
    if model in CLASSICAL:
        return CLASSICAL[model](), None
    path = weights_path(model)
    if not path.is_file():
        raise FileNotFoundError(f"{model!r} is neither a file nor one of {', '.join(NAMES)}")
    return load_weights(path, into, draw=draw)
