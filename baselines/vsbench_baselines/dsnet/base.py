"""Shared by DSNet's two variants: the encoder, the target, and conversion of boxes to scores."""

from typing import NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from vsbench import Batch, Example, TorchMethod, kernel, keyshots
from vsbench_baselines.layers.attention import SelfAttention
from vsbench_baselines.layers.common import Proportion, Rate
from vsbench_baselines.layers.dropout import Dropout


class Boxes(NamedTuple):
    """Proposed segments. Their starts and ends are in steps."""

    confidence: Tensor
    starts: Tensor
    ends: Tensor


class AttentionEncoder(nn.Module):
    def __init__(self, width: int, config: "DsNet.Config") -> None:
        super().__init__()
        self.attention = SelfAttention(width, config.heads, config.dropout, biases=(False, False))
        self.dropout = Dropout(config.dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.dropout(self.attention(x)))


class DsNet[Output](TorchMethod):
    paper = "Zhu et al., IEEE TIP 2021"
    fidelity = "Outputs and losses checked against the authors' code."
    demo = {"hidden": 32, "heads": 2, "dropout": 0.1, "epochs": 12, "lr": 3e-3}
    capturable = True

    class Config(TorchMethod.Config):
        epochs: PositiveInt = 300
        lr: PositiveFloat = 5e-5
        weight_decay: NonNegativeFloat = 1e-5
        heads: PositiveInt = 8
        hidden: PositiveInt = 128
        dropout: Rate = 0.5
        target_budget: Proportion = 0.15

    def decode_boxes(self, output: Output) -> Boxes:
        """Return the segments that `output` proposes."""
        raise NotImplementedError

    def compute_target_summary(self, example: Example) -> np.ndarray:
        """Return whether each step is in the summary of `gtscore`."""
        video, budget = example.video, self.config.target_budget
        return keyshots(video, example.scaled_importance, budget, convention="dsnet")[video.picks]

    def scores(self, output: Output, batch: Batch) -> Tensor:
        boxes = self.decode_boxes(output)
        return convert_boxes_to_scores(boxes, batch.lengths[0], self.config.nms)[None]


def find_segments(summary: np.ndarray) -> np.ndarray:
    """Return the runs of true values in `summary`, as rows of start and exclusive end."""
    return np.flatnonzero(np.diff(summary, prepend=False, append=False)).reshape(-1, 2)


def convert_boxes_to_scores(boxes: Boxes, steps: int, iou_threshold: float) -> Tensor:
    """Return the score of each of one video's `steps`, on the CPU."""
    confidence, *edges = torch.stack(boxes).flatten(1).cpu().numpy()
    if not np.isfinite(confidence).all():
        raise FloatingPointError("The network's output contains NaN or infinity.")
    starts, ends = np.clip(edges, 0, steps).round().astype(np.int64)
    order = np.argsort(confidence, kind="stable")[::-1]
    return torch.from_numpy(
        compute_step_scores(confidence[order], starts[order], ends[order], iou_threshold, steps)
    )


@kernel()
def compute_step_scores(
    confidence: np.ndarray, starts: np.ndarray, ends: np.ndarray, iou_threshold: float, steps: int
) -> np.ndarray:
    """Apply non-maximum suppression, and return the highest confidence that covers each step.

    The boxes must be sorted by descending `confidence`.
    """
    scores = np.zeros(steps, np.float32)
    kept, kept_count = np.empty(len(starts), np.int64), 0
    for box in range(len(starts)):
        start, end = starts[box], ends[box]
        is_kept = start < end
        for kept_box in kept[:kept_count]:
            intersection = min(end, ends[kept_box]) - max(start, starts[kept_box])
            span = max(end, ends[kept_box]) - min(start, starts[kept_box])
            if intersection > 0 and intersection / span >= iou_threshold:
                is_kept = False
                break
        if is_kept:
            kept[kept_count] = box
            kept_count += 1
            for step in range(start, end):
                scores[step] = max(scores[step], confidence[box])
    return scores
