"""SL-module: a transformer over the set of steps, as Mr. HiSum's authors run it."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from vsbench import Batch, TorchMethod
from vsbench_baselines.layers.attention import SelfAttention, TransformerLayer
from vsbench_baselines.layers.common import Rate
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout


class Network(nn.Module):
    def __init__(self, width: int, config: "SlModule.Config") -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        for _ in range(config.depth):
            # The authors scale the logits by the whole width, not by a head's.
            attention = SelfAttention(width, config.heads, scale=width**-0.5, biases=(False, True))
            self.layers.append(TransformerLayer(attention, config.hidden, config.dropout, True))
        self.head = nn.Sequential()
        for size in (max(width // 4, 16), max(width // 16, 16)):
            self.head.extend([nn.Linear(width, size), nn.ReLU(), Dropout(config.dropout)])
            width = size
        self.head.append(nn.Linear(width, 1))

    def forward(self, batch: Batch) -> Tensor:
        x = batch.features
        for layer in self.layers:
            x = layer(x, batch.mask)
        return self.head(x)[..., 0].sigmoid()


class SlModule(TorchMethod):
    paper = "Xu et al., ICCV 2021"
    fidelity = "Outputs checked against Mr. HiSum's code; unlike there, padding is masked."
    demo = {
        "depth": 1,
        "heads": 2,
        "hidden": 64,
        "dropout": 0.1,
        "batch_size": 2,
        "epochs": 15,
        "lr": 0.2,
    }
    masks_padding = True

    class Config(TorchMethod.Config):
        epochs: PositiveInt = 200
        lr: PositiveFloat = 0.05
        weight_decay: NonNegativeFloat = 1e-4
        batch_size: PositiveInt = 256
        patience: NonNegativeInt = 0
        """No early stopping, as in the authors' code: on small datasets an epoch is one update."""
        momentum: Rate = 0.9
        depth: PositiveInt = 5
        heads: PositiveInt = 8
        hidden: PositiveInt = 3072
        dropout: Rate = 0.5

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config), self.runtime.engine)

    def optimizer(self, parameters: Sequence[Tensor], **speed: Any) -> torch.optim.Optimizer:
        config = self.config
        return torch.optim.SGD(
            parameters, config.lr, config.momentum, weight_decay=config.weight_decay, **speed
        )
