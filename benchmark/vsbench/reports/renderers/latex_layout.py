"""Choosing the font size and column spacing that fit a LaTeX table on a two-column page."""

from dataclasses import dataclass

from vsbench.reports.table_model import Cell, Table

COLUMN_POINTS, PAGE_POINTS = 229, 469  # of LaTeX's article class; conference styles are wider
MARK_EMS, CITATION_EMS, INTERVAL_SCALE = 0.42, 1.9, 0.9


@dataclass(frozen=True)
class LatexLayout:
    is_wide: bool
    """Whether the table spans both columns of the page."""
    font_size: str
    em_points: float
    padding_points: int
    """Half the space between two columns of the table."""
    is_stacked: bool = False
    """Whether intervals go on a separate line below the values."""


SIZES = (("small", 9.25, 5), ("small", 9.25, 3), ("footnotesize", 8.5, 3), ("scriptsize", 8.0, 2))
LAYOUTS = (
    *(LatexLayout(False, *size) for size in SIZES[:3]),
    *(LatexLayout(True, *size) for size in SIZES[:3]),
    *(LatexLayout(True, *size, is_stacked=True) for size in SIZES),
)


def choose_layout(table: Table) -> LatexLayout:
    """Return the first layout in which the estimated width of `table` fits, or else the last."""
    layouts = [
        layout
        for layout in LAYOUTS
        if table.width in ("auto", "page" if layout.is_wide else "column")
    ]
    for layout in layouts:
        line_points = PAGE_POINTS if layout.is_wide else COLUMN_POINTS
        if _measure_table_points(table, layout) <= line_points:
            return layout
    return layouts[-1]


def measure_mark_ems(table: Table, column_index: int) -> float:
    """Return the width of the longest mark on a number in that column of `table`."""
    cells = (row[column_index] for row in table.rows)
    return MARK_EMS * max((len(cell.mark) for cell in cells if cell.value is not None), default=0)


def _measure_table_points(table: Table, layout: LatexLayout) -> float:
    def to_padded_points(ems: float) -> float:
        return ems * layout.em_points + 2 * layout.padding_points

    rows, widths = table.rows, []
    for index, heading in enumerate(table.header):
        cell_ems = (_measure_cell_ems(row[index], layout) for row in rows)
        ems = max(_measure_text_ems(heading), *cell_ems) + measure_mark_ems(table, index)
        widths.append(to_padded_points(ems))
    for groups in reversed(table.column_groups):
        for group in groups:
            end = group.start + group.width
            heading_points = to_padded_points(_measure_text_ems(group.text))
            widths[end - 1] += max(heading_points - sum(widths[group.start : end]), 0)
    title_widths = (to_padded_points(_measure_text_ems(group.title)) for group in table.row_groups)
    return max(sum(widths), *title_widths)


def _measure_cell_ems(cell: Cell, layout: LatexLayout) -> float:
    text_ems = _measure_text_ems(cell.text) * (1.15 if cell.bold else 1)
    if cell.value is None:
        return text_ems + CITATION_EMS * len(cell.cites) + MARK_EMS * len(cell.mark)
    text_ems += 0.45 if cell.text.startswith("-") else 0  # a minus is wider than a hyphen
    scale = max(INTERVAL_SCALE, 8 / layout.em_points)
    interval_ems = _measure_text_ems(f"±{cell.interval}") * scale if cell.interval else 0
    return max(text_ems, interval_ems) if layout.is_stacked else text_ems + interval_ems


def _measure_text_ems(text: str) -> float:
    return sum(map(_measure_character_ems, text))


def _measure_character_ems(char: str) -> float:
    if char in " .,:;-()[]fijlrt":
        return 0.33
    return 0.78 if char.isupper() or char in "mw=+±%&✓_" else 0.51
