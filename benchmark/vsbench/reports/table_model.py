"""The format-independent model of a table and a report, which the renderers consume."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from vsbench.core.formatting import format_count

if TYPE_CHECKING:
    import pandas as pd

ReportRecord = dict[str, object]
"""A row of CSV or JSON, by column."""
TableWidth = Literal["auto", "column", "page"]
"""The width of a table on a two-column page."""


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None
    """The unrounded number. A column that has one is right-aligned."""
    bold: bool = False
    underline: bool = False
    interval: str = ""
    """The half-width of the value's interval, if it is typeset separately from `text`."""
    mark: str = ""
    """A superscript."""
    cites: tuple[str, ...] = ()
    """Citation keys."""
    metric: str = ""
    """For a published value: its metric, by which the web page orders rows."""


MISSING_CELL = Cell("–")


@dataclass(frozen=True)
class ColumnGroup:
    """A heading over `width` columns, starting at the index `start`."""

    text: str
    start: int
    width: int


@dataclass(frozen=True)
class RowGroup:
    """Consecutive rows that a horizontal rule separates from the other rows."""

    rows: Sequence[Sequence[Cell | str]]
    title: str = ""

    @property
    def cells(self) -> list[list[Cell]]:
        """The rows, with each string converted to a `Cell`."""
        return [
            [Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows
        ]


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    row_groups: Sequence[RowGroup]
    notes: Sequence[str] = ()
    tags: dict[str, str] = field(default_factory=dict)
    """The dataset and protocol, for filtering."""
    column_groups: Sequence[Sequence[ColumnGroup]] = ()
    """Rows of headings above the header. A table that has them is typeset for a paper."""
    footnotes: Sequence[Cell] = ()
    """The text of each footnote, with its letter as the `mark`."""
    comments: Sequence[str] = ()
    """Notes that LaTeX renders as source comments."""
    label: str = ""
    width: TableWidth = "auto"

    @property
    def rows(self) -> list[list[Cell]]:
        """The rows of all groups."""
        return [row for group in self.row_groups for row in group.cells]

    @property
    def numeric_columns(self) -> list[bool]:
        """For each column, whether any of its cells has a `value`."""
        rows = self.rows
        return [
            any(row[index].value is not None for row in rows) for index in range(len(self.header))
        ]

    def drop_empty_columns(self) -> "Table":
        rows = self.rows
        indices = [i for i in range(len(self.header)) if any(row[i].text for row in rows)]
        row_groups = [
            RowGroup([[row[index] for index in indices] for row in group.rows], group.title)
            for group in self.row_groups
        ]
        return replace(self, header=[self.header[i] for i in indices], row_groups=row_groups)

    def transpose(self) -> "Table":
        """Return the table with its first column as the header, and one row group."""
        first_heading, *headings = self.header
        names, *columns = zip(*self.rows, strict=True)
        rows: list[list[Cell | str]] = [
            [heading, *cells] for heading, cells in zip(headings, columns, strict=True)
        ]
        header = [first_heading, *(name.text for name in names)]
        return replace(self, header=header, row_groups=[RowGroup(rows)])


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    draw: Callable[[Path], None]
    """Writes the PDF and the PNG, given their path without a suffix."""
    precedes_tables: bool = False
    """Whether Markdown shows it before the tables instead of after them."""


@dataclass
class Report:
    title: str
    records: list[ReportRecord]
    """The unrounded values in long format, which CSV and JSON render."""
    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    synthetic: bool = False
    files: list[Path] = field(default_factory=list)
    bibliography: str | None = None
    """The BibTeX entries that the tables cite. None for a report that supports no citations."""

    @property
    def heading(self) -> str:
        return f"{self.title} (synthetic data)" if self.synthetic else self.title

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record))

    @property
    def data(self) -> "pd.DataFrame":
        """The records as a DataFrame."""
        return to_dataframe(self.records)


def to_dataframe(records: Sequence[ReportRecord]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(records))


def build_record_table(
    title: str, records: Sequence[ReportRecord], notes: Sequence[str] = ()
) -> Table:
    """Return a table with a row for each of `records`, and their keys as its header."""
    rows = [[_format_value(value) for value in record.values()] for record in records]
    return Table(title, list(records[0]) if records else [], [RowGroup(rows)], notes)


def _format_value(value: object) -> Cell:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return Cell("" if value is None else str(value))
    if isnan(value):
        return MISSING_CELL
    return Cell(f"{value:,}" if isinstance(value, int) else f"{value:.4g}", value)


def build_dry_run_report(trials: list[ReportRecord], notes: Sequence[str] = ()) -> Report:
    """Return the list of `trials` that --dry-run prints."""
    pending_count = sum(trial["state"] != "stored" for trial in trials)
    title = f"{format_count(len(trials), 'trial')}, {pending_count} still to run"
    return Report(title, trials, [build_record_table(title, trials)], notes=list(notes))
