"""PGL-SUM: attention over the whole video, plus attention within each of its segments."""

import math

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench import Batch, TorchMethod
from vsbench_baselines.layers.attention import SelfAttention
from vsbench_baselines.layers.common import (
    Rate,
    build_regression_head,
    get_sinusoids,
    init_relu_xavier,
)
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout

LOCAL_HEADS = 4


class Network(nn.Module):
    def __init__(self, width: int, config: "PglSum.Config") -> None:
        super().__init__()

        def build_attention(heads: int, inner: int) -> SelfAttention:
            no_biases = (False, False)
            return SelfAttention(
                width, heads, config.dropout, inner=inner, scale=1, biases=no_biases
            )

        self.whole = build_attention(config.heads, width)
        inner = max(width // config.segments, 1)
        self.parts = nn.ModuleList(
            build_attention(LOCAL_HEADS, inner) for _ in range(config.segments)
        )
        self.dropout = Dropout(config.dropout)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.head = build_regression_head(width, width, config.dropout, nn.LayerNorm)
        init_relu_xavier(self)
        for module in self.modules():  # the authors have a layer, and so a fan-out, for each head
            if isinstance(module, SelfAttention):
                for weight in module.qkv.weight.data.chunk(3 * module.heads):
                    nn.init.xavier_uniform_(weight, math.sqrt(2))

    def forward(self, batch: Batch) -> Tensor:
        x, lengths = batch.features, np.array(batch.lengths)[:, None]
        sizes = -(-lengths // len(self.parts))  # of each video's segments
        max_size, steps = int(sizes.max()), np.arange(lengths.max())
        local = []
        for index, attention in enumerate(self.parts):
            rows = np.minimum(index * sizes + np.arange(max_size), len(steps) - 1)
            segment_lengths = np.clip(lengths - index * sizes, 0, sizes)
            segment = _gather_rows(x, rows, batch)
            local.append(_attend_with_positions(attention, segment, segment_lengths, batch))
        inverse_rows = np.minimum(steps // sizes, len(self.parts) - 1) * max_size + steps % sizes
        mixed = _attend_with_positions(self.whole, x, lengths, batch)
        mixed = mixed + _gather_rows(torch.cat(local, 1), inverse_rows, batch)
        return self.head(self.norm(self.dropout(x + mixed)))


def _gather_rows(x: Tensor, rows: np.ndarray, batch: Batch) -> Tensor:
    flat = rows + np.arange(len(x))[:, None] * int(x.shape[1])
    return x.flatten(0, 1).index_select(0, batch.tensor(flat.ravel())).view(*rows.shape, -1)


def _attend_with_positions(
    attention: nn.Module, x: Tensor, lengths: np.ndarray, batch: Batch
) -> Tensor:
    """Attend with sinusoids added to the logits, a column per key; an odd last key gets none."""
    _, steps, width = map(int, x.shape)
    keys = np.arange(steps)
    paired = batch.tensor(keys < lengths // 2 * 2)[:, None, None, :]
    mask = None if lengths.min() == steps else batch.tensor(keys < lengths)
    output = attention(x, mask, get_sinusoids(steps, steps, width, x.device) * paired)
    return F.normalize(output.float(), dim=-1)


class PglSum(TorchMethod):
    paper = "Apostolidis et al., IEEE ISM 2021"
    fidelity = "Outputs checked against the authors' code."
    demo = {"dropout": 0.1, "epochs": 20, "batch_size": 4, "lr": 5e-3}
    masks_padding = True
    sums_losses = True

    class Config(TorchMethod.Config):
        epochs: PositiveInt = 200
        lr: PositiveFloat = 5e-5
        weight_decay: NonNegativeFloat = 1e-5
        batch_size: PositiveInt = 256
        """The whole training set under all three protocols, and the usual size on Mr. HiSum."""
        clip: NonNegativeFloat = 5.0
        patience: NonNegativeInt = 0
        """No early stopping, as in the authors' code: on small datasets an epoch is one update."""
        heads: PositiveInt = 8
        segments: PositiveInt = 4
        dropout: Rate = 0.5

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config), self.runtime.engine)
