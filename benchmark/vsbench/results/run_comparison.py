"""Finding the runs that `vsbench compare` names, and testing the pairs that are comparable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.formatting import format_list
from vsbench.core.run_key import RunKey
from vsbench.core.scores import RunScores, Scores
from vsbench.core.signature import UNSTATED, SignatureDifference
from vsbench.metrics.definitions import RequiredData, get_metric
from vsbench.results.rankings import Ranking, build_rankings
from vsbench.results.run_names import build_unique_titles, format_run_notes
from vsbench.results.run_search import (
    find_runs_by_name,
    is_ambiguous,
    pair_by_features,
    prefer_own_runs,
    warn_ambiguous_name,
)
from vsbench.statistics.hypothesis_tests import HypothesisTestResult
from vsbench.statistics.means import compute_means
from vsbench.statistics.significance import adjust_p_values, run_hypothesis_test

FIELDS_IMPLIED_BY_SPLITS = ("labels", "annotators", "sources")


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    metric: str
    test: str
    outcome: HypothesisTestResult
    ranking: Ranking | None = None
    """None for a test from summary statistics."""
    notes: tuple[str, ...] = ()
    """The caveats of the two runs."""
    difference_of_means: float = np.nan
    """The difference between the two means in tables, which average by fold.

    It differs from `outcome.difference` if the folds overlap or have different sizes.
    """
    p_holm: float = np.nan
    runs: tuple[RunScores, ...] = ()


def compare_runs(
    scores: Scores, names: Sequence[str], metrics: Sequence[str], test: str
) -> list[Comparison]:
    """Test the first of `names` against each of the others, in every ranking that has both."""
    rankings = build_rankings(scores)
    runs_by_name = {name: _find_named_runs(name, rankings, scores) for name in names}
    first_name, *other_names = names
    comparisons = []
    for second_name in dict.fromkeys(other_names):
        pairs = _find_pairs(rankings, first_name, second_name)
        if not pairs:
            raise _build_incomparable_error(
                first_name, runs_by_name[first_name], second_name, runs_by_name[second_name]
            )
        comparisons += [
            _compare_pair(ranking, first, second, metric, test)
            for ranking, first, second in pairs
            for metric in metrics
            if metric in compute_means(first) and metric in compute_means(second)
        ]
    if not comparisons:
        raise InputError(f"These runs have no {format_list(metrics)} to compare.")
    return apply_holm_correction(comparisons)


def apply_holm_correction(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Return `comparisons` with `p_holm` set. Those on the same metric are one family."""
    corrected = list(comparisons)
    for metric in {comparison.metric for comparison in comparisons}:
        indices = [
            index for index, comparison in enumerate(comparisons) if comparison.metric == metric
        ]
        p_values = adjust_p_values(np.array([comparisons[index].outcome.p for index in indices]))
        for index, p in zip(indices, p_values.tolist(), strict=True):
            corrected[index] = replace(comparisons[index], p_holm=p)
    return corrected


def _find_named_runs(name: str, rankings: Sequence[Ranking], scores: Scores) -> list[RunKey]:
    """Return the runs that `name` matches. If there are none, raise an error with the choices."""
    runs = [run for ranking in rankings for run in find_runs_by_name(name, ranking.titles)]
    if not runs:
        runs = find_runs_by_name(name, build_unique_titles(entry.run for entry in scores))
    if not runs:
        titles = {title for ranking in rankings for title in ranking.titles.values()}
        validate_choice(name, sorted(titles - {name}), "run")
    return runs


