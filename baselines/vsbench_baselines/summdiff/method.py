"""SummDiff's training recipe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vsbench import Example, InputError, TorchMethod
from vsbench_baselines.layers.averaged import AveragedNetwork
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.summdiff.config import SummDiffConfig
from vsbench_baselines.summdiff.network import Network


class SummDiff(TorchMethod):
    paper = "Kim et al., ICCV 2025"
    fidelity = "Samples and loss checked against the authors' code. The null video is ours."
    demo = {
        "hidden": 16,
        "heads": 2,
        "depth": 1,
        "bins": 20,
        "input_dropout": 0.0,
        "epochs": 12,
        "batch_size": 4,
        "lr": 1e-2,
        "weight_decay": 0.0,
    }
    masks_padding = True

    Config = SummDiffConfig

    def build(self, width: int) -> nn.Module:
        network = select_kernels(Network(width, self.config), self.runtime.engine)
        return AveragedNetwork(network, self.config.ema) if self.config.ema else network

    def fit(self, examples: Sequence[Example]) -> None:
        if self.config.target == "annotators":
            examples = [copy for example in examples for copy in split_by_annotator(example)]
        super().fit(examples)

    def targets(self, example: Example) -> Mapping[str, np.ndarray]:
        return {"score": example.importance.clip(self.config.margin, 1 - self.config.margin)}

    def optimizer(self, parameters: Sequence[Tensor], **speed: Any) -> torch.optim.Optimizer:
        optimizer, network = super().optimizer(parameters, **speed), self.network
        if isinstance(network, AveragedNetwork):
            optimizer.register_step_post_hook(lambda *_: network.update_average())
        return optimizer

    def lr_factor(self, history: Sequence[Mapping[str, float]]) -> float:
        return self.config.lr_decay ** len(history)


def split_by_annotator(example: Example) -> Iterator[Example]:
    """Yield a copy of the video for each reference summary, with that summary as its `gtscore`."""
    video = example.video
    if example.user_summary is None:
        raise InputError(f"{video.id} has no reference summaries. Use --set target=gtscore.")
    for index, summary in enumerate(example.user_summary):
        copy = replace(video, key=f"{video.key}/{index}")  # its own id gives it its own noise
        yield Example(copy, gtscore=summary[video.picks].astype(np.float32))
