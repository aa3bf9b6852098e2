"""A2Summ's targets and losses. They use masks, not indexing, to avoid host synchronization."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from vsbench_baselines.a2summ.network import BranchOutput
from vsbench_baselines.dsnet.anchor_free import build_step_targets, compute_segment_loss
from vsbench_baselines.layers.attention import MASKED_LOGIT
from vsbench_baselines.layers.classification import compute_focal_loss

NEGATIVE_MARGIN = 4  # an item within this distance of a positive one is never a hard negative


def build_branch_targets(positive: np.ndarray) -> dict[str, np.ndarray]:
    """Return the targets of a sequence of steps or sentences, of which `positive` are selected."""
    is_near_positive = ndimage.binary_dilation(positive, iterations=NEGATIVE_MARGIN)
    return build_step_targets(positive) | {"negative_candidates": ~is_near_positive}


def compute_detection_loss(branch: BranchOutput, targets: Mapping[str, Tensor]) -> Tensor:
    """Return the sum of the class, extent and centreness losses."""
    positive = targets["positive"]
    # The authors average over both classes, so their α of 0.25 and 0.75 gives a factor of 0.5.
    focal_loss = 0.5 * compute_focal_loss(branch.proposals.logits, positive, 2)
    segment_loss = compute_segment_loss(branch.proposals, targets)
    return (
        _compute_masked_mean(focal_loss.flatten(), branch.mask.flatten(), dim=0)
        + _compute_masked_mean(segment_loss, positive, dim=1).mean()
    )


def compute_inter_loss(video: BranchOutput, text: BranchOutput, log_scale: Tensor) -> Tensor:
    """Return the loss of matching each video's class token with its text's, within the batch."""
    video_tokens, text_tokens = (F.normalize(branch.class_token, dim=1) for branch in (video, text))
    logits = log_scale.exp() * video_tokens @ text_tokens.T
    return -(logits.log_softmax(0) + logits.log_softmax(1)).diagonal().mean() / 2


def compute_positive_mean(branch: BranchOutput, targets: Mapping[str, Tensor]) -> Tensor:
    """Return the direction of each video's mean positive embedding, or zeros if it has none."""
    mean = _compute_masked_mean(branch.embeddings, targets["positive"][..., None], dim=1)
    return F.normalize(mean, dim=1)


def select_hard_negatives(
    branch: BranchOutput, targets: Mapping[str, Tensor], negative_ratio: int
) -> Tensor:
    """Return a mask of the candidates with the highest logits, one per `negative_ratio` items."""
    candidates = targets["negative_candidates"]
    logits = torch.where(candidates, branch.proposals.logits.detach(), MASKED_LOGIT)
    ranks = logits.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    counts = (branch.mask.sum(dim=1, keepdim=True) // negative_ratio).clamp(min=1)
    return candidates & (ranks < counts)


def compute_intra_losses(
    anchor: Tensor, positive: Tensor, embeddings: Tensor, negative_mask: Tensor, scale: Tensor
) -> Tensor:
    """Return each video's loss for telling `positive` from the `embeddings` in `negative_mask`.

    `anchor` and `positive` are unit vectors. As in the authors' code, `scale` is not exponentiated.
    """
    positive_logits = scale * (anchor * positive).sum(dim=1, keepdim=True)
    logits = scale * (anchor[:, None] * F.normalize(embeddings, dim=2)).sum(dim=2)
    negative_logits = torch.where(negative_mask, logits, MASKED_LOGIT)
    return -torch.cat([positive_logits, negative_logits], dim=1).log_softmax(dim=1)[:, 0]


def _compute_masked_mean(values: Tensor, mask: Tensor, dim: int) -> Tensor:
    """Return the mean over `dim` of `values` in `mask`, or 0 where `mask` has none."""
    return torch.where(mask, values, 0).sum(dim) / mask.sum(dim).clamp(min=1)
