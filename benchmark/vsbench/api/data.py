"""`vsbench data list`, `check` and `fetch`"""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from vsbench.api.argument_types import DatasetsArg
from vsbench.core.errors import TrialsFailed
from vsbench.core.progress import log
from vsbench.datasets import catalog
from vsbench.datasets.dataset_checks import ERROR, DatasetFinding, check_dataset
from vsbench.datasets.layout_readers import read_dataset
from vsbench.datasets.locate import (
    get_data_directory,
    list_missing_names,
    make_not_found_error,
    open_datasets,
    resolve_dataset_files,
)
from vsbench.datasets.overview import compute_overview
from vsbench.options.commands import CheckDataOptions, FetchOptions, ListDataOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg, to_list
from vsbench.protocols.split_checks import check_split_files
from vsbench.reports.listings import build_data_check_report, build_datasets_report
from vsbench.reports.table_model import Report

if TYPE_CHECKING:
    import pandas as pd


@bind_options(ListDataOptions)
def list_data(
    *,
    data: PathArg | None = None,
    demo: bool = False,
    datasets: DatasetsArg | None = None,
) -> "pd.DataFrame":
    """Return the video, duration and annotator statistics of the datasets, as a long table."""
    return build_dataset_listing(ListDataOptions.from_arguments(locals())).data


def build_dataset_listing(options: ListDataOptions) -> Report:
    """Return an overview of each dataset on disk, and log which of the others are missing."""
    data_directory = get_data_directory(options)
    requested = options.datasets or catalog.list_dataset_names()
    names: dict[object, str] = {
        item: catalog.normalize_dataset_name(item)
        for item in requested
        if isinstance(item, str) and not {"=", ",", "/"} & set(item) and not Path(item).is_file()
    }
    missing = list_missing_names(names.values(), data_directory)
    present = tuple(item for item in requested if names.get(item) not in missing)
    datasets = open_datasets(replace(options, datasets=present), ()) if present else []
    if options.demo and not options.datasets:
        missing = []
    if missing:
        log.warning("%s", make_not_found_error(missing, data_directory))
    return build_datasets_report([compute_overview(dataset) for dataset in datasets], missing)


@bind_options(CheckDataOptions)
def check_data(
    *,
    data: PathArg | None = None,
    demo: bool = False,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocol: str = "canonical",
    splits: PathArg | None = None,
) -> "pd.DataFrame":
    """Check datasets and split files, and return a row per finding.

    The columns are `dataset`, `video`, `level` and `finding`. Rows of level `name` give the name of
    each video key.
    """
    options = CheckDataOptions.from_arguments(locals())
    return build_data_check_report(_collect_findings(options)).data


def validate_datasets(options: CheckDataOptions, per_video: bool) -> Report:
    """Return the report of the findings. If any is an error, raise TrialsFailed with the report."""
    findings = _collect_findings(options)
    report = build_data_check_report(findings, per_video)
    if error_count := sum(finding.level == ERROR for finding in findings):
        message = f"{error_count} of the findings are errors, which other commands refuse."
        raise TrialsFailed(message, report)
    return report


def _collect_findings(options: CheckDataOptions) -> list[DatasetFinding]:
    dataset_files = resolve_dataset_files(options, catalog.list_dataset_names())
    datasets = [read_dataset(files) for files in dataset_files]
    findings = [finding for dataset in datasets for finding in check_dataset(dataset)]
    return findings + check_split_files(options, datasets)


@bind_options(FetchOptions)
def fetch_data(
    what: OneOrMany[str] | None = None,
    *,
    data: PathArg | None = None,
    mirror: str | None = None,
) -> list[Path]:
    """Download the standard files, and return the paths of the new files.

    `what` selects from `standard`, `tvsum-scores` and `splits`. The default is all three.
    """
    from vsbench.datasets.fetch import fetch_groups

    options = FetchOptions.from_arguments(locals())
    mirror = options.mirror or os.environ.get("VSBENCH_MIRROR")
    return fetch_groups(to_list(what), catalog.resolve_data_directory(options.data), mirror)
