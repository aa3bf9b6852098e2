"""The reports of `vsbench run`, `score` and `references`, and the records of runs."""

from collections.abc import Sequence
from dataclasses import replace

from vsbench.core.run_key import RunKey
from vsbench.core.scores import RunScores, Scores, format_run_columns
from vsbench.core.signature import Signature
from vsbench.metrics.definitions import HEADLINE_METRICS
from vsbench.reports.emphasis import CellStyle
from vsbench.reports.score_formatting import (
    describe_data,
    describe_intervals,
    describe_sample_size,
    format_task_caption,
    is_synthetic,
    select_distinct_metrics,
)
from vsbench.reports.table_builder import (
    NAME_COLUMN,
    NOTES_COLUMN,
    AttributeColumn,
    ScoreRow,
    TableColumn,
    build_metric_columns,
    build_provenance_columns,
    build_score_table,
    group_by_origin,
)
from vsbench.reports.table_model import Report, ReportRecord, Table
from vsbench.results.rankings import Ranking
from vsbench.results.run_names import format_run_notes
from vsbench.statistics.means import compute_averages, compute_means

WITH_INTERVALS = CellStyle(spread="interval")


def build_scores_report(
    title: str, scores: Scores, per_video: bool = False, metrics: Sequence[str] = HEADLINE_METRICS
) -> Report:
    """Return a report with a table of `metrics` for each signature, and records of all metrics."""
    groups: dict[tuple[str, str, Signature], Scores] = {}
    for run_scores in scores:
        run = run_scores.run
        groups.setdefault((run.dataset, run.protocol, run.signature), []).append(run_scores)
    return Report(
        title,
        [record for run_scores in scores for record in _build_records(run_scores, per_video)],
        [_build_table(group, metrics, per_video) for group in groups.values()],
        synthetic=is_synthetic(run_scores.run for run_scores in scores),
    )


def build_single_run_report(scores: RunScores, floors: Scores, per_video: bool) -> Report:
    """Return a report with a row for each metric, and columns for `scores` and its `floors`."""
    report = build_scores_report("Scores", [scores], per_video, list(scores.values))
    if per_video:
        return report
    ranking, run = Ranking.from_scores([scores, *floors]), scores.run
    rows = [ScoreRow(run.title, {ranking: scores})]
    rows += [ScoreRow(floor.run.method, {ranking: floor}, style=CellStyle()) for floor in floors]
    metrics = select_distinct_metrics([scores], list(scores.values))
    columns: list[TableColumn] = [
        replace(NAME_COLUMN, heading="Metric"),
        *build_metric_columns(ranking, metrics, lambda _: WITH_INTERVALS),
    ]
    [table] = report.tables
    notes = [f"{run.title}: {format_run_notes(scores)}.", *table.notes]
    return replace(
        report, tables=[build_score_table(table.title, rows, columns, notes).transpose()]
    )


def _build_table(runs: Scores, metrics: Sequence[str], per_video: bool) -> Table:
    ranking = Ranking.from_scores(runs)
    rows = [
        ScoreRow(ranking.titles[scores.run], {ranking: scores}, video=video)
        for scores in runs
        for video in _list_row_videos(scores, per_video)
    ]
    metrics = select_distinct_metrics(runs, metrics)
    columns: list[TableColumn] = [
        NAME_COLUMN,
        *build_provenance_columns(),
        AttributeColumn("Video", lambda row: row.video or ""),
        *build_metric_columns(ranking, metrics, lambda _: WITH_INTERVALS),
        NOTES_COLUMN,
    ]
    notes = [
        "" if per_video else f"{describe_sample_size(runs)} {describe_intervals(runs)}",
        *describe_data([scores.run for scores in runs]),
        f"Signature: {ranking.signature}",
    ]
    title = format_task_caption(ranking.dataset, ranking.protocol, ranking.signature)
    return build_score_table(title, group_by_origin(rows), columns, notes)


def _list_row_videos(scores: RunScores, per_video: bool) -> list[str | None]:
    """Return the test videos of `scores` if `per_video`, or else None for the row of means."""
    return list(dict.fromkeys(test.video for test in scores.tests)) if per_video else [None]


def build_run_record(run: RunKey, notes: str) -> ReportRecord:
    """Return the CSV and JSON columns that identify `run`."""
    return {
        "method": run.method,
        "config": str(run.settings),
        "dataset": run.dataset,
        "protocol": run.protocol,
        "signature": str(run.signature),
        "notes": notes,
        "features": run.features,
        "inputs": run.inputs,
        "pretrain": run.pretrain,
    }


def _build_records(scores: RunScores, per_video: bool) -> list[ReportRecord]:
    records = []
    for video in _list_row_videos(scores, per_video):
        run_record = build_run_record(scores.run, format_run_notes(scores, video))
        for metric, averages in compute_averages(scores).items():
            if video is None:
                records.append(run_record | {"metric": metric, "value": averages.mean.value})
            elif video in averages.by_video:
                value = averages.by_video[video]
                records.append(run_record | {"video": video, "metric": metric, "value": value})
    return records


def build_mean_records(scores: Scores) -> list[ReportRecord]:
    """Return a record of each run's mean and spreads on each metric."""
    columns = ("value", "sem", "sd_folds", "sd_seeds", "videos", "folds", "seeds")
    records = []
    for run_scores in scores:
        run_record: ReportRecord = {**format_run_columns(run_scores.run)}
        notes = format_run_notes(run_scores)
        for metric, mean in compute_means(run_scores).items():
            values = {column: getattr(mean, column) for column in columns}
            records.append(
                run_record | {"metric": metric, **values, "notes": notes, "ci95": mean.ci95}
            )
    return records
