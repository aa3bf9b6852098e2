"""CA-SUM: attention within blocks of steps, trained only to keep its mean score at a set level."""

from collections.abc import Mapping

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench import Batch, Example, TorchMethod
from vsbench_baselines.layers.attention import MASKED_LOGIT
from vsbench_baselines.layers.common import (
    Proportion,
    Rate,
    build_regression_head,
    init_relu_xavier,
)
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout


class ConcentratedAttention(nn.Module):
    """One head. Its weights are taken over the whole video, but mix steps only within a block."""

    def __init__(self, width: int, block: int) -> None:
        super().__init__()
        self.block = block
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.proj = nn.Linear(width + 2, width, bias=False)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        queries, keys, values = self.qkv(x).chunk(3, dim=-1)
        logits = (queries @ keys.mT).float()
        if mask is not None:
            logits = logits.masked_fill(~mask[:, None], MASKED_LOGIT)
            values = values * mask[..., None]
        weights = logits.softmax(-1)
        diversity = self._compute_diversity(x, weights, mask)
        mixed = self._mix_within_blocks(weights, diversity, values)
        statistics = torch.stack(
            [_compute_uniqueness(weights.detach(), mask), diversity.detach()], dim=-1
        )
        return self.proj(torch.cat([mixed, statistics.to(mixed.dtype)], dim=-1))

    def _compute_diversity(self, x: Tensor, weights: Tensor, mask: Tensor | None) -> Tensor:
        """Return each step's mean attention outside its block, weighted by cosine distance.

        It is 0 where no step outside the block differs from it, as in a video of one block.
        """
        directions = F.normalize(x, dim=-1)
        distances = (1 - (directions @ directions.mT).float()).clamp(min=0)
        block_indices = torch.arange(x.shape[1], device=x.device) // self.block
        is_outside = block_indices[:, None] != block_indices
        if mask is not None:
            is_outside = is_outside & mask[:, None]
        distances = distances * is_outside
        return (distances * weights).sum(-1) / distances.sum(-1).clamp(min=1e-12)

    def _mix_within_blocks(self, weights: Tensor, diversity: Tensor, values: Tensor) -> Tensor:
        """Mix `values` within each block, adding each attended step's `diversity` to its weight."""
        steps = values.shape[1]
        padding, blocks = -steps % self.block, (-1, self.block)
        grid = F.pad(weights, (0, padding, 0, padding)).unflatten(2, blocks).unflatten(1, blocks)
        block_weights = grid.diagonal(dim1=1, dim2=3).movedim(-1, 1)
        block_weights = (
            block_weights + F.pad(diversity, (0, padding)).unflatten(1, blocks)[:, :, None]
        )
        mixed = block_weights @ F.pad(values, (0, 0, 0, padding)).unflatten(1, blocks)
        return mixed.flatten(1, 2)[:, :steps]


def _compute_uniqueness(weights: Tensor, mask: Tensor | None) -> Tensor:
    """Return the entropy of each step's attention, as a fraction of the video's total."""
    entropy = -(weights * weights.clamp(min=1e-30).log()).sum(-1)
    if mask is not None:
        entropy = entropy * mask
    return F.normalize(entropy, p=1, dim=-1)


class Network(nn.Module):
    def __init__(self, width: int, config: "CaSum.Config") -> None:
        super().__init__()
        self.attention = ConcentratedAttention(width, config.block)
        self.dropout = Dropout(config.dropout)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.head = build_regression_head(width, width, config.dropout, nn.LayerNorm)
        init_relu_xavier(self)
        for norm in self.modules():  # the authors start the norms' biases at 0.1 too
            if isinstance(norm, nn.LayerNorm):
                nn.init.constant_(norm.bias, 0.1)

    def forward(self, batch: Batch) -> Tensor:
        x = batch.features
        return self.head(self.norm(self.dropout(x + self.attention(x, batch.mask))))


class CaSum(TorchMethod):
    paper = "Apostolidis et al., ICMR 2022"
    fidelity = "Outputs and loss checked against the authors' code. It uses no labels."
    demo = {"block": 20, "dropout": 0.1, "epochs": 10, "lr": 5e-3}
    learns = False  # its loss does not depend on importance
    masks_padding = True
    sums_losses = True

    class Config(TorchMethod.Config):
        epochs: PositiveInt = 400
        lr: PositiveFloat = 5e-4
        weight_decay: NonNegativeFloat = 1e-5
        batch_size: PositiveInt = 256
        """The whole training set under all three protocols."""
        clip: NonNegativeFloat = 5.0
        patience: NonNegativeInt = 0
        """No early stopping, as in the authors' code: on small datasets an epoch is one update."""
        block: PositiveInt = 60
        sigma: Proportion = 0.6
        """The target mean score."""
        dropout: Rate = 0.5

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config), self.runtime.engine)

    def targets(self, example: Example) -> Mapping[str, np.ndarray]:
        return {}

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        if batch.mask is None:
            means = output.mean(dim=1)
        else:
            means = (output * batch.mask).sum(dim=1) / batch.mask.sum(dim=1)
        return (means - self.config.sigma).abs().mean()
