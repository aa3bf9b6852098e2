"""Builds a run from external predictions. `load_supplied_run` lists the stages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from vsbench.core.errors import InputError, MissingData
from vsbench.core.formatting import format_count, format_list
from vsbench.core.loaded_run import LoadedRun, TrialPredictions
from vsbench.core.progress import log
from vsbench.core.run_key import Origin
from vsbench.core.signature import UNSTATED
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.locate import open_datasets
from vsbench.execution.task import Task
from vsbench.metrics.evaluator import Evaluator
from vsbench.options.commands import PredictionFileOptions
from vsbench.options.groups import LAST
from vsbench.predictions.epoch_selection import select_epochs
from vsbench.predictions.fold_assignment import FoldAssignment, assign_folds, find_missing_folds
from vsbench.predictions.model_grouping import group_by_model
from vsbench.predictions.prediction_reader import list_directory_names, read_predictions
from vsbench.predictions.stated_f1 import check_stated_results
from vsbench.predictions.video_matching import detect_dataset, match_videos
from vsbench.protocols.evaluation_grid import EvaluationGrid, build_grid, move_to_grid
from vsbench.protocols.fold_builder import get_protocol, resolve_split_file
from vsbench.protocols.selection_rules import SelectionRule
from vsbench.protocols.signature_fields import compute_test_signature
from vsbench.protocols.split_files import read_split_file
from vsbench.store.external_trials import ExternalTrial
from vsbench.store.trial_spec import RunDescription, TrialSpec, build_run_key
from vsbench.summary.keyshots import count_budget_frames


@dataclass(frozen=True)
class SuppliedRun:
    run: LoadedRun
    external_trials: Sequence[ExternalTrial]
    """The trials of `run` as `--save` stores them."""
    description: RunDescription
    grid: EvaluationGrid | None
    """The grid of `external_trials`."""


def load_supplied_run(
    source: object,
    options: PredictionFileOptions,
    dataset: Dataset | None = None,
    name: str | None = None,
    will_save: bool = False,
) -> SuppliedRun:
    """Load `source`: a path, a mapping of videos to scores, or a list or dict of those.

    The split file is checked for leaks if `will_save`, or if the run counts as a custom loop's.
    """
    protocol = get_protocol(options.protocol)
    source_name = str(source) if isinstance(source, str | Path) else "predictions"
    sets = read_predictions(source, options.kind)
    dataset = detect_dataset(sets, options, source_name) if dataset is None else dataset
    sets = match_videos(sets, dataset, options, source_name)

    # A split file also brings in the labels of training videos.
    dataset.refresh_examples(
        dataset if options.splits else {key for item in sets for key in item.videos}
    )

    split_path = resolve_split_file(options, dataset) if options.splits else None
    folds = read_split_file(split_path).resolve_folds(dataset) if split_path else []
    split_keys = [fold.test_keys for fold in folds] or None
    assignment = assign_folds(
        group_by_model(sets), split_keys, len(dataset), protocol.trains_on_target
    )
    missing_folds = [] if folds else find_missing_folds(assignment, list_directory_names(source))

    selection = SelectionRule.from_options(options, dataset.rules)
    selected_sets = select_epochs(assignment, selection, dataset, options)
    trials = [
        TrialPredictions(
            seed, fold, {key: prediction_set.videos[key] for key in assignment.predicted_keys[fold]}
        )
        for (seed, fold), prediction_set in selected_sets.items()
    ]
    _reject_over_budget(trials, dataset, options.budget, source_name)
    check_stated_results(dict.fromkeys(selected_sets.values()), dataset, options)

    is_selection_stated = "select" in options.explicit_names
    has_training_videos = bool(folds) and all(fold.train for fold in folds)
    task = None
    if has_training_videos and (is_selection_stated or will_save):
        # The selection rule does not change which videos are outside a fold's test set.
        task_options = options if is_selection_stated else replace(options, select=LAST)
        if task := _build_task(task_options, dataset):
            task.reject_leaks()
    return _build_run(
        name or Path(source_name).absolute().stem,
        dataset,
        options,
        assignment,
        trials,
        selection if is_selection_stated or assignment.has_several_epochs else None,
        task if is_selection_stated else None,
        _describe_coverage(assignment, missing_folds, dataset, options),
    )


def _reject_over_budget(
    trials: Sequence[TrialPredictions], dataset: Dataset, budget: float, source_name: str
) -> None:
    for key, values in (pair for trial in trials for pair in trial.videos.items()):
        video = dataset[key].video
        max_frames = count_budget_frames(video, budget)
        if values.dtype == bool and values.sum() > max_frames:
            raise InputError(
                f"{source_name}, {key}: the summary is over the budget, with {values.sum()} of "
                f"{format_count(video.n_frames, 'frame')} where {budget:.0%} allows {max_frames}. "
                "Change --budget, or say --kind scores if these are scores for the knapsack."
            )


def _build_task(options: PredictionFileOptions, dataset: Dataset) -> Task | None:
    """Return the task that the models were trained on, or None if its data is unavailable."""
    evaluator = Evaluator.from_rules(dataset.rules, options.budget)
    if evaluator.describe_missing_data("f1", [dataset[next(iter(dataset))]]):
        return None
    protocol = get_protocol(options.protocol)
    try:
        training_datasets = (
            open_datasets(options, protocol.datasets, True) if protocol.trains_on_others else []
        )
        return Task.from_options(options, dataset, training_datasets)
    except MissingData as error:
        log.warning("The predictions count as supplied, since their training is unknown: %s", error)
        return None


def _build_run(
    name: str,
    dataset: Dataset,
    options: PredictionFileOptions,
    assignment: FoldAssignment,
    trials: Sequence[TrialPredictions],
    selection: SelectionRule | None,
    task: Task | None,
    coverage: str,
) -> SuppliedRun:
    """Give `trials` their run key and specs. `selection` and `task` are None if unknown."""
    test_keys, predicted_keys = assignment.test_keys, assignment.predicted_keys
    has_folds = bool(options.splits) or len(predicted_keys) > 1

    def build_base_spec(folds: Mapping[int, Sequence[str]]) -> TrialSpec:
        """Return the fields that all trials share, for a run that tests `folds`."""
        if task and folds == test_keys:
            signature, origin = task.signature, Origin.OWN_LOOP
        else:
            examples = dataset.load_examples(chain.from_iterable(folds.values()))
            signature = compute_test_signature(examples, list(folds.values()), dataset.synthetic)
            splits = signature.splits if has_folds else UNSTATED
            signature = replace(signature, splits=splits, selection=str(selection or UNSTATED))
            origin = Origin.SUPPLIED
        return TrialSpec(
            name,
            code="",
            config={},
            protocol=options.protocol,
            dataset=dataset.name,
            signature=signature,
            folds=len(folds),
            selection=selection,
            origin=origin,
        )

    def find_grid(spec: TrialSpec, folds: Mapping[int, Sequence[str]]) -> EvaluationGrid | None:
        if task and spec.origin == Origin.OWN_LOOP:
            return task.grid
        return build_grid(spec.signature, dataset, chain.from_iterable(folds.values()))

    if task:
        training_count = float(np.mean([len(fold.non_test) for fold in task.folds]))
    else:
        training_count = len(dataset) - sum(map(len, test_keys.values())) / len(test_keys)
    base_spec = build_base_spec(predicted_keys)
    grid = find_grid(base_spec, predicted_keys)
    run_key = build_run_key(base_spec, RunDescription(part=coverage), training_count)
    examples = dataset.load_examples(chain.from_iterable(predicted_keys.values()))
    run = LoadedRun(replace(run_key, version=""), examples, predicted_keys, trials)
    run = move_to_grid(run, grid)

    # Complete folds are stored as part of the full split, so that later saves can add the others.
    are_folds_complete = bool(options.splits) and all(
        keys == list(test_keys[fold]) for fold, keys in predicted_keys.items()
    )
    stored_keys = test_keys if are_folds_complete else predicted_keys
    if stored_keys != predicted_keys:
        base_spec = build_base_spec(stored_keys)
        grid = find_grid(base_spec, stored_keys)
    if task and are_folds_complete:
        specs = dict(enumerate(task.build_trial_specs(base_spec, [0]), 1))
    else:
        specs = {
            fold: replace(base_spec, fold=fold, test=tuple(f"{dataset.name}/{key}" for key in keys))
            for fold, keys in stored_keys.items()
        }
    external_trials = [
        ExternalTrial(
            replace(specs[trial.fold], seed=trial.seed),
            trial.videos,
            [examples[key] for key in trial.videos],
        )
        for trial in trials
    ]
    description = RunDescription(part="" if are_folds_complete else coverage)
    return SuppliedRun(run, external_trials, description, grid)


def _describe_coverage(
    assignment: FoldAssignment,
    missing_folds: Sequence[int],
    dataset: Dataset,
    options: PredictionFileOptions,
) -> str:
    """Return and log the part of the task that has predictions, such as `1 of 5 folds`.

    The text is empty if the predictions cover the task.
    """
    test_keys, predicted_keys = assignment.test_keys, assignment.predicted_keys
    predicted_count = len(set().union(*predicted_keys.values()))
    if missing_folds:
        coverage = f"{len(predicted_keys)} of {len(predicted_keys) + len(missing_folds)} folds"
        log.warning(
            "This is %s, not a complete run: split %s has no predictions.",
            coverage,
            format_list(missing_folds),
        )
        return coverage
    if options.splits is None:
        if len(predicted_keys) > 1 or predicted_count == len(dataset):
            return ""
        coverage = f"{predicted_count} of {len(dataset)} videos"
        log.warning("%s have predictions.", coverage)
        return "" if catalog.get_entry(dataset.name).fixed_split else coverage
    if any(len(keys) < len(test_keys[fold]) for fold, keys in predicted_keys.items()):
        coverage = f"{predicted_count} of {len(set().union(*test_keys.values()))} test videos"
        log.warning("%s have predictions.", coverage)
        return coverage
    if len(predicted_keys) < len(test_keys):
        coverage = f"{len(predicted_keys)} of {len(test_keys)} folds"
        log.warning(
            "This is %s (fold %s), not a complete run.", coverage, format_list(predicted_keys)
        )
        return coverage
    return ""
