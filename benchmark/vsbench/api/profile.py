"""`vsbench profile`"""

from typing import TYPE_CHECKING

from vsbench.api.argument_types import DatasetsArg, MethodsArg, OverridesArg
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.datasets.locate import open_datasets
from vsbench.execution.profiler import (
    DEFAULT_LENGTHS,
    DEFAULT_WIDTH,
    profile_methods,
    select_typical_lengths,
)
from vsbench.methods.configured_method import configure_methods
from vsbench.methods.loader import PAPERS_METHODS
from vsbench.options.commands import ProfileOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg, to_list
from vsbench.reports.costs import build_profile_report
from vsbench.reports.renderers.formats import write_report
from vsbench.reports.table_model import Report
from vsbench.store.profiles import save_profiles

if TYPE_CHECKING:
    import pandas as pd


@bind_options(ProfileOptions)
def profile(
    methods: MethodsArg | None = None,
    frames: OneOrMany[int] | None = None,
    *,
    data: PathArg | None = None,
    demo: bool = False,
    datasets: DatasetsArg | None = None,
    overrides: OverridesArg | None = None,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "tuned",
    threads: int | None = None,
    out: PathArg = ".",
    width: int | None = None,
) -> "pd.DataFrame":
    """Measure the parameters, operations, latency and memory of `methods`, as a long table."""
    return run_profiling(methods, ProfileOptions.from_arguments(locals())).data


def run_profiling(methods: MethodsArg | None, options: ProfileOptions) -> Report:
    """Profile `methods`, save the profiles, and write and return their report."""
    lengths, width, dataset = options.frames or DEFAULT_LENGTHS, options.width, None
    if options.datasets or options.data or options.demo:
        datasets = open_datasets(options, ["summe", "tvsum"])
        lengths = options.frames or select_typical_lengths(datasets)
        dataset = datasets[0]
        width = width or dataset.width
    configured_methods = configure_methods(
        to_list(methods) or PAPERS_METHODS, options.overrides, None, options.demo
    )
    profiles = profile_methods(
        configured_methods, lengths, width or DEFAULT_WIDTH, options, dataset
    )
    report = write_report(build_profile_report(profiles), options.reports_directory, "profile")
    profile_file = save_profiles(profiles, options.results_directory)
    log.info("Wrote %s.", format_list([profile_file, *report.files]))
    return report
