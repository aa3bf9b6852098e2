"""`vsbench table`"""

from pathlib import Path

from vsbench.api.argument_types import DatasetsArg
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg, parse_path
from vsbench.options.report_commands import TableOptions
from vsbench.reports.figures.table_charts import build_table_charts
from vsbench.reports.paper_table import build_paper_report
from vsbench.reports.paper_table_loader import load_paper_table
from vsbench.reports.renderers.formats import write_report
from vsbench.reports.table_file import TableFile, read_table_file
from vsbench.reports.table_model import Report


@bind_options(TableOptions)
def table(
    file: PathArg | None = None,
    methods: OneOrMany[str] | None = None,
    *,
    data: PathArg | None = None,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocols: OneOrMany[str] | None = None,
    demo: bool = False,
    budget: float | str | None = None,
    convention: str | None = None,
    out: PathArg = ".",
    select: str | None = None,
    signatures: OneOrMany[str] | None = None,
    sources: OneOrMany[PathArg] | None = None,
    metrics: OneOrMany[str] | None = None,
    intervals: bool | None = None,
    spread: str | None = None,
    marks: bool | None = None,
    chart: bool | None = None,
    published: OneOrMany[PathArg] | None = None,
    factors: OneOrMany[str] | None = None,
    costs: OneOrMany[str] | None = None,
    caption: str | None = None,
) -> Report:
    """Build a table for a paper, write it and its BibTeX entries to `reports/`, and return it.

    An option that is not None overrides the setting in the TOML `file`.
    """
    keywords = TableOptions.select_keywords(locals())
    path = None if file is None else parse_path(file, "The table's file")
    table_file = read_table_file(path) if path else TableFile()
    file_keywords = table_file.to_options(path.parent if path else Path())
    if intervals is not None:  # `intervals` is short for a `spread`, so it overrides the file's too
        file_keywords["spread"] = None
    options = TableOptions.from_keywords(file_keywords | keywords)
    paper_table = load_paper_table(table_file, options)
    report = build_paper_report(paper_table)
    if options.chart:
        report.figures += build_table_charts(paper_table)
    write_report(report, options.reports_directory, f"table-{path.stem}" if path else "table")
    log.info("Wrote %s.", format_list(report.files))
    return report
