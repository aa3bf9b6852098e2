"""vsLSTM: a bidirectional LSTM whose states, with the input, feed an MLP."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from vsbench import Batch, TorchMethod
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.lstm import BidirectionalLstm


class Network(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.lstm = BidirectionalLstm(width, hidden)
        self.mlp = nn.Sequential(
            nn.Linear(width + 2 * hidden, hidden), nn.Sigmoid(), nn.Linear(hidden, 1), nn.Sigmoid()
        )

    def forward(self, batch: Batch) -> Tensor:
        x = batch.features
        return self.mlp(torch.cat([self.lstm(x)[0].float(), x], dim=-1))[..., 0]


class VsLstm(TorchMethod):
    paper = "Zhang et al., ECCV 2016"
    fidelity = "Rebuilt from the paper; the authors' code needs Theano."
    demo = {"hidden": 16, "epochs": 10, "lr": 1e-2}

    class Config(TorchMethod.Config):
        hidden: PositiveInt = 256

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config.hidden), self.runtime.engine)
