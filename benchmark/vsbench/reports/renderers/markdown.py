"""Rendering a report as Markdown."""

import re

from vsbench.reports.renderers.plain_text import (
    align_columns,
    append_citations,
    replace_control_characters,
)
from vsbench.reports.table_model import Cell, Report, Table


def render_markdown(report: Report, figure_prefix: str = "") -> str:
    """Return `report`, with links to its figures if their files' `figure_prefix` is given."""

    def render_figures(precedes_tables: bool) -> list[str]:
        return [
            f"![]({figure_prefix}{figure.name}.png)\n\n{escape_markdown(figure.caption)}"
            for figure in report.figures
            if figure_prefix and figure.precedes_tables == precedes_tables
        ]

    paragraphs = [f"# {escape_markdown(report.heading)}", *map(escape_markdown, report.notes)]
    paragraphs += render_figures(precedes_tables=True)
    for table in report.tables:
        paragraphs += [f"## {escape_markdown(table.title)}", _render_table(table)]
        paragraphs += map(escape_markdown, table.notes)
        paragraphs += [
            f"<sup>{footnote.mark}</sup> {escape_markdown(append_citations(footnote))}."
            for footnote in table.footnotes
        ]
        paragraphs += map(escape_markdown, table.comments)
    return "\n\n".join([*paragraphs, *render_figures(precedes_tables=False)]) + "\n"


def escape_markdown(text: str) -> str:
    line = " ".join(replace_control_characters(text).split())
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", line)


def _render_table(table: Table) -> str:
    numeric_columns = table.numeric_columns
    title_index = numeric_columns.index(False) if False in numeric_columns else 0
    rows: list[list[str]] = []
    for group in table.row_groups:
        if group.title:
            rows.append([""] * len(table.header))
            rows[-1][title_index] = _render_cell(Cell(group.title, bold=True))
        rows += [list(map(_render_cell, row)) for row in group.cells]
    header = [_render_heading(table, index) for index in range(len(table.header))]
    return align_columns(table, rows, header, "pipe")


def _render_heading(table: Table, column_index: int) -> str:
    """Return a column's heading below those of its groups, since Markdown cannot merge cells."""
    group_headings = [
        group.text
        for groups in table.column_groups
        for group in groups
        if group.start <= column_index < group.start + group.width
    ]
    return "<br>".join(map(escape_markdown, [*group_headings, table.header[column_index]]))


def _render_cell(cell: Cell) -> str:
    text = escape_markdown(append_citations(cell))
    if cell.bold:
        text = f"**{text}**"
    if cell.underline:
        text = f"<ins>{text}</ins>"
    if cell.interval:
        text += f" ± {cell.interval}"
    return f"{text}<sup>{escape_markdown(cell.mark)}</sup>" if cell.mark else text
