"""Synthetic inputs and titles, so that any method can be checked and profiled without data."""

import zlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.method import InputShape, Method
from vsbench.core.named_inputs import InputValue, TimedInput
from vsbench.core.video import Example

EXTRA_INPUTS = ("audio", "text")
"""The inputs that are generated for a method that takes any inputs."""
STRING_SHAPES = {
    "captions": InputShape(per_step=True, strings=True),
    "subtitles": InputShape(timed=True, strings=True),
    "transcript": InputShape(timed=True, strings=True),
}
"""The default shapes of the inputs whose names imply strings."""
CAPTION = "a quiet road where one rider jumps over the finish line and crowds cheer"
MIN_CAPTION_WORDS = 3
SPAN_STEPS, SPAN_STRIDE = 3, 4  # the steps in each timed item, and from one item to the next
STEP_SECONDS = 0.5


def get_synthetic_shapes(
    method: type[Method], width: int, include_extra_inputs: bool = False
) -> dict[str, InputShape]:
    """Return the shapes of `method.inputs`, and of EXTRA_INPUTS if `include_extra_inputs`."""
    names = {*method.inputs, *EXTRA_INPUTS} if include_extra_inputs else set(method.inputs)
    names.update(filter(None, [method.feature_substitute]))
    shapes = {"text": InputShape(width), **STRING_SHAPES, **method.usual_shapes}
    return {name: shapes.get(name, InputShape(width, per_step=True)) for name in sorted(names)}


def add_synthetic_inputs(example: Example, shapes: Mapping[str, InputShape]) -> Example:
    """Return a copy of `example` with a title, and with exactly the inputs in `shapes`."""
    video = example.video
    inputs = {name: _generate_input(example, name, shape) for name, shape in shapes.items()}
    title = video.title or f"A synthetic video called {video.key}"
    return replace(example, video=replace(video, inputs=inputs, title=title))


def _generate_input(example: Example, name: str, shape: InputShape) -> InputValue:
    """Return items that depend on the importance of their steps, so that they are learnable."""
    n_steps = example.video.n_steps
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    rows = (
        _generate_captions(example, rng)
        if shape.strings
        else _generate_vectors(example, shape.width, rng)
    )
    if shape.timed:
        starts = np.arange(0, n_steps, SPAN_STRIDE)
        step_ranges = np.column_stack([starts, np.minimum(starts + SPAN_STEPS, n_steps) - 1])
        spans = np.add(step_ranges, [0, 1]) * STEP_SECONDS
        return TimedInput(rows[::SPAN_STRIDE], spans, step_ranges, n_steps)
    if shape.per_step:
        return rows
    return rows[0] if isinstance(rows, tuple) else rows.mean(axis=0)


def _generate_vectors(example: Example, width: int, rng: np.random.Generator) -> Array:
    """Return a random projection of each step's features, scaled by its importance."""
    features = example.video.features
    projection = rng.standard_normal((features.shape[1], width), np.float32)
    rows = features @ projection * (0.5 + example.importance[:, None]) / width**0.5
    return rows.astype(np.float32)


def _generate_captions(example: Example, rng: np.random.Generator) -> tuple[str, ...]:
    """Return a prefix of CAPTION for each step, which tends to be longer for an important one."""
    words = CAPTION.split()
    fractions = np.clip(rng.normal(example.importance, 0.15), 0, 1)
    word_counts = MIN_CAPTION_WORDS + np.round(fractions * (len(words) - MIN_CAPTION_WORDS))
    return tuple(" ".join(words[: int(count)]) for count in word_counts)
