"""DR-DSN: an LSTM that learns, without labels, to pick diverse and representative steps."""

from collections.abc import Mapping

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench import Batch, Example, TorchMethod
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.lstm import BidirectionalLstm

NEAR_STEPS = 20  # steps further apart have a similarity of 0
BASELINE_RATE = 0.1


class Network(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.lstm = BidirectionalLstm(width, hidden)
        self.head = nn.Linear(2 * hidden, 1)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.lstm(batch.features)[0])[..., 0]


def compute_rewards(features: Tensor, picked: Tensor) -> Tensor:
    """Return the mean of diversity and representativeness. `picked` is a 0/1 episodes × steps."""
    products = features @ features.T
    squares = products.diagonal()
    cosines = products / (squares[:, None] * squares).sqrt().clamp(min=1e-12)
    near_cosines = cosines.tril(NEAR_STEPS).triu(-NEAR_STEPS)
    counts = picked.sum(1)
    pairs = counts * (counts - 1)
    diversity = (
        (counts**2 - ((picked @ near_cosines) * picked).sum(1)) / pairs.clamp(min=1) * (pairs > 0)
    )
    distances = squares[:, None] + squares - 2 * products
    nearest = torch.stack(
        [(distances + penalty).amin(1) for penalty in torch.where(picked > 0, 0, np.inf)]
    )
    return (diversity + torch.exp(-nearest.mean(1))) / 2


class DrDsn(TorchMethod):
    paper = "Zhou et al., AAAI 2018"
    fidelity = "Outputs and rewards checked against the authors' code. It uses no labels."
    demo = {"hidden": 16, "epochs": 15, "lr": 1e-2, "episodes": 50, "length_penalty": 1}
    learns = False  # its rewards are not importance

    class Config(TorchMethod.Config):
        epochs: PositiveInt = 60
        lr: PositiveFloat = 1e-5
        weight_decay: NonNegativeFloat = 1e-5
        clip: NonNegativeFloat = 5.0
        hidden: PositiveInt = 256
        episodes: PositiveInt = 5
        length_penalty: NonNegativeFloat = 0.01

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config.hidden), self.runtime.engine)

    def targets(self, example: Example) -> Mapping[str, np.ndarray]:
        return {}

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        logits = output.expand(self.config.episodes, -1)
        picked = (torch.rand_like(logits) < logits.sigmoid()).float()
        reward, video = compute_rewards(batch.features[0], picked), batch.videos[0].id
        baseline = self.memory.get(video, reward.new_zeros(()))
        if self.network.training:
            self.memory[video] = baseline.lerp(reward.mean(), BASELINE_RATE)
        cross_entropy = F.binary_cross_entropy_with_logits(logits, picked, reduction="none")
        policy_loss = (cross_entropy.mean(1) * (reward - baseline)).sum()
        length_loss = (output.sigmoid().mean() - 0.5) ** 2
        return policy_loss + self.config.length_penalty * length_loss

    def scores(self, output: Tensor, batch: Batch) -> Tensor:
        return output.sigmoid()
