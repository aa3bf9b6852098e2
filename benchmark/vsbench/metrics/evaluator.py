"""`Evaluator`, which computes a set of metrics for the predictions of a video."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.progress import log
from vsbench.core.scoring_rules import ScoringRules
from vsbench.core.video import Example
from vsbench.metrics.definitions import METRICS, Metric, RequiredData, get_metric
from vsbench.metrics.evaluation import Evaluation, EvaluationSettings
from vsbench.summary.conventions import get_convention

MAX_BATCH_FRAMES = 2**22  # summed over the summaries of one `Evaluation`, to bound its memory

MetricValues = dict[str, Array]
"""For each metric name, one value per prediction."""


@dataclass(frozen=True)
class Evaluator:
    settings: EvaluationSettings
    metrics: tuple[Metric, ...]

    @classmethod
    def from_rules(
        cls,
        rules: ScoringRules,
        budget: float,
        convention: str | None = None,
        metrics: Iterable[str] = METRICS,
    ) -> "Evaluator":
        settings = EvaluationSettings(rules, budget, get_convention(convention or rules.convention))
        return cls(settings, tuple(map(get_metric, dict.fromkeys(metrics))))

    @property
    def metric_names(self) -> list[str]:
        return [metric.name for metric in self.metrics]

    @property
    def needs_features(self) -> bool:
        return any(metric.needs is RequiredData.FEATURES for metric in self.metrics)

    def replace_metrics(self, metrics: Iterable[Metric]) -> "Evaluator":
        return replace(self, metrics=tuple(metrics))

    def __call__(self, example: Example, prediction: Array) -> dict[str, float]:
        """Return each metric's value for one `prediction`."""
        values = self.evaluate_batch(example, [prediction])
        return {name: float(row[0]) for name, row in values.items()}

    def evaluate_batch(
        self, example: Example, predictions: Sequence[Array] | Array
    ) -> MetricValues:
        """Return each metric's values for `predictions`, which have the same kind and length.

        `example` must have the data that the metrics need.
        """
        batch_size = max(MAX_BATCH_FRAMES // example.video.n_frames, 1)
        if len(predictions) <= batch_size:
            return self.compute_values(Evaluation(self.settings, example, np.asarray(predictions)))
        batches = (
            np.asarray(predictions[start : start + batch_size])
            for start in range(0, len(predictions), batch_size)
        )
        results = [
            self.compute_values(Evaluation(self.settings, example, batch)) for batch in batches
        ]
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def compute_values(self, evaluation: Evaluation) -> MetricValues:
        return {
            metric.name: metric.unit.factor * metric.compute(evaluation) for metric in self.metrics
        }

    def compute_summary(self, example: Example, prediction: Array) -> Array:
        """Return the summary that `prediction` selects, as one boolean per frame."""
        return Evaluation(self.settings, example, prediction[None]).summaries[0]

    def describe_missing_data(self, metric: str, examples: Iterable[Example]) -> str | None:
        """Return the reason why `metric` cannot be computed for one of `examples`, or None."""
        for example in examples:
            if missing_data := METRICS[metric].find_missing_data(self.settings, example):
                return f"{example.video.id} has no {missing_data}"
        return None

    def drop_unavailable_metrics(self, examples: Sequence[Example], required: bool) -> "Evaluator":
        """Return an evaluator without the metrics that `examples` lack the data for.

        Raise an InputError instead if `required` is set or no metric would remain.
        """
        causes = {name: self.describe_missing_data(name, examples) for name in self.metric_names}
        available = [metric for metric in self.metrics if not causes[metric.name]]
        for cause in dict.fromkeys(filter(None, causes.values())):
            names = ", ".join(
                name for name, metric_cause in causes.items() if metric_cause == cause
            )
            if required or not available:
                raise InputError(f"No {names}: {cause}.")
            log.warning("No %s: %s.", names, cause)
        return self.replace_metrics(available)
