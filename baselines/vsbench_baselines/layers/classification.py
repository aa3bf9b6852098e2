"""Targets and losses for methods that classify each step as inside or outside the summary."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def build_balanced_targets(positive: np.ndarray) -> dict[str, np.ndarray]:
    """Return `positive` with median-frequency weights. For two classes the median is 0.5."""
    positive_fraction = positive.mean()
    return {
        "positive": positive,
        "weight": 0.5 / np.where(positive, positive_fraction, 1 - positive_fraction),
    }


def compute_focal_loss(logits: Tensor, positive: Tensor, gamma: float) -> Tensor:
    """Return −(1 − p)^γ log p per step, where p is the probability of the true class."""
    true_class_logits = torch.where(positive, logits, -logits)
    return -torch.exp(gamma * F.logsigmoid(-true_class_logits)) * F.logsigmoid(true_class_logits)
