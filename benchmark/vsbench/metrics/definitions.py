"""The metrics. To add one, add a record to `METRICS`."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import validate_choice
from vsbench.core.video import Example
from vsbench.metrics.evaluation import Evaluation, EvaluationSettings


@dataclass(frozen=True)
class MetricUnit:
    factor: float
    """The multiplier for a fraction."""
    digits: int
    """The number of decimal places in tables."""


PERCENT, CORRELATION = MetricUnit(100, 2), MetricUnit(1, 3)


class RequiredData(Enum):
    """The data that a metric needs in addition to the prediction."""

    REFERENCES = auto()
    """The annotators' summaries."""
    IMPORTANCE = auto()
    """The annotators' scores or `gtscore`, as the dataset's rules say."""
    GTSCORE = auto()
    FEATURES = auto()


@dataclass(frozen=True)
class Metric:
    name: str
    heading: str
    unit: MetricUnit
    needs: RequiredData
    compute: Callable[[Evaluation], Array]
    """Returns a fraction or a correlation for each prediction."""
    over_random: bool = False
    """Whether the value is reported as a percentage of the fold's `random-per-frame` F1."""

    @property
    def supports_summaries(self) -> bool:
        """Whether the metric applies to a binary summary, which does not rank the steps."""
        return self.needs in (RequiredData.REFERENCES, RequiredData.FEATURES)

    def find_missing_data(self, settings: EvaluationSettings, example: Example) -> str | None:
        """Return a description of the data that the metric needs and `example` lacks, or None."""
        needs = self.needs
        if needs is RequiredData.IMPORTANCE and settings.uses_annotators(example):
            return MISSING_ANNOTATOR_SCORES if example.user_scores is None else None
        if needs is RequiredData.IMPORTANCE:
            needs = (
                RequiredData.REFERENCES
                if settings.uses_summary_ranks(example)
                else RequiredData.GTSCORE
            )
        if needs is RequiredData.GTSCORE:
            return "gtscore" if example.gtscore is None else None
        if not len(example.video.shots):
            return "shots: raw label files have none, so use the dataset's HDF5 file"
        if needs is RequiredData.FEATURES:
            return None if example.video.read_features else "features"
        return "reference summaries (user_summary)" if example.user_summary is None else None


MISSING_ANNOTATOR_SCORES = (
    "per-annotator scores, and τ against gtscore is a different, much higher metric. Put "
    "ydata-tvsum50.mat or ydata-tvsum50-anno.tsv beside the dataset file (`vsbench data fetch "
    "tvsum-scores` gets it)"
)


def _compute_f1(evaluation: Evaluation) -> Array:
    return evaluation.aggregate_annotators(evaluation.overlap.f1)


# fmt: off
METRICS = {metric.name: metric for metric in (
    Metric("f1", "F1", PERCENT, RequiredData.REFERENCES, _compute_f1),
    Metric("f1_mean", "F1 mean", PERCENT, RequiredData.REFERENCES,
           lambda evaluation: evaluation.overlap.f1.mean(axis=1)),
    Metric("f1_max", "F1 max", PERCENT, RequiredData.REFERENCES,
           lambda evaluation: evaluation.overlap.f1.max(axis=1)),
    Metric("precision", "Precision", PERCENT, RequiredData.REFERENCES,
           lambda evaluation: evaluation.aggregate_annotators(evaluation.overlap.precision)),
    Metric("recall", "Recall", PERCENT, RequiredData.REFERENCES,
           lambda evaluation: evaluation.aggregate_annotators(evaluation.overlap.recall)),
    Metric("kappa", "κ", CORRELATION, RequiredData.REFERENCES,
           lambda evaluation: evaluation.aggregate_annotators(evaluation.overlap.kappa)),
    Metric("pearson", "Pearson", CORRELATION, RequiredData.REFERENCES,
           lambda evaluation: evaluation.aggregate_annotators(evaluation.overlap.pearson)),
    Metric("kendall", "τ", CORRELATION, RequiredData.IMPORTANCE,
           lambda evaluation: evaluation.correlations.kendall),
    Metric("spearman", "ρ", CORRELATION, RequiredData.IMPORTANCE,
           lambda evaluation: evaluation.correlations.spearman),
    Metric("map50", "mAP50", PERCENT, RequiredData.GTSCORE,
           lambda evaluation: evaluation.compute_average_precision(0.5)),
    Metric("map15", "mAP15", PERCENT, RequiredData.GTSCORE,
           lambda evaluation: evaluation.compute_average_precision(0.15)),
    Metric("diversity", "Diversity", PERCENT, RequiredData.FEATURES,
           lambda evaluation: np.nan_to_num(1 - evaluation.mean_cosines)),
    Metric("similarity", "Similarity", PERCENT, RequiredData.FEATURES,
           lambda evaluation: np.nan_to_num(evaluation.mean_cosines)),
    Metric("por", "F1 over random (%)", PERCENT, RequiredData.REFERENCES, _compute_f1,
           over_random=True),
)}
# fmt: on

F1_METRICS = ("f1", "f1_mean", "f1_max")
HEADLINE_METRICS = (*F1_METRICS, "kendall", "spearman")
LABEL_ONLY_METRICS = tuple(
    name for name, metric in METRICS.items() if metric.needs is not RequiredData.FEATURES
)
"""The metrics that need no features, and therefore no dataset file."""


def get_metric(name: str) -> Metric:
    return METRICS[validate_choice(name, METRICS, "metric")]
