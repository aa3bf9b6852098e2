"""Arranging named runs in a matrix: a row for each name, a column for each dataset and protocol.

Each column is one ranking, so its runs are always comparable.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.core.run_key import RunKey
from vsbench.core.scores import RunScores, Scores
from vsbench.results.ranking_selection import (
    MatchesByRanking,
    filter_by_signature,
    format_column_title,
    select_common_rankings,
)
from vsbench.results.rankings import Ranking, build_rankings, select_primary_rankings
from vsbench.results.run_filter import RunFilter
from vsbench.results.run_names import Qualifiers, find_qualifiers
from vsbench.results.run_search import (
    count_configurations,
    find_runs_by_name,
    get_configuration,
    is_ambiguous,
    prefer_named_configuration,
    prefer_own_runs,
    warn_ambiguous_name,
)
from vsbench.scoring.score_runs import is_built_in_floor

RunsByRanking = dict[Ranking, RunScores]
"""One method's run in each ranking that has one."""


@dataclass(frozen=True)
class MatrixRow:
    """One config and code version of a method, on one feature set."""

    name_index: int
    """The index of the requested name. A name has a row for each feature set and code version."""
    runs: RunsByRanking
    qualifiers: Qualifiers
    """What distinguishes it from the matrix's other rows, and within its first ranking."""

    @property
    def first_run(self) -> RunKey:
        return next(iter(self.runs.values())).run


@dataclass(frozen=True)
class RunMatrix:
    rankings: Sequence[Ranking]
    """The columns. They hold only the rows' runs, so Holm's correction covers just those."""
    rows: Sequence[MatrixRow]
    choices: Mapping[str, str] = field(default_factory=dict)
    """By column title, a message on the rankings that could have been that column."""

    def log_choices(self, rankings: Iterable[Ranking]) -> None:
        """Log the alternatives to each of `rankings`, the columns that a command shows."""
        for title in map(format_column_title, rankings):
            if message := self.choices.get(title):
                log.info("On %s, %s", title, message)

    def list_runs(self, name_index: int, ranking: Ranking) -> list[RunScores]:
        """Return the runs in `ranking` of the name with `name_index`."""
        rows = (row for row in self.rows if row.name_index == name_index)
        return [row.runs[ranking] for row in rows if ranking in row.runs]


def build_filtered_rankings(scores: Scores, run_filter: RunFilter) -> list[Ranking]:
    """Rank the `scores` that pass `run_filter`, in the order of its datasets and protocols.

    Synthetic runs are included only if there are no others.
    """
    rankings = build_rankings([run_scores for run_scores in scores if run_scores.run in run_filter])
    real_rankings = [ranking for ranking in rankings if not ranking.signature.is_synthetic]
    if real_rankings and len(real_rankings) < len(rankings):
        log.warning("Runs on synthetic data are left out; --demo shows them.")
    datasets = run_filter.datasets or [ranking.dataset for ranking in rankings]
    protocols = run_filter.protocols

    def get_sort_key(ranking: Ranking) -> tuple[int, int]:
        protocol_index = protocols.index(ranking.protocol) if protocols else 0
        return datasets.index(ranking.dataset), protocol_index

    return sorted(real_rankings or rankings, key=get_sort_key)


def build_default_matrix(rankings: Sequence[Ranking], signatures: Sequence[str]) -> RunMatrix:
    """Return the methods of the primary rankings, for a command that names no method."""
    primary = select_primary_rankings(filter_by_signature(rankings, signatures))
    if omitted := [ranking for ranking in rankings if ranking not in primary]:
        log.warning(
            "On %s, runs with other signatures are left out. Choose with --select or --signature.",
            format_list(dict.fromkeys(map(format_column_title, omitted))),
        )
    runs = [scores for ranking in primary for scores in ranking.methods]
    methods = [scores for scores in runs if not is_built_in_floor(scores.run)]
    current = [
        scores for scores in methods if not (scores.run.lineage.study or scores.run.outdated)
    ]
    included = set(current or methods or runs)
    rows = _split_into_rows(
        {
            ranking: [scores for scores in ranking.methods if scores in included]
            for ranking in primary
        }
    )
    rows.sort(key=lambda row: next(ranking.titles[row[ranking].run] for ranking in row))
    return _assemble_matrix(primary, list(enumerate(rows)))


def build_run_matrix(
    rankings: Sequence[Ranking], rows: Sequence[Sequence[str]], signatures: Sequence[str] = ()
) -> RunMatrix:
    """Find the runs of `rows`. A row has several names if they differ between columns.

    A row with one name is split by feature set and code version.
    """
    rankings = filter_by_signature(rankings, signatures)
    row_matches = [_find_row_matches(names, rankings) for names in rows]
    selected = select_common_rankings(rankings, row_matches)
    indexed_rows = []
    for index, (names, matches) in enumerate(zip(rows, row_matches, strict=True)):
        columns = {
            ranking: prefer_own_runs(names[0], matches[ranking])
            for ranking in selected
            if ranking in matches
        }
        if len(names) == 1:
            indexed_rows += [(index, row) for row in _split_into_rows(columns)]
        else:
            indexed_rows.append((index, {ranking: runs[0] for ranking, runs in columns.items()}))
    choices = {format_column_title(ranking): message for ranking, message in selected.items()}
    return replace(_assemble_matrix(list(selected), indexed_rows), choices=choices)


