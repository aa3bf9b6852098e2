"""Rendering a report as LaTeX. `render_cell` makes every body cell."""

from collections.abc import Sequence
from dataclasses import replace

from vsbench.reports.renderers.latex_escaping import (
    CHECK_MARK_FALLBACK,
    escape_latex,
    is_latex_key,
)
from vsbench.reports.renderers.latex_layout import choose_layout, measure_mark_ems
from vsbench.reports.renderers.templating import get_template_environment
from vsbench.reports.table_model import Cell, ColumnGroup, Report, Table


def render_latex(report: Report) -> str:
    environment = get_template_environment()
    if any(table.column_groups for table in report.tables):
        text = "".join(
            environment.get_template("paper_table.tex").render(
                table=table,
                layout=choose_layout(table),
                column_specs=_render_column_specs(table),
                render_column_groups=_render_column_groups,
                render_row=_render_row,
                render_citations=_render_citations,
            )
            for table in report.tables
        )
    else:
        text = environment.get_template("tables.tex").render(report=report, render_row=_render_row)
    return CHECK_MARK_FALLBACK + text if escape_latex("✓") in text else text


def render_cell(cell: Cell) -> str:
    """Return `cell` as LaTeX. A number's footnote mark takes no width, so that digits align."""
    text = escape_latex(cell.text)
    if cell.value is not None and text.startswith("-"):
        text = f"$-${text[1:]}"
    if cell.bold:
        text = rf"\textbf{{{text}}}"
    if cell.underline:
        text = rf"\underline{{{text}}}"
    text += _render_interval(cell) + _render_citations(cell.cites)
    if not cell.mark:
        return text
    mark = rf"\textsuperscript{{{escape_latex(cell.mark)}}}"
    return text + (mark if cell.value is None else rf"\rlap{{{mark}}}")


def _render_interval(cell: Cell) -> str:
    return rf"{{\scriptsize$\pm${cell.interval}}}" if cell.interval else ""


def _render_citations(keys: Sequence[str]) -> str:
    """Return a citation of `keys`. A key that is unsafe in LaTeX is printed as text instead."""
    safe_keys = ",".join(filter(is_latex_key, keys))
    unsafe_keys = "".join(f"~{escape_latex(f'[{key}]')}" for key in keys if not is_latex_key(key))
    return (rf"~\cite{{{safe_keys}}}" if safe_keys else "") + unsafe_keys


def _render_row(cells: Sequence[Cell], is_stacked: bool = False) -> str:
    """Return a body row. If `is_stacked`, the intervals go on a second line."""
    if not (is_stacked and any(cell.interval for cell in cells)):
        return " & ".join(map(render_cell, cells)) + r" \\"
    values = _render_row([replace(cell, interval="") for cell in cells])
    return f"{values}[-2pt]\n" + " & ".join(map(_render_interval, cells)) + r" \\[1pt]"


def _render_column_specs(table: Table) -> str:
    """Return the argument of `tabular`. Marks overhang their numbers, so they add padding."""
    specs = []
    for index, is_numeric in enumerate(table.numeric_columns):
        if not is_numeric:
            specs.append("c" if index else "l")
        elif padding := measure_mark_ems(table, index):
            specs.append(rf"r@{{\hspace{{{padding:.1f}em}}\hspace{{2\tabcolsep}}}}")
        else:
            specs.append("r")
    return "".join(specs)


def _render_column_groups(groups: Sequence[ColumnGroup], column_count: int) -> str:
    cells, end = [], 0
    for group in groups:
        cells += [""] * (group.start - end)
        cells.append(rf"\multicolumn{{{group.width}}}{{c}}{{{escape_latex(group.text)}}}")
        end = group.start + group.width
    rules = (rf"\cmidrule(lr){{{group.start + 1}-{group.start + group.width}}}" for group in groups)
    return " & ".join(cells + [""] * (column_count - end)) + " \\\\\n" + "".join(rules)
