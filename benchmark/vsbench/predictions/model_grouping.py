"""Groups prediction sets into models, by the seeds and epochs that their labels name.

For example, `seed1/split0/summe_12.json` is epoch 12 of the model `split0/summe_` with seed 1.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.datasets.dataset import make_natural_sort_key
from vsbench.predictions.prediction_formats import NON_TEST_SPLITS, Labels
from vsbench.predictions.prediction_reader import PredictionSet, merge_sets


def _compile_label_pattern(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{words})[ _=-]?(-?\d+)", re.IGNORECASE)


SEED_PATTERN = _compile_label_pattern("seed")
FOLD_PATTERN = _compile_label_pattern("split|fold")
EPOCH_PATTERN = _compile_label_pattern("epoch|ep")
REPEAT_PATTERN = _compile_label_pattern("run|repetition|repeat|rep")
LABEL_PATTERNS = (SEED_PATTERN, FOLD_PATTERN, EPOCH_PATTERN, REPEAT_PATTERN)
TRAILING_NUMBER_PATTERN = re.compile(r"(?:^|[ _.-]e?)(-?\d+)$")
NON_EPOCH_PATTERN = re.compile(
    r"(?:(?<![a-z])(?:run|trial|rep|repeat)[ _=-]?|\d\.|\de-)\d+$", re.IGNORECASE
)
NON_TEST_PATTERN = re.compile(rf"(?<![a-z])(?:{'|'.join(NON_TEST_SPLITS)})(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class ModelPredictions:
    """The predictions of one model, which is one fold with one seed, at each epoch."""

    seed: int
    name: str
    """The common part of its sets' labels."""
    epochs: Mapping[int, PredictionSet]
    """In ascending order."""

    @property
    def last_epoch(self) -> PredictionSet:
        return self.epochs[max(self.epochs)]

    @property
    def location(self) -> str:
        return self.last_epoch.location

    @property
    def video_keys(self) -> frozenset[str]:
        return frozenset(self.last_epoch.videos)

    @property
    def fold_number(self) -> int | None:
        """The number that its labels give its fold. It may count from 0 or 1."""
        return find_label_number(FOLD_PATTERN, self.last_epoch.labels)


def find_label_number(pattern: re.Pattern[str], labels: Labels) -> int | None:
    """Return the number of the last match of `pattern` in `labels`."""
    numbers = pattern.findall("/".join(labels))
    return int(numbers[-1]) if numbers else None


def merge_single_video_sets(sets: Sequence[PredictionSet]) -> list[PredictionSet]:
    """Merge the sets of one video each that belong to one model and epoch: they are not folds."""
    groups: dict[Labels, list[PredictionSet]] = defaultdict(list)
    for prediction_set in sets:
        if len(prediction_set.videos) == 1:
            groups[_get_model_labels(prediction_set)].append(prediction_set)
    replacements: dict[PredictionSet, PredictionSet] = {}
    for labels, members in groups.items():
        if 1 < len(members) == len({name for member in members for name in member.videos}):
            location = f"{members[0].location} (merged with {len(members) - 1} more)"
            merged_set = merge_sets(members, location, labels)
            replacements |= dict.fromkeys(members, merged_set)
    return list(dict.fromkeys(replacements.get(item, item) for item in sets))


def _get_model_labels(prediction_set: PredictionSet) -> Labels:
    """Return the labels of a set of one video, without the part that identifies the video."""
    [name], labels = prediction_set.videos, prediction_set.labels
    name_pattern = re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])")
    for index, label in reversed(list(enumerate(labels))):
        is_model_label = any(pattern.fullmatch(label) for pattern in LABEL_PATTERNS)
        if name_pattern.search(label) and not is_model_label:
            remainder = name_pattern.sub("", label, count=1)
            return tuple(filter(None, (*labels[:index], remainder, *labels[index + 1 :])))
    file_label = labels[-1] if labels else ""
    matches = (pattern.search(file_label) for pattern in (*LABEL_PATTERNS, NON_TEST_PATTERN))
    return (*labels[:-1], *(match[0] for match in matches if match))


def _select_seed_pattern(sets: Sequence[PredictionSet]) -> re.Pattern[str]:
    """Return REPEAT_PATTERN if `run1` and `run2` predict the same videos, and no seeds differ."""
    repeats_by_videos = defaultdict(set)
    for prediction_set in sets:
        if (repeat := find_label_number(REPEAT_PATTERN, prediction_set.labels)) is not None:
            repeats_by_videos[frozenset(prediction_set.videos)].add(repeat)
    has_repeats = any(len(repeats) > 1 for repeats in repeats_by_videos.values())
    seeds = {find_label_number(SEED_PATTERN, prediction_set.labels) for prediction_set in sets}
    return REPEAT_PATTERN if has_repeats and len(seeds) == 1 else SEED_PATTERN


