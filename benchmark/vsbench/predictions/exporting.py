"""Exports a stored run's predictions in the formats that `vsbench score` reads."""

import json

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.formatting import format_count, format_list
from vsbench.core.progress import log
from vsbench.io.generated_csv import format_csv
from vsbench.store.stored_run import StoredRun

type ExportedPredictions = dict[str, dict[str, dict[str, list[float]]]]
"""Scores by seed, fold and video."""


def export_predictions(run: StoredRun, name: str) -> ExportedPredictions:
    """Return the predictions of the complete seeds of `run`. Error messages call it `name`."""
    if not run.trials:
        files = format_list(run.file_seeds)
        reason = f" Only its scores are in {files}." if files else ""
        raise InputError(f"The store has no predictions of {name}.{reason}")
    complete_run = run.drop_incomplete_seeds()  # `score` cannot detect that folds are missing
    if complete_run is None:
        raise InputError(
            f"No seed of {name} has all its {run.spec.folds} folds in the store. Repeat the "
            "command that made it."
        )
    if omitted_count := len(run.trials) - len(complete_run.trials):
        trials = format_count(omitted_count, "trial")
        log.warning("Left out for lack of their seed's other folds: %s.", trials)
    predictions: ExportedPredictions = {}
    for trial in complete_run.trials:
        spec = trial.spec
        predictions.setdefault(f"seed{spec.seed}", {})[f"fold{spec.fold}"] = {
            video: (values.astype(int) if values.dtype == bool else values).tolist()
            for video, values in zip(spec.test, trial.load_predictions().values(), strict=True)
        }
    return predictions


def format_predictions(predictions: ExportedPredictions, output_format: str) -> str:
    if validate_choice(output_format, ["json", "csv"], "format for predictions") == "json":
        return json.dumps(predictions) + "\n"
    rows = [
        (seed.removeprefix("seed"), fold.removeprefix("fold"), video, step, value)
        for seed, folds in predictions.items()
        for fold, videos in folds.items()
        for video, values in videos.items()
        for step, value in enumerate(values)
    ]
    return format_csv([["seed", "fold", "video", "step", "score"], *rows])
