"""The temporal U-Net. It takes one video, as 1 × steps × channels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench_baselines.layers.attention import build_torch_style_attention
from vsbench_baselines.layers.common import init_xavier
from vsbench_baselines.layers.dropout import Dropout

GROUPS = 8


def _build_block(inputs: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv1d(inputs, outputs, 3, padding=1),
        nn.GroupNorm(GROUPS, outputs),
        nn.GELU(),
        Dropout(dropout),
        nn.Conv1d(outputs, outputs, 3, padding=1),
        nn.GroupNorm(GROUPS, outputs),
        nn.GELU(),
    )


class _ResidualAttention(nn.Module):
    def __init__(self, channels: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.attention = build_torch_style_attention(channels, heads, dropout)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.dropout(self.attention(self.norm(x.mT))).mT


class TemporalUnet(nn.Module):
    def __init__(
        self, width: int, channels: int, depth: int, heads: int, dropout: float, fusion: bool
    ) -> None:
        """Build the U-Net, without attention layers if `heads` is 0."""
        super().__init__()
        sizes = [channels << level for level in range(depth)]
        self.entry = nn.Linear(width, channels)
        init_xavier(self.entry)
        self.encoder = nn.ModuleList()
        for level, size in enumerate(sizes):
            block = _build_block(sizes[max(level - 1, 0)], size, dropout)
            if heads and level >= depth - 2:
                block.append(_ResidualAttention(size, heads, dropout))
            self.encoder.append(block)
        self.down = nn.ModuleList(nn.Conv1d(size, size, 4, 2, 1) for size in sizes[:-1])
        self.bottleneck = _build_block(sizes[-1], sizes[-1], dropout)
        decoder_sizes = sizes[-2::-1]
        self.up = nn.ModuleList(
            nn.ConvTranspose1d(2 * size, 2 * size, 4, 2, 1) for size in decoder_sizes
        )
        self.decoder = nn.ModuleList(
            _build_block(3 * size, size, dropout) for size in decoder_sizes
        )
        self.exit = nn.Conv1d(channels, width, 1)
        self.fusion = None
        if fusion:
            self.fusion = nn.Sequential(nn.Linear(width + sizes[-1], width), nn.LayerNorm(width))

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.encoder[0](self.entry(x).mT)]
        for down, block in zip(self.down, self.encoder[1:], strict=True):
            # A single step is too short for the kernel.
            skips.append(block(down(_pad_or_crop(skips[-1], max(skips[-1].shape[-1], 2)))))
        deepest = skips.pop()
        y = self.bottleneck(deepest)
        for up, block in zip(self.up, self.decoder, strict=True):
            skip = skips.pop()
            y = block(torch.cat([_pad_or_crop(up(y), skip.shape[-1]), skip], dim=1))
        y = self.exit(y).float()
        if self.fusion is None:
            return y.mT
        upsampled = F.interpolate(deepest.float(), y.shape[-1], mode="linear")
        return self.fusion(torch.cat([y, upsampled], dim=1).mT).float()


def _pad_or_crop(x: Tensor, length: int) -> Tensor:
    """Pad the last axis of `x` with zeros, or crop it, to `length`."""
    return x if x.shape[-1] == length else F.pad(x, (0, length - x.shape[-1]))
