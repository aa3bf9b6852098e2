"""The tables of `vsbench runs`."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from vsbench.core.formatting import format_count, format_list
from vsbench.core.run_key import RunKey
from vsbench.reports.figures import plots
from vsbench.reports.score_formatting import format_task_caption, get_metric_heading
from vsbench.reports.score_reports import build_run_record
from vsbench.reports.table_model import Figure, Report, ReportRecord, build_record_table
from vsbench.results.run_details import describe_search
from vsbench.results.run_names import get_data_notes
from vsbench.store.stored_run import StoredRun
from vsbench.store.trials import Trial

BARS, SPARK_WIDTH = "▁▂▃▄▅▆▇█", 20
LISTED_COLUMNS = ("run", "id", "dataset", "protocol", "selection", "seeds", "trials", "state")


def build_run_list_report(
    runs: Sequence[StoredRun], titles: Mapping[RunKey, str], title: str
) -> Report:
    records: list[ReportRecord] = [
        {
            "run": titles[run.key],
            "id": run.id,
            **build_run_record(run.key, "; ".join(get_data_notes(run.key.signature))),
            "origin": str(run.key.origin),
            "selection": run.key.signature.selection,
            "seeds": run.seed_count,
            "trials": len(run.trials),
            "score_files": " ".join(path.name for path in run.file_seeds),
            "state": str(run.state),
        }
        for run in runs
    ]
    rows = [
        {name.capitalize(): record[name] for name in (*LISTED_COLUMNS, "notes")}
        for record in records
    ]
    return Report(title, records, [build_record_table(title, rows).drop_empty_columns()])


def build_run_detail_report(run: StoredRun, name: str) -> Report:
    """Return the curves and chosen epoch of each trial of `run`, or the cause of its failure."""
    key = run.key
    title = f"{name}: {format_task_caption(key.dataset, key.protocol, key.signature)}"
    report = Report(title, [], synthetic=key.signature.is_synthetic)
    notes = [f"Id: {run.id}. State: {run.state}.", f"Signature: {key.signature}"]
    if run.file_seeds:
        seeds = format_count(run.seed_count, "seed")
        notes.append(f"{seeds}. Score files: {format_list(run.file_seeds)}.")
    if run.trials and (search := run.spec.search):
        notes.append(describe_search(search))
    if run.trials:
        _add_finished_trials(report, run.trials, notes)
    else:
        report.notes += [f"{title}. The store has no finished trial of it.", *notes]
    if run.unfinished_trials:
        _add_unfinished_trials(report, run.unfinished_trials)
    return report


def _add_finished_trials(report: Report, trials: Sequence[Trial], notes: Sequence[str]) -> None:
    selection = trials[0].spec.selection
    rating_heading = "rating"
    if selection and selection.criterion:
        rating_heading = f"{selection.rule} {get_metric_heading(selection.criterion)}"
    panels = {
        "train_loss": "Training loss",
        "validation_loss": "Validation loss",
        "rating": rating_heading,
    }
    rows, points = [], []
    for trial in trials:
        history = trial.load_history()
        rows.append(
            {
                **_build_trial_columns(trial),
                "Epochs": len(history) or None,
                "Chosen": trial.result.chosen_epoch,
                "Validation score": trial.result.validation_score,
                "Loss": _format_sparkline(history, "train_loss"),
                rating_heading.capitalize(): _format_sparkline(history, "rating"),
            }
        )
        report.records += _build_history_records(trial, history)
        points += [
            plots.Point(f"fold {trial.spec.fold}", row["epoch"], row[column], panel)
            for row in history
            for column, panel in panels.items()
            if column in row
        ]
    title = report.title
    report.tables.append(build_record_table(title, rows, notes).drop_empty_columns())
    if points:
        draw = partial(
            plots.plot_curves, title=title, points=points, x_label="Epoch", markers=False
        )
        report.figures.append(Figure("curves", f"{title}.", draw))


def _add_unfinished_trials(report: Report, trials: Sequence[Trial]) -> None:
    rows = []
    for trial in trials:
        reason = trial.failure or "It is running, or was interrupted."
        rows.append(_build_trial_columns(trial) | {"Reason": reason})
        report.records.append(
            _build_trial_record(trial, None, "failure", None) | {"reason": reason}
        )
    note = f"Tracebacks are in failure.txt under {trials[0].directory.parent}."
    report.tables.append(build_record_table("Unfinished trials", rows, [note]))


def _build_trial_columns(trial: Trial) -> ReportRecord:
    return {"Seed": trial.spec.seed, "Fold": trial.spec.fold}


def _build_trial_record(
    trial: Trial, epoch: int | None, metric: str, value: float | None
) -> ReportRecord:
    position = {"seed": trial.spec.seed, "fold": trial.spec.fold, "epoch": epoch}
    return {"method": trial.spec.method, **position, "metric": metric, "value": value}


def _build_history_records(
    trial: Trial, history: Sequence[Mapping[str, float]]
) -> list[ReportRecord]:
    result = trial.result
    return [
        *(
            _build_trial_record(trial, int(row["epoch"]), name, value)
            for row in history
            for name, value in row.items()
            if name != "epoch"
        ),
        _build_trial_record(trial, None, "chosen_epoch", result.chosen_epoch),
        _build_trial_record(trial, None, "validation_score", result.validation_score),
    ]


def _format_sparkline(history: Sequence[Mapping[str, float]], column: str) -> str:
    """Return the first and last value of `column`, with a bar chart of its curve between."""
    values = np.array([row[column] for row in history if column in row])
    if not len(values):
        return ""
    means = np.array(
        [chunk.mean() for chunk in np.array_split(values, min(len(values), SPARK_WIDTH))]
    )
    levels = np.nan_to_num((means - means.min()) / (np.ptp(means) or 1)) * (len(BARS) - 1)
    return f"{values[0]:.3g} {''.join(BARS[round(level)] for level in levels)} {values[-1]:.3g}"
