"""Config types, position encodings, initialisers and the head that several networks share."""

import math
from functools import cache
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from vsbench_baselines.layers.dropout import Dropout

Rate = Annotated[float, Field(ge=0, lt=1)]
Proportion = Annotated[float, Field(gt=0, le=1)]


def get_sinusoids(steps: int, channels: int, width: int, device: torch.device) -> Tensor:
    """Return `steps` × `channels`, sine on even channels, at the wavelengths of a `width` model."""
    rows, columns = (1 << int(size - 1).bit_length() for size in (max(steps, 512), channels))
    return _build_sinusoid_table(rows, columns, width, device)[:steps, :channels]


@cache  # sizes are powers of two; never evicted, since a CUDA graph may point into a table
def _build_sinusoid_table(steps: int, channels: int, width: int, device: torch.device) -> Tensor:
    channel = torch.arange(channels)
    angles = torch.arange(steps)[:, None] / 10_000 ** (channel // 2 * 2 / width)
    return torch.where(channel % 2 == 0, angles.sin(), angles.cos()).to(device)


def init_xavier(module: nn.Module, gain: float = 1.0, bias: float = 0.0) -> None:
    """Initialise every linear layer of `module`, and a fused QKV layer as three separate ones."""
    for name, layer in module.named_modules():
        if isinstance(layer, nn.Linear):
            for weight in layer.weight.data.chunk(3 if name.endswith("qkv") else 1):
                nn.init.xavier_uniform_(weight, gain)
            if layer.bias is not None:
                nn.init.constant_(layer.bias, bias)


def init_relu_xavier(module: nn.Module) -> None:
    """Initialise `module` as VASNet and its successors do."""
    init_xavier(module, math.sqrt(2), 0.1)


def build_regression_head(
    width: int, hidden: int, dropout: float, norm: type[nn.LayerNorm]
) -> nn.Sequential:
    """Return the head of VASNet, PGL-SUM and CSTA, which gives a score from 0 to 1 per step."""
    return nn.Sequential(
        nn.Linear(width, hidden),
        nn.ReLU(),
        Dropout(dropout),
        norm(hidden, eps=1e-6),
        nn.Linear(hidden, 1),
        nn.Sigmoid(),
        nn.Flatten(-2),
    )
