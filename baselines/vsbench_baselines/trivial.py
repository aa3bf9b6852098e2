"""Trivial baselines that do not read the video's features."""

import zlib

import numpy as np

from vsbench import Method, Video


class Random(Method):
    paper = "Otani et al., CVPR 2019"
    fidelity = "One uniform draw per step."
    needs_features = False
    learns = False
    fine_tunes = False

    def predict(self, video: Video) -> np.ndarray:
        seed = [self.runtime.seed, zlib.crc32(video.id.encode())]
        return np.random.default_rng(seed).random(video.n_steps, np.float32)


class Constant(Method):
    fidelity = "0.5 everywhere, so the knapsack takes as many shots as fit."
    needs_features = False
    learns = False
    fine_tunes = False

    def predict(self, video: Video) -> np.ndarray:
        return np.full(video.n_steps, 0.5, np.float32)
