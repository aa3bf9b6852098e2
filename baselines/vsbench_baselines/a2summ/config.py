"""A2Summ's settings. The defaults are its authors' for TVSum."""

from pydantic import NonNegativeFloat, PositiveInt

from vsbench import TorchMethod
from vsbench_baselines.layers.common import Proportion, Rate


class A2SummConfig(TorchMethod.Config):
    epochs: PositiveInt = 300
    weight_decay: NonNegativeFloat = 1e-5
    batch_size: PositiveInt = 4
    hidden: PositiveInt = 128
    heads: PositiveInt = 8
    depth: PositiveInt = 2
    """How many times the one transformer layer is applied."""
    dropout: Rate = 0.5
    input_dropout: Rate = 0.1
    inter_weight: NonNegativeFloat = 0.1
    """The weight of the contrastive loss between the videos of a batch."""
    intra_weight: NonNegativeFloat = 1.0
    """The weight of the contrastive loss within each video."""
    negative_ratio: PositiveInt = 16
    """A sequence has one hard negative for this many steps or sentences."""
    target_budget: Proportion = 0.15
    nms: Proportion = 0.4
