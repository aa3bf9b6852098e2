"""`vsbench reproduce`"""

from vsbench.api.argument_types import DatasetsArg, OverridesArg
from vsbench.api.study import write_partial_report
from vsbench.core.errors import DatasetNotFound
from vsbench.options.commands import ReproduceOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg
from vsbench.reports.table_model import Report
from vsbench.studies.paper_file import load_paper
from vsbench.studies.reproduction import Reproduction
from vsbench.studies.study_runner import build_missing_data_report


@bind_options(ReproduceOptions)
def reproduce(
    paper: str,
    *,
    data: PathArg | None = None,
    demo: bool = False,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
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
) -> Report:
    """Run a paper's experiments, write one report to `reports/`, and return it.

    `paper` is `hybridhit-unet` or `savs-net`. An option that is None takes the paper's setting, or
    else the default of `run`.
    """
    keywords = ReproduceOptions.select_keywords(locals())
    definition = load_paper(paper)
    try:
        reproduction = Reproduction(definition, keywords)
    except DatasetNotFound as error:
        if not dry_run:
            raise
        names = [item.name for item in definition.items if item.kind in ("study", "run")]
        return build_missing_data_report(names, error)
    if reproduction.options.dry_run:
        return reproduction.list_trials()
    report, failure = reproduction.run()
    directory_name = f"demo-reproduce-{paper}" if report.synthetic else f"reproduce-{paper}"
    directory = reproduction.options.reports_directory / directory_name
    return write_partial_report(report, directory, "report", failure)
