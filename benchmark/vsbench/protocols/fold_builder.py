"""The folds of a protocol. They depend on the videos' keys alone, never on labels or seeds."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vsbench.core.errors import InputError, MissingData, validate_choice
from vsbench.core.fold import Fold
from vsbench.core.signature import compute_digest
from vsbench.core.video import get_dataset_name, get_video_key
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.locate import get_data_directory
from vsbench.io.text_files import load_definitions
from vsbench.options.groups import FoldOptions, TargetOptions
from vsbench.protocols.split_files import (
    PUBLISHED_SPLITS,
    find_fixed_split_file,
    find_split_file,
    read_split_file,
)


@dataclass(frozen=True)
class EvaluationProtocol:
    name: str
    trains_on_target: bool
    trains_on_others: bool
    folds: int
    validation: float
    datasets: list[str]
    split_suffix: str


def get_protocol(name: str) -> EvaluationProtocol:
    definitions = load_definitions("protocols")
    return EvaluationProtocol(name, **definitions[validate_choice(name, definitions, "protocol")])


def resolve_split_file(options: TargetOptions, target: Dataset) -> Path | None:
    """Return the file that `options.splits` names, or else the fixed split file of `target`."""
    data_directory = get_data_directory(options)
    if options.splits is None:
        return find_fixed_split_file(target, data_directory)
    suffix = get_protocol(options.protocol).split_suffix
    return find_split_file(options.splits, target.name, suffix, data_directory)


def filter_targets_by_split_file(
    options: TargetOptions, targets: Sequence[Dataset]
) -> list[Dataset]:
    """Return the `targets` that `options.splits` applies to. A single file splits one dataset."""
    is_single_file = options.splits and str(options.splits).lower() not in PUBLISHED_SPLITS
    if not is_single_file or len(targets) == 1:
        return list(targets)
    split_target = read_split_file(Path(str(options.splits))).target
    if options.targets or split_target not in [target.name for target in targets]:
        raise InputError(f"Pass one --target to specify which dataset {options.splits} splits.")
    return [target for target in targets if target.name == split_target]


def make_folds(
    options: FoldOptions, target: Dataset, others: Sequence[Dataset], hold_out: bool
) -> list[Fold]:
    """Return the folds of `target`, with `others` as training data if the protocol uses them.

    If `hold_out` is set, every fold has validation videos. Otherwise none has: a split file's
    validation videos are trained on.
    """
    protocol = get_protocol(options.protocol)
    others = sorted(others, key=lambda dataset: dataset.name) if protocol.trains_on_others else []
    if protocol.trains_on_others and not others:
        raise MissingData(
            f"The {protocol.name} protocol trains on other datasets, and only {target.name} is "
            "selected. Add at least one with --dataset."
        )
    if split_path := resolve_split_file(options, target):
        if options.folds:
            raise InputError(
                f"--folds cannot change the folds of {split_path}. Omit one of the two."
            )
        folds = read_split_file(split_path).resolve_folds(target, others)
        folds = [_apply_protocol(protocol, fold, target, others, split_path) for fold in folds]
    elif split_file_names := catalog.get_entry(target.name).fixed_split:
        raise InputError(
            f"{target.name} has a fixed split: put {split_file_names[0]} beside {target.path}, "
            "or specify a split file with --splits."
        )
    else:
        folds = _make_disjoint_folds(protocol, options.folds or protocol.folds, target, others)
    if not hold_out:
        return [_merge_validation(fold, [target, *others]) for fold in folds]
    preferred_datasets = [
        {target.name},
        {dataset.name for dataset in others if dataset.has_references},
    ]
    return [split_off_validation(fold, protocol.validation, preferred_datasets) for fold in folds]


def list_test_keys(options: FoldOptions, target: Dataset) -> list[list[str]]:
    """Return the keys of each fold's test videos, for commands that do not train."""
    protocol = get_protocol(options.protocol)
    fold_count = options.folds or protocol.folds
    if split_path := resolve_split_file(options, target):
        folds = read_split_file(split_path).resolve_folds(target)
    else:
        folds = (
            _make_disjoint_folds(protocol, fold_count, target, [])
            if len(target) >= fold_count
            else []
        )
    return [fold.test_keys for fold in folds] or [list(target)]


