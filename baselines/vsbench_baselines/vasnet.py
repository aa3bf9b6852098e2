"""VASNet: one attention head and a small regressor."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench import Batch, TorchMethod
from vsbench_baselines.layers.attention import SelfAttention
from vsbench_baselines.layers.common import Rate, build_regression_head, init_relu_xavier
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout


class SampleNorm(nn.LayerNorm):
    """The authors' norm, which divides by the sample standard deviation plus a negligible eps."""

    def forward(self, x: Tensor) -> Tensor:
        gain = self.weight * (1 - 1 / len(self.weight)) ** 0.5
        return F.layer_norm(x, self.normalized_shape, gain, self.bias, self.eps**2)


class Network(nn.Module):
    def __init__(self, width: int, config: "VasNet.Config") -> None:
        super().__init__()
        self.attention = SelfAttention(
            width, 1, config.dropout, scale=0.06, biases=(False, False), transposed=True
        )
        self.dropout = Dropout(config.dropout)
        self.norm = SampleNorm(width, eps=1e-6)
        self.head = build_regression_head(width, config.hidden, config.dropout, SampleNorm)
        init_relu_xavier(self)

    def forward(self, batch: Batch) -> Tensor:
        x = batch.features
        return self.head(self.norm(self.dropout(x + self.attention(x, batch.mask))))


class VasNet(TorchMethod):
    paper = "Fajtl et al., ACCV Workshops 2018"
    fidelity = "Outputs checked against the authors' code."
    demo = {"hidden": 32, "dropout": 0.1, "epochs": 10, "lr": 3e-3}
    masks_padding = True
    capturable = True

    class Config(TorchMethod.Config):
        epochs: PositiveInt = 300
        lr: PositiveFloat = 5e-5
        weight_decay: NonNegativeFloat = 1e-5
        hidden: PositiveInt = 1024
        dropout: Rate = 0.5

    def build(self, width: int) -> nn.Module:
        return select_kernels(Network(width, self.config), self.runtime.engine)
