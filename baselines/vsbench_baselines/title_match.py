"""A zero-shot baseline: the cosine between each step and the video's title."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

import vsbench
from vsbench import InputError, Method, TimedInput, Video

CAPTIONS = "captions"
SENTENCE_MODEL = "hf:sentence-transformers/all-MiniLM-L6-v2"
WORD_OVERLAP = "word-overlap"


class TitleMatch(Method):
    fidelity = (
        "Ours. Zero-shot: the cosine of each caption, or joint-space feature, with the title."
    )
    feature_substitute = CAPTIONS
    stochastic = False
    learns = False
    fine_tunes = False
    demo = {"model": WORD_OVERLAP}

    class Config(Method.Config):
        model: str | None = None
        """`hf:ORG/MODEL` or `word-overlap`. Default: MiniLM for captions, else the backbone."""

    def predict(self, video: Video) -> np.ndarray:
        if not video.title.strip():
            raise InputError(f"{video.id} has no title. Add one with `data build --titles FILE`.")
        steps = video.inputs[CAPTIONS] if CAPTIONS in video.inputs else video.features
        if isinstance(steps, TimedInput):
            steps = steps.resample_to_steps()
        if isinstance(steps, str) or (isinstance(steps, np.ndarray) and steps.ndim == 1):
            raise InputError(f"{video.id} has a single caption. title-match needs one per step.")
        if isinstance(steps, np.ndarray):
            cosines = self._compare_vectors(video, steps)
        else:
            cosines = self._compare_captions(video.title, steps)
        return np.clip((1 + cosines) / 2, 0, 1)

    def _compare_captions(self, title: str, captions: Sequence[str]) -> np.ndarray:
        if self.config.model == WORD_OVERLAP:
            return np.array([compute_word_overlap(title, caption) for caption in captions])
        vectors = load_encoder(self.config.model or SENTENCE_MODEL).embed([title, *captions])
        has_caption = [bool(caption.strip()) for caption in captions]
        return compute_cosines(vectors[1:], vectors[0]) * has_caption

    def _compare_vectors(self, video: Video, vectors: np.ndarray) -> np.ndarray:
        """Return the cosines of `vectors`, which are the features or embedded captions."""
        backbone = "" if CAPTIONS in video.inputs else video.backbone
        model = self.config.model or backbone
        if not model.startswith("hf:") or (backbone and not load_encoder(model).has_joint_space):
            raise InputError(
                "title-match cannot compare these vectors with text. Add captions "
                "with --dataset NAME=FILE,captions=FILE.json, or use a CLIP or SigLIP --backbone. "
                "For vectors that you extracted, name their model with --set model=hf:ORG/MODEL."
            )
        if backbone and model != backbone:
            raise InputError(f"The features are from {backbone}. Omit --set model.")
        [title_vector] = load_encoder(model).embed([video.title])
        if vectors.shape[1] != len(title_vector):
            raise InputError(
                f"{model} gives {len(title_vector)} values, but the vectors have "
                f"{vectors.shape[1]}. They are from another model."
            )
        return compute_cosines(vectors, title_vector)


@cache
def load_encoder(name: str) -> "vsbench.TextEncoder":
    return vsbench.TextEncoder(name)


def compute_cosines(rows: np.ndarray, unit_vector: np.ndarray) -> np.ndarray:
    """Return each row's cosine with `unit_vector`, or 0 for a row of zeros.

    A matrix product rounds equal rows differently by position, which would break their ties.
    """
    return (rows * unit_vector).sum(axis=1) / np.maximum(np.linalg.norm(rows, axis=1), 1e-12)


def compute_word_overlap(first: str, second: str) -> float:
    """Return the cosine between the sets of words in two strings."""
    words, other_words = (set(re.findall(r"\w+", text.casefold())) for text in (first, second))
    return len(words & other_words) / max(len(words) * len(other_words), 1) ** 0.5
