"""Differences between runs on subsets of the videos, tested as one family."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from math import nan

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.scores import SCORE_TOLERANCE, RunScores
from vsbench.statistics.hypothesis_tests import HypothesisTestResult
from vsbench.statistics.means import compute_averages
from vsbench.statistics.significance import (
    DEFAULT_TEST,
    adjust_p_values,
    is_significant,
    pair_video_scores,
    run_hypothesis_test,
)


@dataclass(frozen=True)
class Difference:
    """The first run minus the second. With one video there is no test, so its values are NaN."""

    first_scores: Array
    second_scores: Array
    """Each run's score for each video, averaged over seeds and over the folds that test it."""
    outcome: HypothesisTestResult
    p_holm: float = nan

    @property
    def by_video(self) -> Array:
        return self.first_scores - self.second_scores

    @property
    def win_count(self) -> int:
        return int((self.by_video > SCORE_TOLERANCE).sum())

    @property
    def loss_count(self) -> int:
        return int((self.by_video < -SCORE_TOLERANCE).sum())

    @property
    def is_significant(self) -> bool:
        return is_significant(self.p_holm)


def compute_differences[Key: Hashable](
    pairs: Mapping[Key, tuple[RunScores, RunScores]], metric: str
) -> dict[Key, Difference]:
    """Run the default test on each of `pairs`, with Holm's correction over all that it tests."""
    differences = {key: _compute_difference(*pair, metric) for key, pair in pairs.items()}
    tested = [key for key, difference in differences.items() if difference.outcome.n > 1]
    p_values = adjust_p_values(np.array([differences[key].outcome.p for key in tested]))
    return differences | {
        key: replace(differences[key], p_holm=p)
        for key, p in zip(tested, p_values.tolist(), strict=True)
    }


def compute_video_mean(scores: RunScores, metric: str) -> float:
    """Return the mean of `scores` with each video counted once, as in a `Difference`."""
    return float(np.mean(list(compute_averages(scores)[metric].by_video.values())))


def split_scores(scores: RunScores, groups: Mapping[str, Collection[str]]) -> dict[str, RunScores]:
    """Return `scores` restricted to each of `groups`, which are disjoint sets of video keys."""
    group_by_video = {key: name for name, keys in groups.items() for key in keys}
    indices: dict[str, list[int]] = {name: [] for name in groups}
    for index, test in enumerate(scores.tests):
        if test.video in group_by_video:
            indices[group_by_video[test.video]].append(index)
    return {name: scores.select_tests(indices[name]) for name in groups}


def _compute_difference(first: RunScores, second: RunScores, metric: str) -> Difference:
    first_scores, second_scores = pair_video_scores(first, second, metric)
    if len(first_scores) > 1:
        outcome = run_hypothesis_test(first, second, metric, DEFAULT_TEST)
    else:
        difference = float(first_scores[0] - second_scores[0])
        outcome = HypothesisTestResult(difference, nan, nan, nan, nan, nan, n=1)
    return Difference(first_scores, second_scores, outcome)
