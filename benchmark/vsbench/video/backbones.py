"""The image networks that turn a frame into features."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list, get_first_line
from vsbench.core.progress import log
from vsbench.training.pretrained import load_weights_into, pretrained_weights
from vsbench.video.decode import convert_to_upright_rgb, get_upright_size

if TYPE_CHECKING:
    from av import VideoFrame
    from av.video.reformatter import VideoReformatter

GOOGLENET = "googlenet"
TIMM_NAMES = {
    "inceptionv3": "inception_v3.tv_in1k",
    "xception": "legacy_xception.tf_in1k",
    "efficientnet-b0": "efficientnet_b0.ra_in1k",
    "resnet50": "resnet50.a1_in1k",
    "nasnet": "nasnetalarge.tf_in1k",
    "mobilenet": "mobilenetv2_100.ra_in1k",
}
DEFAULT_IMAGE_SIZE = 224
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
GOOGLENET_CROP_FRACTION = 224 / 256

NetworkInputs = dict[str, Tensor]
"""The arguments of a network, by name. The first axis of each is the batch."""


class Backbone(ABC):
    network: nn.Module
    default_image_size: int
    """The side of the network's input in pixels, without `--image-size`."""

    @abstractmethod
    def preprocess(self, frame: VideoFrame, scaler: VideoReformatter) -> NetworkInputs:
        """Return `frame` as a batch of one image, on the CPU."""

    @abstractmethod
    def embed(self, inputs: NetworkInputs) -> Tensor:
        """Return the features of a batch that is on the network's device."""


@dataclass
class SquareInputBackbone(Backbone):
    """A timm or torchvision network. FFmpeg resizes the frames, and the device normalizes them."""

    network: nn.Module
    mean: tuple[float, ...]
    std: tuple[float, ...]
    default_image_size: int
    image_size: int
    crop_fraction: float | None = None
    """The fraction of the short side that a centre crop keeps. None resizes the whole frame."""

    def preprocess(self, frame: VideoFrame, scaler: VideoReformatter) -> NetworkInputs:
        width = height = image_size = self.image_size
        if self.crop_fraction:
            size, short_side = get_upright_size(frame), round(image_size / self.crop_fraction)
            width, height = (length * short_side // min(size) for length in size)
        top, left = round((height - image_size) / 2), round((width - image_size) / 2)
        resized = convert_to_upright_rgb(frame, width, height, scaler)
        cropped = resized[None, top : top + image_size, left : left + image_size]
        return {"pixels": torch.from_numpy(cropped.copy())}

    def embed(self, inputs: NetworkInputs) -> Tensor:
        pixels = inputs["pixels"]
        mean, std = (
            255 * torch.tensor(channels, device=pixels.device) for channels in (self.mean, self.std)
        )
        return self.network(((pixels - mean) / std).permute(0, 3, 1, 2))


def resolve_backbone_name(name: str) -> str:
    """Return the canonical name of the backbone `name`: its alias, or else its full timm name."""
    for alias in (GOOGLENET, *TIMM_NAMES):
        if _normalize_name(name) == _normalize_name(alias):
            return alias
    import timm

    if not timm.is_model(name):
        aliases = format_list([GOOGLENET, *TIMM_NAMES])
        raise InputError(
            f"Unknown backbone {name!r}. Choose from {aliases}, name a timm model, or write "
            "hf:ORG/MODEL for a Hugging Face model."
        )
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise InputError(f"Unknown backbone {name!r}: {get_first_line(error)}") from None
    timm_name = f"{config.architecture}.{config.tag}" if config and config.tag else name
    return next(
        (alias for alias, aliased_name in TIMM_NAMES.items() if aliased_name == timm_name),
        timm_name,
    )


def load_backbone(name: str, weights_path: Path | None, image_size: int | None) -> Backbone:
    if name == "nasnet":
        log.warning(
            "timm has only the large NASNet, not the mobile one that SAVS-Net's paper uses."
        )
    timm_name = TIMM_NAMES.get(name, name)
    weights = pretrained_weights(
        timm_name, weights_path, "Connect to the network, or use --backbone-weights FILE."
    )
    backbone = _create_googlenet() if name == GOOGLENET else _create_timm_backbone(timm_name)
    load_weights_into(backbone.network, weights, name)
    if image_size and image_size != backbone.image_size:
        backbone.image_size = image_size
        if hasattr(backbone.network, "set_input_size"):  # resamples the position embeddings
            backbone.network.set_input_size((image_size, image_size))  # type: ignore[operator]
    return backbone


def _create_timm_backbone(name: str) -> SquareInputBackbone:
    import timm

    network = timm.create_model(name, num_classes=0)
    config = vars(network)["pretrained_cfg"]
    image_size = config["input_size"][-1] if config.get("fixed_input_size") else DEFAULT_IMAGE_SIZE
    return SquareInputBackbone(network, config["mean"], config["std"], image_size, image_size)


def _create_googlenet() -> SquareInputBackbone:
    """Return GoogLeNet up to pool5, with DSNet's preprocessing for the standard files' models."""
    from torchvision.models import GoogLeNet

    network = GoogLeNet(aux_logits=False, init_weights=False)
    network.fc = nn.Identity()
    size = DEFAULT_IMAGE_SIZE
    return SquareInputBackbone(
        network, IMAGENET_MEAN, IMAGENET_STD, size, size, GOOGLENET_CROP_FRACTION
    )


def _normalize_name(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
