"""The partition of unity."""

import torch
from torch import Tensor

from eddywall.closure.pou_mor.position import FEATURES, Position, perceptron

# Below this grid width in wall units the zero expert has all the weight, so a DNS gets no stress.
RESOLVED_WIDTH = 18.0
TAPER = 12.0  # the wall units above that width over which the experts come in


def unresolved_share(position: Position) -> Tensor:
    width = position.width_plus
    return torch.sigmoid(4 * torch.log(width / RESOLVED_WIDTH)) * ((width - RESOLVED_WIDTH) / TAPER).clamp(0, 1)


class Gates(torch.nn.Module):
    """A softmax over `experts` and, last, the zero expert. It sees a plane's position and never the flow."""

    def __init__(self, experts: int, width: int) -> None:
        super().__init__()
        self.network = perceptron(FEATURES, width, experts + 1)
        # The experts start in overlapping bands of log y+.
        self.bands = torch.nn.Linear(1, experts + 1)
        centres = torch.linspace(-1.2, 1.4, experts) if experts > 1 else torch.zeros(1)
        with torch.no_grad():
            self.bands.weight[:, 0] = torch.cat([3 * centres, torch.tensor([-5.5])])
            self.bands.bias[:] = torch.cat([-1.5 * centres**2, torch.tensor([-5.5])])

    def forward(self, position: Position) -> Tensor:
        """Weights that sum to one: [..., y, experts + 1]."""
        shares = torch.softmax(self.network(position.features) + self.bands(position.features[..., :1]), dim=-1)
        active = unresolved_share(position) * shares[..., :-1]
        return torch.cat([active, 1 - active.sum(-1, keepdim=True)], dim=-1)
