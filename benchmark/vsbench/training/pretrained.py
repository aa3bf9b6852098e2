"""Pretrained weights. A failed download is an error, with no fallback to random weights."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from vsbench.core.errors import InputError
from vsbench.io.text_files import validate_file

PretrainedWeights = Mapping[str, Tensor]
DOWNLOAD_REMEDY = (
    "Connect to the network, or name a copy with --set weights_file=FILE. To train from random "
    "weights, which is another method, use --set pretrained=false."
)


def pretrained_weights(
    name: str, file: Path | None = None, remedy: str = DOWNLOAD_REMEDY
) -> PretrainedWeights:
    """Return the state dict of `name`: `googlenet` from torchvision, or any timm model.

    If `file` is given, read it instead. `remedy` ends the error message of a failed download.
    """
    if file:
        return _read_weights(validate_file(file, limit=None))
    try:
        return _download_weights(name)
    except Exception as error:  # the hubs' clients raise many exception types
        cause = type(error).__name__
        raise InputError(
            f"Cannot download the pretrained weights of {name}: {cause}. {remedy}"
        ) from None


def load_weights_into(module: nn.Module, weights: PretrainedWeights, what: str) -> None:
    """Load `weights` into `module`, ignoring extra ones such as a classifier head.

    Raise InputError, with `what` as the model's name, if a weight is missing or has another shape.
    """
    expected = {
        name: tensor
        for name, tensor in module.state_dict().items()
        if not name.endswith("num_batches_tracked")
    }
    for name, tensor in expected.items():
        if name not in weights or weights[name].shape != tensor.shape:
            raise InputError(f"The weights are not those of {what}: {name} is missing or differs.")
    module.load_state_dict({name: weights[name] for name in expected}, strict=False)


@cache
def _download_weights(name: str) -> PretrainedWeights:
    if name == "googlenet":
        from torchvision.models import GoogLeNet_Weights

        return GoogLeNet_Weights.IMAGENET1K_V1.get_state_dict(weights_only=True)
    import timm

    return timm.create_model(name, pretrained=True).state_dict()


def _read_weights(file: Path) -> PretrainedWeights:
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        return dict(torch.load(file, "cpu", weights_only=True))
    except Exception as error:
        raise InputError(f"{file} holds no plain weights ({type(error).__name__}).") from None
