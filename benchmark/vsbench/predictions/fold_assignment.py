"""Assigns models to folds, by the videos that they predict."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_count, format_list
from vsbench.core.progress import log
from vsbench.datasets.dataset import make_natural_sort_key
from vsbench.predictions.model_grouping import (
    EPOCH_PATTERN,
    FOLD_PATTERN,
    ModelPredictions,
    find_label_number,
    make_duplicate_error,
)

# The end of the location of a JSON or CSV export's first fold. An export has all its run's folds.
EXPORTED_FOLD_PATTERN = re.compile(r", (seed-?\d+, fold1|fold 1, seed -?\d+)$")


@dataclass(frozen=True)
class FoldAssignment:
    test_keys: Mapping[int, Sequence[str]]
    """The test videos of every fold, by fold number from 1."""
    predicted_keys: Mapping[int, Sequence[str]]
    """The part of `test_keys` that has predictions."""
    models: Mapping[tuple[int, int], ModelPredictions]
    """By seed and fold number."""

    @property
    def has_several_epochs(self) -> bool:
        return any(len(model.epochs) > 1 for model in self.models.values())


def assign_folds(
    models: Sequence[ModelPredictions],
    split_keys: Sequence[Sequence[str]] | None,
    video_count: int,
    trains_on_target: bool,
) -> FoldAssignment:
    """Assign `models` to the folds whose test videos are `split_keys`.

    If `split_keys` is None, each model's videos are a fold. Incomplete seeds are dropped.
    `video_count` is the size of the dataset.
    """
    by_seed: dict[int, list[ModelPredictions]] = defaultdict(list)
    for model in models:
        by_seed[model.seed].append(model)
    if trains_on_target:
        _reject_ambiguous_numbers(models, video_count)
    if split_keys is None:
        fold_models = max(by_seed.values(), key=len)
        _reject_duplicate_models(fold_models)
        _reject_shared_fold_names(fold_models)
        if trains_on_target:
            _reject_training_videos(fold_models, video_count)
        split_keys = [sorted(model.video_keys, key=make_natural_sort_key) for model in fold_models]
    test_keys = dict(enumerate(split_keys, 1))
    test_sets = {fold: frozenset(keys) for fold, keys in test_keys.items()}
    assigned = {
        seed: _match_models_to_folds(by_seed[seed], test_sets, trains_on_target) for seed in by_seed
    }
    coverage = {
        seed: {
            fold: [key for key in test_keys[fold] if key in by_fold[fold].last_epoch.videos]
            for fold in sorted(by_fold)
        }
        for seed, by_fold in assigned.items()
    }
    predicted_keys = max(coverage.values(), key=lambda folds: sum(map(len, folds.values())))
    if incomplete_seeds := [seed for seed in coverage if coverage[seed] != predicted_keys]:
        log.warning(
            "Left out for lack of some folds or videos: seed %s.", format_list(incomplete_seeds)
        )
    complete_models = {
        (seed, fold): by_fold[fold]
        for seed, by_fold in assigned.items()
        if seed not in incomplete_seeds
        for fold in predicted_keys
    }
    return FoldAssignment(test_keys, predicted_keys, complete_models)


def find_missing_folds(assignment: FoldAssignment, directory_names: Sequence[str]) -> list[int]:
    """Return the fold numbers without predictions that a directory or a gap implies."""
    numbers = {model.fold_number for model in assignment.models.values()}
    if None in numbers:
        return []
    present = {number for number in numbers if number is not None}
    expected = {find_label_number(FOLD_PATTERN, (name,)) for name in directory_names}
    if min(present) in (0, 1) and max(present) <= 2 * len(present):
        expected.update(range(min(present), max(present)))  # larger numbers may be random seeds
    return sorted(number for number in expected - present if number is not None)


def _is_whole_run(models: Sequence[ModelPredictions]) -> bool:
    """Return whether a seed's `models` are one set that belongs to no particular fold.

    That is a zero-shot method, merged folds, or the export of a run with one fold.
    """
    return len(models) == 1 and (
        models[0].fold_number is None or bool(EXPORTED_FOLD_PATTERN.search(models[0].location))
    )


def _reject_training_videos(models: Sequence[ModelPredictions], video_count: int) -> None:
    """Raise if the folds' `models` predict too many videos for all to be test videos."""
    if _is_whole_run(models):
        return
    largest = max(models, key=lambda model: len(model.video_keys))
    shared_count = len(frozenset.intersection(*(model.video_keys for model in models)))
    if len(largest.video_keys) == video_count or (
        len(models) > 1 and shared_count > video_count / 2
    ):
        raise InputError(
            f"{largest.location} is one fold's file, but predicts {len(largest.video_keys)} of "
            f"{video_count} videos, so it includes training videos. Add --splits with the split "
            "file of the training, to score only each fold's test videos. If the model was trained "
            "on other datasets only, add --protocol transfer."
        )


