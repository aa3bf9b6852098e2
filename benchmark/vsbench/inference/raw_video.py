"""Reading a raw video with the backbone and the sampling that a deployment was trained with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.progress import track_progress
from vsbench.core.video import STEP_FRAMES, Video
from vsbench.datasets.dataset import format_backbone_reference
from vsbench.inference.deployment import Deployment
from vsbench.options.video_commands import SummarizeOptions
from vsbench.store.weights import Provenance
from vsbench.summary.keyshots import build_shots_from_starts
from vsbench.video.decode import Sampling, open_video
from vsbench.video.extract import FeatureExtractor, extract_colour_histograms

STANDARD_FPS = 30  # the frame rate of most videos in the standard datasets


@dataclass(frozen=True)
class RawVideo:
    video: Video
    """With the file's own frame indices."""
    times: Array
    """In seconds: the start of each frame, followed by the end of the video."""
    method_input: Video
    """The same steps, with the frame indices that the method expects."""


def read_raw_video(path: Path, deployment: Deployment) -> RawVideo:
    provenance, options = deployment.provenance, deployment.options
    needs_features = deployment.method.traits.needs_features
    if provenance.synthetic:
        raise InputError(
            "These weights were trained on synthetic data, and cannot score a real video."
        )
    extractor = _create_extractor(provenance, options) if needs_features else None
    extract = extractor.extract if extractor else extract_colour_histograms
    sampling = _resolve_sampling(provenance, options.every, options.rate)
    with track_progress("Extracting", 1) as update_progress:
        extraction = extract(path, sampling, update_progress)
    video = replace(
        extraction.to_video("video_1", path.stem),
        title=options.title or _read_title(path),
        path=path.absolute(),
        backbone=format_backbone_reference(extractor.description if extractor else {}),
    )
    if not needs_features:
        video = replace(video, read_features=None)
    if sampling.rate and _is_trained_on_standard_sampling(deployment):
        return RawVideo(video, extraction.times, _convert_to_standard_fps(video, extraction.times))
    return RawVideo(video, extraction.times, video)


def _read_title(path: Path) -> str:
    with open_video(path) as container:
        tags = {name.lower(): text.strip() for name, text in container.metadata.items()}
    title = tags.get("title") or path.stem.replace("_", " ")
    return title.encode(errors="ignore").decode()  # a tokenizer rejects bytes that are not UTF-8


def _is_trained_on_standard_sampling(deployment: Deployment) -> bool:
    """Return whether the method was trained on features of every 15th frame, and no video file."""
    settings = deployment.provenance.extractor or {}
    dataset_files = deployment.training.dataset_files if deployment.training else ()
    return (
        deployment.weights_path is not None
        and deployment.method.traits.needs_features
        and "rate" not in settings
        and settings.get("every", STEP_FRAMES) == STEP_FRAMES
        and not any(files.videos for files in dataset_files)
    )


def _convert_to_standard_fps(video: Video, times: Array) -> Video:
    """Return `video` with its frames renumbered to `STANDARD_FPS`: methods measure time in frames.

    The new indices do not match the file, so the result has no `path`.
    """
    frames = np.round((times[np.append(video.picks, video.n_frames)] - times[0]) * STANDARD_FPS)
    steps = np.arange(len(frames))
    edges = np.maximum.accumulate(frames.astype(np.int64) - steps) + steps  # strictly increasing
    shots = build_shots_from_starts(
        edges[np.searchsorted(video.picks, video.shots[1:, 0])], edges[-1]
    )
    return replace(video, n_frames=int(edges[-1]), picks=edges[:-1], shots=shots, path=None)


def _create_extractor(provenance: Provenance, options: SummarizeOptions) -> FeatureExtractor:
    backbone = options.backbone
    settings = provenance.extractor or {}
    if provenance.width and not settings and not backbone:
        raise InputError(
            f"{provenance.features} does not record the backbone of its features (width "
            f"{provenance.width}). Pass it with --backbone, such as inceptionv3 or googlenet."
        )
    name = backbone or str(settings.get("backbone", "googlenet"))
    if name == settings.get("backbone") and settings.get("revision"):
        name = f"{name}@{settings['revision']}"
    image_size = options.image_size or settings.get("image_size")
    extractor = FeatureExtractor(
        name, options.backbone_weights, options.device, options.precision, image_size
    )
    if settings:
        _require_same_extractor(extractor, settings)
    width = extractor.width
    if provenance.width not in (None, width):
        raise InputError(
            f"{extractor.name} gives {width} features; "
            f"the weights were trained on {provenance.width}."
        )
    return extractor


def _require_same_extractor(extractor: FeatureExtractor, settings: Mapping[str, Any]) -> None:
    """Raise InputError unless `extractor` has the `settings` of the training features."""
    name = extractor.name
    # A model's directory is identified by its digest, so it may have moved.
    is_directory = extractor.hf_model is not None and extractor.hf_model.is_local
    if name != settings["backbone"] and not (is_directory and settings.get("weights")):
        raise InputError(
            f"The weights were trained on features of {settings['backbone']}, not of {name}."
        )
    actual = extractor.description
    if actual.get("image_size") != settings.get("image_size"):
        expected_size = settings.get("image_size") or extractor.backbone.default_image_size
        raise InputError(
            f"The weights were trained on images of {expected_size} pixels, not of "
            f"{extractor.image_size}. Omit --image-size."
        )
    if all(actual.get(key) == settings[key] for key in ("weights", "revision") if key in settings):
        return
    if "revision" in settings:
        remedy = f"Omit --backbone: the dataset was built with revision {settings['revision']}."
    elif is_directory:
        remedy = "Pass the model that the dataset was built with as --backbone hf:DIRECTORY."
    elif settings["weights"]:
        remedy = "Pass the file that the dataset was built with as --backbone-weights."
    else:
        remedy = "Omit --backbone-weights: the dataset was built with the published weights."
    raise InputError(f"The training features came from other weights of {name}. {remedy}")


def _resolve_sampling(provenance: Provenance, every: int | None, rate: float | None) -> Sampling:
    """Return the sampling that `every` or `rate` asks for, or else the one used in training.

    The standard sampling is converted to a rate, so that it suits any frame rate.
    """
    if every is not None or rate is not None:
        return Sampling(every, rate)
    settings = provenance.extractor or {}
    if "fps" in settings and "every" in settings:  # the images may have been a sample of the frames
        return Sampling(rate=settings["fps"] / settings["every"])
    if settings.get("every", STEP_FRAMES) != STEP_FRAMES:
        return Sampling(settings["every"])
    return Sampling(rate=settings.get("rate", STANDARD_FPS / STEP_FRAMES))
