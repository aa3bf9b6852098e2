"""Four small synthetic datasets in the standard layouts, with a signal that can be learned.

A shot's features are a common background vector plus a term that scales with its importance. That
term has a signal direction that all datasets share, and a random component for each shot.
"""

import hashlib
from pathlib import Path

import h5py
import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.video import STEP_FRAMES, Example, Video
from vsbench.datasets import catalog
from vsbench.datasets.hdf5_dataset import FORMAT, write_video
from vsbench.io.atomic import write_atomically
from vsbench.io.cache import get_cache_directory
from vsbench.summary.keyshots import build_shots_from_starts, keyshots

VIDEO_COUNTS = {"summe": 15, "tvsum": 20, "ovp": 8, "youtube": 6}
ANNOTATOR_COUNT = 5
FEATURE_WIDTH = 32
REDUCED_FEATURE_WIDTHS = (8, 16)  # weaker features of the same videos, for the features study
TRAINING_KEYS = ("features", "gtscore", "gtsummary")


def ensure_demo_directory(width: int = FEATURE_WIDTH) -> Path:
    """Return the cache directory of the synthetic datasets, after generating missing files."""
    source_digest = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    directory = get_cache_directory() / f"synthetic-{source_digest}-{width}"
    for index, name in enumerate(VIDEO_COUNTS):
        path = directory / catalog.get_entry(name).files[0]
        if not path.exists():
            with write_atomically(path) as temporary_path, h5py.File(temporary_path, "w") as file:
                _write_dataset(file, name, np.random.default_rng([1, index]), width)
    return directory


def _write_dataset(file: h5py.File, name: str, rng: np.random.Generator, width: int) -> None:
    file.attrs.update(synthetic=True, vsbench_format=FORMAT)
    for number in range(1, VIDEO_COUNTS[name] + 1):
        example = make_synthetic_example(name, f"video_{number}", rng, width)
        write_video(file, example)
        if name in ("ovp", "youtube"):
            for key in set(file[example.video.key]) - set(TRAINING_KEYS):
                del file[example.video.key][key]


def make_synthetic_example(name: str, key: str, rng: np.random.Generator, width: int) -> Example:
    lengths = rng.integers(3, 7, size=rng.integers(12, 18))
    n_steps = int(lengths.sum())
    n_frames = n_steps * STEP_FRAMES - int(rng.integers(STEP_FRAMES))
    importance = rng.permutation(np.linspace(0, 1, len(lengths))) ** 2

    background, signal = np.random.default_rng(0).normal(size=(2, FEATURE_WIDTH))
    content = 1.5 * signal + rng.normal(size=(len(lengths), FEATURE_WIDTH))
    shot_features = (
        background + 0.15 * rng.normal(size=content.shape) + importance[:, None] * content
    )
    step_noise = 0.15 * rng.normal(size=(n_steps, FEATURE_WIDTH))
    features = np.repeat(shot_features, lengths, axis=0) + step_noise
    features = features[:, :width] / np.linalg.norm(features[:, :width], axis=1, keepdims=True)

    shots = build_shots_from_starts(np.cumsum(lengths)[:-1] * STEP_FRAMES, n_frames)
    picks = np.arange(n_steps) * STEP_FRAMES
    stored_features = features.astype(np.float32)
    video = Video(
        name, key, n_frames, picks, shots, lambda: stored_features, f"synthetic {name} {key}"
    )
    shot_scores = importance + 0.15 * rng.normal(size=(ANNOTATOR_COUNT, len(lengths)))
    scores: Array = np.repeat(np.clip(np.round(1 + 4 * shot_scores), 1, 5), lengths, axis=1)
    references = np.stack([keyshots(video, row - 1, convention="pgl-sum") for row in scores])
    gtscore = ((scores.mean(axis=0) - 1) / 4).astype(np.float32)
    user_scores = scores.astype(np.float32) if name == "tvsum" else None
    return Example(
        video, gtscore, keyshots(video, gtscore, convention="dsnet")[picks], references, user_scores
    )


def make_noise_example(n_steps: int, width: int, seed: int = 0) -> Example:
    """Return an example with random features and `gtscore`, and a shot every ten steps."""
    rng = np.random.default_rng([seed, n_steps])
    features = rng.random((n_steps, width), np.float32) + np.float32(1e-3)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    picks, n_frames = np.arange(n_steps) * STEP_FRAMES, n_steps * STEP_FRAMES
    shots = build_shots_from_starts(picks[10::10], n_frames)
    video = Video("noise", f"video_{seed}_{n_steps}", n_frames, picks, shots, lambda: features)
    return Example(video, rng.random(n_steps, np.float32))
