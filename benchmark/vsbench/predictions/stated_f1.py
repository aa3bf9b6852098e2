"""Compares the F1 and the summary that a `result.h5` states for each video with computed ones."""

from collections.abc import Collection

import numpy as np

from vsbench.core.arrays import Array, resize_frame_axis
from vsbench.core.progress import log
from vsbench.datasets.dataset import Dataset
from vsbench.metrics.evaluator import Evaluator
from vsbench.options.groups import ScoringOptions
from vsbench.predictions.alignment import is_valid_length, to_frame_mask
from vsbench.predictions.prediction_reader import PredictionSet
from vsbench.summary.conventions import CONVENTIONS

F1_TOLERANCE = 0.01  # in percentage points, on each video


def check_stated_results(
    sets: Collection[PredictionSet], dataset: Dataset, options: ScoringOptions
) -> None:
    """Warn if a stated F1 or summary does not follow from the scores, and name the cause."""
    summary_f1 = _check_stated_summaries(sets, dataset, options)
    _check_stated_f1(sets, dataset, options, summary_f1)


def _check_stated_summaries(
    sets: Collection[PredictionSet], dataset: Dataset, options: ScoringOptions
) -> Array | None:
    """If no convention gives the stated summaries their F1, warn and return it for each video."""
    videos, masks = [], []
    for prediction_set in sets:
        for key, summary in prediction_set.stated_summaries.items():
            video = dataset[key].video
            if prediction_set.videos[key].dtype != bool and is_valid_length(len(summary), video):
                if len(summary) != video.n_steps:
                    summary = resize_frame_axis(summary, video.n_frames)
                videos.append((prediction_set, key))
                masks.append(to_frame_mask(summary, video, prediction_set.location))
    evaluator = Evaluator.from_rules(dataset.rules, options.budget, options.convention, ["f1"])
    if not videos or evaluator.describe_missing_data("f1", [dataset[key] for _, key in videos]):
        return None
    summary_f1 = np.array(
        [evaluator(dataset[key], mask)["f1"] for (_, key), mask in zip(videos, masks, strict=True)]
    )
    for convention in CONVENTIONS:
        evaluate = Evaluator.from_rules(dataset.rules, options.budget, convention, ["f1"])
        score_f1 = [evaluate(dataset[key], item.videos[key])["f1"] for item, key in videos]
        if np.allclose(score_f1, summary_f1, rtol=0, atol=F1_TOLERANCE):
            return None
    log.warning(
        "In %s, machine_summary does not follow from score, which is what was scored. --kind "
        "summaries scores the summaries instead: F1 %.2f over the videos.",
        videos[0][0].location,
        summary_f1.mean(),
    )
    return summary_f1


def _check_stated_f1(
    sets: Collection[PredictionSet],
    dataset: Dataset,
    options: ScoringOptions,
    summary_f1: Array | None,
) -> None:
    """Warn if a stated F1 differs from the computed one, and name an option that gives it."""
    videos = [(prediction_set, key) for prediction_set in sets for key in prediction_set.stated_f1]
    evaluator = Evaluator.from_rules(dataset.rules, options.budget, options.convention, ["f1"])
    if not videos or evaluator.describe_missing_data("f1", [dataset[key] for _, key in videos]):
        return
    stated = np.array([prediction_set.stated_f1[key] for prediction_set, key in videos])
    stated *= 100 if stated.max() <= 1 else 1

    def compute_f1(convention: str | None, metric: str = "f1") -> Array:
        evaluate = Evaluator.from_rules(dataset.rules, options.budget, convention, [metric])
        return np.array([evaluate(dataset[key], item.videos[key])[metric] for item, key in videos])

    def matches_stated(values: Array) -> Array:
        return np.abs(values - stated) <= F1_TOLERANCE

    def describe_difference() -> str:
        is_comparable = summary_f1 is not None and len(summary_f1) == len(stated)
        if is_comparable and matches_stated(np.asarray(summary_f1)).all():
            return "--kind summaries gives the file's"
        for name in CONVENTIONS:
            if matches_stated(compute_f1(name)).all():
                return f"--convention {name} gives the file's"
        for name in CONVENTIONS:
            for rule in ("mean", "max"):
                if matches_stated(compute_f1(name, f"f1_{rule}")).all():
                    return f"The file's is the {rule} over annotators, with --convention {name}"
        return "No convention gives the file's, so its shots, labels, budget or knapsack differ"

    computed = compute_f1(options.convention)
    if (mismatches := np.flatnonzero(~matches_stated(computed))).size:
        log.warning(
            "The F1 stored in %s differs from ours on %d of %d videos: %.2f against %.2f. %s.",
            videos[mismatches[0]][0].location,
            len(mismatches),
            len(videos),
            stated.mean(),
            computed.mean(),
            describe_difference(),
        )
