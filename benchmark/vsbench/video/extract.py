"""Extracting features from a video's sampled frames. A thread decodes the next batch meanwhile."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.limits import MAX_IMAGE_SIZE, check_limit
from vsbench.core.progress import ProgressCallback
from vsbench.core.video import Video
from vsbench.io.text_files import compute_file_digest, validate_file
from vsbench.summary.keyshots import build_shots_from_starts
from vsbench.summary.kts import segment
from vsbench.training.cpu_memory import disable_malloc_trimming
from vsbench.training.hardware import resolve_devices, resolve_precision
from vsbench.video.backbones import Backbone, NetworkInputs, load_backbone, resolve_backbone_name
from vsbench.video.decode import (
    FrameSampler,
    Sampling,
    convert_to_upright_rgb,
    create_scaler,
    import_pyav,
)
from vsbench.video.frame_directory import DirectorySampler
from vsbench.video.hf_backbone import HfBackbone
from vsbench.video.hf_models import HF_PREFIX, HfModel

if TYPE_CHECKING:
    from av import VideoFrame

BATCH_SIZES = {"cpu": 8, "cuda": 128}
PROBE_SIZE = 64  # of the blank frame that tests a backbone, in pixels
HISTOGRAM_BINS = 8  # per channel
HISTOGRAM_IMAGE_SIZE = 48  # in pixels


@dataclass(frozen=True)
class Extraction:
    features: Array
    picks: Array
    times: Array
    """In seconds: the start of each frame, followed by the end of the video."""

    @property
    def n_frames(self) -> int:
        return len(self.times) - 1

    @property
    def seconds(self) -> float:
        return float(self.times[-1] - self.times[0])

    def to_video(self, key: str, name: str) -> Video:
        shots = build_shots_from_starts(self.picks[segment(self.features)], self.n_frames)
        return Video("", key, self.n_frames, self.picks, shots, lambda: self.features, name)


class FeatureExtractor:
    """Extracts features with a backbone, which is loaded on first use."""

    def __init__(
        self,
        backbone: str,
        weights: Path | None,
        device: str,
        precision: str,
        image_size: int | None = None,
    ) -> None:
        check_limit(image_size or 0, MAX_IMAGE_SIZE, "pixels", "--image-size")
        self.hf_model = HfModel.parse(backbone) if backbone.startswith(HF_PREFIX) else None
        if self.hf_model and weights:
            raise InputError(
                f"--backbone-weights does not apply to {backbone}. For a copy of a Hugging Face "
                "model, pass --backbone hf:DIRECTORY."
            )
        self.name = self.hf_model.name if self.hf_model else resolve_backbone_name(backbone)
        self.weights, self.image_size = weights, image_size
        self.device = torch.device(resolve_devices(device)[0])
        self.precision = resolve_precision(precision, str(self.device))

    @cached_property
    def description(self) -> dict[str, object]:
        """The extraction settings that a built dataset records. A default size is omitted."""
        weights = (
            compute_file_digest(validate_file(self.weights, limit=None)) if self.weights else None
        )
        settings: dict[str, object] = {
            "backbone": self.name,
            "weights": weights,
            "precision": self.precision,
        }
        if self.hf_model:
            settings |= self.hf_model.description
        if self.image_size and self.image_size != self.backbone.default_image_size:
            settings["image_size"] = self.image_size
        return settings

    @cached_property
    def backbone(self) -> Backbone:
        disable_malloc_trimming()
        backbone = (
            HfBackbone(self.hf_model, self.image_size)
            if self.hf_model
            else load_backbone(self.name, self.weights, self.image_size)
        )
        backbone.network.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return backbone

    @cached_property
    def width(self) -> int:
        """The feature width. Raises InputError if the backbone cannot embed an image."""
        backbone, pixels = self.backbone, np.zeros((PROBE_SIZE, PROBE_SIZE, 3), np.uint8)
        frame = import_pyav().VideoFrame.from_ndarray(pixels, "rgb24")
        try:
            return self._embed(backbone.preprocess(frame, create_scaler())).shape[1]
        except Exception as error:  # each architecture rejects an input in its own way
            size = f" at --image-size {self.image_size}" if self.image_size else ""
            raise InputError(
                f"{self.name} cannot embed an image{size}: {get_first_line(error)}"
            ) from None

    def extract(
        self, path: Path, sampling: Sampling, report_progress: ProgressCallback
    ) -> Extraction:
        sampler_class = DirectorySampler if path.is_dir() else FrameSampler
        sampler, batch_features = sampler_class(path, sampling), []
        batches = self._iter_batches(sampler.iter_sampled_frames(report_progress), self.backbone)
        with ThreadPoolExecutor(1) as decoder:
            next_batch = decoder.submit(next, batches, None)
            while (batch := next_batch.result()) is not None:
                next_batch = decoder.submit(next, batches, None)
                batch_features.append(self._embed(batch))
        features = (
            np.concatenate(batch_features) if batch_features else np.zeros((0, 0), np.float32)
        )
        return Extraction(features, np.array(sampler.picks), np.array(sampler.times))

    def _iter_batches(
        self, frames: Iterator[VideoFrame], backbone: Backbone
    ) -> Iterator[NetworkInputs]:
        scaler = create_scaler()
        images = (backbone.preprocess(frame, scaler) for frame in frames)
        for batch in batched(images, BATCH_SIZES[self.device.type]):
            yield {name: torch.cat([image[name] for image in batch]) for name in batch[0]}

    @torch.inference_mode()
    def _embed(self, inputs: NetworkInputs) -> Array:
        """Return an L2-normalized feature vector for each image of `inputs`."""
        inputs = {name: tensor.to(self.device) for name, tensor in inputs.items()}
        with torch.autocast(self.device.type, torch.bfloat16, self.precision == "bf16"):
            features = self.backbone.embed(inputs)
        return torch.nn.functional.normalize(features.float().flatten(1)).cpu().numpy()


def extract_colour_histograms(
    path: Path, sampling: Sampling, report_progress: ProgressCallback
) -> Extraction:
    """Extract colour histograms as features. They need no backbone, and suffice to find shots."""
    sampler, scaler, histograms = FrameSampler(path, sampling), create_scaler(), []
    for frame in sampler.iter_sampled_frames(report_progress):
        pixels = convert_to_upright_rgb(
            frame, HISTOGRAM_IMAGE_SIZE, HISTOGRAM_IMAGE_SIZE, scaler
        ).reshape(-1, 3)
        counts, _ = np.histogramdd(pixels, HISTOGRAM_BINS, [(0, 256)] * 3)
        histograms.append(np.sqrt(counts.ravel() / len(pixels), dtype=np.float32))
    return Extraction(np.stack(histograms), np.array(sampler.picks), np.array(sampler.times))
