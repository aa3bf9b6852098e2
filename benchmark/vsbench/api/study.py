"""`vsbench study`"""

from dataclasses import replace
from pathlib import Path

from vsbench.api.argument_types import DatasetsArg, MethodsArg, OverridesArg
from vsbench.core.errors import MissingData, TrialsFailed
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.options.commands import StudyOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg, to_list
from vsbench.reports.renderers.formats import write_report
from vsbench.reports.renderers.latex_escaping import is_latex_key
from vsbench.reports.table_model import Report
from vsbench.studies.study_file import load_study, select_parts_for_methods
from vsbench.studies.study_runner import (
    build_missing_data_report,
    build_study_dry_run_report,
    create_analyses,
    merge_reports,
    run_analyses,
)


@bind_options(StudyOptions)
def study(
    name: PathArg,
    methods: MethodsArg | None = None,
    *,
    data: PathArg | None = None,
    demo: bool = False,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocol: str | None = None,
    splits: PathArg | None = None,
    folds: int | None = None,
    budget: float | str | None = None,
    convention: str | None = None,
    select: str | None = None,
    select_by: str | None = None,
    seeds: int | None = None,
    overrides: OverridesArg | None = None,
    epochs: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "tuned",
    threads: int | None = None,
    jobs: int = 1,
    executor: str = "local",
    cluster: PathArg | None = None,
    wait: bool = True,
    keep_weights: bool = False,
    log: str | None = None,
    force: bool = False,
    dry_run: bool = False,
    out: PathArg = ".",
    pretrain: str | None = None,
    report: str | None = None,
) -> Report:
    """Run a study, write its tables and figures to `reports/`, and return its report.

    `name` is a built-in study or a TOML file. `methods` replace the study's methods. An option
    that is None takes the study file's setting, or else the default of `run`.
    """
    keywords = StudyOptions.select_keywords(locals())
    options, definition = StudyOptions.from_keywords(keywords), load_study(name)
    parts = select_parts_for_methods(definition.parts, to_list(methods))
    try:
        analyses = create_analyses(parts, keywords)
    except MissingData as error:
        if not options.dry_run:
            raise
        return build_missing_data_report([part.title for part in parts], error)
    if options.dry_run:
        return build_study_dry_run_report(analyses)
    result = run_analyses(analyses, options)
    merged_report = merge_reports(definition.title, result.reports)
    stem = f"study-{options.report or Path(name).stem}"
    if is_latex_key(stem):
        merged_report.tables = [
            replace(table, label=f"tab:{stem}-{number}")
            for number, table in enumerate(merged_report.tables, 1)
        ]
    return write_partial_report(merged_report, options.reports_directory, stem, result.failure)


def write_partial_report(report: Report, directory: Path, name: str, failure: str | None) -> Report:
    """Write `report` if it has tables. Then raise TrialsFailed if there is a `failure` message."""
    if report.tables:
        log.info("Wrote %s.", format_list(write_report(report, directory, name).files[::-1], 4))
    if failure:
        raise TrialsFailed(failure, report if report.tables else None)
    return report
