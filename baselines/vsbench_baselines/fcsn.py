"""FCSN: FCN-16 along time, on a fixed number of resampled steps."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from vsbench import Batch
from vsbench_baselines.layers.common import Rate
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout
from vsbench_baselines.layers.temporal import ConvBlock, Packing, Upsampling, build_projection
from vsbench_baselines.two_class import TwoClassMethod

BLOCKS = ((1, 2), (1, 2), (1, 3), (2, 3), (2, 3))  # the multiple of `channels`, and the depth


class Network(nn.Module):
    def __init__(self, width: int, config: "Fcsn.Config") -> None:
        super().__init__()
        self.steps = config.steps
        self.blocks = nn.ModuleList()
        for multiple, depth in BLOCKS:
            self.blocks.append(ConvBlock(width, multiple * config.channels, depth))
            width = multiple * config.channels
        self.classes = nn.Sequential(
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            Dropout(config.dropout),
            nn.Linear(2 * width, 2 * width),
            nn.ReLU(),
            Dropout(config.dropout),
            build_projection(2 * width, 2),
        )
        self.skip = build_projection(width, 2)
        self.up1, self.up2 = Upsampling(2, 2, 2), Upsampling(2, 2, 16)

    def forward(self, batch: Batch) -> Tensor:
        device, lengths = batch.features.device, batch.lengths
        original, levels = Packing(lengths, device), [Packing([self.steps] * len(lengths), device)]
        x = _resample(original.pack(batch.features), original, levels[0], batch)
        for block in self.blocks:
            fourth_pooling = x
            x = levels[-1].max_pool(block(x, levels[-1]))
            levels.append(levels[-1].halved)
        x = self.up1(self.classes(x), levels[5], levels[4]) + self.skip(fourth_pooling)
        x = self.up2(x, levels[4], levels[0]).float()
        return original.pad(_resample(x, levels[0], original, batch))


def _resample(x: Tensor, source: Packing, target: Packing, batch: Batch) -> Tensor:
    """Resample `x` from `source` to `target` by nearest-neighbour interpolation."""
    start_rows = np.cumsum(source.lengths) - source.lengths
    rows = [
        start_row + (2 * np.arange(target_length) + 1) * source_length // (2 * target_length)
        for start_row, source_length, target_length in zip(
            start_rows, source.lengths, target.lengths, strict=True
        )
    ]
    return x.index_select(0, batch.tensor(np.concatenate(rows)))


class Fcsn(TwoClassMethod):
    paper = "Rochan et al., ECCV 2018"
    fidelity = "Rebuilt from the paper, which has no official code; trained with Adam."
    demo = {"channels": 16, "epochs": 20, "lr": 1e-2}

    class Config(TwoClassMethod.Config):
        epochs: PositiveInt = 50
        batch_size: PositiveInt = 5
        steps: Annotated[int, Field(ge=32)] = 320
        channels: PositiveInt = 1024
        dropout: Rate = 0.5

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config), self.runtime.engine)
