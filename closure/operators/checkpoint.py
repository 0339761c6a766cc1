"""A trainer's whole state in one safetensors file, which any number of processes can resume."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from eddywall.closure.tensor_file import read_tensors, tensors_sha256, write_tensors
from eddywall.postprocess.files import replacing

FORMAT, FORMAT_VERSION = "eddywall-operator-training", "1"


@dataclass(frozen=True)
class Checkpoint:
    groups: dict[str, dict[str, Tensor]]
    values: dict[str, Any]

    def write(self, path: Path) -> None:
        tensors = {f"{group}/{name}": each for group, named in self.groups.items() for name, each in named.items()}
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "values": json.dumps(self.values)}
        with replacing(path) as partial:
            write_tensors(partial, tensors, header | {"tensors_sha256": tensors_sha256(tensors)})

    @classmethod
    def read(cls, path: Path) -> Self:
        tensors, header = read_tensors(path)
        if (header.get("format"), header.get("format_version")) != (FORMAT, FORMAT_VERSION):
            raise ValueError(f"{path} is not an operator's training checkpoint of format version {FORMAT_VERSION}")
        if header.get("tensors_sha256") != tensors_sha256(tensors):
            raise ValueError(f"{path} is damaged: its tensors do not match their checksum")
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor
        return cls(groups, json.loads(header["values"]))
