"""`vsbench timeline`"""

from vsbench.api.argument_types import DatasetsArg
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg, parse_run_name
from vsbench.options.report_commands import TimelineOptions
from vsbench.reports.renderers.formats import write_report
from vsbench.reports.table_model import Report
from vsbench.reports.timeline_report import build_timeline_report


@bind_options(TimelineOptions)
def timeline(
    video: str,
    methods: OneOrMany[str] | None = None,
    *,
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
    seed: int | None = None,
    names: OneOrMany[str] | None = None,
    width: str = "page",
) -> Report:
    """Draw stored runs' scores and summaries for one video to `reports/`, as PDF and PNG.

    `video` is a key, such as `video_7`, or a name. The returned report has the F1 and τ of the
    runs and the floors on that video.
    """
    options = TimelineOptions.from_arguments(locals())
    report, ranking = build_timeline_report(parse_run_name(video, "VIDEO"), options)
    file_stem = f"timeline-{ranking.dataset}-{ranking.protocol}"
    write_report(report, options.reports_directory, file_stem, formats=())
    log.info("Wrote %s.", format_list(report.files))
    return report