def _find_pairs(
    rankings: Sequence[Ranking], first_name: str, second_name: str
) -> list[tuple[Ranking, RunScores, RunScores]]:
    """Return each of `rankings` that has both named runs, with those runs.

    Runs with the same features are paired, if there are any. A ranking in which a name is otherwise
    ambiguous, or both name one run, is skipped. That is an error only if no other has a pair.
    """
    pairs, ambiguities, shared_titles = [], [], []
    for ranking in rankings:
        firsts, seconds = (_find_matches(ranking, name) for name in (first_name, second_name))
        if not firsts or not seconds:
            continue
        firsts, seconds = prefer_own_runs(first_name, firsts), prefer_own_runs(second_name, seconds)
        if is_ambiguous(firsts) or is_ambiguous(seconds):
            name, matches = (first_name, firsts) if is_ambiguous(firsts) else (second_name, seconds)
            ambiguities.append((name, {match.run: ranking.titles[match.run] for match in matches}))
        elif firsts == seconds:
            shared_titles.append(ranking.titles[firsts[0].run])
        else:
            pairs += [(ranking, *pair) for pair in pair_by_features(firsts, seconds)]
    if shared_titles and not pairs:
        raise InputError(f"{first_name} and {second_name} are the same run, {shared_titles[0]}.")
    for name, candidates in ambiguities:
        if not pairs:
            titles = format_list(f"'{title}'" for title in candidates.values())
            raise InputError(f"{name} could be {titles}. Give one of these names in full.")
        warn_ambiguous_name(name, candidates)
    return pairs


def _find_matches(ranking: Ranking, name: str) -> Scores:
    matches = find_runs_by_name(name, ranking.titles)
    return [scores for scores in ranking.runs if scores.run in matches]


def _compare_pair(
    ranking: Ranking, first: RunScores, second: RunScores, metric: str, test: str
) -> Comparison:
    first_title, second_title = ranking.titles[first.run], ranking.titles[second.run]
    features = {first.run.signature.features, second.run.signature.features} - {UNSTATED}
    if get_metric(metric).needs is RequiredData.FEATURES and len(features) > 1:
        raise InputError(
            f"{first_title} and {second_title} cannot be compared on {metric}: it is computed "
            "from the features, and they used different features."
        )
    outcome = run_hypothesis_test(first, second, metric, test)
    notes = tuple(
        f"{ranking.titles[scores.run]}: {text}"
        for scores in (first, second)
        if (text := format_run_notes(scores))
    )
    labels = first.run.feature_label, second.run.feature_label
    is_measured_pair = not (first.run.is_reference or second.run.is_reference)
    if is_measured_pair and all(labels) and labels[0] != labels[1]:
        notes += (f"{first_title} used the features {labels[0]}, and {second_title} {labels[1]}",)
    difference = compute_means(first)[metric].value - compute_means(second)[metric].value
    return Comparison(
        first_title,
        second_title,
        metric,
        test,
        outcome,
        ranking,
        notes,
        difference,
        runs=(first, second),
    )


def _build_incomparable_error(
    first_name: str, first_runs: Sequence[RunKey], second_name: str, second_runs: Sequence[RunKey]
) -> InputError:
    """Return an error that lists how the two most similar runs differ."""
    closest_pair = min(
        product(first_runs, second_runs), key=lambda pair: len(_list_differences(*pair))
    )
    differences = _list_differences(*closest_pair)
    if any(difference.field == "splits" for difference in differences):
        differences = [
            difference
            for difference in differences
            if difference.field not in FIELDS_IMPLIED_BY_SPLITS
        ]
    coverage = "".join(
        f"{run.title} covers only {run.part}. "
        for run in (first_runs[0], second_runs[0])
        if run.part
    )
    return InputError(
        f"{first_name} and {second_name} cannot be compared: their signatures differ in "
        f"{'; '.join(map(str, differences))}. {coverage}Run or score both with the same settings "
        "and videos."
    )


def _list_differences(first: RunKey, second: RunKey) -> list[SignatureDifference]:
    task_fields = [
        SignatureDifference("dataset", first.dataset, second.dataset),
        SignatureDifference("protocol", first.protocol, second.protocol),
    ]
    differences = [field for field in task_fields if field.first != field.second]
    return differences + first.signature.find_differences(second.signature)
