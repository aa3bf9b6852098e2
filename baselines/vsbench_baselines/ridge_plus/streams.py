"""What `ridge-plus` reads from a video.

A *stream* is a matrix with a row per step: the features, an input such as audio, or the side
values. Each is centred within the video, since only the order of a video's own steps is learned.
Durations are in seconds, so that a model trained at one sampling rate serves another.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from vsbench import Video

FEATURES, SIDE = "features", "side"
ASSUMED_FPS = 30
EDGE_SECONDS = (2, 8, 32)
POSITION_COSINES = 4
CHANGE_SECONDS = 6
MAX_ROWS = 512  # neighbouring steps are so similar that more of one video would add little
CONTENT_SCALE = 0.3  # scales standardized values to the magnitude of the position values


def extract_streams(video: Video) -> dict[str, np.ndarray]:
    streams = {FEATURES: video.features, SIDE: compute_side_values(video)}
    for name, values in sorted(video.inputs.items()):
        if values.ndim == 2:
            streams[f"input:{name}"] = values
    return {name: values - values.mean(axis=0) for name, values in streams.items()}


def compute_subject(video: Video) -> np.ndarray:
    """Concatenate the video's mean features and its per-video inputs, such as a title vector."""
    vectors = [values for _, values in sorted(video.inputs.items()) if values.ndim == 1]
    return np.concatenate(
        [normalize_vectors(vector) for vector in [video.features.mean(axis=0), *vectors]]
    )


def compute_side_values(video: Video) -> np.ndarray:
    """Return each step's position, typicality, rate of change and shot length."""
    seconds, steps = estimate_step_seconds(video), video.n_steps
    position = np.arange(steps) + 0.5
    from_edges = np.column_stack([position, steps - position]) * seconds
    edge_proximity = [np.exp(-from_edges / decay_seconds) for decay_seconds in EDGE_SECONDS]
    cosines = np.cos(np.pi * np.outer(position / steps, np.arange(1, POSITION_COSINES + 1)))

    features = normalize_vectors(video.features)
    typicality = features @ features.mean(axis=0)
    window = 2 * max(round(CHANGE_SECONDS / seconds / 2), 1) + 1
    local_mean = uniform_filter1d(features, window, axis=0, mode="nearest")
    change = np.linalg.norm(features - local_mean, axis=1)
    shot_frames = video.shots[:, 1] - video.shots[:, 0] + 1
    shot_length = np.log(np.maximum(shot_frames, 1))[video.step_shots]
    content = [
        CONTENT_SCALE * standardize_columns(values) for values in (typicality, change, shot_length)
    ]
    return np.column_stack([*edge_proximity, cosines, *content]).astype(np.float32)


def estimate_step_seconds(video: Video) -> float:
    """Estimate the duration of a step, since dataset files seldom hold a frame rate.

    Files whose frames are their steps, such as Mr. HiSum and MoSu, have one step per second.
    """
    if video.n_frames <= video.n_steps:
        return 1.0
    return video.n_frames / video.n_steps / ASSUMED_FPS


def sample_rows(rows: np.ndarray) -> np.ndarray:
    """Return at most MAX_ROWS evenly spaced `rows`."""
    return rows[:: -(-len(rows) // MAX_ROWS)]


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale `vectors` to length 1 along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def standardize_columns(values: np.ndarray) -> np.ndarray:
    """Scale each column to mean 0 and standard deviation 1. A constant column becomes zeros."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / (centred.std(axis=0) + 1e-6)
