"""SummDiff's two denoisers.

Each takes the embedded noisy scores (videos × steps × width), each video's time and the condition,
and returns videos × steps × width. The last layer of each residual branch starts at zero.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench_baselines.layers.common import init_xavier
from vsbench_baselines.layers.dropout import Dropout
from vsbench_baselines.layers.multihead import MultiHeadAttention
from vsbench_baselines.layers.temporal import Convolution, Packing
from vsbench_baselines.summdiff.config import SummDiffConfig
from vsbench_baselines.summdiff.encoder import FEED_FORWARD_RATIO, Condition, compute_frequencies

DIT_TIME_WEIGHT = 0.1


def build_mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def init_small_weights(module: nn.Module) -> nn.Module:
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.02)
    return module


def _build_zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class TimeEmbedding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, times: Tensor) -> Tensor:
        """Return the embedding of `times`, as videos × 1 × width."""
        angles = times[:, None, None] * compute_frequencies(self.width, times.device)
        return self.mlp(torch.cat([angles.cos(), angles.sin()], dim=-1))


class MlpBlock(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.before = nn.Sequential(nn.LayerNorm(width), nn.SiLU(), nn.Linear(width, width))
        self.time, self.memory = nn.Linear(width, width), nn.Linear(width, width)
        self.convolution = Convolution(width, width)
        self.after = nn.Sequential(
            nn.LayerNorm(width), nn.SiLU(), Dropout(dropout), _build_zero_linear(width, width)
        )

    def forward(self, x: Tensor, time: Tensor, memory: Tensor, packing: Packing) -> Tensor:
        """Transform the packed `x`. Unlike it, `time` and `memory` have a row per video."""
        context = packing.pack(self.time(time) + self.memory(memory))
        return x + self.after(self.convolution(self.before(x) + context, packing))


class MlpDenoiser(nn.Module):
    """Residual blocks that see a step's own condition and its two neighbours."""

    def __init__(self, config: SummDiffConfig) -> None:
        super().__init__()
        width = config.hidden
        self.time = TimeEmbedding(width)
        self.first = nn.Linear(width, width)
        self.convolution = Convolution(width, width)
        self.blocks = nn.ModuleList(MlpBlock(width, config.dropout) for _ in range(config.depth))
        self.last = nn.Sequential(
            nn.LayerNorm(width, eps=1e-6), nn.SiLU(), _build_zero_linear(width, width)
        )

    def forward(self, x: Tensor, times: Tensor, condition: Condition) -> Tensor:
        packing = condition.packing
        time, memory = F.silu(self.time(times)), F.silu(condition.memory)
        x = self.convolution(packing.pack(self.first(x + condition.positions)), packing)
        for block in self.blocks:
            x = block(x, time, memory, packing)
        return packing.pad(self.last(x))


def _apply_modulation(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=1e-6) * (1 + scale) + shift


class DitBlock(nn.Module):
    """Attention to the whole condition and an MLP, modulated and gated by time and position."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.query, self.key, self.value, self.proj = (nn.Linear(width, width) for _ in range(4))
        self.attend = MultiHeadAttention(heads, dropout)
        self.mlp = build_mlp(width, FEED_FORWARD_RATIO * width, width)
        init_xavier(self)
        self.modulation = _build_zero_linear(width, 6 * width)

    def forward(self, x: Tensor, control: Tensor, condition: Condition) -> Tensor:
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.modulation(control).chunk(6, -1)
        queries = self.query(_apply_modulation(x, shift, scale))
        memory = _apply_modulation(condition.memory, shift, scale)
        mixed = self.attend(queries, self.key(memory), self.value(memory), condition.mask)
        x = x + gate * self.proj(mixed)
        return x + mlp_gate * self.mlp(_apply_modulation(x, mlp_shift, mlp_scale))


class DitDenoiser(nn.Module):
    """A diffusion transformer."""

    def __init__(self, config: SummDiffConfig) -> None:
        super().__init__()
        width = config.hidden
        self.time = init_small_weights(TimeEmbedding(width))
        self.blocks = nn.ModuleList(
            DitBlock(width, config.heads, config.dropout) for _ in range(config.depth)
        )
        self.modulation = _build_zero_linear(width, 2 * width)
        self.last = _build_zero_linear(width, width)

    def forward(self, x: Tensor, times: Tensor, condition: Condition) -> Tensor:
        time = DIT_TIME_WEIGHT * self.time(times)
        x, control = x + condition.positions, F.silu(time + condition.positions)
        for block in self.blocks:
            x = block(x, control, condition)
        return self.last(_apply_modulation(x, *self.modulation(F.silu(time)).chunk(2, dim=-1)))
