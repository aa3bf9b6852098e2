"""Detecting test videos that are also in the training data, under any key and in any file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.fold import Fold
from vsbench.core.formatting import format_count
from vsbench.core.video import FRAME_COUNT_TOLERANCE, get_dataset_name
from vsbench.datasets import catalog
from vsbench.datasets.content_digests import VideoFingerprints

DUPLICATE_COSINE_THRESHOLD = 0.999  # features rounded to 16 bits stay far above this


@dataclass(frozen=True)
class DuplicateVideoPair:
    """Two ids of the same video, and a description of the data that matched."""

    first: str
    second: str
    evidence: str


def reject_leaks(
    folds: Sequence[Fold],
    fingerprints: Mapping[str, VideoFingerprints],
    pretraining_ids: Iterable[str] = (),
) -> None:
    """Raise an InputError if a fold would train on a duplicate of one of its test videos.

    `fingerprints` are keyed by dataset name. Every fold also trains on `pretraining_ids`.
    """
    target, pretrained_on = get_dataset_name(folds[0].test[0]), set(pretraining_ids)
    duplicates = list(_find_duplicates(target, fingerprints))
    for fold_number, fold in enumerate(folds, 1):
        test_ids, training_ids = set(fold.test), {*fold.non_test, *pretrained_on}
        leaks = {
            test_id: f"{test_id} and {other_id} have the same {pair.evidence}"
            for pair in duplicates
            for test_id, other_id in ((pair.first, pair.second), (pair.second, pair.first))
            if test_id in test_ids and other_id in training_ids
        }
        if leaks:
            raise InputError(
                f"Fold {fold_number} would train and test on the same videos: "
                f"{next(iter(leaks.values()))} ({format_count(len(leaks), 'test video')} in all). "
                "Remove the duplicates from the files, or use a split file that never trains on a "
                "copy of a test video."
            )


def _find_duplicates(
    target: str, fingerprints: Mapping[str, VideoFingerprints]
) -> Iterator[DuplicateVideoPair]:
    for first_name, second_name in combinations_with_replacement(fingerprints, 2):
        if target not in (first_name, second_name):
            continue
        first, second = fingerprints[first_name], fingerprints[second_name]
        is_same_dataset = first_name == second_name
        if is_same_dataset and catalog.get_entry(target).fixed_split:
            continue  # the benchmark includes its duplicates
        matches = [
            ("importance scores", _match_strings(first.rankings, second.rankings)),
            ("reference summaries", _match_references(first, second, is_same_dataset)),
            ("features", _match_features(first, second)),
        ]
        if not is_same_dataset:  # within one file, distinct videos may share a name
            matches.insert(0, ("name and length", _match_names(first, second)))
        for evidence, pairs in matches:
            for i, j in pairs:
                if not is_same_dataset or i < j:
                    yield DuplicateVideoPair(
                        f"{first_name}/{first.keys[i]}", f"{second_name}/{second.keys[j]}", evidence
                    )


def _match_strings(
    first: Array, second: Array, require_unique: bool = False
) -> Iterator[tuple[int, int]]:
    """Yield the index in `first` and in `second` of each pair of equal, non-empty strings.

    With `require_unique`, a string that is repeated in both arrays identifies no video.
    """
    second_indices = _group_indices(second)
    for string, rows in _group_indices(first).items():
        columns = second_indices.get(string, [])
        if not require_unique or 1 in (len(rows), len(columns)):
            yield from product(rows, columns)


def _group_indices(strings: Array) -> dict[str, list[int]]:
    indices: dict[str, list[int]] = {}
    for index, string in enumerate(strings.tolist()):
        if string:
            indices.setdefault(string, []).append(index)
    return indices


def _match_references(
    first: VideoFingerprints, second: VideoFingerprints, is_same_dataset: bool
) -> Iterator[tuple[int, int]]:
    distinctive = np.where(first.has_distinctive_references, first.references, "")
    yield from _match_strings(distinctive, second.references)
    if not is_same_dataset:
        yield from _match_strings(first.references, second.references, require_unique=True)


def _match_names(first: VideoFingerprints, second: VideoFingerprints) -> Iterator[tuple[int, int]]:
    for i, j in _match_strings(first.names, second.names, require_unique=True):
        if abs(first.n_frames[i] - second.n_frames[j]) <= FRAME_COUNT_TOLERANCE:
            yield i, j


def _match_features(
    first: VideoFingerprints, second: VideoFingerprints
) -> Iterator[tuple[int, int]]:
    for n_steps in np.intersect1d(first.n_steps, second.n_steps):
        rows = np.flatnonzero(first.n_steps == n_steps)
        columns = np.flatnonzero(second.n_steps == n_steps)
        is_duplicate = (
            first.sketches[rows] @ second.sketches[columns].T > DUPLICATE_COSINE_THRESHOLD
        )
        yield from ((int(rows[i]), int(columns[j])) for i, j in np.argwhere(is_duplicate))
