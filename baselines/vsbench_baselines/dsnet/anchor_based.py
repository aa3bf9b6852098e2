"""Anchor-based DSNet: a score and two offsets for anchors of several widths at each step."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench import Batch, Example
from vsbench_baselines.dsnet.base import AttentionEncoder, Boxes, DsNet, find_segments
from vsbench_baselines.layers.common import Proportion, init_relu_xavier
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout

WIDTHS = (4, 8, 16, 32)
POSITIVE_IOU, INCOMPLETE_IOU = 0.6, 0.3
NEGATIVES_PER_POSITIVE = {"apart": 2, "incomplete": 1}


class AnchorProposals(NamedTuple):
    logits: Tensor
    """Steps × widths."""
    offsets: Tensor
    """Steps × widths × 2: of each anchor's centre and of its log width."""


class Network(nn.Module):
    def __init__(self, width: int, config: "AnchorBased.Config") -> None:
        super().__init__()
        self.encoder = AttentionEncoder(width, config)
        self.hidden = nn.Linear(width, config.hidden)
        self.then = nn.Sequential(nn.Tanh(), Dropout(config.dropout), nn.LayerNorm(config.hidden))
        self.score, self.offsets = nn.Linear(config.hidden, 1), nn.Linear(config.hidden, 2)
        init_relu_xavier(self)

    def forward(self, batch: Batch) -> AnchorProposals:
        # Averaging commutes with a linear map: map once, then pool 128 channels and not 1,024.
        x = F.linear(self.encoder(batch.features)[0], self.hidden.weight).float()
        x = self.then(_compute_window_means(x) + self.hidden.bias)
        return AnchorProposals(self.score(x)[..., 0], self.offsets(x))


def _compute_window_means(x: Tensor) -> Tensor:
    """Average `x` around each step, zero-padded, over WIDTHS, each double the previous one."""
    radius = WIDTHS[-1] // 2
    sums, size, means = F.pad(x, (0, 0, radius, radius)), 1, []
    while size < WIDTHS[-1]:
        sums, size = sums[:-size] + sums[size:], 2 * size
        if size in WIDTHS:
            means.append(sums.narrow(0, radius - size // 2, len(x)) / size)
    return torch.stack(means, dim=1)


class AnchorBased(DsNet[AnchorProposals]):
    class Config(DsNet.Config):
        nms: Proportion = 0.5

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config), self.runtime.engine)

    def targets(self, example: Example) -> dict[str, np.ndarray] | None:
        centres, widths = np.arange(example.video.n_steps)[:, None], np.array(WIDTHS)
        lefts, rights = centres - widths / 2, centres + widths / 2
        best_iou, offsets = np.zeros(lefts.shape), np.zeros((*lefts.shape, 2))
        for start, end in find_segments(self.compute_target_summary(example)):
            intersection = np.minimum(rights, end) - np.maximum(lefts, start)
            iou = intersection / (np.maximum(rights, end) - np.minimum(lefts, start))
            best_iou = np.maximum(best_iou, iou)
            anchor_offsets = ((start + end) / 2 - centres) / widths, np.log((end - start) / widths)
            is_positive = iou > POSITIVE_IOU
            offsets[is_positive] = np.dstack(np.broadcast_arrays(*anchor_offsets))[is_positive]
        if best_iou.max() <= POSITIVE_IOU:  # the authors' loss is NaN in this case
            return None
        return {
            "positive": best_iou > POSITIVE_IOU,
            "apart": best_iou == 0,
            "incomplete": (best_iou > 0) & (best_iou <= INCOMPLETE_IOU),
            "offsets": offsets,
        }

    def loss(self, output: AnchorProposals, batch: Batch) -> Tensor:
        logits, offsets = output
        positive = batch.targets["positive"][0]
        count = positive.sum()
        negative = torch.zeros_like(positive)
        for kind, ratio in NEGATIVES_PER_POSITIVE.items():
            negative |= _sample_mask(batch.targets[kind][0], ratio * count)
        offset_loss = F.smooth_l1_loss(offsets, batch.targets["offsets"][0], reduction="none")
        positive_loss = (F.softplus(-logits) + offset_loss.sum(-1)) * positive
        negative_loss = F.softplus(logits) * negative
        return (positive_loss.sum() / count + negative_loss.sum() / negative.sum().clamp(min=1)) / 2

    def decode_boxes(self, output: AnchorProposals) -> Boxes:
        logits, offsets = output
        widths = logits.new_tensor(WIDTHS)
        centres = (
            torch.arange(len(logits), device=logits.device)[:, None] + offsets[..., 0] * widths
        )
        half = offsets[..., 1].exp() * widths / 2
        return Boxes(logits.sigmoid(), centres - half, centres + half)


def _sample_mask(candidates: Tensor, count: Tensor) -> Tensor:
    """Select `count` random true entries of `candidates`, without synchronizing with the host."""
    order = torch.rand(candidates.numel(), device=candidates.device).argsort()
    shuffled = candidates.flatten().index_select(0, order)
    selected = shuffled & (shuffled.cumsum(0) <= count)
    return torch.zeros_like(selected).scatter(0, order, selected).view_as(candidates)
