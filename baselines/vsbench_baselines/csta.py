"""CSTA: the features as an image, which a CNN turns into attention over time and channels."""

from collections import OrderedDict
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench import Batch, Example
from vsbench_baselines.layers.common import (
    Rate,
    build_regression_head,
    get_sinusoids,
    init_relu_xavier,
)
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout
from vsbench_baselines.pretrained_method import PretrainedMethod

MIN_ROWS = 15  # GoogLeNet's pooling layers reduce a smaller image to zero rows


def _build_googlenet() -> nn.Module:
    from torchvision.models import GoogLeNet

    layers = GoogLeNet(aux_logits=False, init_weights=False).named_children()
    body = OrderedDict(
        (name, layer) for name, layer in layers if name not in ("avgpool", "dropout", "fc")
    )
    return nn.Sequential(body).to(memory_format=torch.channels_last)


class Network(nn.Module):
    def __init__(self, width: int, config: "Csta.Config") -> None:
        super().__init__()
        self.token = nn.Parameter(torch.zeros(3, 1, width))
        self.key, self.value = nn.Linear(width, config.hidden), nn.Linear(width, config.hidden)
        self.cnn = _build_googlenet()
        self.norm = nn.BatchNorm2d(1)
        self.dropout = Dropout(config.attention_dropout)
        self.head = build_regression_head(
            config.hidden, config.hidden, config.dropout, nn.LayerNorm
        )
        init_relu_xavier(self.head)

    def forward(self, batch: Batch) -> Tensor:
        x = batch.features[0]
        # The image's three channels differ only in the class token's row.
        image = torch.cat([self.key(self.token), self.key(x).expand(3, -1, -1)], dim=1)
        _, rows, hidden = image.shape
        padded = F.pad(image, (0, 0, 0, max(MIN_ROWS - rows, 0)))[None]
        maps = self.cnn(padded.contiguous(memory_format=torch.channels_last)).float().mean(-1)
        logits = F.adaptive_avg_pool2d(maps.mT, (rows, hidden)) + image[0]
        logits = self.norm(logits[None])[0, 0] + get_sinusoids(rows, hidden, hidden, x.device)
        weights = self.dropout(logits.softmax(0)) + self.dropout(logits.softmax(1))
        mixed = self.value(torch.cat([self.token[0], x])) * weights
        # Pooling n + 1 rows to n, as the authors do, averages each row with the next.
        return self.head((mixed[:-1] + mixed[1:]) / 2)[None]


class Csta(PretrainedMethod):
    paper = "Son et al., CVPR 2024"
    fidelity = "Outputs checked against the authors' code."
    demo = {
        "hidden": 64,
        "pretrained": False,
        "attention_dropout": 0.1,
        "dropout": 0.1,
        "epochs": 5,
    }
    source, part = "googlenet", "cnn"
    capturable = True

    class Config(PretrainedMethod.Config):
        weight_decay: NonNegativeFloat = 1e-7
        hidden: Annotated[int, Field(ge=64)] = 1024
        attention_dropout: Rate = 0.6
        dropout: Rate = 0.5

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config), self.runtime.engine)

    def targets(self, example: Example) -> dict[str, np.ndarray]:
        return {"score": example.importance}
