"""Grouping runs into rankings: the sets of runs that may be compared."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from vsbench.core.run_key import Origin, OutdatedReason, RunKey
from vsbench.core.scores import RunScores, Scores
from vsbench.core.signature import UNSTATED, Signature
from vsbench.datasets import catalog
from vsbench.io.text_files import load_definitions
from vsbench.metrics.definitions import LABEL_ONLY_METRICS
from vsbench.options.groups import TEST_PEAK, VALIDATION
from vsbench.results.run_names import (
    Qualifiers,
    find_qualifiers,
    format_run_title,
)
from vsbench.scoring.reference_rows import FLOOR_NAMES, STANDARD_ROW_NAMES
from vsbench.scoring.score_runs import is_built_in_floor, is_reference_row
from vsbench.statistics.means import compute_averages
from vsbench.statistics.significance import find_runs_above_floors, find_runs_tied_with_best


@dataclass(frozen=True)
class Standing:
    """The position of a run in a ranking, on one metric."""

    rank: int | None = None
    beats_floors: bool = False
    """Whether it is significantly above each of the floors."""
    top: bool = False
    """Whether it beats the floors, and is the best or not significantly below the best."""


@dataclass(frozen=True, eq=False)
class Ranking:
    dataset: str
    protocol: str
    signature: Signature
    methods: Sequence[RunScores]
    references: Sequence[RunScores]
    qualifiers: dict[RunKey, Qualifiers]
    """The `key=value` words that make each run's title unique, in addition to its settings."""
    variants: Sequence[RunScores] = ()
    """The excluded variants from studies, which are neither ranked nor tested."""
    custom_titles: Mapping[RunKey, str] = field(default_factory=dict)
    _standings: dict[str, dict[RunKey, Standing]] = field(default_factory=dict, init=False)

    @classmethod
    def from_scores(cls, runs: Sequence[RunScores]) -> "Ranking":
        """Return the ranking of `runs`, in their order. The caller ensures they are comparable."""
        first = runs[0].run
        return cls(
            first.dataset,
            first.protocol,
            first.signature,
            methods=[scores for scores in runs if not scores.run.is_reference],
            references=[scores for scores in runs if scores.run.is_reference],
            qualifiers=find_qualifiers(scores.run for scores in runs),
        )

    @property
    def runs(self) -> list[RunScores]:
        return [*self.methods, *self.references]

    @cached_property
    def titles(self) -> dict[RunKey, str]:
        runs = (scores.run for scores in (*self.runs, *self.variants))
        return {
            run: self.custom_titles.get(run) or format_run_title(run, self.qualifiers[run])
            for run in runs
        }

    @cached_property
    def floors(self) -> list[RunScores]:
        return [
            scores
            for scores in self.runs
            if is_built_in_floor(scores.run)
            or (scores.run.is_reference and scores.run.method in FLOOR_NAMES)
        ]

    @cached_property
    def contenders(self) -> list[RunScores]:
        """The methods that can get a rank."""
        return _select_rankable(self.methods)

    @cached_property
    def seed_counts(self) -> set[int]:
        return {len(scores.seeds) for scores in self.contenders or self.methods}

    @cached_property
    def feature_names(self) -> list[str]:
        """The distinct features that the methods used, sorted."""
        return sorted({scores.run.features for scores in self.methods} - {""})

    @cached_property
    def is_scores_only(self) -> bool:
        """Whether no method has predictions, in a store or a bundle."""
        return all(scores.run.context.is_scores_only for scores in self.methods)

    def sort_runs(self, metric: str) -> list[RunScores]:
        """Return the methods from best to worst on `metric`, followed by the reference rows."""
        methods = [scores for scores in self.methods if scores not in self.floors]
        references = [scores for scores in self.runs if scores not in methods]
        methods.sort(key=lambda scores: _get_mean(scores, metric), reverse=True)
        if len(references) > len(self.references):
            references.sort(key=lambda scores: _get_sort_key(scores.run.method, STANDARD_ROW_NAMES))
        return [*methods, *references]

    def select_best(self, count: int, metric: str) -> "Ranking":
        """Return the floors and the best `count` methods, with their standings among all."""
        selected = {*self.sort_runs(metric)[:count], *self.floors}
        subset = replace(self, methods=[scores for scores in self.methods if scores in selected])
        subset._standings[metric] = self.get_standings(metric)
        return subset

    def list_missing_floors(self, metric: str) -> list[str]:
        """Return the floors that lack `metric`. If there are any, no method beats the floors."""
        present = {floor.run.method for floor in self.floors if metric in compute_averages(floor)}
        return [name for name in FLOOR_NAMES if name not in present]

    def get_standings(self, metric: str) -> dict[RunKey, Standing]:
        """Return the standing of each method that has `metric`."""
        if metric not in self._standings:
            self._standings[metric] = self._compute_standings(metric)
        return self._standings[metric]

    def get_standing(self, run: RunKey, metric: str) -> Standing:
        """Return the standing of `run`, which is empty for a reference row or without `metric`."""
        return self.get_standings(metric).get(run, Standing())

    def _compute_standings(self, metric: str) -> dict[RunKey, Standing]:
        methods, floors = (
            [scores for scores in group if metric in compute_averages(scores)]
            for group in (self.methods, self.floors)
        )
        means = {scores: _get_mean(scores, metric) for scores in (*methods, *floors)}
        highest_floor = max((means[floor] for floor in floors), default=-np.inf)
        ranked = _select_rankable(methods)
        best = max(ranked, key=means.__getitem__, default=None)
        if best and means[best] <= highest_floor:
            ranked = []  # rank 1 below a floor would be misleading
        winners: set[RunScores] = set()
        if not self.list_missing_floors(metric):
            candidates = [scores for scores in methods if scores not in floors]
            significant = find_runs_above_floors(candidates, floors, metric)
            # The test counts each video once and the mean does not, so the two can disagree.
            winners = {scores for scores in significant if means[scores] > highest_floor}
        tied = find_runs_tied_with_best(best, ranked, metric) if best and ranked else set()
        ranked_means = np.array([means[scores] for scores in ranked])
        return {
            scores.run: Standing(
                rank=1 + int((ranked_means > means[scores]).sum()) if scores in ranked else None,
                beats_floors=scores in winners,
                top=scores in winners and scores in tied,
            )
            for scores in methods
        }


