"""The intermediate values that metrics share, for a batch of predictions of one video.

A prediction is either float32 scores, per step or per frame, or a binary summary: one boolean per
frame. Each intermediate value is computed on first use.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.object_cache import cache_per_object
from vsbench.core.scoring_rules import ScoringRules
from vsbench.core.video import Example
from vsbench.metrics import highlights, rank_correlation
from vsbench.metrics.diversity import compute_mean_cosine
from vsbench.metrics.overlap import Overlap, PackedReferences
from vsbench.summary.conventions import Convention
from vsbench.summary.keyshots import build_summaries


@dataclass(frozen=True)
class EvaluationSettings:
    """Everything that a metric's value depends on, other than the prediction and the labels."""

    rules: ScoringRules
    budget: float
    convention: Convention

    def uses_annotators(self, example: Example) -> bool:
        """Return whether τ and ρ are computed against each annotator's scores, not `gtscore`."""
        reference = self.rules.ranks
        return reference == "annotators" or (
            reference == "either" and example.user_scores is not None
        )

    def uses_summary_ranks(self, example: Example) -> bool:
        """Return whether τ and ρ are computed on the binary summary, per frame."""
        return self.convention.ranks_summary and not self.uses_annotators(example)


@dataclass(frozen=True, eq=False)
class Evaluation:
    settings: EvaluationSettings
    example: Example
    predictions: Array
    """One row per prediction. All rows have the same kind and length."""

    @cached_property
    def step_scores(self) -> Array:
        video = self.example.video
        if self.predictions.shape[1] == video.n_steps:
            return self.predictions
        return self.predictions[:, video.picks]

    @cached_property
    def summaries(self) -> Array:
        """Boolean, predictions × frames."""
        if self.predictions.dtype == np.bool_:
            return self.predictions
        video, convention = self.example.video, self.settings.convention
        return build_summaries(video, self.predictions, self.settings.budget, convention)

    @cached_property
    def overlap(self) -> Overlap:
        return pack_references(self.example).compute_overlap(self.summaries)

    def aggregate_annotators(self, values: Array) -> Array:
        """Return the mean of `values` over annotators, or under the max rule the best-F1 one's."""
        if self.settings.rules.f1 == "max":
            return values[np.arange(len(values)), self.overlap.f1.argmax(axis=1)]
        return np.add.reduce(values, axis=1) / values.shape[1]  # `mean` without its overhead

    @cached_property
    def correlations(self) -> rank_correlation.Correlations:
        if self.settings.uses_summary_ranks(self.example):
            return rank_correlation.compute_correlations(
                self.summaries, _rank_mean_summary(self.example)
            )
        if self.settings.uses_annotators(self.example):
            return rank_correlation.compute_correlations(
                self.step_scores, _rank_annotator_scores(self.example)
            )
        return rank_correlation.compute_correlations(self.step_scores, _rank_gtscore(self.example))

    def compute_average_precision(self, top_fraction: float) -> Array:
        top = _select_top_clips(self.example, top_fraction, self.settings.convention)
        return np.array(
            [highlights.compute_average_precision(row, top) for row in self._clip_scores]
        )

    @cached_property
    def _clip_scores(self) -> Array:
        return highlights.compute_clip_scores(self.step_scores, self.settings.convention)

    @cached_property
    def mean_cosines(self) -> Array:
        """For each summary, the mean cosine over pairs of selected steps, or NaN without a pair."""
        video = self.example.video
        features = video.features
        return np.array(
            [compute_mean_cosine(features[row]) for row in self.summaries[:, video.picks]]
        )


@cache_per_object
def pack_references(example: Example) -> PackedReferences:
    return PackedReferences.from_summaries(np.asarray(example.user_summary))


@cache_per_object
def _select_top_clips(example: Example, top_fraction: float, convention: Convention) -> Array:
    return highlights.select_top_clips(example.importance, top_fraction, convention)


@cache_per_object
def _rank_annotator_scores(example: Example) -> rank_correlation.RankedReferences:
    return rank_correlation.rank_references(np.asarray(example.user_scores))


@cache_per_object
def _rank_gtscore(example: Example) -> rank_correlation.RankedReferences:
    return rank_correlation.rank_references(example.importance)


@cache_per_object
def _rank_mean_summary(example: Example) -> rank_correlation.RankedReferences:
    return rank_correlation.rank_references(np.asarray(example.user_summary).sum(axis=0))
