"""`vsbench run`"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vsbench.api.argument_types import DatasetsArg, MethodsArg, OverridesArg
from vsbench.core.errors import DatasetNotFound, TrialsFailed
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.core.scores import Scores, to_frame
from vsbench.execution.missing_data import list_trials_without_data
from vsbench.execution.plan import PlannedRun, create_planners
from vsbench.execution.scheduler import execute_plans, list_planned_trials
from vsbench.methods.configured_method import ConfiguredMethod, configure_methods
from vsbench.methods.loader import PAPERS_METHODS
from vsbench.options.commands import RunOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg, to_list
from vsbench.reports.renderers.formats import write_report
from vsbench.reports.score_reports import build_mean_records, build_scores_report
from vsbench.reports.table_model import Report, build_dry_run_report, to_dataframe
from vsbench.results.score_saving import save_scores
from vsbench.scoring.score_runs import ScoringConfig, score_runs
from vsbench.store.stored_run import load_run

if TYPE_CHECKING:
    import pandas as pd


@bind_options(RunOptions)
def run(
    methods: MethodsArg | None = None,
    *,
    data: PathArg | None = None,
    demo: bool = False,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocol: str = "canonical",
    splits: PathArg | None = None,
    folds: int | None = None,
    budget: float | str = 0.15,
    convention: str | None = None,
    select: str = "validation",
    select_by: str | None = None,
    seeds: int = 1,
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
) -> "pd.DataFrame":
    """Train and test `methods` under a protocol, and return the long table of per-video scores.

    `methods` are names, `file.py:Class` or `module:Class` strings, or classes. The default is
    hybridhit-unet, savs-net, dsnet-af, dsnet-ab, ga and ridge. With `dry_run`, the result lists
    the trials instead. If trials fail, TrialsFailed is raised with the other scores in `result`.
    """
    options = RunOptions.from_arguments(locals())
    if options.dry_run:
        return to_dataframe(_list_trials(methods, options))
    plans = plan_runs(methods, options)
    failure = execute_plans(plans, options)
    scores = score_finished_runs(plans, options)
    if failure:
        raise TrialsFailed(failure, to_frame(scores) if scores else None)
    return to_frame(scores)


def run_and_report(methods: MethodsArg | None, options: RunOptions, per_video: bool) -> Report:
    """Do what `run` does, but return the report that the command prints."""
    if options.dry_run:
        return build_dry_run_report(_list_trials(methods, options))
    plans = plan_runs(methods, options)
    failure = execute_plans(plans, options)
    scores = score_finished_runs(plans, options)
    if failure:
        report = build_scores_report("Results", scores, per_video) if scores else None
        raise TrialsFailed(failure, report)
    return build_scores_report("Results", scores, per_video)


def plan_runs(methods: MethodsArg | None, options: RunOptions) -> list[PlannedRun]:
    planners = create_planners(options)
    configured_methods = _configure_methods(methods, options)
    return [planner.plan_run(method) for planner in planners for method in configured_methods]


def _configure_methods(methods: MethodsArg | None, options: RunOptions) -> list[ConfiguredMethod]:
    references = to_list(methods) or PAPERS_METHODS
    return configure_methods(references, options.overrides, options.epochs, options.demo)


def _list_trials(methods: MethodsArg | None, options: RunOptions) -> list[dict[str, object]]:
    """Return the rows of a dry run. A dataset that is not on disk is logged, and is no error."""
    try:
        return list_planned_trials(plan_runs(methods, options))
    except DatasetNotFound as error:
        log.warning("%s", error)
        return list_trials_without_data(_configure_methods(methods, options), options)


def score_finished_runs(plans: Sequence[PlannedRun], options: RunOptions) -> Scores:
    """Score the `plans` whose trials are all stored, and write their score files and table."""
    runs = [
        load_run(stored, [plan.task.target]) for plan in plans if (stored := plan.find_stored_run())
    ]
    scores = score_runs(runs, ScoringConfig.from_options(options))
    if scores:
        report = build_scores_report("Results", scores)
        report.records = build_mean_records(scores)
        name = "-".join([options.protocol, *dict.fromkeys(plan.task.target.name for plan in plans)])
        write_report(report, options.reports_directory, name, ["csv", "latex"])
        score_files = save_scores(scores, options.results_directory)
        log.info("Wrote %s.", format_list(score_files + report.files))
    return scores
