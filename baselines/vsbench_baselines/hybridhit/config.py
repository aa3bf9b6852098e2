"""HybridHiT-UNet's settings. The defaults are the paper's."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from vsbench_baselines.hybridhit.unet import GROUPS
from vsbench_baselines.layers.common import Proportion, Rate
from vsbench_baselines.pretrained_method import PretrainedMethod


class HybridHitConfig(PretrainedMethod.Config):
    epochs: PositiveInt = 300
    lr: PositiveFloat = 1.66e-4
    weight_decay: NonNegativeFloat = 8.376e-4
    patience: NonNegativeInt = 60
    """At these rates the loss stays near a constant's for about 40 epochs on TVSum."""
    gamma: NonNegativeFloat = 2.0
    target_budget: Proportion = 0.2
    vit: bool = True
    vit_depth: Annotated[int, Field(ge=1, le=12)] = 12
    backbone: Literal["unet", "ga"] = "unet"
    unet_depth: Annotated[int, Field(ge=2, le=6)] = 3
    unet_channels: PositiveInt = 128
    unet_dropout: Rate = 0.4
    unet_attention: bool = True
    unet_heads: PositiveInt = 2
    fusion: bool = False
    ga_heads: PositiveInt = 8
    head: Literal["hier", "mlp"] = "hier"
    head_heads: PositiveInt = 4
    shot_layers: PositiveInt = 1
    frame_layers: PositiveInt = 2
    head_ff: PositiveInt = 1024
    head_dropout: Rate = 0.4
    shrink: Annotated[int, Field(ge=1, le=16)] = 1
    """Divides every width."""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.vit and self.pretrained and self.shrink != 1:
            raise ValueError(
                "a ViT with shrink > 1 has no pretrained weights: set pretrained=false"
            )
        if self.unet_channels % (multiple := 2 * GROUPS * self.shrink):
            raise ValueError(f"unet_channels must be a multiple of {multiple}")
        return self
