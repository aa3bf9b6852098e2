"""Encoder, backbone and head. The network takes one video and gives a logit per step."""

import torch
from torch import Tensor, nn

from vsbench import Batch
from vsbench_baselines.hybridhit.config import HybridHitConfig
from vsbench_baselines.hybridhit.unet import TemporalUnet
from vsbench_baselines.layers.attention import TransformerLayer, build_torch_style_attention
from vsbench_baselines.layers.common import get_sinusoids, init_xavier
from vsbench_baselines.layers.dropout import Dropout

VIT_WIDTH, VIT_HEAD_WIDTH = 768, 64


class Vit(nn.Module):
    """The blocks and the final norm of ViT-Base, over steps instead of patches."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        heads = max(width // VIT_HEAD_WIDTH, 1)
        self.blocks = nn.Sequential(
            *(
                TransformerLayer(
                    build_torch_style_attention(width, heads, 0), 4 * width, 0, True, 1e-6
                )
                for _ in range(depth)
            )
        )
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, x: Tensor) -> Tensor:
        _, steps, width = x.shape
        return self.norm(self.blocks(x + get_sinusoids(steps, width, width, x.device)))


class ShotContext(nn.Module):
    """A transformer over shot means, added back to the steps, then a transformer over steps."""

    def __init__(self, width: int, config: HybridHitConfig) -> None:
        super().__init__()

        def build_layer() -> TransformerLayer:
            attention = build_torch_style_attention(width, config.head_heads, config.head_dropout)
            hidden = max(config.head_ff // config.shrink, 1)
            return TransformerLayer(attention, hidden, config.head_dropout, pre_norm=False)

        self.over_shots = nn.Sequential(*(build_layer() for _ in range(config.shot_layers)))
        self.over_steps = nn.Sequential(*(build_layer() for _ in range(config.frame_layers)))

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        shots = batch.shots[0]
        means = compute_shot_means(x[0].float(), shots, len(batch.videos[0].shots))
        return self.over_steps(x + self.over_shots(means[None]).index_select(1, shots))


def compute_shot_means(x: Tensor, shots: Tensor, n_shots: int) -> Tensor:
    """Return the mean of `x` in each shot. A shot without steps gets the video's mean."""
    with_ones = torch.cat([x, torch.ones_like(x[:, :1])], dim=1)
    # One scatter gives both the sums and the counts.
    totals = with_ones.new_zeros(n_shots, with_ones.shape[1]).index_add(0, shots, with_ones)
    sums, counts = totals[:, :-1], totals[:, -1:]
    return torch.where(counts > 0, sums / counts.clamp(min=1), x.mean(0))


class Network(nn.Module):
    def __init__(self, features: int, config: HybridHitConfig) -> None:
        super().__init__()
        width, hierarchical = VIT_WIDTH // config.shrink, config.head == "hier"
        self.entry = nn.Linear(features, width)
        self.vit = Vit(width, config.vit_depth) if config.vit else nn.Identity()
        self.backbone = _build_backbone(width, config)
        self.context = ShotContext(width, config) if hierarchical else None
        self.mlp = nn.Sequential(
            nn.Linear(width, width),
            nn.ReLU() if hierarchical else nn.GELU(),
            Dropout(config.head_dropout),
            nn.Linear(width, 1),
        )
        init_xavier(self.entry)
        init_xavier(self.mlp)

    def forward(self, batch: Batch) -> Tensor:
        x = self.backbone(self.vit(self.entry(batch.features)))
        return self.mlp(self.context(x, batch) if self.context else x)[..., 0]


def _build_backbone(width: int, config: HybridHitConfig) -> nn.Module:
    if config.backbone == "ga":
        entry = nn.Linear(width, width)
        init_xavier(entry)
        return nn.Sequential(entry, build_torch_style_attention(width, config.ga_heads, 0))
    heads = config.unet_heads if config.unet_attention else 0
    channels = config.unet_channels // config.shrink
    return TemporalUnet(
        width, channels, config.unet_depth, heads, config.unet_dropout, config.fusion
    )
