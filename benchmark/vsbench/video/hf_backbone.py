"""A Hugging Face image model as a backbone, with the preprocessing of its own image processor."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.video.backbones import DEFAULT_IMAGE_SIZE, Backbone, NetworkInputs
from vsbench.video.decode import convert_to_upright_rgb, get_upright_size
from vsbench.video.hf_models import HfModel

if TYPE_CHECKING:
    from av import VideoFrame
    from av.video.reformatter import VideoReformatter


class HfBackbone(Backbone):
    network: Any

    def __init__(self, model: HfModel, image_size: int | None) -> None:
        self._processor = model.load("AutoImageProcessor")
        self.network, self._has_random_pooler = model.load_network()
        if hasattr(self.network.config, "mask_ratio"):  # MAE drops random patches, even in eval
            self.network.config.mask_ratio = 0.0
        is_joint = model.has_joint_space
        self._forward = self.network.get_image_features if is_joint else self.network.forward
        self._forward_options: dict[str, bool] = {}
        self.default_image_size = self._measure_image_size()
        if image_size and image_size != self.default_image_size:
            self._set_image_size(image_size, model.name)

    def preprocess(self, frame: VideoFrame, scaler: VideoReformatter) -> NetworkInputs:
        return self._process_image(convert_to_upright_rgb(frame, *get_upright_size(frame), scaler))

    def embed(self, inputs: NetworkInputs) -> Tensor:
        output = self._forward(**inputs, **self._forward_options)
        if self._has_random_pooler:
            return output.last_hidden_state[:, 0]  # the class token
        if output.get("pooler_output") is not None:
            return output.pooler_output
        hidden_state = output.last_hidden_state  # by token, or a feature map
        return hidden_state.mean((2, 3) if hidden_state.ndim == 4 else 1)

    def _process_image(self, pixels: Array) -> NetworkInputs:
        images = [np.ascontiguousarray(pixels)]
        return dict(self._processor(images, return_tensors="pt", input_data_format="channels_last"))

    def _measure_image_size(self) -> int:
        """Return the side of the image that the processor makes of a square one."""
        pixels = np.zeros((DEFAULT_IMAGE_SIZE, DEFAULT_IMAGE_SIZE, 3), np.uint8)
        return self._process_image(pixels)["pixel_values"].shape[-1]

    def _set_image_size(self, image_size: int, name: str) -> None:
        """Scale the resize and the crop alike, so that the image shows the same region."""
        scale = image_size / self.default_image_size
        for attribute in ("size", "crop_size"):
            if size := getattr(self._processor, attribute, None):
                lengths = {side: round(length * scale) for side, length in dict(size).items()}
                setattr(self._processor, attribute, type(size)(**lengths))
        if self._measure_image_size() != image_size:
            raise InputError(f"{name} does not support --image-size {image_size}. Omit it.")
        if "interpolate_pos_encoding" in inspect.signature(self._forward).parameters:
            self._forward_options = {"interpolate_pos_encoding": True}
