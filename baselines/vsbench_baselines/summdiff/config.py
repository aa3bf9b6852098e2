"""SummDiff's settings. The defaults are its authors' for TVSum."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from vsbench import TorchMethod
from vsbench_baselines.layers.common import Proportion, Rate


class SummDiffConfig(TorchMethod.Config):
    epochs: PositiveInt = 200
    lr: PositiveFloat = 3e-4
    lr_decay: Proportion = 1.0
    """The factor applied to the learning rate after each epoch."""
    weight_decay: NonNegativeFloat = 5e-3
    batch_size: PositiveInt = 40
    patience: NonNegativeInt = 0
    """No early stopping: on TVSum its validation τ stays near 0 for the first 60 epochs."""
    target: Literal["gtscore", "annotators"] = "gtscore"
    """With `annotators`, each annotator's summary of a video is a training example."""
    margin: Annotated[float, Field(ge=0, lt=0.5)] = 0.05
    """Targets are clipped to stay this far from 0 and 1."""
    unconditioned: Rate = 0.2
    """The fraction of training videos whose features are withheld."""
    ema: Rate = 0.0
    """The decay of a moving average of the weights, which then predicts; 0 keeps none."""
    guidance: NonNegativeFloat = 0.1
    sampling_seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    denoiser: Literal["mlp", "dit"] = "mlp"
    depth: PositiveInt = 3
    """The denoiser's number of blocks."""
    bins: PositiveInt = 200
    """Noisy scores are rounded to multiples of 1 / bins."""
    hidden: PositiveInt = 256
    heads: PositiveInt = 8
    dropout: Rate = 0.1
    input_dropout: Rate = 0.5

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.hidden % self.heads or self.hidden % 2:
            raise ValueError("hidden must be even and a multiple of heads")
        if self.guidance and not self.unconditioned:
            raise ValueError("guidance needs unconditioned training videos: set guidance=0")
        return self
