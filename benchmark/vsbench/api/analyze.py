"""`vsbench analyze`"""

from vsbench.api.argument_types import DatasetsArg
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg, parse_run_name, to_list
from vsbench.options.report_commands import AnalyzeOptions
from vsbench.reports.breakdown_loader import load_breakdowns
from vsbench.reports.breakdown_report import build_breakdown_report
from vsbench.reports.renderers.formats import write_report
from vsbench.reports.table_model import Report


@bind_options(AnalyzeOptions)
def analyze(
    *runs: OneOrMany[str],
    data: PathArg | None = None,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocols: OneOrMany[str] | None = None,
    demo: bool = False,
    budget: float | str = 0.15,
    convention: str | None = None,
    out: PathArg = ".",
    select: str | None = None,
    signatures: OneOrMany[str] | None = None,
    sources: OneOrMany[PathArg] | None = None,
    by: str | None = None,
    baseline: str | None = None,
    metrics: OneOrMany[str] | None = None,
    names: OneOrMany[str] | None = None,
) -> Report:
    """Compare `runs` with a baseline by category, length or video, and with each other.

    Writes the tables and figures to `reports/`, and returns the report.
    """
    options = AnalyzeOptions.from_arguments(locals())
    run_names = [parse_run_name(name, "RUN") for item in runs for name in to_list(item)]
    report = build_breakdown_report(load_breakdowns(run_names, options))
    file_stem = f"analysis-{options.by}" if options.by else "analysis"
    write_report(report, options.reports_directory, file_stem)
    log.info("Wrote %s.", format_list(report.files))
    return report
