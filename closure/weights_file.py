"""The one format of trained weights: safetensors, with a role, a checksum and JSON values in its header."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from eddywall.closure.tensor_file import read_tensors, tensors_sha256, write_tensors
from eddywall.postprocess.files import replacing

FORMAT, FORMAT_VERSION = "eddywall-closure", "1"
PLAIN_KEYS = {"format", "format_version", "role", "tensors_sha256"}

type Role = Literal["stress", "corrector", "operator"]
ROLES = {"stress": "a stress closure", "corrector": "a state corrector", "operator": "an operator between arrays"}


def write_weights(path: Path, role: Role, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    """Write the file whole or not at all."""
    plain = {"format": FORMAT, "format_version": FORMAT_VERSION, "role": role}
    plain["tensors_sha256"] = tensors_sha256(tensors)
    with replacing(path) as partial:
        write_tensors(partial, tensors, {key: json.dumps(value) for key, value in header.items()} | plain)


def stored_role(path: Path) -> str | None:
    return read_tensors(path)[1].get("role")


def read_weights(path: Path, role: Role) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the header that `write_weights` was given. Nothing in the file is run as code."""
    tensors, header = read_tensors(path)
    if header.get("format") != FORMAT:
        raise ValueError(f"{path} is not an eddywall closure")
    if header.get("format_version") != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {header.get('format_version')}; this eddywall reads {FORMAT_VERSION}"
        )
    if (found := header.get("role")) != role:
        raise ValueError(f"{path} holds {ROLES.get(str(found), 'weights of no known role')}, not {ROLES[role]}")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError(f"{path} holds weights that are not finite")
    if header.get("tensors_sha256") != tensors_sha256(tensors):
        raise ValueError(f"{path} is damaged: its weights do not match their checksum")
    try:
        return tensors, {key: json.loads(value) for key, value in header.items() if key not in PLAIN_KEYS}
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is damaged: its header is not JSON") from error
