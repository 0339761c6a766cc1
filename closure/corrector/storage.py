"""A trained corrector, and its weights file."""

import copy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from torch import Tensor

from eddywall.closure.corrector.bare_solver import Discretisation
from eddywall.closure.corrector.design import Design
from eddywall.closure.corrector.network import CorrectorNetwork, Model, mean_network, new_model
from eddywall.closure.variational import MeanField
from eddywall.closure.weights_file import read_weights, write_weights


@dataclass(frozen=True)
class Corrector:
    discretisation: Discretisation
    model: Model
    sigma_factors: Tensor  # calibrate a forecast's sigma: [step, component, y]
    provenance: dict[str, Any]

    @property
    def has_posterior(self) -> bool:
        return isinstance(self.model, MeanField)

    def network(self, seed: int | None = None) -> CorrectorNetwork:
        """A frozen copy that holds the mean weights, or with a `seed` one draw from the posterior."""
        if seed is None:
            network = copy.deepcopy(mean_network(self.model))
        elif isinstance(self.model, MeanField):
            network = self.model.member(seed)
        else:
            raise ValueError("this corrector has no posterior to draw from: train it with model.posterior = true")
        return network.requires_grad_(False).eval()


def save_corrector(path: str | Path, corrector: Corrector) -> None:
    header = {
        "discretisation": asdict(corrector.discretisation),
        "design": mean_network(corrector.model).design.model_dump(),
        "provenance": corrector.provenance,
    }
    tensors = corrector.model.state_dict() | {"sigma_factors": corrector.sigma_factors}
    write_weights(Path(path), "corrector", tensors, header)


def load_corrector(path: str | Path) -> Corrector:
    """On the CPU, in float32."""
    tensors, header = read_weights(Path(path), "corrector")
    try:
        discretisation = TypeAdapter(Discretisation).validate_python(header["discretisation"])
        model = new_model(Design.model_validate(header["design"]), discretisation)
        corrector = Corrector(discretisation, model.eval(), tensors.pop("sigma_factors"), header["provenance"])
        model.load_state_dict(tensors)
    except (KeyError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: its header and its weights do not make a corrector") from error
    return corrector
