"""`vsbench submit` and `vsbench verify`"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from vsbench.api.argument_types import DatasetsArg
from vsbench.core.errors import InputError, MissingData, TrialsFailed
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.options.bundle_commands import SubmitOptions, VerifyOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg, parse_path, parse_run_name, to_list
from vsbench.reports.bundle_reports import build_submission_report, build_verification_report
from vsbench.reports.table_model import Report
from vsbench.results.collection import ResultCollection
from vsbench.results.submission import submit_runs
from vsbench.results.verification import verify_paths
from vsbench.store.bundles import REFERENCE_FILE_GLOB

if TYPE_CHECKING:
    import pandas as pd


@bind_options(SubmitOptions)
def submit(
    runs: OneOrMany[str] | None = None,
    *,
    data: PathArg | None = None,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocols: OneOrMany[str] | None = None,
    demo: bool = False,
    budget: float | str = 0.15,
    convention: str | None = None,
    out: PathArg = ".",
    force: bool = False,
    all_runs: bool = False,
    sources: OneOrMany[PathArg] | None = None,
    features: OneOrMany[str] | None = None,
    disclosures: OneOrMany[str] | None = None,
    command: str | None = None,
    output: PathArg | None = None,
) -> Report:
    """Write a result bundle for each of the stored `runs`, which are names or ids.

    A name selects its run on every dataset and protocol. The report's `files` are the bundles'
    directories, then the files of their reference rows.
    """
    options = SubmitOptions.from_arguments(locals())
    names = [parse_run_name(name, "RUN") for name in to_list(runs)]
    report = build_submission_report(submit_runs(names, options))
    log.info("Wrote %s.", format_list(report.files, 4))
    return report


@bind_options(VerifyOptions)
def verify(
    paths: OneOrMany[PathArg] | None = None,
    *,
    data: PathArg | None = None,
    datasets: DatasetsArg | None = None,
    out: PathArg = ".",
) -> "pd.DataFrame":
    """Recompute the scores of the bundles in `paths`, and return a row for each.

    `paths` are bundles or directories of them, by default `results/`. If a bundle fails,
    TrialsFailed is raised with the report. If labels are missing, InputError is raised.
    """
    options = VerifyOptions.from_arguments(locals())
    sources = [parse_path(path, "PATH") for path in to_list(paths)]
    return verify_and_report(sources, options, show=lambda report: None).data


def verify_and_report(
    paths: Sequence[Path], options: VerifyOptions, show: Callable[[Report], None]
) -> Report:
    """Do what `verify` does, and call `show` with the report before raising any error."""
    paths = list(paths) or [options.results_directory]
    reference_paths: dict[Path, None] = {}
    for path in paths:
        source = ResultCollection.from_paths([path])
        files = [file for file in source.score_paths if file.match(REFERENCE_FILE_GLOB)]
        if not source.bundle_paths and not files:
            raise InputError(
                f"{path} holds no bundle. Write one with `vsbench submit RUN`: a score file has no "
                "predictions, so it cannot be verified."
            )
        if not {path, path.parent} & set(source.bundle_paths):  # not those beside a named bundle
            reference_paths |= dict.fromkeys(files)
    collection = ResultCollection.from_paths(paths, options)
    results = verify_paths(collection.bundle_paths, list(reference_paths), collection.labels)
    report = build_verification_report(results)
    show(report)
    if failures := [result for result in results if result.failure]:
        failed_paths = format_list((result.path for result in failures), 1)
        raise TrialsFailed(f"Failed: {failed_paths}: {failures[0].failure}.", report)
    if unverified := [result for result in results if result.missing_labels]:
        raise MissingData(
            f"Cannot verify {format_list((result.path for result in unverified), 1)}: "
            f"{unverified[0].missing_labels}."
        )
    return report
