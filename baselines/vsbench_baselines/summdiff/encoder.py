"""SummDiff's encoder, which turns a video's features into the condition of the diffusion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench_baselines.layers.dropout import Dropout
from vsbench_baselines.layers.multihead import MultiHeadAttention
from vsbench_baselines.layers.temporal import Packing
from vsbench_baselines.summdiff.config import SummDiffConfig

LAYERS = 2
FEED_FORWARD_RATIO = 4


@dataclass(frozen=True)
class Condition:
    """Encoded videos. `memory` and `positions` are videos × steps × width."""

    memory: Tensor
    positions: Tensor
    mask: Tensor | None
    packing: Packing


class EncoderLayer(nn.Module):
    """Post-norm. Positions are added to the queries and keys, and not to the values."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.query_key, self.value = nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.attend = MultiHeadAttention(heads, dropout)
        self.proj = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, FEED_FORWARD_RATIO * width),
            nn.PReLU(),
            Dropout(dropout),
            nn.Linear(FEED_FORWARD_RATIO * width, width),
        )
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = Dropout(dropout)
        bound = math.sqrt(1.5 / width)  # Xavier's for the fused layer of `nn.MultiheadAttention`
        for layer in (self.query_key, self.value):
            nn.init.uniform_(layer.weight, -bound, bound)
        for layer in (self.query_key, self.value, self.proj):
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor, positions: Tensor, mask: Tensor | None) -> Tensor:
        queries, keys = self.query_key(x + positions).chunk(2, dim=-1)
        mixed = self.attend(queries, keys, self.value(x), mask)
        x = self.norm1(x + self.dropout(self.proj(mixed)))
        return self.norm2(x + self.dropout(self.mlp(x)))


class ConditionEncoder(nn.Module):
    def __init__(self, width: int, config: SummDiffConfig) -> None:
        super().__init__()
        hidden = config.hidden

        def build_linear(inputs: int) -> list[nn.Module]:
            dropout = Dropout(config.input_dropout)
            return [nn.LayerNorm(inputs), dropout, nn.Linear(inputs, hidden)]

        self.projection = nn.Sequential(
            *build_linear(width), nn.ReLU(), *build_linear(hidden), nn.ReLU(), *build_linear(hidden)
        )
        self.token = nn.Parameter(torch.randn(hidden))
        self.token_position = nn.Parameter(torch.randn(hidden))
        self.layers = nn.ModuleList(
            EncoderLayer(hidden, config.heads, config.dropout) for _ in range(LAYERS)
        )
        for layer in self.layers[1:]:  # the authors' layers start as copies of one
            layer.load_state_dict(self.layers[0].state_dict())

    def forward(self, features: Tensor, lengths: Sequence[int], mask: Tensor | None) -> Condition:
        x = self.projection(features).float()
        positions = compute_relative_sinusoids(x.new_tensor(lengths), *x.shape[1:])
        x = torch.cat([self.token.expand(len(x), 1, -1), x], dim=1)
        all_positions = torch.cat([self.token_position.expand(len(x), 1, -1), positions], dim=1)
        key_mask = None if mask is None else F.pad(mask, (1, 0), value=True)
        for layer in self.layers:
            x = layer(x, all_positions, key_mask)
        return Condition(x[:, 1:], positions, mask, Packing(lengths, x.device))


def compute_relative_sinusoids(lengths: Tensor, steps: int, width: int) -> Tensor:
    """Return videos × steps × width, for positions that reach 2π at each video's last step."""
    positions = torch.arange(1, steps + 1, device=lengths.device) / lengths[:, None] * 2 * math.pi
    angles = positions[..., None] * compute_frequencies(width, lengths.device)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


def compute_frequencies(width: int, device: torch.device) -> Tensor:
    """Return a frequency per sine and cosine pair, falling from 1 towards 1 / 10,000."""
    return torch.exp(-math.log(10_000) * torch.arange(0, width, 2, device=device) / width)
