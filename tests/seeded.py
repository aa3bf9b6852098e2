"""Weights and videos that depend on nothing but their names and sizes.

`fixtures/authors.json` holds what each method's authors' code outputs for them, so any change here
invalidates that file. NumPy guarantees that `RandomState` draws the same numbers in every version.
"""

import zlib

import numpy as np
import torch

import vsbench

STEP_FRAMES = 15
FEATURE_SCALE = 0.5  # large enough that attention is far from uniform


def draw_uniform(name, *shape):
    """Draw uniform values with mean 0 and variance 1."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    return random.uniform(-(3**0.5), 3**0.5, shape).astype(np.float32)


def seed_weights(network):
    """Randomize every weight, including those initialised to 0 or 1, so that all affect outputs."""
    for name, tensor in network.state_dict().items():
        if not tensor.is_floating_point():
            continue
        values = draw_uniform(name, *tensor.shape)
        if tensor.ndim > 1:
            values *= (1.5 / tensor[0].numel()) ** 0.5
        elif name.endswith(("weight", "running_var")):
            values = 1 + 0.2 * values
        else:
            values *= 0.1
        tensor.copy_(torch.from_numpy(values))


def make_seeded_stream(name, steps, width):
    """Return runs of five similar steps."""
    scenes = draw_uniform(f"{name} scenes {steps}", steps, width)[np.arange(steps) // 5]
    return FEATURE_SCALE * (scenes + 0.5 * draw_uniform(f"{name} {steps}", steps, width))


def make_seeded_example(steps, width=1024, inputs=()):
    """Return an example with shots of 3 to 9 steps. Each of `inputs` is as wide as the features."""
    features = make_seeded_stream("features", steps, width)
    starts = np.cumsum([0, *(3 + 5 * np.arange(steps) % 7)])
    starts = starts[starts < steps] * STEP_FRAMES
    n_frames = steps * STEP_FRAMES
    video = vsbench.Video(
        "seeded",
        f"video_{steps}",
        n_frames,
        picks=np.arange(steps) * STEP_FRAMES,
        shots=np.column_stack([starts, np.append(starts[1:], n_frames) - 1]),
        read_features=lambda: features,
        inputs={name: make_seeded_stream(name, steps, width) for name in inputs},
    )
    return vsbench.Example(video, 0.5 + 0.28 * draw_uniform(f"gtscore {steps}", steps))


def make_seeded_transcript(steps, width, sentence_steps):
    """Return a timed vector for every `sentence_steps` steps, which is how A2Summ aligns text."""
    starts = np.arange(0, steps, sentence_steps)
    step_ranges = np.column_stack([starts, np.minimum(starts + sentence_steps, steps) - 1])
    vectors = make_seeded_stream("sentences", len(starts), width)
    return vsbench.TimedInput(vectors, np.add(step_ranges, [0, 1]) / 2, step_ranges, steps)


def make_seeded_episodes(steps):
    """Return episodes × steps of 0 and 1, from few picks to nearly all."""
    thresholds = np.array([1.4, 0.8, 0.0, -1.4])[:, None]
    return (draw_uniform("episodes", len(thresholds), steps) > thresholds).astype(np.float32)


def make_seeded_noise(steps):
    """Return a substitute for the Gaussian noise of one training step of a diffusion model."""
    return draw_uniform("noise", 1, steps)
