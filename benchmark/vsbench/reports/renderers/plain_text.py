"""Rendering a report for a terminal."""

import re
import textwrap
from collections.abc import Sequence

from vsbench.reports.table_model import Cell, ColumnGroup, Report, Table

LINE_WIDTH = 100


def render_text(report: Report) -> str:
    sections = []
    for table in report.tables:
        footnotes = [f"({cell.mark}) {append_citations(cell)}." for cell in table.footnotes]
        notes = map(_wrap_note, [*table.notes, *footnotes, *table.comments])
        title = replace_control_characters(table.title)
        sections.append("\n".join([title, "", _render_table(table), *notes]))
    if report.notes:
        sections.append("\n".join(map(_wrap_note, report.notes)))
    return "\n\n".join(sections) + "\n"


def replace_control_characters(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def append_citations(cell: Cell) -> str:
    """Return the text of `cell`, followed by its citation keys in brackets."""
    return f"{cell.text} [{', '.join(cell.cites)}]" if cell.cites else cell.text


def align_columns(
    table: Table, rows: Sequence[list[str] | str], header: list[str], table_format: str
) -> str:
    """Return the rendered `rows` of `table` as a grid in tabulate's `table_format`."""
    from tabulate import tabulate

    alignment = ["right" if is_numeric else "left" for is_numeric in table.numeric_columns]
    return tabulate(
        rows, header, table_format, disable_numparse=True, colalign=alignment if rows else None
    )


def _wrap_note(note: str) -> str:
    text = replace_control_characters(note)
    return textwrap.fill(text, LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


def _render_table(table: Table) -> str:
    from tabulate import SEPARATING_LINE

    if not table.header:
        return ""
    rows: list[list[str] | str] = []
    titles_by_row: dict[int, str] = {}
    for group in table.row_groups:
        if rows:
            rows.append(SEPARATING_LINE)
        if group.title:
            titles_by_row[len(rows)] = replace_control_characters(group.title)
            rows.append([""] * len(table.header))
        rows += [list(map(_render_cell, row)) for row in group.cells]
    group_rows = [_render_column_groups(row, len(table.header)) for row in table.column_groups]
    header = list(map(replace_control_characters, table.header))
    # tabulate draws no rules under a multi-line header, so `group_rows` are passed as body rows
    # and then moved above the header.
    header_line, rule, *lines = align_columns(table, [*group_rows, *rows], header, "simple").split(
        "\n"
    )
    group_lines, body_lines = lines[: len(group_rows)], lines[len(group_rows) :]
    body_lines = [titles_by_row.get(index, line) for index, line in enumerate(body_lines)]
    return "\n".join([*group_lines, header_line, rule, *body_lines])


def _render_column_groups(groups: Sequence[ColumnGroup], column_count: int) -> list[str]:
    headings = {group.start: replace_control_characters(group.text) for group in groups}
    return [headings.get(index, "") for index in range(column_count)]


def _render_cell(cell: Cell) -> str:
    """Return `cell` as text. Underline is `_text_`, and bold `**text**` unless it ends in `*`."""
    text = replace_control_characters(append_citations(cell))
    if cell.bold and not text.endswith("*"):
        text = f"**{text}**"
    elif cell.underline:
        text = f"_{text}_"
    if cell.interval:
        text += f" ± {cell.interval}"
    return f"{text} ({cell.mark})" if cell.mark else text
