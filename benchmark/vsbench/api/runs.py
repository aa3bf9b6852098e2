"""`vsbench runs list`, `show`, `export` and `remove`"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from vsbench.core.errors import validate_choice
from vsbench.core.formatting import format_count, format_list
from vsbench.core.progress import log
from vsbench.io.atomic import check_output_paths, write_text
from vsbench.options.commands import ExportOptions, RunsOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg
from vsbench.predictions.exporting import (
    ExportedPredictions,
    export_predictions,
    format_predictions,
)
from vsbench.reports.bundle_reports import describe_bundle
from vsbench.reports.renderers.formats import write_report
from vsbench.reports.run_reports import build_run_detail_report, build_run_list_report
from vsbench.reports.table_model import Report
from vsbench.results.collection import ResultCollection
from vsbench.results.run_names import build_titles_by_task
from vsbench.results.run_removal import find_replaced_versions, find_unused_candidates, remove_runs
from vsbench.results.run_search import find_single_run
from vsbench.results.run_selection import build_run_filter
from vsbench.results.verification import open_bundle
from vsbench.store.bundled_trials import build_bundled_run
from vsbench.store.bundles import Bundle, is_bundle
from vsbench.store.prediction_sets import find_unused_prediction_sets
from vsbench.store.stored_run import StoredRun

if TYPE_CHECKING:
    import pandas as pd


@bind_options(RunsOptions)
def list_runs(
    *,
    targets: OneOrMany[str] | None = None,
    protocol: OneOrMany[str] | None = None,
    demo: bool = False,
    out: PathArg = ".",
) -> "pd.DataFrame":
    """Return a row for each run in the store and the score files, with its state."""
    return build_run_listing(RunsOptions.from_arguments(locals())).data


def build_run_listing(options: RunsOptions) -> Report:
    stored_runs = _list_runs_and_pending_candidates(_open_collection(options), options)
    return build_run_list_report(
        stored_runs, build_titles_by_task(stored_runs), format_count(len(stored_runs), "run")
    )


@bind_options(RunsOptions)
def show_run(
    run: str,
    *,
    targets: OneOrMany[str] | None = None,
    protocol: OneOrMany[str] | None = None,
    demo: bool = False,
    out: PathArg = ".",
) -> Report:
    """Return a report of each fold's training curves and selected epoch, or its error.

    `run` is a name or an id. The curves are also drawn to `reports/`.
    """
    options = RunsOptions.from_arguments(locals())
    stored_runs = _list_runs_and_pending_candidates(_open_collection(options), options)
    stored_run = find_single_run(run, stored_runs)
    report = build_run_detail_report(stored_run, build_titles_by_task(stored_runs)[stored_run.key])
    if bundle := _open_bundle_of(stored_run):
        report.notes += describe_bundle(bundle)
    if report.figures:
        write_report(report, options.reports_directory, f"run-{stored_run.id}", formats=())
        log.info("Wrote %s.", format_list(report.files))
    return report


@bind_options(ExportOptions)
def export_run(
    run: str,
    *,
    force: bool = False,
    targets: OneOrMany[str] | None = None,
    protocol: OneOrMany[str] | None = None,
    demo: bool = False,
    out: PathArg = ".",
    output: PathArg | None = None,
) -> ExportedPredictions:
    """Return the predictions of `run` by seed, fold and video, in a structure that `score` reads.

    With `output`, also write them to a JSON or CSV file.
    """
    options = ExportOptions.from_arguments(locals())
    stored_runs = _filter_runs(_open_collection(options).list_runs(), options)
    stored_run = find_single_run(run, stored_runs)
    if not stored_run.complete_seeds and (bundle := _open_bundle_of(stored_run)):
        stored_run = build_bundled_run(bundle, examples={})
    predictions = export_predictions(stored_run, run)
    if path := options.output:
        suffix = validate_choice(path.suffix.lower(), [".json", ".csv"], "suffix of --output")
        check_output_paths([path], options.force, inputs=[])
        log.info("Wrote %s.", write_text(path, format_predictions(predictions, suffix[1:])))
    return predictions


def format_run_export(run: str, output_format: str, **keywords: Any) -> str:
    """Call `export_run`, and return the predictions as `json` or `csv` text."""
    return format_predictions(export_run(run, **keywords), output_format)


@bind_options(RunsOptions)
def remove_run(
    run: str,
    *,
    targets: OneOrMany[str] | None = None,
    protocol: OneOrMany[str] | None = None,
    demo: bool = False,
    out: PathArg = ".",
) -> "pd.DataFrame":
    """Delete the trials, bundle and score rows of `run`. Return the deleted runs."""
    options = RunsOptions.from_arguments(locals())
    return remove_with_confirmation(run, options, confirm=lambda report: None).data


def remove_with_confirmation(
    run: str, options: RunsOptions, confirm: Callable[[Report], None]
) -> Report:
    """Call `confirm` with a report of the runs to delete, then delete them unless it raises.

    An id selects one version. A name also selects the versions that the run replaced.
    """
    collection = _open_collection(options)
    stored_runs = _list_runs_and_pending_candidates(collection, options)
    versions = [find_single_run(run, stored_runs, exact=True)]
    if run.strip() != versions[0].id:
        versions += find_replaced_versions(versions[0], stored_runs)
    title = f"Removing {format_count(len(versions), 'run')}"
    report = build_run_list_report(versions, build_titles_by_task(stored_runs), title)
    trials = format_count(sum(len(version.trials) for version in versions), "trial")
    files = sorted({path for version in versions for path in version.file_seeds})
    score_files = [path for path in files if not is_bundle(path)]
    rows = f", and the rows in {format_list(score_files, 20)}" if score_files else ""
    report.notes.append(f"That is {trials} with any weights{rows}.")
    report.notes += [f"The bundle {path} is deleted too." for path in filter(is_bundle, files)]
    candidates = find_unused_candidates(versions, stored_runs, collection.list_candidates())
    if candidates:
        trials = format_count(sum(len(candidate.trials) for candidate in candidates), "trial")
        report.notes.append(f"Its search's candidates are removed too: {trials}.")
    removed = [*versions, *candidates]
    if unused := find_unused_prediction_sets(collection.stores[0], {item.id for item in removed}):
        count = sum(prediction_set.count_predictions() for prediction_set in unused)
        report.notes.append(
            f"No other run uses its {format_count(count, 'stored prediction')}, which a new run "
            "must therefore make again."
        )
    confirm(report)
    remove_runs(removed, options.results_directory)
    log.info("Removed.")
    return report


def _open_bundle_of(run: StoredRun) -> Bundle | None:
    return next(map(open_bundle, filter(is_bundle, run.file_seeds)), None)


def _open_collection(options: RunsOptions) -> ResultCollection:
    return ResultCollection.from_results_directory(options.results_directory)


def _list_runs_and_pending_candidates(
    collection: ResultCollection, options: RunsOptions
) -> list[StoredRun]:
    """Return the runs, then the candidates that have unfinished trials or belong to no run."""
    runs = collection.list_runs()
    used_ids = {version for run in runs for version in run.candidate_ids}
    pending = [
        candidate
        for candidate in collection.list_candidates()
        if candidate.unfinished_trials or candidate.id not in used_ids
    ]
    return _filter_runs([*runs, *pending], options)


def _filter_runs(runs: Sequence[StoredRun], options: RunsOptions) -> list[StoredRun]:
    run_filter = build_run_filter(options)
    return [run for run in runs if run.key in run_filter]
