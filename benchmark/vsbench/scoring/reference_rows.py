"""Reference rows: the scores of random predictions, of the annotators and of the labels."""

import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.object_cache import cache_per_object
from vsbench.core.video import Example, Video
from vsbench.metrics import rank_correlation
from vsbench.metrics.definitions import F1_METRICS, RequiredData
from vsbench.metrics.evaluation import Evaluation, pack_references
from vsbench.metrics.evaluator import MAX_BATCH_FRAMES, Evaluator, MetricValues
from vsbench.metrics.overlap import Overlap
from vsbench.metrics.rank_correlation import compute_fractional_ranks
from vsbench.scoring.no_features import predict_leave_one_out
from vsbench.summary.ceiling import compute_f1_ceiling
from vsbench.summary.keyshots import count_budget_frames, get_shot_spans

DRAWS_PER_VIDEO = 100
MAX_TOTAL_DRAWS = 5000  # a mean over thousands of videos needs few draws for each
POSITION_BINS, POSITION_SMOOTHING = 100, 5

VideoValues = Mapping[str, float]
"""By metric. A reference row need not have every metric."""


@dataclass(frozen=True, eq=False)
class TestSet:
    """The test videos of all folds, and the evaluator that scores them."""

    evaluator: Evaluator
    examples: Mapping[str, Example]
    test_keys: Mapping[int, Sequence[str]]
    """The keys of each fold's test videos."""

    @property
    def draw_count(self) -> int:
        """The number of random predictions for each video."""
        video_count = len(self.examples)
        return DRAWS_PER_VIDEO if video_count <= 100 else max(MAX_TOTAL_DRAWS // video_count, 1)

    def arrange_in_test_order(self, by_video: Mapping[str, VideoValues]) -> list[VideoValues]:
        return [by_video[key] for keys in self.test_keys.values() for key in keys]


@dataclass(frozen=True)
class ReferenceRow:
    name: str
    compute: Callable[[TestSet], list[VideoValues]]
    """Returns the values of each fold's videos, in the order of `test_keys`."""

    @classmethod
    def from_video_function(
        cls, name: str, score_video: Callable[[TestSet, Example], VideoValues]
    ) -> "ReferenceRow":
        def score_videos(test_set: TestSet) -> list[VideoValues]:
            examples = test_set.examples
            by_video = {key: score_video(test_set, example) for key, example in examples.items()}
            return test_set.arrange_in_test_order(by_video)

        return cls(name, score_videos)


def create_video_rng(video: Video, stream: int = 0) -> np.random.Generator:
    """Return a generator seeded by `stream` and the video's key, whatever the other videos are."""
    return np.random.default_rng([stream, zlib.crc32(video.key.encode())])


def score_random_draws(
    evaluator: Evaluator, example: Example, draw_count: int, per_frame: bool = False
) -> MetricValues:
    """Return the metrics of `draw_count` random predictions, drawn in batches to bound memory."""
    video = example.video
    rng = create_video_rng(video, stream=int(per_frame))
    score_count = video.n_frames if per_frame else video.n_steps
    max_batch_size = max(MAX_BATCH_FRAMES // video.n_frames, 1)
    batches = [
        evaluator.evaluate_batch(example, rng.random((batch_size, score_count), np.float32))
        for batch_size in np.diff([*range(0, draw_count, max_batch_size), draw_count])
    ]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _average_columns(values: MetricValues) -> VideoValues:
    return {name: float(column.mean()) for name, column in values.items()}


def _score_random(test_set: TestSet, example: Example) -> VideoValues:
    return _average_random_draws(test_set.evaluator, example, test_set.draw_count, per_frame=False)


@cache_per_object
def _get_random_means_cache(example: Example) -> dict[Hashable, VideoValues]:
    return {}


def _average_random_draws(
    evaluator: Evaluator, example: Example, draw_count: int, per_frame: bool
) -> VideoValues:
    """The result does not depend on the folds, so all protocols of a dataset share it."""
    cached_means = _get_random_means_cache(example)
    if (key := (evaluator, draw_count, per_frame)) not in cached_means:
        draws = score_random_draws(evaluator, example, draw_count, per_frame)
        cached_means[key] = _average_columns(draws)
    return cached_means[key]


def select_f1_metrics(evaluator: Evaluator) -> Evaluator:
    return evaluator.replace_metrics(
        metric for metric in evaluator.metrics if metric.name in F1_METRICS
    )


def _score_random_per_frame(test_set: TestSet, example: Example) -> VideoValues:
    evaluator = select_f1_metrics(test_set.evaluator)
    return _average_random_draws(evaluator, example, test_set.draw_count, per_frame=True)


def _score_constant(test_set: TestSet, example: Example) -> VideoValues:
    return test_set.evaluator(example, np.full(example.video.n_steps, 0.5, np.float32))


def _score_position(test_set: TestSet) -> list[VideoValues]:
    """Score each step by the other test videos' mean rank of `gtscore` at its relative position."""
    grid = (np.arange(POSITION_BINS) + 0.5) / POSITION_BINS
    curves = {
        key: np.interp(
            grid, _get_relative_positions(example.video), compute_fractional_ranks(example.gtscore)
        )
        for key, example in test_set.examples.items()
        if example.gtscore is not None
    }
    curve_sum, by_video = sum(curves.values()), {}
    for key, example in test_set.examples.items():
        if other_count := len(curves) - (key in curves):
            curve = (curve_sum - curves.get(key, 0)) / other_count
        else:
            curve = np.full(POSITION_BINS, 0.5)
        padded = np.pad(curve, POSITION_SMOOTHING // 2, mode="edge")
        smoothed = np.convolve(padded, np.ones(POSITION_SMOOTHING) / POSITION_SMOOTHING, "valid")
        scores = np.interp(_get_relative_positions(example.video), grid, smoothed)
        by_video[key] = test_set.evaluator(example, scores.astype(np.float32))
    return test_set.arrange_in_test_order(by_video)


def _get_relative_positions(video: Video) -> Array:
    return (video.picks + 0.5) / video.n_frames


def _score_no_features(test_set: TestSet) -> list[VideoValues]:
    by_video = {
        key: test_set.evaluator(test_set.examples[key], scores)
        for key, scores in predict_leave_one_out(test_set.examples)
    }
    return test_set.arrange_in_test_order(by_video)


def _score_oracle(test_set: TestSet, example: Example) -> VideoValues:
    return {} if example.gtscore is None else test_set.evaluator(example, example.gtscore)


class _LeaveOneOutEvaluation(Evaluation):
    """Evaluates each annotator's summary against the other annotators' summaries."""

    @cached_property
    def overlap(self) -> Overlap:
        overlap = pack_references(self.example).compute_overlap(self.predictions)
        count = len(self.predictions)
        other_indices = np.nonzero(~np.eye(count, dtype=bool))[1].reshape(count, count - 1)
        return replace(
            overlap,
            shared=np.take_along_axis(overlap.shared, other_indices, axis=1),
            reference=overlap.reference[other_indices],
            f1=np.take_along_axis(overlap.f1, other_indices, axis=1),
        )


def _score_human(test_set: TestSet, example: Example) -> VideoValues:
    """Score each annotator against the others, with the rank correlation that methods get."""
    evaluator, summaries = test_set.evaluator, example.user_summary
    overlap_values: VideoValues = {}
    if summaries is not None and len(summaries) > 1:
        overlap_evaluator = evaluator.replace_metrics(
            metric for metric in evaluator.metrics if metric.needs is RequiredData.REFERENCES
        )
        evaluation = _LeaveOneOutEvaluation(evaluator.settings, example, summaries)
        overlap_values = _average_columns(overlap_evaluator.compute_values(evaluation))
    is_pairwise = evaluator.settings.uses_annotators(example)
    score_ranks = _score_human_pairwise if is_pairwise else _score_human_vs_mean
    return {**overlap_values, **score_ranks(test_set, example)}


def _score_human_pairwise(test_set: TestSet, example: Example) -> VideoValues:
    annotations = _get_annotations(test_set.evaluator, example, per_frame=True)
    if annotations is None:
        return {}
    ranked = rank_correlation.rank_references(annotations)
    references = map(ranked.drop_reference, range(len(annotations)))
    return _compute_rank_agreement(test_set.evaluator, annotations, references)


def _score_human_vs_mean(test_set: TestSet, example: Example) -> VideoValues:
    evaluator = test_set.evaluator
    annotations = _get_annotations(evaluator, example, evaluator.settings.convention.ranks_summary)
    if annotations is None:
        return {}
    references = (
        rank_correlation.rank_references(np.delete(annotations, index, axis=0).sum(axis=0))
        for index in range(len(annotations))
    )
    return _compute_rank_agreement(evaluator, annotations, references)


def _get_annotations(evaluator: Evaluator, example: Example, per_frame: bool) -> Array | None:
    """Return the annotators' scores if the dataset has them, and otherwise their summaries.

    Return None if there are fewer than two annotators, or if no metric needs importance scores.
    """
    if not any(metric.needs is RequiredData.IMPORTANCE for metric in evaluator.metrics):
        return None
    if evaluator.settings.uses_annotators(example):
        annotations = example.user_scores
    else:
        annotations = example.user_summary
        if annotations is not None and not per_frame:
            annotations = annotations[:, example.video.picks]
    return annotations if annotations is not None and len(annotations) > 1 else None


def _compute_rank_agreement(
    evaluator: Evaluator,
    annotations: Array,
    references: Iterable[rank_correlation.RankedReferences],
) -> VideoValues:
    """Return the mean rank correlations of each of `annotations` with its item of `references`."""
    correlations = [
        rank_correlation.compute_correlations(annotation[None], reference)
        for annotation, reference in zip(annotations, references, strict=True)
    ]
    values = {
        "kendall": float(np.mean([correlation.kendall for correlation in correlations])),
        "spearman": float(np.mean([correlation.spearman for correlation in correlations])),
    }
    return {name: values[name] for name in evaluator.metric_names if name in values}


def score_ceiling(evaluator: Evaluator, example: Example) -> VideoValues:
    """Return the highest F1 of any selection of whole shots within the budget.

    It is exact for the max rule. For the mean rule it is an upper bound, with the shortest
    reference's length in every denominator.
    """
    if not (f1_names := [name for name in evaluator.metric_names if name in F1_METRICS]):
        return {}
    settings, video = evaluator.settings, example.video
    starts, lengths = get_shot_spans(video, settings.convention)
    budget_frames = count_budget_frames(video, settings.budget)
    ceiling = compute_f1_ceiling(np.asarray(example.user_summary), starts, lengths, budget_frames)
    values = {"f1_mean": ceiling.f1_mean, "f1_max": ceiling.f1_max}
    values["f1"] = values[f"f1_{settings.rules.f1}"]
    return {name: values[name] for name in f1_names}


RANDOM_PER_FRAME_ROW = ReferenceRow.from_video_function("random-per-frame", _score_random_per_frame)
ORACLE_ROW = ReferenceRow.from_video_function("oracle", _score_oracle)
FLOOR_ROWS = (
    ReferenceRow.from_video_function("random", _score_random),
    ReferenceRow.from_video_function("constant", _score_constant),
    ReferenceRow("position", _score_position),
    ReferenceRow("no-features", _score_no_features),
)
"""The scores that need no video content. A method must exceed each of them."""
STANDARD_ROWS = (
    *FLOOR_ROWS,
    ReferenceRow.from_video_function("human", _score_human),
    ORACLE_ROW,
    ReferenceRow.from_video_function(
        "ceiling", lambda test_set, example: score_ceiling(test_set.evaluator, example)
    ),
)
HUMAN_RANK_ROWS = (
    ReferenceRow.from_video_function("human-pairwise", _score_human_pairwise),
    ReferenceRow.from_video_function("human-vs-mean", _score_human_vs_mean),
)
FLOOR_NAMES = tuple(row.name for row in FLOOR_ROWS)
STANDARD_ROW_NAMES = tuple(row.name for row in STANDARD_ROWS)