def group_by_model(sets: Sequence[PredictionSet]) -> list[ModelPredictions]:
    """Return the models, sorted by seed and name.

    Sets belong to one model if they have the same videos, and the same labels but for the epoch.
    """
    sets = _drop_non_test_sets(sets)
    prefix_length = _count_common_labels([prediction_set.labels[:-1] for prediction_set in sets])
    groups: dict[tuple[int, str], list[tuple[int, PredictionSet]]] = defaultdict(list)
    groups_with_epochs = set()
    seed_pattern = _select_seed_pattern(sets)
    for prediction_set in sets:
        path = "/".join(prediction_set.labels)
        seeds = seed_pattern.findall(path)
        name = seed_pattern.sub("", "/".join(prediction_set.labels[prefix_length:])).strip("/_- ")
        if epochs := EPOCH_PATTERN.findall(name):
            number, name, is_epoch = int(epochs[-1]), EPOCH_PATTERN.sub("", name), True
        elif match := _find_trailing_number(name):
            # Unless another label names the fold, the number may be a fold instead of an epoch.
            number, name = int(match[1]), name[: match.start(1)]
            is_epoch = bool(FOLD_PATTERN.search(path))
        else:
            number, is_epoch = 0, False
        group_key = (int(seeds[-1]) if seeds else 0, name)
        groups[group_key].append((number, prediction_set))
        if is_epoch:
            groups_with_epochs.add(group_key)
    models = [
        model
        for (seed, name), members in groups.items()
        for model in _split_by_videos(seed, name, members, (seed, name) in groups_with_epochs)
    ]
    return sorted(models, key=lambda model: (model.seed, make_natural_sort_key(model.name)))


def _drop_non_test_sets(sets: Sequence[PredictionSet]) -> Sequence[PredictionSet]:
    """Drop sets such as `split0/val.json`, if other sets hold the test videos."""
    prefix_length = _count_common_labels([prediction_set.labels for prediction_set in sets])
    test_sets, non_test_sets = [], []
    for prediction_set in sets:
        if NON_TEST_PATTERN.search("/".join(prediction_set.labels[prefix_length:])):
            non_test_sets.append(prediction_set)
        else:
            test_sets.append(prediction_set)
    test_keys = {frozenset(prediction_set.videos) for prediction_set in test_sets}
    # A name such as `best_val` may also say how the epoch of test predictions was selected.
    if not test_sets or all(frozenset(item.videos) in test_keys for item in non_test_sets):
        return sets
    locations = [prediction_set.location for prediction_set in non_test_sets]
    log.warning("Left out as training or validation videos: %s.", format_list(locations, 2))
    return test_sets


def _count_common_labels(paths: Sequence[Labels]) -> int:
    """Return the length of the common prefix of `paths`, which distinguishes no models."""
    for index, labels in enumerate(zip(*paths, strict=False)):
        if len(set(labels)) > 1:
            return index
    return min(map(len, paths))


def _find_trailing_number(name: str) -> re.Match[str] | None:
    """Match the number that ends `name`, unless it counts folds or repeats, or is a fraction."""
    ends_with_fold = any(match.end() == len(name) for match in FOLD_PATTERN.finditer(name))
    if ends_with_fold or NON_EPOCH_PATTERN.search(name):
        return None
    return TRAILING_NUMBER_PATTERN.search(name) or re.search(r"/(\d+)$", name)


def _split_by_videos(
    seed: int, name: str, members: Sequence[tuple[int, PredictionSet]], are_epochs: bool
) -> list[ModelPredictions]:
    """Treat sets that differ in one number as epochs if their videos are equal, else as folds."""
    by_videos: dict[frozenset[str], dict[int, PredictionSet]] = defaultdict(dict)
    for number, prediction_set in sorted(members, key=lambda member: member[0]):
        epochs = by_videos[frozenset(prediction_set.videos)]
        if number in epochs:
            raise make_duplicate_error(epochs[number].location, prediction_set.location)
        epochs[number] = prediction_set
    models = [
        ModelPredictions(seed, f"{name}{min(epochs)}", epochs) for epochs in by_videos.values()
    ]
    for first, second in combinations(models, 2):
        share_numbers = first.epochs.keys() & second.epochs.keys()
        is_subset = first.video_keys < second.video_keys or second.video_keys < first.video_keys
        if (are_epochs and not share_numbers) or is_subset:
            difference = sorted(first.video_keys ^ second.video_keys, key=make_natural_sort_key)
            raise InputError(
                f"{first.location} and {second.location} seem to be epochs of one model, but only "
                f"one of them has {format_list(difference, 3)}."
            )
    return models


def make_duplicate_error(first_location: str, second_location: str) -> InputError:
    return InputError(
        f"{first_location} and {second_location} predict the same videos, and their names do not "
        "say how they differ. Give one experiment at a time, and name its parts as in "
        "seed1/split0/NAME_EPOCH.json."
    )
