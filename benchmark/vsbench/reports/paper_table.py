"""The table of `vsbench table`: methods by dataset, protocol and metric, typeset for a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from vsbench.core.scores import RunScores
from vsbench.reports.costs import RunCosts
from vsbench.reports.emphasis import CellStyle
from vsbench.reports.paper_notes import (
    Footnotes,
    describe_conditions,
    describe_published_values,
    describe_run_differences,
    format_run_footnote,
)
from vsbench.reports.published_tables import build_published_record, group_published_rows
from vsbench.reports.score_formatting import PROVENANCE_HEADER, get_metric_heading, mark_synthetic
from vsbench.reports.score_reports import build_run_record
from vsbench.reports.table_builder import (
    NAME_COLUMN,
    MetricColumn,
    ScoreRow,
    build_factor_columns,
    build_provenance_columns,
    build_score_table,
)
from vsbench.reports.table_model import (
    MISSING_CELL,
    Cell,
    ColumnGroup,
    Report,
    ReportRecord,
    RowGroup,
    Table,
    TableWidth,
)
from vsbench.results.published_values import PublishedValue, load_bibtex_entries
from vsbench.results.ranking_selection import format_column_title
from vsbench.results.rankings import Ranking
from vsbench.results.run_names import format_dataset_title, format_run_notes
from vsbench.statistics.means import compute_means


@dataclass(frozen=True)
class PaperTable:
    """The contents and options of the table."""

    rankings: Sequence[Ranking]
    metrics: Sequence[str]
    methods: Sequence[ScoreRow]
    references: Sequence[ScoreRow]
    published: Sequence[PublishedValue]
    factors: Mapping[str, str]
    """The headings of the factor columns, by config key."""
    shared_config: str
    cost_names: Sequence[str]
    costs: RunCosts
    style: CellStyle
    caption: str
    label: str
    width: TableWidth

    @property
    def rows(self) -> list[ScoreRow]:
        return [*self.methods, *self.references]

    @property
    def is_synthetic(self) -> bool:
        return any(ranking.signature.is_synthetic for ranking in self.rankings)

    @cached_property
    def columns(self) -> list[MetricColumn]:
        """The metric columns in which at least one method has a value."""
        return [
            MetricColumn(get_metric_heading(metric), ranking, metric, self.style)
            for ranking in self.rankings
            for metric in self.metrics
            if any(metric in compute_means(scores) for scores in ranking.methods)
        ]

    @cached_property
    def published_with_column(self) -> list[PublishedValue]:
        return list(filter(self.has_column_for, self.published))

    def has_column_for(self, published: PublishedValue) -> bool:
        return published.column_key in map(_get_column_key, self.columns)


def build_paper_report(content: PaperTable) -> Report:
    table = _build_table(content)
    cells = [*(cell for row in table.rows for cell in row), *table.footnotes]
    keys = dict.fromkeys(key for cell in cells for key in cell.cites)
    entries = load_bibtex_entries()
    return Report(
        "Table",
        _build_records(content),
        [table],
        synthetic=content.is_synthetic,
        bibliography="".join(f"{entries[key]}\n\n" for key in keys if key in entries),
    )


def _get_column_key(column: MetricColumn) -> tuple[str, str, str]:
    return column.ranking.dataset, column.ranking.protocol, column.metric


def _build_table(content: PaperTable) -> Table:
    # A provenance field gets a column if the methods differ in it, and otherwise a note.
    varying_headings = [
        heading
        for heading in PROVENANCE_HEADER
        if len({row.provenance[heading] for row in content.methods}) > 1
    ]
    hidden_headings = ["Features"] if _has_feature_sets_in_names(content.methods) else []
    leading_columns = [
        NAME_COLUMN,
        *build_factor_columns(content.factors, missing_text=MISSING_CELL.text),
        *build_provenance_columns(
            [name for name in varying_headings if name not in hidden_headings]
        ),
    ]
    footnotes = Footnotes()
    table = build_score_table(
        mark_synthetic(content.caption.strip() or _format_caption(content), content.is_synthetic),
        [_assign_footnotes(row, content.columns, footnotes) for row in content.rows],
        [*leading_columns, *content.columns, *content.costs.build_columns(content.cost_names)],
        [" ".join(_list_notes(content, varying_headings))],
        keep_empty_columns=True,
    )
    published_groups = _build_published_groups(content, len(leading_columns), footnotes)
    return replace(
        table,
        row_groups=[*table.row_groups, *published_groups],
        column_groups=_group_columns(content.columns, start=len(leading_columns)),
        footnotes=footnotes.cells,
        comments=[
            f"{format_column_title(ranking)}: {ranking.signature}" for ranking in content.rankings
        ],
        label=content.label,
        width=content.width,
    )


def _format_caption(content: PaperTable) -> str:
    metrics = " and ".join(map(get_metric_heading, content.metrics))
    datasets = dict.fromkeys(
        format_dataset_title(ranking.dataset, ranking.signature) for ranking in content.rankings
    )
    return f"{metrics} on {' and '.join(datasets)}."


def _list_notes(content: PaperTable, varying_headings: Sequence[str]) -> list[str]:
    notes = describe_conditions(content.rankings, content.metrics, content.style)
    if content.shared_config:
        notes.append(f"In all rows: {content.shared_config}.")
    notes += [
        f"{heading}: {text}."
        for row in content.methods[:1]
        for heading, text in row.provenance.items()
        if text and heading not in varying_headings
    ]
    if content.cost_names and content.costs.note:
        notes.append(content.costs.note)
    return notes + describe_published_values(content.published_with_column)


def _has_feature_sets_in_names(rows: Sequence[ScoreRow]) -> bool:
    """Return whether `rows` have feature sets, and each name already states the row's features."""
    runs = [(row.name, row.first_scores.run) for row in rows]
    return any(run.context.feature_set for _, run in runs) and all(
        f"features={run.feature_label}" in name for name, run in runs if run.feature_label
    )


