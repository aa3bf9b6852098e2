"""The builder of every method × metric table: `run`, `score`, `leaderboard`, `table` and studies.

A caller chooses the rows and the columns. They hold scores and typed values, which become text
only in `build_score_table`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from math import nan

from vsbench.core.scores import RunScores
from vsbench.reports.ablation import FactorLevels, format_level
from vsbench.reports.emphasis import CellStyle, build_mean_cell
from vsbench.reports.score_formatting import (
    GROUP_TITLES,
    PROVENANCE_HEADER,
    describe_provenance,
    format_score,
    get_group_title,
    list_metric_headings,
)
from vsbench.reports.table_model import MISSING_CELL, Cell, RowGroup, Table
from vsbench.results.rankings import Ranking
from vsbench.results.run_names import format_run_notes
from vsbench.statistics.means import compute_averages


@dataclass(frozen=True)
class ScoreRow:
    """A method config or a reference row, with its run in each ranking that has one."""

    name: str
    runs: Mapping[Ranking, RunScores]
    group: str = ""
    """The title of the row group. Consecutive rows with the same title form one group."""
    cites: tuple[str, ...] = ()
    levels: FactorLevels | None = None
    """The values of the factor columns. None for a reference row."""
    video: str | None = None
    """If set, the row shows the scores on this video instead of the means."""
    style: CellStyle | None = None
    """If set, it overrides the style of every metric column."""
    name_mark: str = ""
    """The footnote letters after the name."""
    score_marks: Mapping[Ranking, str] = field(default_factory=dict)
    """The footnote letter after each score, by ranking."""

    @property
    def first_scores(self) -> RunScores:
        return next(iter(self.runs.values()))

    @cached_property
    def provenance(self) -> dict[str, str]:
        """The features, inputs and pretraining of the row's runs, by column heading."""
        texts_by_run = [
            describe_provenance(scores.run, [method.run for method in ranking.methods])
            for ranking, scores in self.runs.items()
        ]
        return {
            heading: ", ".join(dict.fromkeys(filter(None, texts)))
            for heading, *texts in zip(PROVENANCE_HEADER, *texts_by_run, strict=True)
        }


@dataclass(frozen=True)
class MetricColumn:
    """The scores on one metric of the runs in one ranking."""

    heading: str
    ranking: Ranking
    metric: str
    style: CellStyle

    def build_cell(self, row: ScoreRow) -> Cell:
        scores = row.runs.get(self.ranking)
        if scores is None or self.metric not in compute_averages(scores):
            return MISSING_CELL
        if row.video is not None:
            by_video = compute_averages(scores)[self.metric].by_video
            return format_score(self.metric, by_video.get(row.video, nan))
        cell = build_mean_cell(self.ranking, scores, self.metric, row.style or self.style)
        return replace(cell, mark=cell.mark + row.score_marks.get(self.ranking, ""))


@dataclass(frozen=True)
class AttributeColumn:
    """Any column that is not a score, such as a name, a rank, a factor or a cost."""

    heading: str
    build_cell: Callable[[ScoreRow], Cell | str]


TableColumn = MetricColumn | AttributeColumn

NAME_COLUMN = AttributeColumn(
    "Method", lambda row: Cell(row.name, mark=row.name_mark, cites=row.cites)
)
NOTES_COLUMN = AttributeColumn("Notes", lambda row: format_run_notes(row.first_scores, row.video))


def build_score_table(
    title: str,
    rows: Sequence[ScoreRow],
    columns: Sequence[TableColumn],
    notes: Iterable[str],
    keep_empty_columns: bool = False,
) -> Table:
    """Return the table of `rows` and `columns`, with the nonempty `notes`.

    If a column has emphasis and `notes` lack its legend, the legend is appended, so that every
    table states what bold means in it.
    """
    row_groups = [
        RowGroup([[column.build_cell(row) for column in columns] for row in members], group_title)
        for group_title, members in groupby(rows, key=lambda row: row.group)
    ]
    notes = list(filter(None, notes))
    for column in columns:
        legend = column.style.emphasis.value if isinstance(column, MetricColumn) else ""
        if legend and not any(legend in note for note in notes):
            notes.append(legend)
    table = Table(title, [column.heading for column in columns], row_groups, notes)
    return table if keep_empty_columns else table.drop_empty_columns()


def group_by_origin(rows: Sequence[ScoreRow]) -> list[ScoreRow]:
    """Return `rows` in three groups: methods, supplied predictions and reference rows."""
    return [
        replace(row, group=title)
        for title in GROUP_TITLES
        for row in rows
        if get_group_title(row.first_scores.run) == title
    ]


def build_metric_columns(
    ranking: Ranking, metrics: Sequence[str], get_style: Callable[[str], CellStyle]
) -> list[MetricColumn]:
    """Return a column of `ranking` for each of `metrics`. `get_style` takes the metric's name."""
    headings = list_metric_headings(ranking.dataset, metrics)
    return [
        MetricColumn(heading, ranking, metric, get_style(metric))
        for heading, metric in zip(headings, metrics, strict=True)
    ]


def build_provenance_columns(headings: Iterable[str] = PROVENANCE_HEADER) -> list[AttributeColumn]:
    def get_text(heading: str, row: ScoreRow) -> str:
        return row.provenance[heading]

    return [AttributeColumn(heading, partial(get_text, heading)) for heading in headings]


def build_factor_columns(headings: Mapping[str, str], missing_text: str) -> list[AttributeColumn]:
    """Return a column for each config key in `headings`.

    A method whose `levels` lack the key shows `missing_text`.
    """

    def format_factor(key: str, row: ScoreRow) -> str:
        if row.levels is None:
            return ""
        return format_level(row.levels[key]) if key in row.levels else missing_text

    return [
        AttributeColumn(heading, partial(format_factor, key)) for key, heading in headings.items()
    ]
