"""Profiles as tables and figures, and as cost columns of score tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import nan

from vsbench.core.run_key import RunKey, format_title
from vsbench.core.settings import Settings
from vsbench.core.signature import SYNTHETIC
from vsbench.reports.figures import plots
from vsbench.reports.table_builder import AttributeColumn, ScoreRow
from vsbench.reports.table_model import MISSING_CELL, Cell, Figure, Report, RowGroup, Table
from vsbench.store.profiles import Profile


@dataclass(frozen=True)
class CostFormat:
    heading: str
    format_spec: str
    unit: str = ""
    """What follows the number where it has no column heading."""


COSTS = {
    "params": CostFormat("Parameters", ",.0f", "parameters"),
    "gflops": CostFormat("GFLOPs", ".2f", "GFLOPs"),
    "gflops_fvcore": CostFormat("fvcore × 2", ".2f"),
    "latency_ms": CostFormat("Latency (ms)", ".2f", "ms"),
    "latency_iqr_ms": CostFormat("IQR (ms)", ".2f"),
    "videos_per_s": CostFormat("Videos/s", ",.1f"),
    "steps_per_s": CostFormat("Steps/s", ",.0f"),
    "peak_memory_mb": CostFormat("Peak MB", ",.0f", "MB at peak"),
}
LEADERBOARD_COSTS = ("params", "gflops", "latency_ms")
DEVICE_INDEPENDENT_COSTS = ("params", "gflops", "gflops_fvcore")
TYPICAL_STEP_COUNT = 300
# These keys change how a network is trained, not what it costs to run.
TRAINING_KEYS = {"epochs", "lr", "weight_decay", "batch_size", "clip", "patience", "pretrained"}


def format_cost(metric: str, value: float | None) -> Cell:
    return MISSING_CELL if value is None else Cell(format(value, COSTS[metric].format_spec), value)


def format_compact_cost(metric: str, value: float) -> str:
    """Return `value` with its unit, and in millions if it has that many: `5.2M parameters`."""
    number = f"{value / 1e6:.1f}M" if value >= 1e6 else format_cost(metric, value).text
    return f"{number} {COSTS[metric].unit}"


def build_profile_report(profiles: Sequence[Profile]) -> Report:
    """Return a table and a figure for each feature width, device and torch version."""
    synthetic = any(profile.conditions.data == SYNTHETIC for profile in profiles)
    title = "Cost of the small demo configs" if synthetic else "Cost of one inference"
    groups: dict[str, list[Profile]] = {}
    for profile in profiles:
        setup = f"Features {profile.conditions.width} wide, on {profile.conditions.device}"
        groups.setdefault(f"{setup}, torch {profile.torch}.", []).append(profile)
    table_title = f"{title} (synthetic)" if synthetic else title
    tables = [_build_profile_table(table_title, group, setup) for setup, group in groups.items()]
    figures = [
        _build_figure("cost" if number == 1 else f"cost-{number}", table_title, group, setup)
        for number, (setup, group) in enumerate(groups.items(), start=1)
    ]
    records = [record for profile in profiles for record in profile.to_records()]
    return Report(title, records, tables, figures, synthetic=synthetic)


def _build_figure(name: str, title: str, profiles: Sequence[Profile], setup: str) -> Figure:
    """Plot one `setup`, since a curve averages all points of its method at each length."""
    points = [
        plots.Point(
            _format_profile_title(profile),
            profile.conditions.frames,
            value,
            COSTS[metric].heading,
            profile.values.get("latency_iqr_ms", nan) / 2 if metric == "latency_ms" else nan,
        )
        for profile in profiles
        for metric, value in profile.values.items()
        if metric in ("gflops", "latency_ms")
    ]
    log_axes = "y" if len({point.line for point in points}) > 1 else ""
    draw = partial(plots.plot_curves, title=title, points=points, x_label="Steps", log=log_axes)
    caption = f"Cost against length. {setup} Bands are as wide as the interquartile range."
    return Figure(name, caption, draw)


def _format_profile_title(profile: Profile) -> str:
    return format_title(profile.conditions.method, str(profile.conditions.config))


def _build_profile_table(title: str, profiles: Sequence[Profile], setup: str) -> Table:
    rows: list[list[Cell | str]] = [
        [
            _format_profile_title(profile),
            Cell(f"{profile.conditions.frames:,}", value=profile.conditions.frames),
            profile.conditions.precision,
            *(format_cost(metric, profile.values.get(metric)) for metric in COSTS),
        ]
        for profile in profiles
    ]
    header = ["Method", "Steps", "Precision", *(cost.heading for cost in COSTS.values())]
    uncounted_operators = {
        _format_profile_title(profile): profile.fvcore_missed
        for profile in profiles
        if profile.fvcore_missed
    }
    notes = [
        setup,
        "GFLOPs count two per multiply-accumulate, attention and LSTMs included.",
        *(
            f"fvcore counts nothing in {name} for: {operators}."
            for name, operators in uncounted_operators.items()
        ),
    ]
    return Table(title, header, [RowGroup(rows)], notes)


@dataclass(frozen=True)
class RunCosts:
    """The costs of some runs' methods, all at one video length. Speeds are on one device."""

    values: dict[RunKey, dict[str, float]]
    note: str = ""

    def get_row_costs(self, row: ScoreRow) -> dict[str, float]:
        """Return the costs of the first run of `row` that has any."""
        runs = (scores.run for scores in row.runs.values())
        return next((self.values[run] for run in runs if run in self.values), {})

    def build_columns(self, cost_names: Sequence[str]) -> list[AttributeColumn]:
        def build_cell(name: str, row: ScoreRow) -> Cell:
            return format_cost(name, self.get_row_costs(row).get(name))

        return [
            AttributeColumn(COSTS[name].heading, partial(build_cell, name)) for name in cost_names
        ]


