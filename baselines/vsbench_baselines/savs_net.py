"""SAVS-Net: a temporal encoder-decoder with channel attention."""

from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from vsbench import Batch
from vsbench_baselines.layers.common import Rate
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout
from vsbench_baselines.layers.temporal import (
    ConvBlock,
    Convolution,
    Packing,
    Upsampling,
    build_projection,
)
from vsbench_baselines.two_class import TwoClassMethod

POOLED_DEPTHS = (2, 2, 3)


class ChannelAttention(nn.Module):
    """Equation 4, times the number of channels so that the signal keeps its magnitude."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 8, 8)
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, channels),
        )

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        videos = x.split(list(packing.lengths))
        pooled = torch.stack([torch.stack([video.mean(0), video.amax(0)]) for video in videos])
        weights = self.mlp(pooled).float().sum(1).softmax(-1) * x.shape[1]
        return torch.cat([video * weight for video, weight in zip(videos, weights, strict=True)])


class Network(nn.Module):
    def __init__(self, width: int, config: "SavsNet.Config") -> None:
        super().__init__()
        channels, decoder = config.channels, config.channels // 2
        self.pooled = nn.ModuleList(
            ConvBlock(channels if index else width, channels, depth)
            for index, depth in enumerate(POOLED_DEPTHS[: config.blocks])
        )
        widths = [channels, 2 * channels, 2 * channels][: max(config.blocks - 2, 1)]
        self.deep = nn.ModuleList(
            Convolution(inputs, outputs, nn.ReLU(), Dropout(config.dropout))
            for inputs, outputs in pairwise(widths)
        )
        self.squeeze = build_projection(widths[-1], decoder)
        # With one or two blocks there is no third pooling to undo.
        self.up1 = Upsampling(decoder, decoder, 2) if config.blocks >= 3 else None
        self.up2 = Upsampling(decoder, decoder, 2 ** min(config.blocks, 2))
        self.skip2 = build_projection(channels, decoder) if config.fusion and self.up1 else None
        self.skip1 = build_projection(channels, decoder) if config.fusion else None
        self.attention = ChannelAttention(decoder) if config.attention else None
        self.classes = nn.Linear(decoder, 2)

    def forward(self, batch: Batch) -> Tensor:
        levels = [Packing(batch.lengths, batch.features.device)]
        x, before_pooling, after_pooling = levels[0].pack(batch.features), [], []
        for block in self.pooled:
            before_pooling.append(block(x, levels[-1]))
            x = levels[-1].max_pool(before_pooling[-1])
            after_pooling.append(x)
            levels.append(levels[-1].halved)
        for block in self.deep:
            x = block(x, levels[-1])
        x = self.squeeze(x)
        if self.up1:
            x = self.up1(x, levels.pop(), levels[-1])
        if self.skip2:
            x = x + self.skip2(after_pooling[1])
        x = self.up2(x, levels[-1], levels[0]).float()
        if self.skip1:
            x = x + self.skip1(before_pooling[0])
        if self.attention:
            x = x + self.attention(x, levels[0])
        return levels[0].pad(self.classes(x))


class SavsNet(TwoClassMethod):
    paper = "SAVS-Net, Symmetry 16(6):680, 2024"
    fidelity = "Rebuilt from the paper, which has no code; widths and kernels are ours."
    demo = {"channels": 32, "epochs": 25, "lr": 1e-3, "dropout": 0.1}

    class Config(TwoClassMethod.Config):
        epochs: PositiveInt = 50
        lr: PositiveFloat = 5e-4
        momentum: Rate = 0.85
        batch_size: PositiveInt = 4
        blocks: Annotated[int, Field(ge=1, le=5)] = 5
        attention: bool = True
        fusion: bool = True
        channels: Annotated[int, Field(ge=2)] = 1024
        dropout: Rate = 0.5

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config), self.runtime.engine)
