"""TripleSumm's network and recipe.

Its *streams* are the features and each other input that the run has. Their mean starts one more,
the *fusion* stream, from which the scores are read.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from vsbench import Batch, Example, TorchMethod
from vsbench_baselines.layers.common import Rate, get_sinusoids, init_xavier
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout
from vsbench_baselines.triplesumm.layers import FusionLayer, TemporalLayer

STAGE_WINDOWS = ((5, 15), (45, None))  # in steps; None is the whole video
FUSION_LAYERS = 2  # in each stage


class Stage(nn.Module):
    """Temporal layers, whose weights all streams share, and then fusion layers."""

    def __init__(self, windows: Sequence[int | None], config: "TripleSumm.Config") -> None:
        super().__init__()
        sizes = config.hidden, config.heads, config.dropout
        self.temporal = nn.ModuleList(TemporalLayer(*sizes, window) for window in windows)
        self.fusion = nn.ModuleList(FusionLayer(*sizes) for _ in range(FUSION_LAYERS))

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """Transform `x`, streams × videos × steps × width, with the fusion stream first."""
        sequences = x.flatten(0, 1)
        if mask is not None:
            mask = mask.repeat(len(x), 1)
        for layer in self.temporal:
            sequences = layer(sequences, mask)
        fusion, streams = sequences.view_as(x).split([1, len(x) - 1])
        for layer in self.fusion:
            fusion = layer(fusion, streams)
        return torch.cat([fusion, streams])


class Network(nn.Module):
    def __init__(self, widths: Sequence[int], config: "TripleSumm.Config") -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(width, config.hidden), nn.LayerNorm(config.hidden))
            for width in widths
        )
        self.dropout = Dropout(config.dropout)
        self.stream_vectors = nn.Parameter(torch.randn(1 + len(widths), config.hidden))
        self.stages = nn.ModuleList(Stage(windows, config) for windows in STAGE_WINDOWS)
        self.head = nn.Sequential(
            nn.Linear(config.hidden, config.head_hidden),
            nn.GELU(),
            Dropout(config.dropout),
            nn.LayerNorm(config.head_hidden),
            nn.Linear(config.head_hidden, 1),
            nn.Sigmoid(),
        )
        for layer in self.modules():  # one by one, as the authors' fused layer has one fan-out
            if isinstance(layer, nn.Linear):
                init_xavier(layer)

    def forward(self, batch: Batch) -> Tensor:
        steps, streams = batch.features.shape[1], []
        inputs = [batch.features, *batch.inputs.values()]
        for projection, values in zip(self.projections, inputs, strict=True):
            stream = projection(values).float()
            if stream.ndim == 2:  # one vector for the video
                stream = stream[:, None].expand(-1, steps, -1)
            streams.append(stream)
        x = torch.stack([torch.stack(streams).mean(0), *streams])
        hidden = x.shape[-1]
        x = self.dropout(x + get_sinusoids(steps, hidden, hidden, x.device))
        x = x + self.stream_vectors[:, None, None]
        for stage in self.stages:
            x = stage(x, batch.mask)
        return self.head(x[0])[..., 0]


class TripleSumm(TorchMethod):
    paper = "Kim et al., ICLR 2026"
    fidelity = "Outputs and loss checked against the authors' code. The default recipe is ours."
    demo = {"hidden": 16, "head_hidden": 16, "heads": 2, "epochs": 8, "batch_size": 4, "lr": 1e-2}
    takes_any_inputs = True
    masks_padding = True

    class Config(TorchMethod.Config):
        lr: PositiveFloat = 5e-4
        weight_decay: NonNegativeFloat = 1e-5
        patience: NonNegativeInt = 10
        hidden: PositiveInt = 128
        head_hidden: PositiveInt = 192
        heads: PositiveInt = 4
        dropout: Rate = 0.1

        @model_validator(mode="after")
        def _validate_heads(self) -> Self:
            if self.hidden % self.heads:
                raise ValueError("hidden must be a multiple of heads")
            return self

    def build(self, width: int) -> nn.Module:
        widths = [width, *(shape.width for shape in self.input_shapes.values())]
        return select_kernels(Network(widths, self.config), self.runtime.engine)

    def targets(self, example: Example) -> Mapping[str, np.ndarray]:
        return {"score": example.importance}

    def optimizer(self, parameters: Sequence[Tensor], **speed: Any) -> torch.optim.Optimizer:
        config = self.config
        return torch.optim.AdamW(parameters, config.lr, weight_decay=config.weight_decay, **speed)

    def lr_factor(self, history: Sequence[Mapping[str, float]]) -> float:
        """Return the cosine decay factor, which is updated once per epoch."""
        return (1 + math.cos(math.pi * len(history) / self.config.epochs)) / 2