def _reject_ambiguous_numbers(models: Sequence[ModelPredictions], video_count: int) -> None:
    """Raise for files such as `p_0.json` and `p_1.json` that each predict every video."""
    for model in models:
        epoch = find_label_number(EPOCH_PATTERN, model.last_epoch.labels)
        is_unlabelled = epoch is None and model.fold_number is None
        if is_unlabelled and len(model.epochs) > 1 and len(model.video_keys) == video_count:
            raise InputError(
                f"{model.epochs[min(model.epochs)].location} and {model.location} each predict "
                "every video, and their numbers may be folds or epochs. If they are folds, they "
                "include training videos: name them as in split0.json, and add --splits. "
                "Otherwise name them as in epoch0.json."
            )


def _reject_duplicate_models(models: Sequence[ModelPredictions]) -> None:
    """Raise for models with equal videos, unless their names give other folds, as in transfer."""
    seen: dict[tuple[frozenset[str], tuple[str, ...]], ModelPredictions] = {}
    for model in models:
        other = seen.setdefault((model.video_keys, tuple(FOLD_PATTERN.findall(model.name))), model)
        if other is not model:
            raise make_duplicate_error(other.location, model.location)


def _reject_shared_fold_names(models: Sequence[ModelPredictions]) -> None:
    """Raise for two models whose labels name the same fold: they would count as two folds."""
    seen: dict[tuple[str, ...], ModelPredictions] = {}
    for model in models:
        fold = tuple(FOLD_PATTERN.findall("/".join(model.last_epoch.labels)))
        if fold and seen.setdefault(fold, model) is not model:
            raise InputError(
                f"{seen[fold].location} and {model.location} are both named for fold {fold[-1]}, "
                "but hold different videos. Give one file for each fold and epoch, with that "
                "fold's test videos."
            )


def _match_models_to_folds(
    models: Sequence[ModelPredictions],
    test_sets: Mapping[int, frozenset[str]],
    trains_on_target: bool,
) -> dict[int, ModelPredictions]:
    """Return the model of each fold, from the `models` of one seed."""
    # A model that is named for one fold was trained on the test videos of the others.
    if _is_whole_run(models) or (len(models) == 1 and not trains_on_target):
        return dict.fromkeys(_find_single_model_folds(models[0], test_sets), models[0])
    _reject_duplicate_models(models)
    by_fold: dict[int, ModelPredictions] = {}
    for position, model in enumerate(models, 1):
        candidates = _find_matching_folds(model, test_sets)
        if len({test_sets[fold] for fold in candidates}) > 1:  # it predicts training videos too
            if len(models) != len(test_sets) or position not in candidates:
                raise InputError(
                    f"{model.location} includes training videos, and could belong to any of the "
                    f"folds {format_list(candidates)}. Give one model for each fold, or keep only "
                    "each model's test videos."
                )
            candidates = [position]
        if not candidates:
            raise _make_no_fold_error(model)
        unassigned = [fold for fold in candidates if fold not in by_fold]
        if not unassigned:
            raise InputError(
                f"{by_fold[candidates[0]].location} and {model.location} both hold the test "
                f"videos of fold {candidates[0]}. Give one of them."
            )
        by_fold[unassigned[0]] = model
    return by_fold


def _find_matching_folds(
    model: ModelPredictions, test_sets: Mapping[int, frozenset[str]]
) -> list[int]:
    """Return the folds that test exactly the model's videos, else a superset, else a subset."""
    keys = model.video_keys
    return (
        [fold for fold, test_set in test_sets.items() if keys == test_set]
        or [fold for fold, test_set in test_sets.items() if keys < test_set]
        or [fold for fold, test_set in test_sets.items() if keys > test_set]
    )


def _find_single_model_folds(
    model: ModelPredictions, test_sets: Mapping[int, frozenset[str]]
) -> list[int]:
    """Return the one fold of a seed's only model, or else every fold that tests its videos."""
    keys, candidates = model.video_keys, _find_matching_folds(model, test_sets)
    all_test_keys = frozenset().union(*test_sets.values())
    if keys >= all_test_keys:
        if len(all_test_keys) < sum(map(len, set(test_sets.values()))):
            log.warning(
                "%s has one prediction for each video, which counts in every fold that tests it. "
                "If each fold had its own model, give their files and do not merge them.",
                model.location,
            )
        return list(test_sets)
    if len({test_sets[fold] for fold in candidates}) == 1 and keys <= test_sets[candidates[0]]:
        return candidates[:1]
    overlapping_folds = [fold for fold, test_set in test_sets.items() if keys & test_set]
    # With as many videos as a fold has, it is most likely a fold of another split file.
    if not overlapping_folds or len(keys) in map(len, test_sets.values()):
        raise _make_no_fold_error(model)
    return overlapping_folds


def _make_no_fold_error(model: ModelPredictions) -> InputError:
    keys = sorted(model.video_keys, key=make_natural_sort_key)
    return InputError(
        f"{model.location} has {format_count(len(keys), 'video')} ({format_list(keys, 5)}), and "
        "they are not the test videos of any fold. Is --splits the file that the model was trained "
        "with?"
    )
