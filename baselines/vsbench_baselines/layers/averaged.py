"""A network that trains its own weights and predicts with their exponential moving average."""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils import parameters_to_vector

from vsbench import Batch


class AveragedNetwork(nn.Module):
    """The average is a buffer, so it is in the state dict but not in the parameter count."""

    average: Tensor

    def __init__(self, network: nn.Module, decay: float) -> None:
        super().__init__()
        self.network, self.decay = network, decay
        self.register_buffer("average", parameters_to_vector(network.parameters()).detach())

    @torch.no_grad()
    def update_average(self) -> None:
        self.average.lerp_(parameters_to_vector(self.network.parameters()), 1 - self.decay)

    def forward(self, batch: Batch) -> Tensor:
        if self.training:
            return self.network(batch)
        parameters = dict(self.network.named_parameters())
        parts = self.average.split([parameter.numel() for parameter in parameters.values()])
        averaged = {
            name: part.view_as(parameters[name])
            for name, part in zip(parameters, parts, strict=True)
        }
        return functional_call(self.network, averaged, (batch,))