def _get_mean(scores: RunScores, metric: str) -> float:
    averages = compute_averages(scores)
    return averages[metric].mean.value if metric in averages else -np.inf


def _select_rankable(methods: Sequence[RunScores]) -> list[RunScores]:
    """Return the complete runs among `methods`, except the floors.

    Supplied predictions have unknown training data, so they count only if there are no others.
    """
    complete = [
        scores for scores in methods if not scores.run.part and not is_built_in_floor(scores.run)
    ]
    return [scores for scores in complete if scores.run.origin != Origin.SUPPLIED] or complete


def build_rankings(all_scores: Scores) -> list[Ranking]:
    """Group `all_scores` into rankings, in an order that is independent of the input's order.

    A run whose signature has unstated fields joins every ranking that it does not contradict.
    """
    runs_by_task: dict[tuple[str, str], Scores] = defaultdict(list)
    for scores in all_scores:
        runs_by_task[scores.run.dataset, scores.run.protocol].append(scores)
    rankings = []
    for (dataset, protocol), runs in runs_by_task.items():
        signatures = {scores.run.signature for scores in runs if not scores.run.is_reference}
        for signature in _merge_signatures(signatures):
            compatible = [
                scores for scores in runs if not scores.run.signature.find_differences(signature)
            ]
            methods = [
                scores
                for scores in compatible
                if not scores.run.is_reference and _matches_ranking(scores.run.signature, signature)
            ]
            references = _merge_reference_rows(
                [scores for scores in compatible if scores.run.is_reference], methods
            )
            qualifiers = find_qualifiers(scores.run for scores in (*methods, *references))
            methods.sort(key=lambda scores: format_run_title(scores.run, qualifiers[scores.run]))
            rankings.append(Ranking(dataset, protocol, signature, methods, references, qualifiers))
    datasets, protocols = catalog.list_dataset_names(), list(load_definitions("protocols"))
    return sorted(
        rankings,
        key=lambda ranking: (
            _get_sort_key(ranking.dataset, datasets),
            _get_sort_key(ranking.protocol, protocols),
        ),
    )


def _merge_signatures(run_signatures: set[Signature]) -> list[Signature]:
    """Return a signature for each ranking: the most complete of the `run_signatures` that agree."""
    merged: list[Signature] = []
    for signature in sorted(run_signatures, key=_get_completeness_sort_key):
        matches = [i for i, other in enumerate(merged) if _matches_ranking(signature, other)]
        if not matches:
            merged.append(signature)
        for index in matches:
            if signature.features not in (UNSTATED, merged[index].features):
                merged[index] = replace(merged[index], features=UNSTATED)
            if merged[index].annotators == UNSTATED:
                merged[index] = replace(merged[index], annotators=signature.annotators)
    return merged


def _get_completeness_sort_key(signature: Signature) -> tuple[bool, int, str]:
    return signature.sources == UNSTATED, signature.unstated_field_count, str(signature)


