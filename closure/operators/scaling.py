"""The units in which a network sees its inputs and gives its outputs."""

import torch
from torch import Tensor, nn


class Scaling(nn.Module):
    """A mean and a standard deviation for each channel of fields [..., channels, *shape], on any grid."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, *[1] * dimensions))
        self.register_buffer("deviation", torch.ones(channels, *[1] * dimensions))

    @torch.no_grad()
    def fit(self, fields: Tensor, mask: Tensor | None = None) -> None:
        """To `fields` [samples, channels, *shape], where `mask` [*shape] is true."""
        for channel, values in enumerate(fields.unbind(1)):
            deviation, mean = torch.std_mean(values if mask is None else values[:, mask], correction=0)
            self.mean[channel] = mean
            self.deviation[channel] = deviation.item() or abs(mean.item()) or 1.0

    def forward(self, fields: Tensor) -> Tensor:
        return (fields - self.mean) / self.deviation

    def undo(self, fields: Tensor) -> Tensor:
        return torch.addcmul(self.mean, fields, self.deviation)
