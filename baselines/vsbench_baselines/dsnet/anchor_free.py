"""Anchor-free DSNet: each step predicts its class, its segment's extents and its centreness."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench import Batch, Example
from vsbench_baselines.dsnet.base import AttentionEncoder, Boxes, DsNet, find_segments
from vsbench_baselines.layers.classification import compute_focal_loss
from vsbench_baselines.layers.common import Proportion
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout

EPSILON = 1e-8


class StepProposals(NamedTuple):
    """One proposed segment per step."""

    logits: Tensor
    extents: Tensor
    """Steps × 2: the distances to its segment's left and right ends."""
    centreness: Tensor
    """As a logit."""


class Network(nn.Module):
    def __init__(self, width: int, config: "AnchorFree.Config") -> None:
        super().__init__()
        self.encoder = AttentionEncoder(width, config)
        self.hidden = nn.Sequential(
            nn.Linear(width, config.hidden), nn.ReLU(), Dropout(config.dropout)
        )
        self.norm = nn.LayerNorm(config.hidden)
        self.heads = nn.Linear(config.hidden, 4)

    def forward(self, batch: Batch) -> StepProposals:
        output = self.heads(self.norm(self.hidden(self.encoder(batch.features)).float()))[0]
        return StepProposals(output[:, 0], output[:, 1:3].exp(), output[:, 3])


class AnchorFree(DsNet[StepProposals]):
    class Config(DsNet.Config):
        nms: Proportion = 0.4

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config), self.runtime.engine)

    def targets(self, example: Example) -> dict[str, np.ndarray] | None:
        positive = self.compute_target_summary(example)
        return build_step_targets(positive) if positive.any() else None

    def loss(self, output: StepProposals, batch: Batch) -> Tensor:
        targets = {name: values[0] for name, values in batch.targets.items()}
        positive, segment_loss = targets["positive"], compute_segment_loss(output, targets)
        # The authors sum the focal loss over both classes, so its α of 0.25 and 0.75 adds up to 1.
        total = compute_focal_loss(output.logits, positive, 2) + segment_loss * positive
        return total.sum() / positive.sum()

    def decode_boxes(self, output: StepProposals) -> Boxes:
        return decode_proposals(output)


def build_step_targets(positive: np.ndarray) -> dict[str, np.ndarray]:
    """Return `positive`, and each step's extents and centreness in its run of positive steps."""
    extents = np.zeros((len(positive), 2))
    for start, end in find_segments(positive):
        extents[start:end, 0] = np.arange(end - start)
        extents[start:end, 1] = np.arange(end - start)[::-1]
    centreness = extents.min(axis=1) / (extents.max(axis=1) + EPSILON)
    return {"positive": positive, "extents": extents, "centreness": centreness}


def compute_segment_loss(proposals: StepProposals, targets: Mapping[str, Tensor]) -> Tensor:
    """Return each step's centreness loss plus its soft IoU loss. They apply to positive steps."""
    intersection = torch.minimum(proposals.extents, targets["extents"]).sum(-1)
    union = (proposals.extents + targets["extents"]).sum(-1) - intersection
    return F.binary_cross_entropy_with_logits(
        proposals.centreness, targets["centreness"], reduction="none"
    ) - torch.log(intersection / union.clamp(min=EPSILON) + EPSILON)


def decode_proposals(proposals: StepProposals) -> Boxes:
    """Return the boxes of one video's `proposals`."""
    logits, extents, centreness = proposals
    confidence = logits.sigmoid() * centreness.sigmoid()
    steps = torch.arange(len(logits), device=logits.device)
    starts, ends = steps - extents[:, 0], steps + extents[:, 1] + 1
    return Boxes(confidence / (confidence.max() + EPSILON), starts, ends)
