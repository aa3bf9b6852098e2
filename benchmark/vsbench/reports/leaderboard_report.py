"""The leaderboard's tables: the main ranking, an overview of the others, and published values."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from vsbench.core.formatting import format_count, format_list
from vsbench.reports.costs import LEADERBOARD_COSTS
from vsbench.reports.emphasis import CellStyle, Emphasis
from vsbench.reports.leaderboard import (
    Leaderboard,
    format_column_heading,
    format_ranking_title,
    get_display_rank,
    get_display_seed_count,
)
from vsbench.reports.leaderboard_figures import build_leaderboard_figures
from vsbench.reports.leaderboard_labels import (
    format_features_with_rate,
    format_row_notes,
    list_disclosures,
)
from vsbench.reports.leaderboard_overviews import Overview, build_overviews
from vsbench.reports.published_tables import build_published_records, build_published_tables
from vsbench.reports.ranking_conditions import describe_feature_files, list_conditions
from vsbench.reports.score_formatting import (
    describe_data,
    describe_intervals,
    get_metric_heading,
    mark_synthetic,
)
from vsbench.reports.score_reports import build_run_record
from vsbench.reports.table_builder import (
    NAME_COLUMN,
    AttributeColumn,
    MetricColumn,
    ScoreRow,
    TableColumn,
    build_metric_columns,
    build_provenance_columns,
    build_score_table,
    group_by_origin,
)
from vsbench.reports.table_model import Cell, Report, ReportRecord, Table
from vsbench.reports.verdicts import format_verdict
from vsbench.results.ranking_selection import format_column_title
from vsbench.results.rankings import Ranking
from vsbench.results.run_names import format_run_notes
from vsbench.statistics.means import compute_means

EMPHASIS = Emphasis.TIED_WITH_BEST


def build_leaderboard_report(board: Leaderboard, all_tables: bool) -> Report:
    """Return the report of `board`. The records are complete even without `all_tables`."""
    tables = _build_measured_tables(board, all_tables)
    tables += [
        table for table in build_published_tables() if all_tables or table.tags == tables[0].tags
    ]
    records = [
        record for ranking in board.every_ranking for record in _build_records(board, ranking)
    ]
    return Report(
        "Leaderboard",
        [*records, *build_published_records()],
        tables,
        build_leaderboard_figures(board),
        notes=[board.version_note],
        synthetic=board.synthetic,
    )


def build_terminal_tables(board: Leaderboard) -> list[Table]:
    """Return the default tables, without the published figures.

    If there are several feature sets, only those with a run from a store get an overview, and the
    tables after the first have fewer notes.
    """
    detailed = board.detailed_rankings
    summarized = [ranking for ranking in board.columns if ranking not in detailed]
    if len(build_overviews(board.columns, summarized, board.metrics[0])) < 2:
        return _build_measured_tables(board, all_tables=False)
    tables = [
        _build_ranking_table(board, ranking, is_brief=ranking is not detailed[0])
        for ranking in detailed
    ]
    own_rankings = [
        ranking
        for ranking in summarized
        if any(scores.run.context.is_in_store for scores in ranking.methods)
    ]
    overviews = build_overviews(board.columns, own_rankings, board.metrics[0])
    tables += [_build_overview_table(board, overview, board.metrics[0]) for overview in overviews]
    omitted = [ranking for ranking in board.rankings if ranking not in (*detailed, *own_rankings)]
    tasks = format_list(dict.fromkeys(map(format_column_title, omitted)))
    note = (
        f"Not shown: {format_count(len(omitted), 'ranking')} on {tasks}. The web page and "
        "`vsbench leaderboard --all` have every ranking."
    )
    return _append_notes(tables, note if omitted else "", board.variants_note)


def _build_measured_tables(board: Leaderboard, all_tables: bool) -> list[Table]:
    detailed = board.rankings if all_tables else board.detailed_rankings
    tables = [_build_ranking_table(board, ranking) for ranking in detailed]
    summarized = [ranking for ranking in board.columns if all_tables or ranking not in detailed]
    if len(board.columns) > 1:
        overviews = (
            _build_overview_table(board, overview, metric)
            for metric in board.metrics
            for overview in build_overviews(board.columns, summarized, metric)
        )
        tables += [table for table in overviews if table.rows]
    omitted = [ranking for ranking in board.rankings if ranking not in (*detailed, *board.columns)]
    return _append_notes(tables, _describe_omitted_rankings(board, omitted), board.variants_note)


def _append_notes(tables: Sequence[Table], *notes: str) -> list[Table]:
    """Return `tables` with the nonempty `notes` below the last one."""
    *others, last = tables
    return [*others, replace(last, notes=[*last.notes, *filter(None, notes)])]


def _describe_omitted_rankings(board: Leaderboard, rankings: Sequence[Ranking]) -> str:
    if not rankings:
        return ""
    descriptions = []
    for ranking in rankings:
        methods = format_list((ranking.titles[scores.run] for scores in ranking.methods), 3)
        descriptions.append(f"{methods} on {format_ranking_title(board, ranking)}")
    return (
        f"Not shown, as their conditions differ: {'; '.join(descriptions)}. "
        "`vsbench leaderboard --all` gives each ranking a table."
    )


def _build_ranking_table(board: Leaderboard, ranking: Ranking, is_brief: bool = False) -> Table:
    """If `is_brief`, omit the provenance and cost columns, and all notes but the findings."""
    ranking_metric = board.get_ranking_metric(ranking)
    has_several_features = len(set(map(format_features_with_rate, ranking.methods)) - {""}) > 1

    def build_rank_cell(row: ScoreRow) -> Cell:
        rank = get_display_rank(ranking, row.first_scores.run, ranking_metric)
        return Cell(str(rank or ""), rank)

    def format_seed_count(row: ScoreRow) -> str:
        return str(get_display_seed_count(ranking, row.first_scores) or "")

    def format_features(row: ScoreRow) -> str:
        return format_features_with_rate(row.first_scores) if has_several_features else ""

    def get_style(metric: str) -> CellStyle:
        return CellStyle(EMPHASIS if metric in board.metrics else Emphasis.NONE, spread="interval")

    costs = board.get_costs(ranking)
    rows = [
        ScoreRow(ranking.titles[scores.run], {ranking: scores})
        for scores in ranking.sort_runs(ranking_metric)
    ]
    columns: list[TableColumn] = [
        AttributeColumn("Rank", build_rank_cell),
        NAME_COLUMN,
        AttributeColumn("Features", format_features),
        *build_provenance_columns([] if is_brief else ["Inputs", "Pretraining"]),
        AttributeColumn("Seeds", format_seed_count),
        *build_metric_columns(ranking, board.list_column_metrics(ranking), get_style),
        *costs.build_columns(LEADERBOARD_COSTS if costs.values and not is_brief else ()),
        AttributeColumn("Notes", lambda row: format_row_notes(ranking, row.first_scores)),
    ]
    conditions = [f"{condition.name}: {condition.value}." for condition in list_conditions(ranking)]
    data_notes = describe_data([scores.run for scores in ranking.methods])
    data_notes += describe_feature_files(ranking.methods)
    notes = [
        format_verdict(ranking, *filter(ranking.get_standings, board.metrics)),
        _describe_disclosures(list_disclosures(ranking, ranking.sort_runs(ranking_metric))),
        " ".join([f"Ordered by {get_metric_heading(ranking_metric)}.", *conditions, *data_notes]),
        f"{describe_intervals(ranking.methods)} {EMPHASIS.value} {costs.note}".strip(),
        f"Signature: {ranking.signature}",
    ]
    if is_brief:
        del notes[2:]
    table = build_score_table(
        format_ranking_title(board, ranking), group_by_origin(rows), columns, notes
    )
    if is_brief:  # without the legend of the marks, which the first table has
        table = replace(table, notes=list(filter(None, notes)))
    return replace(table, tags={"dataset": ranking.dataset, "protocol": ranking.protocol})


def _describe_disclosures(disclosures: Iterable[str]) -> str:
    return " ".join(f"Disclosure for {text}" for text in dict.fromkeys(disclosures))


def _build_overview_table(board: Leaderboard, overview: Overview, metric: str) -> Table:
    rankings = overview.rankings
    rows = [
        row
        for row in overview.rows
        if any(metric in compute_means(scores) for scores in row.runs.values())
    ]
    columns = [
        MetricColumn(
            format_column_heading(board, ranking, overview.features),
            ranking,
            metric,
            CellStyle(EMPHASIS),
        )
        for ranking in rankings
    ]
    titles = "; ".join(format_ranking_title(board, ranking) for ranking in rankings)
    disclosures = (
        text
        for row in rows
        for ranking, scores in row.runs.items()
        for text in list_disclosures(ranking, [scores])
    )
    notes = [
        f"Each column is one ranking, and is tested separately. {titles}.",
        _describe_disclosures(disclosures),
    ]
    title = f"{get_metric_heading(metric)} by dataset and protocol{overview.title_suffix}"
    return build_score_table(
        mark_synthetic(title, board.synthetic),
        group_by_origin(rows),
        [NAME_COLUMN, *columns],
        notes,
    )


def _build_records(board: Leaderboard, ranking: Ranking) -> list[ReportRecord]:
    records = []
    for scores in (*ranking.sort_runs(board.get_ranking_metric(ranking)), *ranking.variants):
        run = scores.run
        # The first three keys fix the order of the CSV's columns.
        run_record = {"method": run.method, "config": str(run.settings), "origin": str(run.origin)}
        identity = run_record | build_run_record(run, format_run_notes(scores))
        records += [
            identity
            | {
                "title": ranking.titles[run],
                "version": run.version,
                "seeds": mean.seeds,
                "rank": ranking.get_standing(run, metric).rank if metric in board.metrics else None,
                "ci95": mean.ci95,
                "metric": metric,
                "value": mean.value,
                "study": run.lineage.study,
                "verification": str(scores.verification or ""),
                "features_description": scores.details.features_description,
                "disclosures": " ".join(scores.details.disclosures),
                "leaderboard_version": board.version,
                "leaderboard_date": board.date,
            }
            for metric, mean in sorted(compute_means(scores).items())
        ]
    return records
