"""The reports that list datasets, findings, methods, conformance checks and shots."""

from collections.abc import Mapping, Sequence

from vsbench.core.formatting import format_list
from vsbench.core.method import InputShape
from vsbench.datasets import catalog
from vsbench.datasets.dataset_checks import NAME, DatasetFinding
from vsbench.datasets.overview import DatasetOverview, MinMeanMax
from vsbench.reports.table_model import Report, ReportRecord, RowGroup, Table, build_record_table


def build_datasets_report(
    overviews: Sequence[DatasetOverview], missing_names: Sequence[str] = ()
) -> Report:
    rows = [
        [
            catalog.get_entry(overview.dataset).title,
            f"{overview.videos:,}",
            _format_minutes(overview),
            _format_range(overview.steps, ",.0f"),
            _format_range(overview.annotators, ".0f") if overview.annotators.max else "–",
            str(overview.width or "–"),
            overview.copy,
        ]
        for overview in overviews
    ]
    rows += [[catalog.get_entry(name).title, *["–"] * 5, "missing"] for name in missing_names]
    header = ["Dataset", "Videos", "Minutes", "Steps", "Annotators", "Width", "Copy"]
    notes = (
        ["≈ assumes 30 frames a second."]
        if any(overview.estimated for overview in overviews)
        else []
    )
    records = [record for overview in overviews for record in _build_overview_records(overview)]
    return Report("Datasets", records, [Table("Datasets", header, [RowGroup(rows)], notes)])


def _format_minutes(overview: DatasetOverview) -> str:
    prefix, minutes = "≈" if overview.estimated else "", overview.minutes
    return f"{prefix}{_format_range(minutes, '.1f')} (mean {minutes.mean:.1f})"


def _format_range(statistics: MinMeanMax, format_spec: str) -> str:
    return "–".join(
        dict.fromkeys(format(end, format_spec) for end in (statistics.min, statistics.max))
    )


def _build_overview_records(overview: DatasetOverview) -> list[ReportRecord]:
    values: dict[str, float] = {"videos": overview.videos, "width": overview.width or 0}
    for name in ("minutes", "steps", "annotators"):
        values |= {f"{name}_{end}": value for end, value in vars(getattr(overview, name)).items()}
    identity: ReportRecord = {
        "dataset": overview.dataset,
        "file": str(overview.file),
        "copy": overview.copy,
        "durations": "estimated" if overview.estimated else "known",
    }
    return [identity | {"metric": name, "value": float(value)} for name, value in values.items()]


def build_data_check_report(findings: Sequence[DatasetFinding], per_video: bool = False) -> Report:
    """Return a table of the distinct `findings` with their videos, and one of video names."""
    videos: dict[tuple[str, ...], list[str]] = {}
    for item in findings:
        if item.level != NAME:
            group_key = (item.dataset, item.level, item.finding, item.video if per_video else "")
            videos.setdefault(group_key, []).extend(filter(None, [item.video]))
    rows = [
        [dataset, level, f"{finding}: {format_list(keys, 50)}" if keys else finding]
        for (dataset, level, finding, _), keys in videos.items()
    ]
    tables = [Table("Findings", ["Dataset", "Level", "Finding"], [RowGroup(rows)])]
    if names := [
        [item.dataset, item.video, item.finding] for item in findings if item.level == NAME
    ]:
        tables.append(Table("Keys and names", ["Dataset", "Key", "Name"], [RowGroup(names)]))
    return Report("Data check", [vars(item) for item in findings], tables)


def build_methods_report(methods: list[ReportRecord]) -> Report:
    columns = {"Method": "method", "Parameters": "value", "Paper": "paper", "Fidelity": "fidelity"}
    overview = [{heading: method[name] for heading, name in columns.items()} for method in methods]
    keys = [f"{method['method']}: {method['config']}" for method in methods if method["config"]]
    notes = ["Parameters are for features 1,024 wide. Config keys, for --set, with their defaults:"]
    return Report("Methods", methods, [build_record_table("Methods", overview, notes + keys)])


def build_conformance_report(
    checks: list[ReportRecord], inputs: Mapping[str, InputShape]
) -> Report:
    """Return the results of `checks`. An error that fails several checks is shown once."""
    title = f"Conformance of {checks[0]['method']}, on synthetic data"
    rows, errors = [], set()
    for check in checks:
        detail = "the same error" if check["detail"] in errors else check["detail"]
        rows.append({"check": check["check"], "result": check["result"], "detail": detail})
        if check["result"] == "failed":
            errors.add(check["detail"])
    shapes = [f"{name} as {shape}" for name, shape in inputs.items()]
    notes = [
        f"Synthetic inputs: {format_list(shapes)}. The class's `usual_shapes` sets other shapes."
    ]
    return Report(title, checks, [build_record_table(title, rows, notes if shapes else [])])


def build_shots_report(shots: list[ReportRecord]) -> Report:
    return Report("Summary", shots, [build_record_table("The summary's shots", shots)])
