"""Selecting the one ranking of each dataset and protocol that becomes a table's column."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.scores import RunScores
from vsbench.datasets import catalog
from vsbench.options.groups import TEST_PEAK, VALIDATION
from vsbench.results.rankings import Ranking
from vsbench.results.run_names import describe_ranking_runs

MatchesByRanking = dict[Ranking, list[RunScores]]
"""The runs that a name matches in each ranking that has any. They differ only in features."""


def format_column_title(ranking: Ranking) -> str:
    return f"{catalog.get_entry(ranking.dataset).title} {ranking.protocol}"


def format_by_column(texts: Mapping[Ranking, str]) -> str:
    """Return the text that all columns share, or else each text with the columns that have it."""
    by_text: dict[str, list[Ranking]] = defaultdict(list)
    for ranking, text in texts.items():
        by_text[text].append(ranking)
    if len(by_text) == 1:
        return next(iter(by_text))
    parts = []
    for text, columns in by_text.items():
        other_datasets = {ranking.dataset for ranking in texts if ranking not in columns}
        names = (
            format_column_title(ranking)
            if ranking.dataset in other_datasets
            else catalog.get_entry(ranking.dataset).title
            for ranking in columns
        )
        parts.append(f"{text} ({', '.join(dict.fromkeys(names))})")
    return "; ".join(parts)


def select_common_rankings(
    rankings: Sequence[Ranking], rows: Sequence[MatchesByRanking]
) -> dict[Ranking, str]:
    """Return a ranking for each task that `rows` have a run on, with a message on alternatives."""
    return dict(
        _select_common_ranking(task_rankings, rows)
        for task_rankings in _group_by_task(rankings)
        if _has_any_run(task_rankings, rows)
    )


def filter_by_signature(rankings: Sequence[Ranking], texts: Sequence[str]) -> list[Ranking]:
    """Return the rankings whose signature contains `texts`.

    A text is ignored for a dataset and protocol where no ranking contains it.
    """
    signatures = [str(ranking.signature) for ranking in rankings]
    if unmatched := [text for text in texts if not any(text in value for value in signatures)]:
        raise InputError(f"No run has {format_list(unmatched)} in its signature.")
    filtered = []
    for matches in _group_by_task(rankings):
        for text in texts:
            matches = [ranking for ranking in matches if text in str(ranking.signature)] or matches
        filtered += matches
    return filtered


def _group_by_task(rankings: Sequence[Ranking]) -> list[list[Ranking]]:
    by_task: dict[tuple[str, str], list[Ranking]] = defaultdict(list)
    for ranking in rankings:
        by_task[ranking.dataset, ranking.protocol].append(ranking)
    return list(by_task.values())


def _has_any_run(rankings: Sequence[Ranking], rows: Sequence[MatchesByRanking]) -> bool:
    return any(ranking in row for ranking in rankings for row in rows)


def _select_common_ranking(
    rankings: Sequence[Ranking], rows: Sequence[MatchesByRanking]
) -> tuple[Ranking, str]:
    """Return the one of a task's `rankings` that is shared by all `rows` with a run in it.

    Also return a message that lists the other such rankings with its selection rule, or "".
    """
    rows = [row for row in rows if _has_any_run(rankings, [row])]
    priorities = {
        ranking: _compute_priority(ranking, [row[ranking] for row in rows])
        for ranking in rankings
        if all(ranking in row for row in rows)
    }
    if not priorities:
        raise InputError(_format_incomparable_error(rankings, rows))
    first, *others = sorted(priorities, key=priorities.__getitem__, reverse=True)
    if tied := [ranking for ranking in others if priorities[ranking] == priorities[first]]:
        raise InputError(
            f"On {format_column_title(first)}, these methods have runs under {len(tied) + 1} "
            "signatures, which cannot share a column. Choose with --signature "
            f"{_format_signature_filter(first, tied[0])} or "
            f"{_format_signature_filter(tied[0], first)}."
        )

    def describe_runs(ranking: Ranking) -> str:
        return describe_ranking_runs([scores for row in rows for scores in row[ranking]])

    alternatives = "; ".join(
        f"--signature {_format_signature_filter(other, first)} for {describe_runs(other)}"
        for other in others
        if other.signature.rule == first.signature.rule
    )
    message = f"the runs on {describe_runs(first)} are used. Others: {alternatives}."
    return first, message if alternatives else ""


def _format_signature_filter(ranking: Ranking, other: Ranking) -> str:
    """Return a value of --signature that matches `ranking` and not `other`."""
    differences = ranking.signature.find_differences(other.signature)
    if not differences:
        return str(ranking.signature)
    return f"{differences[0].field}:{differences[0].first}"


def _compute_priority(ranking: Ranking, rows: Sequence[Sequence[RunScores]]) -> tuple[float, ...]:
    """Return the sort key of `ranking`, whose matches are `rows`. The highest is selected."""
    rule, runs = ranking.signature.rule, [scores.run for row in rows for scores in row]
    return (
        -sum(all(scores.run.outdated for scores in row) for row in rows),
        rule == VALIDATION,
        rule != TEST_PEAK,
        sum(any(scores.run.context.is_in_store for scores in row) for row in rows),
        not all(run.context.is_scores_only for run in runs),
        len(rows[0][0].videos),
        max(run.lineage.train_videos for run in runs),
    )


def _format_incomparable_error(
    rankings: Sequence[Ranking], rows: Sequence[MatchesByRanking]
) -> str:
    largest = max(rankings, key=lambda ranking: sum(ranking in row for row in rows))
    other, excluded = next(
        (ranking, row[ranking][0].run)
        for ranking, row in product(rankings, rows)
        if ranking in row and largest not in row
    )
    shared_rows = [row for row in rows if largest in row]
    included = next((row for row in shared_rows if other not in row), shared_rows[0])[largest][
        0
    ].run
    differences = largest.signature.find_differences(other.signature)
    cause = str(differences[0]) if differences else "what their signatures state"
    return (
        f"On {format_column_title(largest)}, {largest.titles[included]} and "
        f"{other.titles[excluded]} cannot be compared: they differ in {cause}. "
        "Run both on the same task, or leave one out."
    )
