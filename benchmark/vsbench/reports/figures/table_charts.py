"""Ranking charts for a paper table, labelled with its row names."""

from dataclasses import replace

from vsbench.core.run_key import format_title
from vsbench.core.settings import format_value
from vsbench.reports.ablation import FactorLevels
from vsbench.reports.figures.ranking_figures import build_ranking_figure
from vsbench.reports.paper_table import PaperTable
from vsbench.reports.table_builder import MetricColumn, ScoreRow
from vsbench.reports.table_model import Figure


def build_table_charts(table: PaperTable) -> list[Figure]:
    """Return a chart for each metric column of `table`."""
    return [_build_column_chart(table, column) for column in table.columns]


def _build_column_chart(table: PaperTable, column: MetricColumn) -> Figure:
    ranking = column.ranking
    names = {
        row.runs[ranking].run: _format_row_label(table, row)
        for row in table.rows
        if ranking in row.runs
    }
    relabelled_ranking = replace(ranking, custom_titles=names)
    file_name = f"{ranking.dataset}-{ranking.protocol}-{column.metric}"
    return build_ranking_figure(relabelled_ranking, column.metric, name=file_name)


def _format_row_label(table: PaperTable, row: ScoreRow) -> str:
    """Return the name of `row` with its factor levels and, if it is outdated, the reason."""
    levels: FactorLevels = row.levels or {}
    factors = [
        f"{name}={format_value(levels[key])}"
        for key, name in table.factors.items()
        if key in levels
    ]
    reasons = dict.fromkeys(
        scores.run.outdated for scores in row.runs.values() if scores.run.outdated
    )
    return format_title(row.name, *factors) + "".join(f" ({reason})" for reason in reasons)
