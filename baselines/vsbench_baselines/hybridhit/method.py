"""HybridHiT-UNet's training recipe."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from torch import Tensor, nn

from vsbench import Batch, Example, keyshots
from vsbench_baselines.hybridhit.config import HybridHitConfig
from vsbench_baselines.hybridhit.network import Network
from vsbench_baselines.layers.classification import build_balanced_targets, compute_focal_loss
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.pretrained_method import PretrainedMethod

PLATEAU_EPOCHS, PLATEAU_FACTOR = 10, 0.5


class HybridHitUnet(PretrainedMethod):
    paper = "HybridHiT-UNet, MAKE 8(5):135, 2026"
    fidelity = "Rebuilt from the paper, with exactly its number of parameters."
    demo = {
        "shrink": 8,
        "vit_depth": 1,
        "pretrained": False,
        "epochs": 15,
        "lr": 1e-3,
        "weight_decay": 0,
        "unet_dropout": 0.1,
        "head_dropout": 0.1,
    }
    source, part = "vit_base_patch16_224", "vit"
    capturable = True

    class Config(HybridHitConfig):
        pass

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config), self.runtime.engine)

    @property
    def needs_pretrained_weights(self) -> bool:
        return self.config.vit and self.config.pretrained

    def targets(self, example: Example) -> dict[str, np.ndarray]:
        video = example.video
        frames = keyshots(video, example.importance, self.config.target_budget, convention="dsnet")
        return build_balanced_targets(np.logical_or.reduceat(frames, video.picks))

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        per_step = compute_focal_loss(output, batch.targets["positive"], self.config.gamma)
        return batch.mean(batch.targets["weight"] * per_step)

    def scores(self, output: Tensor, batch: Batch) -> Tensor:
        return output.sigmoid()

    def lr_factor(self, history: Sequence[Mapping[str, float]]) -> float:
        factor, best_loss, stale_epochs = 1.0, np.inf, 0
        for loss in (row["validation_loss"] for row in history if "validation_loss" in row):
            stale_epochs += 1
            if loss < best_loss:
                best_loss, stale_epochs = loss, 0
            if stale_epochs == PLATEAU_EPOCHS:
                factor, stale_epochs = factor * PLATEAU_FACTOR, 0
        return factor


class GlobalAttention(HybridHitUnet):
    """The base row of the paper's ablation, under a name of its own."""

    fidelity = "HybridHiT-UNet with no ViT, the global-attention backbone and the MLP head."
    learns = False  # without a residual, every step tends to get the same score

    class Config(HybridHitUnet.Config):
        vit: bool = False
        backbone: Literal["unet", "ga"] = "ga"
        head: Literal["hier", "mlp"] = "mlp"
