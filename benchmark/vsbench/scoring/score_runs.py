"""Scores runs, and reference rows on the same videos. Every score is computed here."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise

import numpy as np

from vsbench.core.errors import InputError
from vsbench.core.loaded_run import LoadedRun
from vsbench.core.progress import log, track_progress
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import RunScores, Scores, VideoTest
from vsbench.core.signature import Signature
from vsbench.core.video import Example
from vsbench.datasets import catalog
from vsbench.datasets.standard_steps import has_nonstandard_steps
from vsbench.metrics.definitions import METRICS, RequiredData, get_metric
from vsbench.metrics.evaluator import Evaluator, MetricValues
from vsbench.metrics.prediction_checks import are_constant
from vsbench.options.groups import ScoringOptions
from vsbench.scoring.reference_rows import FLOOR_ROWS, RANDOM_PER_FRAME_ROW, ReferenceRow, TestSet
from vsbench.scoring.score_cache import IS_CONSTANT_COLUMN, ScoreCache
from vsbench.summary.keyshots import count_budget_frames

BUILT_IN_FLOORS = ("random", "constant")  # a measured run of these replaces the reference row


@dataclass(frozen=True)
class ScoringConfig:
    """The budget, convention, metrics and reference rows to score with."""

    budget: float
    convention: str | None = None
    metrics: Sequence[str] = tuple(METRICS)
    references: Sequence[ReferenceRow] = FLOOR_ROWS
    strict: bool = False
    """Whether a metric that is unavailable for a run is an error. Otherwise it is a warning."""

    @classmethod
    def from_options(cls, options: ScoringOptions) -> "ScoringConfig":
        return cls(options.budget, options.convention)

    def validate_names(self) -> None:
        """Raise for an unknown metric or convention."""
        self.create_evaluator("")

    @property
    def needs_features(self) -> bool:
        return self.create_evaluator("").needs_features

    def create_evaluator(self, dataset: str) -> Evaluator:
        rules = catalog.get_entry(dataset).rules
        return Evaluator.from_rules(rules, self.budget, self.convention, self.metrics)

    def apply_to_key(self, run: RunKey) -> RunKey:
        """Return `run` with the budget and the convention in its signature."""
        convention = self.create_evaluator(run.dataset).settings.convention.name
        signature = replace(run.signature, budget=self.budget, convention=convention)
        return replace(run, signature=signature)


def score_runs(runs: Sequence[LoadedRun], scoring: ScoringConfig) -> Scores:
    """Return the scores of `runs` in order, then the reference rows for each signature."""
    run_scores, references = score_by_run(runs, scoring)
    return [*(run_scores[run] for run in runs if run in run_scores), *references]


def score_by_run(
    runs: Sequence[LoadedRun], scoring: ScoringConfig
) -> tuple[dict[LoadedRun, RunScores], Scores]:
    """Return the scores of each of `runs` that can be scored, and the reference rows."""
    by_test_set: dict[Hashable, list[LoadedRun]] = defaultdict(list)
    for run in runs:
        by_test_set[_get_test_set_key(run, scoring)].append(run)
    run_scores: dict[LoadedRun, RunScores] = {}
    references: Scores = []
    for group in by_test_set.values():
        scorer = _TestSetScorer(_build_test_set(group[0], scoring), scoring, group[0].features)
        run_scores |= scorer.score_predictions([run for run in group if run.trials])
        references += scorer.score_references(
            [run for run in group if run in run_scores or not run.trials]
        )
    return run_scores, references


def _has_features(run: LoadedRun) -> bool:
    return next(iter(run.examples.values())).video.read_features is not None


def _get_test_set_key(run: LoadedRun, scoring: ScoringConfig) -> Hashable:
    """Return a key that is equal for runs with the same folds, labels and needed features."""
    signature = run.key.signature
    # Examples with features come from a dataset, which has one object for each of its videos.
    uses_features = scoring.needs_features and _has_features(run)
    features = next(iter(run.examples.values())) if uses_features else None
    tests = tuple((fold, *keys) for fold, keys in run.tests.items())
    return run.key.dataset, signature.labels, signature.annotators, tests, features


def _build_test_set(run: LoadedRun, scoring: ScoringConfig) -> TestSet:
    evaluator = scoring.create_evaluator(run.key.dataset)
    if not scoring.strict and not _has_features(run):  # no warning: the store has no features
        evaluator = evaluator.replace_metrics(
            metric for metric in evaluator.metrics if metric.needs is not RequiredData.FEATURES
        )
    examples = {key: run.examples[key] for keys in run.tests.values() for key in keys}
    if not run.key.signature.is_synthetic:
        _warn_nonstandard_steps(run.key, examples.values())
    return TestSet(
        evaluator.drop_unavailable_metrics(list(examples.values()), scoring.strict),
        examples,
        run.tests,
    )


def _warn_nonstandard_steps(run: RunKey, examples: Iterable[Example]) -> None:
    """Warn if `examples` of SumMe or TVSum could not be moved to the standard steps."""
    if not any(has_nonstandard_steps(example.video) for example in examples):
        return
    if "steps" not in run.signature.nonstandard_parts:
        cause = "Its trials hold no others. Repeat the command that made it; nothing is retrained."
    elif "scores" in run.signature.nonstandard_parts:
        cause = "The file's importance scores are not the standard ones."
    elif catalog.get_entry(run.dataset).annotator_scores:
        cause = "Put ydata-tvsum50.mat beside the file (`vsbench data fetch tvsum-scores` gets it)."
    else:
        cause = "The file has no user_summary to take the labels from."
    log.warning(
        "%s is scored with labels at its file's steps, so it is not comparable with runs at the "
        "standard steps. %s",
        run.title or run.dataset,
        cause,
    )


class _TestSetScorer:
    """Scores runs and reference rows on one test set."""

    def __init__(self, test_set: TestSet, scoring: ScoringConfig, features_digest: str) -> None:
        self.test_set, self.scoring = test_set, scoring
        self._cache = ScoreCache(test_set, features_digest)
        self._reference_values: dict[tuple[str, ...], MetricValues] = {}
        self._reference_tests = [
            VideoTest(0, fold, key) for fold, keys in test_set.test_keys.items() for key in keys
        ]

    def score_predictions(self, runs: Sequence[LoadedRun]) -> dict[LoadedRun, RunScores]:
        """Score `runs`. Binary summaries get only the metrics that need no importance scores."""
        evaluator = self.test_set.evaluator
        importance_runs = [run for run in runs if not run.has_binary_summaries]
        summary_runs = [
            run for run in runs if run.has_binary_summaries and self._is_within_budget(run)
        ]
        unsupported = [metric.name for metric in evaluator.metrics if not metric.supports_summaries]
        if summary_runs and unsupported and self.scoring.strict:
            title = summary_runs[0].key.title
            raise InputError(f"No {unsupported[0]}: {title} holds finished summaries, not scores.")
        summary_evaluator = evaluator.replace_metrics(
            metric for metric in evaluator.metrics if metric.supports_summaries
        )
        scores = self._score_batch(importance_runs, evaluator)
        return scores | self._score_batch(summary_runs, summary_evaluator)

    def _score_batch(
        self, runs: Sequence[LoadedRun], evaluator: Evaluator
    ) -> dict[LoadedRun, RunScores]:
        if not runs or not evaluator.metrics:
            return {}
        columns = self._cache.get_run_columns(
            runs,
            [*evaluator.metric_names, IS_CONSTANT_COLUMN],
            lambda misses: _evaluate_runs(misses, evaluator, self.test_set.examples),
        )
        scores = {}
        for run, values in zip(runs, columns, strict=True):
            tests = [
                VideoTest(trial.seed, trial.fold, key)
                for trial in run.trials
                for key in trial.videos
            ]
            is_constant = values.pop(IS_CONSTANT_COLUMN)
            values = self._divide_by_random(values, tests)
            scores[run] = RunScores(self.scoring.apply_to_key(run.key), tests, values, is_constant)
        return scores

    def score_references(self, runs: Iterable[LoadedRun]) -> Scores:
        """Score the reference rows once for each protocol and signature among `runs`."""
        groups: dict[tuple[str, Signature], list[RunKey]] = defaultdict(list)
        for run in runs:
            groups[run.key.protocol, run.key.signature].append(self.scoring.apply_to_key(run.key))
        scores, tests = [], self._reference_tests
        for run_keys in groups.values():
            measured_floors = {key.method for key in run_keys if is_built_in_floor(key)}
            for row in self.scoring.references:
                if row.name in measured_floors:
                    continue
                if values := self._score_reference_row(row, self.test_set.evaluator):
                    key = make_reference_key(row.name, run_keys[0])
                    values = self._divide_by_random(values, tests)
                    scores.append(RunScores(key, tests, values, np.zeros(len(tests), bool)))
        return scores

    def _score_reference_row(self, row: ReferenceRow, evaluator: Evaluator) -> MetricValues:
        """Return the columns of `row`, without the metrics that it has for no video."""
        names = evaluator.metric_names

        def compute_columns() -> MetricValues:
            videos = row.compute(replace(self.test_set, evaluator=evaluator))
            return {name: np.array([video.get(name, np.nan) for video in videos]) for name in names}

        if (key := (row.name, *names)) not in self._reference_values:
            columns = self._cache.get_reference_columns(row, names, compute_columns)
            self._reference_values[key] = {
                name: column for name, column in columns.items() if not np.isnan(column).all()
            }
        return self._reference_values[key]

    def _divide_by_random(self, values: MetricValues, tests: Sequence[VideoTest]) -> MetricValues:
        """Return `values` with each `over_random` metric as a percentage of the random F1."""
        values = dict(values)
        for name in [name for name in values if get_metric(name).over_random]:
            # By the fold's random score and not the video's, so that the mean is a ratio of means.
            random_means = self._compute_random_means()
            divisors = np.array([random_means[test.fold] or np.nan for test in tests])
            values[name] = 100 * values[name] / divisors
        return values

    def _compute_random_means(self) -> dict[int, float]:
        """Return the mean F1 of random scores per frame, by fold."""
        evaluator = self.test_set.evaluator.replace_metrics([METRICS["f1"]])
        values = self._score_reference_row(RANDOM_PER_FRAME_ROW, evaluator)["f1"]
        folds = np.array([test.fold for test in self._reference_tests])
        return {fold: float(values[folds == fold].mean()) for fold in self.test_set.test_keys}

    def _is_within_budget(self, run: LoadedRun) -> bool:
        for key, summary in (pair for trial in run.trials for pair in trial.videos.items()):
            if summary.sum() > count_budget_frames(run.examples[key].video, self.scoring.budget):
                log.warning(
                    "%s is left out: its finished summaries exceed this budget.", run.key.title
                )
                return False
        return True


def _evaluate_runs(
    runs: Sequence[LoadedRun], evaluator: Evaluator, examples: Mapping[str, Example]
) -> list[MetricValues]:
    """Return the columns of each run. Predictions are batched by video, which is far faster."""
    rows = [(trial, key) for run in runs for trial in run.trials for key in trial.videos]
    batches: dict[tuple[str, int], list[int]] = defaultdict(list)
    for index, (trial, key) in enumerate(rows):
        batches[key, len(trial.videos[key])].append(index)
    results: list[MetricValues] = []
    with track_progress("Scoring", len(batches)) as update_progress:
        for batch_number, ((key, _), indices) in enumerate(batches.items(), 1):
            batch = np.array([rows[index][0].videos[key] for index in indices])
            values = evaluator.evaluate_batch(examples[key], batch)
            results.append(values | {IS_CONSTANT_COLUMN: are_constant(batch)})
            update_progress(batch_number)

    order = np.argsort(list(chain.from_iterable(batches.values())))
    columns = {
        name: np.concatenate([values[name] for values in results])[order] for name in results[0]
    }
    row_counts = [sum(len(trial.videos) for trial in run.trials) for run in runs]
    return [
        {name: column[start:stop] for name, column in columns.items()}
        for start, stop in pairwise(accumulate(row_counts, initial=0))
    ]


def is_built_in_floor(run: RunKey) -> bool:
    is_built_in = run.lineage.home.startswith("vsbench_baselines") or not run.lineage.home
    is_measured_floor = run.origin == Origin.MEASURED and run.method in BUILT_IN_FLOORS
    # A floor draws its random scores at the standard steps.
    return is_measured_floor and is_built_in and not run.step_rate


def is_reference_row(run: RunKey) -> bool:
    """Return whether tables list `run` as a reference row, which includes a floor that was run."""
    return run.is_reference or is_built_in_floor(run)


def make_reference_key(name: str, run: RunKey) -> RunKey:
    """Return the key of the reference row `name` on the task of `run`."""
    return RunKey(
        name,
        Origin.REFERENCE,
        run.dataset,
        run.protocol,
        run.signature,
        features=run.feature_name,
    )