def _split_into_rows(columns: MatchesByRanking) -> list[RunsByRanking]:
    """Return a row for each config, code hash and feature set, with the outdated ones last.

    Each dataset has its own feature file, so the file counts only if a column has several.
    """
    rows: dict[Hashable, RunsByRanking] = defaultdict(dict)
    for ranking, runs in columns.items():
        key_counts = Counter(_get_row_key(scores.run) for scores in runs)
        for scores in runs:
            run = scores.run
            key: Hashable = _get_row_key(run)
            if key_counts[key] > 1:
                key = key, run.features, ranking.titles[run]
            rows[key][ranking] = scores
    return sorted(
        rows.values(), key=lambda runs: all(scores.run.outdated for scores in runs.values())
    )


def _get_row_key(run: RunKey) -> Hashable:
    return run.method, get_configuration(run), run.lineage.code, run.context.feature_set


def _assemble_matrix(
    rankings: Sequence[Ranking], indexed_rows: Sequence[tuple[int, RunsByRanking]]
) -> RunMatrix:
    """Return the matrix of `indexed_rows`, each a name's index and its runs in `rankings`."""
    rows = [row for _, row in indexed_rows]
    columns = {
        ranking: _restrict_ranking(ranking, rows)
        for ranking in rankings
        if any(ranking in row for row in rows)
    }
    representatives = list(map(_get_representative_run, rows))
    qualifiers = find_qualifiers(representatives)
    matrix_rows = []
    for (index, row), representative in zip(indexed_rows, representatives, strict=True):
        first_ranking, first_scores = next(iter(row.items()))
        matrix_rows.append(
            MatrixRow(
                index,
                {columns[ranking]: scores for ranking, scores in row.items()},
                first_ranking.qualifiers[first_scores.run] | qualifiers[representative],
            )
        )
    return RunMatrix(list(columns.values()), matrix_rows)


def _get_representative_run(row: RunsByRanking) -> RunKey:
    """Return the first run of `row`, without its feature file if the other runs have another."""
    first, *others = (scores.run for scores in row.values())
    has_one_file = all(run.features == first.features for run in others)
    return first if has_one_file else replace(first, features="")


def _find_row_matches(names: Sequence[str], rankings: Sequence[Ranking]) -> MatchesByRanking:
    row: MatchesByRanking = {}
    for name in names:
        for ranking, runs in _find_named_runs(name, rankings).items():
            row[ranking] = list(dict.fromkeys([*row.get(ranking, ()), *runs]))
            if len(names) > 1 and len(row[ranking]) > 1:
                titles = format_list(ranking.titles[scores.run] for scores in row[ranking])
                raise InputError(
                    f"A row has one run in each column, but {format_list(names)} name two on "
                    f"{format_column_title(ranking)}: {titles}."
                )
    return row


def _find_named_runs(name: str, rankings: Sequence[Ranking]) -> MatchesByRanking:
    """Return the runs that `name` matches. Raise InputError if they differ in their settings."""
    matches = []
    all_titles = {ranking.titles[scores.run] for ranking in rankings for scores in ranking.methods}
    for ranking in rankings:
        titles = {scores.run: ranking.titles[scores.run] for scores in ranking.methods}
        keys = find_runs_by_name(name, titles)
        runs = [scores for scores in ranking.methods if scores.run in keys]
        if is_ambiguous(runs):
            runs = prefer_own_runs(name, runs)
        if is_ambiguous(runs) and name in all_titles:  # it is the whole title in another ranking
            warn_ambiguous_name(name, {scores.run: titles[scores.run] for scores in runs})
        else:
            matches += [(ranking, scores) for scores in runs]
    if not matches:
        validate_choice(name, sorted(all_titles - {name}), "run")
    if count_configurations(scores for _, scores in matches) > 1:
        preferred = prefer_named_configuration(name, [scores.run for _, scores in matches])
        matches = [(ranking, scores) for ranking, scores in matches if scores.run in preferred]
    row: MatchesByRanking = {}
    for ranking, scores in matches:
        row.setdefault(ranking, []).append(scores)
    if any(map(is_ambiguous, row.values())) or count_configurations(chain(*row.values())) > 1:
        candidates = dict.fromkeys(ranking.titles[scores.run] for ranking, scores in matches)
        raise InputError(f"{name} could be {format_list(candidates)}. Name one in full.")
    return row


def _restrict_ranking(ranking: Ranking, rows: Sequence[RunsByRanking]) -> Ranking:
    """Return `ranking` with only the runs of `rows`, its floors and its reference rows."""
    retained = [*(row[ranking] for row in rows if ranking in row), *ranking.floors]
    methods = [scores for scores in ranking.methods if scores in retained]
    return replace(ranking, methods=methods)
