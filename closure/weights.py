"""The weights file: safetensors, with the architecture and the weights' provenance in its header."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from eddywall.closure.pou_mor.stress import Architecture, PouMorStress

FORMAT, FORMAT_VERSION = "eddywall-closure", 1
QUANTITIES = {
    "re_tau": "Re_tau",
    "dx_plus": "dx+",
    "dz_plus": "dz+",
    "first_y_plus": "the first point's y+",
    "dt_plus": "dt+",
}
RANGE_MARGIN = 1.1


@dataclass(frozen=True)
class Provenance:
    """What a closure was trained on."""

    recipe: dict[str, Any] = field(default_factory=dict)
    references: dict[str, float] = field(default_factory=dict)  # every fitted reference, with its Re_tau
    trained_range: dict[str, list[float]] = field(default_factory=dict)  # least and greatest of each of QUANTITIES
    sha256: str = ""  # of the file it was read from

    def scheme_warnings(self, backend: str) -> list[str]:
        """A closure also corrects the numerical errors of the scheme that it was trained in."""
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


def save_weights(path: Path, closure: PouMorStress, provenance: Provenance) -> None:
    """Write the file whole or not at all."""
    header = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "role": "stress",
        "architecture": json.dumps(asdict(closure.architecture)),
        "recipe": json.dumps(provenance.recipe),
        "references": json.dumps(provenance.references),
        "trained_range": json.dumps(provenance.trained_range),
    }
    partial = path.with_name(path.name + ".partial")
    save_file({name: tensor.cpu().contiguous() for name, tensor in closure.state_dict().items()}, partial, header)
    partial.replace(path)


def load_weights(path: Path) -> tuple[PouMorStress, Provenance]:
    """Read a weights file. Nothing in it is ever run as code."""
    try:
        with safe_open(path, framework="pt") as file:
            header, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file ({error})") from error
    if header.get("format") != FORMAT:
        raise ValueError(f"{path} is not an eddywall closure")
    if header.get("format_version") != str(FORMAT_VERSION):
        raise ValueError(
            f"{path} has format version {header.get('format_version')}; this eddywall reads {FORMAT_VERSION}"
        )
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError(f"{path} holds weights that are not finite")
    try:
        closure = PouMorStress(Architecture(**json.loads(header["architecture"])))
        closure.load_state_dict(tensors)
        recipe, references, ranges = (json.loads(header[key]) for key in ("recipe", "references", "trained_range"))
    except (KeyError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged: its header and its weights do not make a closure") from error
    return closure, Provenance(recipe, references, ranges, hashlib.sha256(path.read_bytes()).hexdigest())
