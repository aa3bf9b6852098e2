"""Selects one epoch for each model that was trained outside vsbench."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.progress import log
from vsbench.datasets.dataset import Dataset
from vsbench.metrics.definitions import METRICS
from vsbench.options.groups import LAST, TEST_PEAK, VALIDATION, SelectionOptions
from vsbench.predictions.fold_assignment import FoldAssignment
from vsbench.predictions.model_grouping import ModelPredictions
from vsbench.predictions.prediction_reader import PredictionSet
from vsbench.protocols.selection_rules import SelectionRule


def select_epochs(
    assignment: FoldAssignment,
    selection: SelectionRule,
    dataset: Dataset,
    options: SelectionOptions,
) -> dict[tuple[int, int], PredictionSet]:
    """Return the selected epoch by seed and fold, and log the result of the alternative rule."""
    models, predicted_keys = assignment.models, assignment.predicted_keys
    last_epochs = {trial: model.last_epoch for trial, model in models.items()}
    if not assignment.has_several_epochs:
        return last_epochs
    if selection.rule == VALIDATION:
        raise InputError(
            "--select validation states how one epoch was chosen, and there are several here. Give "
            "only the chosen epoch's predictions, or use --select last."
        )
    test_peak = SelectionRule.from_options(replace(options, select=TEST_PEAK), dataset.rules)
    examples = [dataset[key] for keys in predicted_keys.values() for key in keys]
    try:
        test_peak.validate_examples(examples)
    except InputError:
        if selection.rule == TEST_PEAK:
            raise
        log.warning("The last epoch of each fold is reported.")
        return last_epochs

    curves = {
        (seed, fold): _compute_test_curve(model, predicted_keys[fold], dataset, test_peak)
        for (seed, fold), model in models.items()
    }
    last_mean = np.mean([curve[-1] for curve in curves.values()])
    peak_mean = np.mean([max(curve) for curve in curves.values()])
    metric = METRICS[str(test_peak.criterion)]
    gain = f"{peak_mean - last_mean:.{metric.unit.digits}f} to {metric.heading}"
    if selection.rule == LAST:
        log.warning(
            "The last epoch is reported (%s). The test peak would add %s, for %s; "
            "--select test-peak reports that, marked.",
            _format_epoch_range([max(model.epochs) for model in models.values()]),
            gain,
            f"{peak_mean:.{metric.unit.digits}f}",
        )
        return last_epochs
    peak_epochs = {trial: list(models[trial].epochs)[curves[trial].argmax()] for trial in models}
    log.warning(
        "Each fold's epoch was chosen on its test videos (%s). That adds %s over the last epoch.",
        _format_epoch_range(list(peak_epochs.values())),
        gain,
    )
    return {trial: model.epochs[peak_epochs[trial]] for trial, model in models.items()}


def _compute_test_curve(
    model: ModelPredictions, keys: Sequence[str], dataset: Dataset, selection: SelectionRule
) -> Array:
    """Return the mean criterion over the videos `keys` at each epoch of `model`."""
    video_curves = []
    for key in keys:
        predictions = [prediction_set.videos[key] for prediction_set in model.epochs.values()]
        if len(set(map(len, predictions))) > 1:
            raise InputError(
                f"{model.location}, {key}: some epochs have a score for each step, and others one "
                "for each frame."
            )
        video_curves.append(selection.compute_criterion(dataset[key], predictions))
    return np.mean(video_curves, axis=0)


def _format_epoch_range(epochs: Sequence[int]) -> str:
    first, last = min(epochs), max(epochs)
    return f"epoch {first}" if first == last else f"epochs {first} to {last}"
