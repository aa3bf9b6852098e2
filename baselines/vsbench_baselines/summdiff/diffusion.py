"""The diffusion process of SummDiff, and its random draws.

Scores diffuse as *latents*: their logits divided by a temperature. A *time* is a step of the
diffusion, from 0 (clean) to 999 (noise).
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from vsbench import Video

TIMES = 1000
SAMPLING_TIMES = np.linspace(TIMES - 1, 0, 11).astype(int)[:-1].tolist()
TEMPERATURE = 2
MIN_SCORE = 1e-3  # keeps the latents of 0 and 1 finite


def _build_cosine_schedule() -> np.ndarray:
    """Return the signal's fraction of a latent's variance at each time."""
    curve = np.cos((np.linspace(0, 1, TIMES + 1) + 0.008) / 1.008 * np.pi / 2) ** 2
    return np.cumprod(np.maximum(curve[1:] / curve[:-1], 1e-3))


SIGNAL = _build_cosine_schedule()


def to_latents(scores: Tensor) -> Tensor:
    odds = scores.clamp(MIN_SCORE, 1) / (1 - scores).clamp(MIN_SCORE, 1)
    return odds.log() / TEMPERATURE


def to_scores(latents: Tensor) -> Tensor:
    return (TEMPERATURE * latents).sigmoid()


@dataclass(frozen=True)
class Corruption:
    """The random draws that corrupt a batch in one update. Each array has a row per video."""

    times: np.ndarray
    noise: np.ndarray
    withheld: np.ndarray
    """Whether the video's features are withheld."""

    @classmethod
    def draw(cls, videos: Sequence[Video], unconditioned: float) -> "Corruption":
        """Draw from the seed of the epoch and each video's id.

        A video's draws thus depend neither on the device nor on how a batch is split into passes.
        """
        times, withheld = np.zeros(len(videos), np.int64), np.zeros(len(videos), bool)
        noise = np.zeros((len(videos), max(video.n_steps for video in videos)), np.float32)
        for row, video in enumerate(videos):
            generator = np.random.default_rng([torch.initial_seed(), zlib.crc32(video.id.encode())])
            times[row], withheld[row] = (
                generator.integers(TIMES),
                generator.random() < unconditioned,
            )
            noise[row, : video.n_steps] = generator.standard_normal(video.n_steps)
        return cls(times, noise, withheld)

    def apply(self, latents: Tensor) -> Tensor:
        signal = SIGNAL[self.times, None]
        noise = latents.new_tensor(np.sqrt(1 - signal) * self.noise)
        return latents.new_tensor(np.sqrt(signal)) * latents + noise


def draw_sampling_noise(seed: int, steps: int) -> np.ndarray:
    """Return a row per sampling time. `RandomState` is stable across NumPy versions."""
    generator = np.random.RandomState([seed, steps])
    return generator.standard_normal((len(SAMPLING_TIMES), steps)).astype(np.float32)


def sample_latents(denoise: Callable[[Tensor, int], Tensor], noise: Tensor) -> Tensor:
    """Run DDIM with η = 1, down to the noisy latents of the last sampling time.

    `denoise` estimates the clean latents from noisy ones and their time.
    """
    latents = noise[0]
    for (time, next_time), new_noise in zip(pairwise(SAMPLING_TIMES), noise[1:], strict=True):
        signal, next_signal = float(SIGNAL[time]), float(SIGNAL[next_time])
        clean = denoise(latents, time)
        implied_noise = (latents - signal**0.5 * clean) / (1 - signal) ** 0.5
        new_variance = (1 - signal / next_signal) * (1 - next_signal) / (1 - signal)
        kept_variance = 1 - next_signal - new_variance
        latents = (
            next_signal**0.5 * clean
            + kept_variance**0.5 * implied_noise
            + new_variance**0.5 * new_noise
        )
    return latents
