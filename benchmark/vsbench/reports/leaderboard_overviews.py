"""Overviews: the same method versions across several rankings, one for each feature set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import mode

from vsbench.core.run_key import RunKey
from vsbench.core.scores import RunScores
from vsbench.reports.table_builder import ScoreRow
from vsbench.results.rankings import (
    MethodVersionKey,
    Ranking,
    get_method_version_key,
    sort_by_coverage,
)
from vsbench.results.run_names import build_unique_titles
from vsbench.scoring.score_runs import is_reference_row


@dataclass(frozen=True)
class Overview:
    features: str
    """The features' described name, or "" for the runs whose features have no description."""
    rankings: Sequence[Ranking]
    """The columns."""
    rows: Sequence[ScoreRow]
    """One for each method version, so that a row's cells never come from different code."""

    @property
    def title_suffix(self) -> str:
        return f", features: {self.features}" if self.features else ""


def build_overviews(
    rankings: Sequence[Ranking], row_rankings: Sequence[Ranking], metric: str
) -> list[Overview]:
    """Return overviews of `rankings`, for the methods of `row_rankings`, ordered by `metric`.

    A method that reads no features is in the overview of each feature set in its ranking.
    """
    groups: dict[str, dict[Ranking, list[RunScores]]] = {}
    for ranking in sort_by_coverage(rankings):
        runs = [scores for scores in ranking.sort_runs(metric) if not is_reference_row(scores.run)]
        feature_sets = dict.fromkeys(
            scores.run.context.feature_set for scores in runs if _has_features(scores.run)
        )
        for feature_set in feature_sets or [""]:
            groups.setdefault(feature_set, {})[ranking] = [
                scores
                for scores in runs
                if scores.run.context.feature_set == feature_set or not _has_features(scores.run)
            ]
    return [
        Overview(
            features,
            [ranking for ranking in rankings if ranking in methods],
            _build_rows(methods, row_rankings, metric, is_described=bool(features)),
        )
        for features, methods in groups.items()
        if any(methods.get(ranking) for ranking in row_rankings)
    ]


def _has_features(run: RunKey) -> bool:
    return bool(run.feature_label)


def _build_rows(
    methods_by_ranking: Mapping[Ranking, list[RunScores]],
    row_rankings: Sequence[Ranking],
    metric: str,
    is_described: bool,
) -> list[ScoreRow]:
    """If `is_described`, each ranking's most common feature file counts as the same features."""
    runs_by_key: dict[MethodVersionKey, dict[Ranking, RunScores]] = {}
    representatives: dict[MethodVersionKey, RunKey] = {}
    for ranking, methods in methods_by_ranking.items():
        references = [
            scores for scores in ranking.sort_runs(metric) if is_reference_row(scores.run)
        ]
        subset = replace(ranking, methods=methods)
        files = [scores.run.features for scores in methods if scores.run.features]
        common_file = mode(files) if files else ""
        for scores in (*methods, *references):
            key = get_method_version_key(scores.run, subset)
            if is_described and key.features == common_file:
                key = replace(key, features="")
            runs_by_key.setdefault(key, {})[ranking] = scores
            representatives.setdefault(key, replace(scores.run, features=key.features))
    titles = build_unique_titles(representatives.values())
    return [
        ScoreRow(titles[representatives[key]], runs)
        for key, runs in runs_by_key.items()
        if runs.keys() & set(row_rankings)
    ]