def match_costs(runs: Sequence[RunKey], profiles: Sequence[Profile]) -> RunCosts:
    """Return the costs of `runs` at the length and device where `profiles` cover most of them.

    A run that was profiled only on another device gets its `DEVICE_INDEPENDENT_COSTS`.
    """
    costs_by_setup: dict[tuple[int, str], dict[RunKey, dict[str, float]]] = {}
    for profile in profiles:
        setup = profile.conditions.frames, profile.conditions.device
        for run in runs:
            if _matches_profile(run, profile):
                costs_by_setup.setdefault(setup, {})[run] = profile.values
    if not costs_by_setup:
        return RunCosts({})
    step_count, device = max(
        costs_by_setup,
        key=lambda setup: (len(costs_by_setup[setup]), -abs(setup[0] - TYPICAL_STEP_COUNT)),
    )
    note = f"Costs are of one inference at {step_count} steps on {device}."
    other_costs = {
        run: {name: values[name] for name in DEVICE_INDEPENDENT_COSTS if name in values}
        for (other_step_count, _), costs in costs_by_setup.items()
        if other_step_count == step_count
        for run, values in costs.items()
    }
    return RunCosts(other_costs | costs_by_setup[step_count, device], note)


def describe_costs(run: RunKey, profiles: Sequence[Profile]) -> list[str]:
    """Return the costs of `run` on each device, at the length nearest to `TYPICAL_STEP_COUNT`."""
    matches = [profile for profile in profiles if _matches_profile(run, profile)]
    matches.sort(key=lambda profile: abs(profile.conditions.frames - TYPICAL_STEP_COUNT))
    descriptions: dict[str, str] = {}
    for profile in matches:
        conditions = profile.conditions
        amounts = ", ".join(
            f"{format_cost(name, profile.values[name]).text} {cost.unit}"
            for name, cost in COSTS.items()
            if cost.unit and name in profile.values
        )
        setup = f"{conditions.frames} steps on {conditions.device}, {conditions.precision}"
        descriptions.setdefault(conditions.device, f"{amounts} ({setup})")
    return list(descriptions.values())


def _matches_profile(run: RunKey, profile: Profile) -> bool:
    """Return whether `profile` measures the current network of `run` on inputs of its size."""
    conditions, settings = profile.conditions, _get_architecture_settings(run.settings)
    if run.inputs:
        settings["inputs"] = run.inputs
    return (
        not run.outdated
        and conditions.method == run.method
        and conditions.data == run.signature.data
        and conditions.width == run.signature.feature_width
        and _get_architecture_settings(conditions.config) == settings
    )


def _get_architecture_settings(config: Settings) -> dict[str, object]:
    return {key: value for key, value in config.items() if key not in TRAINING_KEYS}