def _matches_ranking(signature: Signature, ranking_signature: Signature) -> bool:
    """Return whether a run with `signature` belongs to the ranking with `ranking_signature`.

    The run must not state a field that the ranking leaves unstated. Otherwise two runs that
    contradict each other could both join it.
    """
    states_more = any(
        getattr(ranking_signature, name) == UNSTATED != getattr(signature, name)
        for name in ("splits", "sources", "selection")
    )
    return not states_more and not signature.find_differences(ranking_signature)


def _merge_reference_rows(candidates: Scores, methods: Scores) -> Scores:
    """Return each reference row in `candidates` once, with the metrics of all its copies."""
    measured_floors = {scores.run.method for scores in methods if is_built_in_floor(scores.run)}
    signatures = {scores.run.signature for scores in methods}
    splits = {signature.splits for signature in signatures} - {UNSTATED} or {UNSTATED}

    def get_priority(scores: RunScores) -> tuple[bool, bool, str]:
        signature = scores.run.signature
        return signature.splits not in splits, signature not in signatures, str(signature)

    rows: dict[str, RunScores] = {}
    for scores in sorted(candidates, key=get_priority):
        name = scores.run.method
        if name not in rows:
            rows[name] = scores
        elif set(rows[name].tests) == set(scores.tests):
            rows[name] = rows[name].merge_missing(scores.select_metrics(LABEL_ONLY_METRICS))
    names = rows.keys() - measured_floors
    return [
        rows[name] for name in sorted(names, key=lambda n: _get_sort_key(n, STANDARD_ROW_NAMES))
    ]


def _get_sort_key(name: str, order: Sequence[str]) -> tuple[int, str]:
    return (order.index(name) if name in order else len(order)), name


def exclude_variants(rankings: Sequence[Ranking]) -> list[Ranking]:
    """Return `rankings` with the studies' variants moved from `methods` to `variants`.

    The remaining titles lose the qualifiers that only distinguished them from variants.
    """
    filtered = []
    for ranking in rankings:
        variants = [scores for scores in ranking.methods if scores.run.lineage.study]
        methods = [scores for scores in ranking.methods if scores not in variants]
        remaining_runs = (scores.run for scores in (*methods, *ranking.references))
        qualifiers = ranking.qualifiers | find_qualifiers(remaining_runs)
        filtered.append(replace(ranking, methods=methods, variants=variants, qualifiers=qualifiers))
    return filtered


def sort_by_coverage(rankings: Sequence[Ranking]) -> list[Ranking]:
    """Return `rankings` by descending method count, then by selection rule, then video count.

    Those that have only scores are last.
    """

    def measure_coverage(ranking: Ranking) -> tuple[int, int, bool, bool, int]:
        contenders, rule = ranking.contenders, ranking.signature.rule
        names = {scores.run.lineage.home or scores.run.method for scores in contenders}
        video_count = len(ranking.methods[0].videos)
        return len(names), len(contenders), rule == VALIDATION, rule != TEST_PEAK, video_count

    by_coverage = sorted(rankings, key=measure_coverage, reverse=True)
    return sorted(by_coverage, key=lambda ranking: ranking.is_scores_only)


def select_primary_rankings(rankings: Sequence[Ranking]) -> list[Ranking]:
    """Return the ranking with the most coverage for each dataset and protocol, in input order.

    A tie goes to the one with more training videos.
    """
    by_training_size = sorted(
        rankings,
        key=lambda ranking: -max(item.run.lineage.train_videos for item in ranking.methods),
    )
    primary = {
        (ranking.dataset, ranking.protocol): ranking
        for ranking in reversed(sort_by_coverage(by_training_size))
    }
    return [ranking for ranking in rankings if ranking in primary.values()]


@dataclass(frozen=True)
class MethodVersionKey:
    """One version of one method config, which is one row in a table of several tasks."""

    title: str
    origin: Origin
    features: str = ""
    inputs: str = ""
    pretrain: str = ""
    outdated: OutdatedReason | None = None
    code: str = ""
    config: str = ""


def get_method_version_key(run: RunKey, ranking: Ranking) -> MethodVersionKey:
    """Return the key of `run` across tasks.

    Each dataset has its own feature file, so features count only if `ranking` has several.
    """
    if is_reference_row(run):
        return MethodVersionKey(run.title, Origin.REFERENCE)
    features_differ = len(ranking.feature_names) > 1
    return MethodVersionKey(
        run.title,
        run.origin,
        features=run.features if features_differ else "",
        inputs=run.inputs,
        pretrain=run.pretrain,
        outdated=run.outdated,
        code=run.lineage.code,
        config=run.lineage.config,
    )
