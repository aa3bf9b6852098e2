"""Reference rows for chance: the best of many random tries, and the randomization test.

The test is that of Otani et al. (CVPR 2019): random scores per frame, on shots that carry no
information about the video.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.video import Example
from vsbench.scoring.reference_rows import (
    RANDOM_PER_FRAME_ROW,
    ReferenceRow,
    TestSet,
    VideoValues,
    create_video_rng,
    score_random_draws,
    select_f1_metrics,
)
from vsbench.summary.keyshots import build_shots_from_starts, keyshots

UNIFORM_SHOT_FRAMES = 60
MAX_SEGMENTATIONS = 20

Resegmenter = Callable[[Example, np.random.Generator, int], Sequence[Example]]
"""Returns the example with other shots, once for each of about the requested number of draws."""


def build_chance_rows(tries: int) -> list[ReferenceRow]:
    resegmenters: dict[str, Resegmenter] = {
        "random-uniform-shots": _segment_uniformly,
        "random-shuffled-shots": _shuffle_shot_lengths,
    }
    rows = [
        ReferenceRow(f"random-best-of-{tries}", partial(_score_best_try, tries)),
        RANDOM_PER_FRAME_ROW,
    ]
    for stream, (name, resegment) in enumerate(resegmenters.items(), 2):  # 0 and 1 are in use
        score_video = partial(_score_randomized_shots, resegment, stream)
        rows.append(ReferenceRow.from_video_function(name, score_video))
    return rows


def _score_best_try(tries: int, test_set: TestSet) -> list[VideoValues]:
    """Return each video's values in the try with the best mean over its fold, for each metric."""
    evaluator = select_f1_metrics(test_set.evaluator)
    draws = {
        key: score_random_draws(evaluator, example, tries)
        for key, example in test_set.examples.items()
    }
    values: list[VideoValues] = []
    for keys in test_set.test_keys.values():
        best_indices = {
            name: np.mean([draws[key][name] for key in keys], 0).argmax()
            for name in evaluator.metric_names
        }
        for key in keys:
            values.append({name: draws[key][name][index] for name, index in best_indices.items()})
    return values


def _score_randomized_shots(
    resegment: Resegmenter, stream: int, test_set: TestSet, example: Example
) -> VideoValues:
    evaluator = select_f1_metrics(test_set.evaluator)
    rng = create_video_rng(example.video, stream)
    draws = [
        evaluator(resegmented, rng.random(example.video.n_frames, np.float32))
        for resegmented in resegment(example, rng, test_set.draw_count)
    ]
    return {name: float(np.mean([draw[name] for draw in draws])) for name in evaluator.metric_names}


def _segment_uniformly(
    example: Example, rng: np.random.Generator, draw_count: int
) -> list[Example]:
    starts = np.arange(UNIFORM_SHOT_FRAMES, example.video.n_frames, UNIFORM_SHOT_FRAMES)
    return [_replace_shots(example, starts)] * draw_count


def _shuffle_shot_lengths(
    example: Example, rng: np.random.Generator, draw_count: int
) -> list[Example]:
    """Return copies of `example` that have its shot lengths in random orders."""
    lengths = np.diff(np.unique([0, *example.video.shots[:, 0], example.video.n_frames]))
    examples = [
        _replace_shots(example, np.cumsum(rng.permutation(lengths))[:-1])
        for _ in range(min(draw_count, MAX_SEGMENTATIONS))
    ]
    return examples * (draw_count // len(examples))


def _replace_shots(example: Example, starts: Array) -> Example:
    """Return `example` with shots that begin at frame 0 and at `starts`.

    Reference summaries that are knapsack outputs, as on TVSum, are recomputed for the new shots.
    """
    video = replace(example.video, shots=build_shots_from_starts(starts, example.video.n_frames))
    if example.user_scores is None:
        return replace(example, video=video)
    summaries = [keyshots(video, scores) for scores in example.user_scores]
    return replace(example, video=video, user_summary=np.stack(summaries))
