"""The renderer of each format, and writing a report to files.

Every renderer escapes the text that users supply, such as names and captions.
"""

from collections.abc import Iterable
from pathlib import Path

from vsbench.core.errors import validate_choice
from vsbench.io.atomic import write_text
from vsbench.reports.renderers.latex import render_latex
from vsbench.reports.renderers.markdown import render_markdown
from vsbench.reports.renderers.plain_text import render_text
from vsbench.reports.renderers.record_formats import render_csv, render_json
from vsbench.reports.table_model import Report

RENDERERS = {
    "table": render_text,
    "csv": render_csv,
    "json": render_json,
    "latex": render_latex,
    "markdown": render_markdown,
}
SUFFIXES = {"csv": ".csv", "latex": ".tex", "markdown": ".md"}


def render(report: Report, form: str = "table") -> str:
    """Return `report` as text in the format `form`: table, csv, json, latex or markdown."""
    return RENDERERS[validate_choice(form, RENDERERS, "format")](report)


def write_report(
    report: Report, directory: Path, name: str, formats: Iterable[str] = SUFFIXES
) -> Report:
    """Write `report` and its figures to `directory`, and append the paths to `report.files`."""
    stem = ("demo-" if report.synthetic else "") + name
    directory.mkdir(parents=True, exist_ok=True)
    for figure in report.figures:
        figure_stem = f"{stem}-{figure.name}"
        figure.draw(directory / figure_stem)
        report.files += [directory / f"{figure_stem}.pdf", directory / f"{figure_stem}.png"]
    for format_name in formats:
        is_markdown = format_name == "markdown"
        text = render_markdown(report, f"{stem}-") if is_markdown else render(report, format_name)
        report.files.append(write_text(directory / (stem + SUFFIXES[format_name]), text))
    if report.bibliography is not None:
        report.files.append(write_text(directory / f"{stem}.bib", report.bibliography))
    return report
