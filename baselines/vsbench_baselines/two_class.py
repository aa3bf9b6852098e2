"""The training that SAVS-Net and FCSN share: weighted cross-entropy over two classes."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from vsbench import Batch, Example, InputError, TorchMethod, keyshots
from vsbench_baselines.layers.classification import build_balanced_targets, compute_focal_loss
from vsbench_baselines.layers.common import Proportion, Rate


class TwoClassMethod(TorchMethod):
    masks_padding = True
    whole_batches = True

    class Config(TorchMethod.Config):
        momentum: Rate = 0.9
        target: Literal["knapsack", "gtsummary"] = "knapsack"
        """The knapsack's summary of `gtscore` within `target_budget`, or the file's own summary."""
        target_budget: Proportion = 0.15

    def targets(self, example: Example) -> dict[str, np.ndarray]:
        return build_balanced_targets(self._compute_target_summary(example))

    def _compute_target_summary(self, example: Example) -> np.ndarray:
        """Return whether each step is in the target summary."""
        video, budget = example.video, self.config.target_budget
        if self.config.target == "knapsack":
            return keyshots(video, example.importance, budget, convention="dsnet")[video.picks]
        if example.gtsummary is None:
            raise InputError(f"{video.id} has no gtsummary to train on. Use --set target=knapsack.")
        return example.gtsummary

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        cross_entropy = compute_focal_loss(
            output[..., 1] - output[..., 0], batch.targets["positive"], 0
        )
        return batch.mean(batch.targets["weight"] * cross_entropy)

    def scores(self, output: Tensor, batch: Batch) -> Tensor:
        return output.softmax(-1)[..., 1]

    def optimizer(self, parameters: Sequence[Tensor], **speed: Any) -> torch.optim.Optimizer:
        config = self.config
        betas = (config.momentum, 0.999)
        return torch.optim.Adam(
            parameters, config.lr, betas, weight_decay=config.weight_decay, **speed
        )