def list_video_ids(datasets: Iterable[Dataset]) -> tuple[str, ...]:
    return tuple(f"{dataset.name}/{key}" for dataset in datasets for key in dataset)


def _shuffle_by_hash(video_ids: Iterable[str], seed: str) -> list[str]:
    """Return `video_ids` in a seeded order that does not depend on any random generator."""
    return sorted(
        video_ids,
        key=lambda video_id: hashlib.sha256(f"{seed}:{get_video_key(video_id)}".encode()).digest(),
    )


def assign_test_folds(video_ids: Iterable[str], fold_count: int) -> list[set[str]]:
    """Return the ids of each default fold's test videos."""
    shuffled_ids = _shuffle_by_hash(video_ids, "folds")
    return [set(shuffled_ids[index::fold_count]) for index in range(fold_count)]


def _make_disjoint_folds(
    protocol: EvaluationProtocol, fold_count: int, target: Dataset, others: list[Dataset]
) -> list[Fold]:
    target_ids, other_ids = list_video_ids([target]), list_video_ids(others)
    if not protocol.trains_on_target:
        return [Fold(train=other_ids, test=target_ids)]
    if len(target_ids) < fold_count:
        raise InputError(
            f"{target.name} has {len(target_ids)} videos, too few for --folds {fold_count}."
        )
    folds = []
    for test_ids in assign_test_folds(target_ids, fold_count):
        train = tuple(video_id for video_id in target_ids if video_id not in test_ids)
        test = tuple(video_id for video_id in target_ids if video_id in test_ids)
        folds.append(Fold(train=train + other_ids, test=test))
    return folds


def _apply_protocol(
    protocol: EvaluationProtocol,
    fold: Fold,
    target: Dataset,
    others: list[Dataset],
    split_path: Path,
) -> Fold:
    """Check a split file's `fold` against `protocol`, and add the `others` that it omits."""
    listed_names = {get_dataset_name(video_id) for video_id in fold.non_test}
    if (target.name in listed_names) != protocol.trains_on_target:
        verb = "trains" if target.name in listed_names else "does not train"
        raise InputError(
            f"{split_path} {verb} on {target.name}, unlike the {protocol.name} protocol."
        )
    return replace(
        fold,
        train=fold.train
        + list_video_ids(dataset for dataset in others if dataset.name not in listed_names),
    )


def _merge_validation(fold: Fold, datasets: Sequence[Dataset]) -> Fold:
    """Invert `split_off_validation`. The training videos are in the order of `datasets`."""
    if not fold.validation:
        return fold
    non_test_ids = set(fold.non_test)
    train = tuple(video_id for video_id in list_video_ids(datasets) if video_id in non_test_ids)
    return Fold(train=train, test=fold.test)


def split_off_validation(fold: Fold, fraction: float, preferred_datasets: list[set[str]]) -> Fold:
    """Move a `fraction` of the training videos to validation, unless `fold` has validation videos.

    They come from the first set of names in `preferred_datasets` that has training videos, so that
    they resemble the test videos.
    """
    if fold.validation:
        return fold
    if len(fold.train) < 2:
        raise InputError("Validation needs at least 2 training videos. Use --select last.")
    pools = [
        [video_id for video_id in fold.train if get_dataset_name(video_id) in names]
        for names in preferred_datasets
    ]
    pool = next((pool for pool in pools if pool), list(fold.train))
    seed = compute_digest(sorted(map(get_video_key, fold.test)))
    held_out = set(_shuffle_by_hash(pool, seed)[: max(1, round(fraction * len(pool)))])
    return Fold(
        train=tuple(video_id for video_id in fold.train if video_id not in held_out),
        validation=tuple(video_id for video_id in fold.train if video_id in held_out),
        test=fold.test,
    )
