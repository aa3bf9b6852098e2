"""`vsbench methods` and `vsbench methods check`"""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from vsbench.api.argument_types import OverridesArg
from vsbench.core.errors import InputError, TrialsFailed
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.core.settings import format_settings
from vsbench.datasets.locate import validate_input_names
from vsbench.execution.conformance import ConformanceSuite
from vsbench.methods.configured_method import load_in_process
from vsbench.methods.loader import Reference, get_entry_points
from vsbench.options.commands import CheckMethodOptions
from vsbench.options.declaration import bind_options
from vsbench.profiling.model_size import measure_parameter_count
from vsbench.reports.listings import build_conformance_report, build_methods_report
from vsbench.reports.table_model import Report, ReportRecord
from vsbench.training.hardware import resolve_runtime

if TYPE_CHECKING:
    import pandas as pd


def list_methods() -> "pd.DataFrame":
    """Return each method's paper, fidelity, default config and parameter count at width 1,024."""
    return build_method_listing().data


def build_method_listing() -> Report:
    records: list[ReportRecord] = []
    for name in sorted(get_entry_points()):
        try:
            with load_in_process(name, {}) as method:
                config = format_settings(method.config)
                parameter_count = measure_parameter_count(method)
        except InputError as error:  # one broken plug-in must not hide the others
            log.warning("%s", error)
            continue
        description: ReportRecord = {
            "method": name,
            "paper": method.cls.paper,
            "fidelity": method.cls.fidelity,
        }
        records.append(
            description | {"config": config, "metric": "params", "value": parameter_count}
        )
    return build_methods_report(records)


@bind_options(CheckMethodOptions)
def check_method(
    method: Reference,
    *,
    overrides: OverridesArg | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> "pd.DataFrame":
    """Run the conformance suite on `method`, and return a row per check.

    If a check fails, raise TrialsFailed with that table in `result`.
    """
    options = CheckMethodOptions.from_arguments(locals())
    try:
        return run_conformance_suite(method, options).data
    except TrialsFailed as failure:
        failure.result = cast(Report, failure.result).data
        raise


def run_conformance_suite(method: Reference, options: CheckMethodOptions) -> Report:
    """Return the report of the checks. If any fails, raise TrialsFailed with the report."""
    with (
        load_in_process(method, options.overrides, demo=True) as loaded_method,
        redirect_stdout(sys.stderr),
    ):
        validate_input_names(loaded_method.cls.inputs)
        runtime = resolve_runtime(loaded_method.cls.uses_device, replace(options, demo=True))
        suite = ConformanceSuite(loaded_method, runtime)
        checks: list[ReportRecord] = [
            {"method": loaded_method.name, **check._asdict()} for check in suite.run_checks()
        ]
    report = build_conformance_report(checks, suite.input_shapes)
    if failed := [check["check"] for check in checks if check["result"] == "failed"]:
        raise TrialsFailed(f"{loaded_method.name} fails: {format_list(failed)}.", report)
    return report