def _group_columns(columns: Sequence[MetricColumn], start: int) -> list[list[ColumnGroup]]:
    """Return a row of datasets and a row of protocols, or one merged row for a single ranking.

    `start` is the index of the first of `columns` in the table.
    """
    datasets: list[ColumnGroup] = []
    protocols: list[ColumnGroup] = []
    for ranking, members in groupby(columns, key=lambda column: column.ranking):
        width, title = len(list(members)), format_dataset_title(ranking.dataset, ranking.signature)
        protocols.append(ColumnGroup(ranking.protocol.capitalize(), start, width))
        if datasets and datasets[-1].text == title:
            datasets[-1] = replace(datasets[-1], width=datasets[-1].width + width)
        else:
            datasets.append(ColumnGroup(title, start, width))
        start += width
    if len(protocols) == 1:
        return [[replace(datasets[0], text=f"{datasets[0].text}, {protocols[0].text.lower()}")]]
    return [datasets, protocols]


def _assign_footnotes(
    row: ScoreRow, columns: Sequence[MetricColumn], footnotes: Footnotes
) -> ScoreRow:
    """Return `row` with footnote letters: after its name if all its runs share the footnote."""
    texts = {ranking: format_run_footnote(scores, ranking) for ranking, scores in row.runs.items()}
    shared_texts = list(texts.values())[:1] if len(set(texts.values())) == 1 else []
    name_texts = filter(None, [*shared_texts, describe_run_differences(row.runs)])
    name_mark = ",".join(map(footnotes.assign_letter, name_texts))
    score_marks = {
        column.ranking: footnotes.assign_letter(texts[column.ranking])
        for column in columns
        if not shared_texts and column.build_cell(row).value is not None
    }
    return replace(row, name_mark=name_mark, score_marks=score_marks)


def _build_published_groups(
    content: PaperTable, leading_count: int, footnotes: Footnotes
) -> list[RowGroup]:
    """Return a group for each budget and selection rule. `leading_count` columns precede scores."""
    rows_by_title: dict[str, list[list[Cell | str]]] = {}
    for row in group_published_rows(content.published_with_column):
        values = {published.column_key: published for published in row.values}
        cells: list[Cell | str] = [Cell(row.method, cites=row.cites), *[""] * (leading_count - 1)]
        cells += [
            _build_published_cell(values[key], footnotes) if key in values else MISSING_CELL
            for key in map(_get_column_key, content.columns)
        ]
        cells += [MISSING_CELL] * len(content.cost_names)
        budget = f"{100 * row.budget:g}% budget" if row.budget else "budget unknown"
        selection = f"{row.selection} selection" if row.selection else "selection unknown"
        rows_by_title.setdefault(f"Published: {budget}, {selection}", []).append(cells)
    return [RowGroup(rows, title) for title, rows in rows_by_title.items()]


def _build_published_cell(published: PublishedValue, footnotes: Footnotes) -> Cell:
    is_quoted = published.paper not in ("", published.cite)
    text = "; ".join(filter(None, [published.definition, "as reported in" if is_quoted else ""]))
    letter = footnotes.assign_letter(text, [published.paper] if is_quoted else [])
    mark = "‡" if published.is_above_ceiling else ""
    return Cell(published.printed, published.value, mark=mark + letter)


def _build_records(content: PaperTable) -> list[ReportRecord]:
    records = []
    for row in content.rows:
        row_record: ReportRecord = {
            "name": row.name,
            "group": row.group,
            "cite": ",".join(row.cites),
        }
        records += [
            row_record | _build_score_record(row, column)
            for column in content.columns
            if column.build_cell(row).value is not None
        ]
        costs = content.costs.get_row_costs(row)
        records += [
            row_record
            | _build_origin_record(row.first_scores)
            | {"dataset": "", "protocol": "", "signature": "", "notes": content.costs.note}
            | {"metric": name, "value": costs[name]}
            for name in content.cost_names
            if name in costs
        ]
    return records + [
        {"name": row.method, "group": "Published", "cite": ",".join(row.cites)}
        | build_published_record(published)
        for row in group_published_rows(content.published_with_column)
        for published in row.values
    ]


def _build_score_record(row: ScoreRow, column: MetricColumn) -> ReportRecord:
    scores, cell = row.runs[column.ranking], column.build_cell(row)
    mean = compute_means(scores)[column.metric]
    return _build_origin_record(scores) | {
        "seeds": mean.seeds,
        "beats_floors": column.ranking.get_standing(scores.run, column.metric).beats_floors,
        "emphasis": "best" if cell.bold else "second" if cell.underline else "",
        "ci95": mean.ci95,
        "sd_seeds": mean.sd_seeds,
        "metric": column.metric,
        "value": mean.value,
    }


def _build_origin_record(scores: RunScores) -> ReportRecord:
    run = scores.run
    return build_run_record(run, format_run_notes(scores)) | {"origin": str(run.origin)}
