"""Reading, finding and writing split files: JSON, YAML and CSTA's text format.

`read_split_file` parses a file, and `SplitFile.resolve_folds` maps its entries to video ids. An
*entry* names a video, with an optional prefix for its dataset: `video_7`, `TVSum/video_7` or
`../datasets/eccv16_dataset_tvsum_google_pool5.h5/video_7`. The integer 7 is `video_7`.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from vsbench.core.errors import InputError, MissingData
from vsbench.core.fold import Fold
from vsbench.core.formatting import format_list, get_first_line
from vsbench.core.limits import MAX_CONFIG_BYTES, check_limit
from vsbench.core.video import get_dataset_name, get_video_key
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.standard_copy import find_misnumbered_key
from vsbench.datasets.video_lookup import find_candidate_keys, resolve_video_keys
from vsbench.io.text_files import load_definitions, read_json, read_text

PUBLISHED_SPLITS = ("dsnet", "vasnet", "csta")
MAX_FOLDS = 1000
SUBSET_ALIASES = {
    "train": ("train_keys", "train"),
    "validation": ("val_keys", "val", "validation_keys", "validation", "valid_keys", "valid"),
    "test": ("test_keys", "test"),
}

FoldEntries = dict[str, list[str]]
"""One fold's entries by subset: `train`, `validation` and `test`."""


def read_split_file(path: Path) -> "SplitFile":
    """Parse the split file at `path`. Its suffix selects the format; the default is YAML."""
    document = _load_document(path)
    fold_objects = document if isinstance(document, list) else [document]
    check_limit(len(fold_objects), MAX_FOLDS, "folds", path)
    fold_entries = [_extract_subsets(fold_object) for fold_object in fold_objects]
    for fold_number, subsets in enumerate(fold_entries or [{}], 1):
        if not subsets.get("test"):
            raise InputError(
                f"{path}, fold {fold_number}: expected train_keys and test_keys, each a list of "
                "videos."
            )
    return SplitFile(path, fold_entries)


def _load_document(path: Path) -> object:
    if path.suffix.lower() == ".json":
        return read_json(path, MAX_CONFIG_BYTES)
    text = read_text(path, MAX_CONFIG_BYTES)
    if path.suffix.lower() == ".txt":
        return [_parse_csta_line(line) for line in text.splitlines() if line.strip()]
    import yaml

    class Loader(yaml.SafeLoader):
        """Keeps integers as text, since YAML reads 010 as octal."""

    Loader.add_constructor("tag:yaml.org,2002:int", lambda loader, node: node.value)
    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{location} is not valid YAML: {get_first_line(error)}.") from None


def _parse_csta_line(line: str) -> FoldEntries:
    """Parse `dataset/split/train,keys/test,keys`. Return no subsets for any other line."""
    fields = line.strip().split("/")
    if len(fields) != 4:
        return {}
    dataset_name, _, train_keys, test_keys = fields
    return {
        subset: [f"{dataset_name}/{key.strip()}" for key in keys.split(",") if key.strip()]
        for subset, keys in (("train", train_keys), ("test", test_keys))
    }


def _extract_subsets(fold_object: object) -> FoldEntries:
    """Return the subsets of `fold_object`, or none unless each is a list of strings or integers."""
    if not isinstance(fold_object, dict):
        return {}
    fields = {str(name).strip().lower(): value for name, value in fold_object.items()}
    subsets = {
        subset: fields[alias]
        for subset, aliases in SUBSET_ALIASES.items()
        for alias in aliases
        if alias in fields
    }
    is_valid = all(
        isinstance(entries, list) and all(map(_is_entry, entries)) for entries in subsets.values()
    )
    if not is_valid:
        return {}
    return {
        subset: [entry if isinstance(entry, str) else str(int(entry)) for entry in entries]
        for subset, entries in subsets.items()
    }


def _is_entry(value: object) -> bool:
    return type(value) in (str, int) or (isinstance(value, float) and value.is_integer())


def _split_entry(entry: str) -> tuple[str, str]:
    """Return the last directory of `entry` (its dataset prefix, or "") and its video."""
    *directories, video = re.split(r"[/\\]", entry.strip())
    return (directories[-1] if directories else ""), video


@dataclass(frozen=True)
class SplitFile:
    path: Path
    fold_entries: list[FoldEntries]

    @property
    def target(self) -> str | None:
        """The name of the dataset that the file tests, if its entries or its name identify one."""
        prefix, _ = _split_entry(self.fold_entries[0]["test"][0])
        return catalog.infer_dataset_name(prefix or self.path.stem)

    def resolve_folds(self, target: Dataset, others: Sequence[Dataset] | None = None) -> list[Fold]:
        """Return the file's folds, with video ids in place of entries.

        Unless `others` is None, every entry must be a video of `target` or of one of `others`.
        """
        if self.target not in (None, target.name) and target.name in catalog.list_dataset_names():
            raise InputError(f"{self.path} splits {self.target}, not {target.name}.")
        datasets = {dataset.name: dataset for dataset in (target, *(others or ()))}
        video_ids = self._resolve_video_ids(target, datasets, strict=others is not None)
        folds = []
        for fold_number, subsets in enumerate(self.fold_entries, 1):
            fold = Fold(
                **{
                    subset: tuple(dict.fromkeys(video_ids[entry] for entry in entries))
                    for subset, entries in subsets.items()
                }
            )
            self._validate_fold(fold, target, fold_number)
            folds.append(fold)
        self._require_same_videos(target, video_ids)
        return folds

    def _resolve_video_ids(
        self, target: Dataset, datasets: Mapping[str, Dataset], strict: bool
    ) -> dict[str, str]:
        """Map each entry to a video id. If `strict`, its dataset must be in `datasets`."""
        all_entries = (
            entry
            for subsets in self.fold_entries
            for entries in subsets.values()
            for entry in entries
        )
        entries_by_dataset: dict[str, list[str]] = {}
        names_by_prefix = {"": target.name}
        for entry in dict.fromkeys(all_entries):
            prefix, _ = _split_entry(entry)
            if prefix not in names_by_prefix:
                names_by_prefix[prefix] = self._resolve_dataset_name(prefix, target, datasets)
            entries_by_dataset.setdefault(names_by_prefix[prefix], []).append(entry)
        video_ids: dict[str, str] = {}
        for name, entries in entries_by_dataset.items():
            if name in datasets:
                self._reject_zero_based_indices(datasets[name], entries)
                keys = resolve_video_keys(datasets[name], entries, self.path)
            elif strict:
                raise MissingData(
                    f"{self.path} trains on {name}, which is not among the selected datasets "
                    f"({format_list(datasets)}). Add it, under the augmented or transfer protocol."
                )
            else:
                keys = {entry: _split_entry(entry)[1] for entry in entries}
            video_ids |= {entry: f"{name}/{key}" for entry, key in keys.items()}
        return video_ids

    def _reject_zero_based_indices(self, dataset: Dataset, entries: Sequence[str]) -> None:
        has_zero = any(_split_entry(entry)[1] == "0" for entry in entries)
        if has_zero and not find_candidate_keys(dataset, "0"):
            raise InputError(
                f"{self.path} lists indices from 0, and does not state the order of the videos "
                "(HDF5 lists video_10 before video_2). Replace each index with its key, such as "
                f"{next(iter(dataset))}, in the order that the split's author used."
            )

    def _resolve_dataset_name(
        self, prefix: str, target: Dataset, datasets: Mapping[str, Dataset]
    ) -> str:
        for name, dataset in datasets.items():
            if prefix.lower() == name or prefix in (dataset.path.name, dataset.path.stem):
                return name
        name = catalog.infer_dataset_name(prefix) or prefix
        return target.name if name == self.target else name

    def _validate_fold(self, fold: Fold, target: Dataset, fold_number: int) -> None:
        location = f"{self.path}, fold {fold_number}"
        subsets = {"train_keys": fold.train, "val_keys": fold.validation, "test_keys": fold.test}
        for first, second in combinations(subsets, 2):
            if shared_ids := sorted(set(subsets[first]) & set(subsets[second])):
                raise InputError(
                    f"{location}: {format_list(shared_ids)} {'are' if shared_ids[1:] else 'is'} in "
                    f"both {first} and {second}, which is a leak. Keep each video in one subset."
                )
        prefix = f"{target.name}/"
        if other_ids := [video_id for video_id in fold.test if not video_id.startswith(prefix)]:
            raise InputError(
                f"{location} tests {format_list(other_ids, 3)}, but the target is {target.name}."
            )

    def _require_same_videos(self, target: Dataset, video_ids: Mapping[str, str]) -> None:
        """Reject a split of a standard dataset if `target` has other videos under its keys.

        Keys such as `video_7` exist in many files, and identify a different video in each.
        """
        target_keys = {
            entry: get_video_key(video_id)
            for entry, video_id in video_ids.items()
            if get_dataset_name(video_id) == target.name
        }
        # `vsbench folds` writes video ids as entries, and no published JSON or YAML file does.
        has_video_ids = all(entry == video_ids[entry] for entry in target_keys)
        if has_video_ids and self.path.suffix.lower() != ".txt":
            return
        keys = [
            key
            for entry, key in target_keys.items()
            if _split_entry(entry)[1] in (key, key.removeprefix("video_"))
        ]
        standard_name = self.target or target.name
        for name in catalog.list_dataset_names():
            has_all_standard_keys = set(keys) == set(catalog.load_standard_videos(name))
            if keys and has_all_standard_keys and len(keys) < len(target):
                standard_name = name
        if not catalog.load_standard_videos(standard_name):
            return
        if key := find_misnumbered_key(target, keys, standard_name):
            title = catalog.get_entry(standard_name).title
            raise InputError(
                f"{self.path} splits the standard {title}, but {key} in {target.path} is a "
                f"different video from {title}'s {key}. If the split file was made for this "
                f"dataset file, write its keys as {target.name}/{key}."
            )


def find_split_file(splits: str, target_name: str, suffix: str, data_directory: Path) -> Path:
    """Return the file for `splits`, which is a path or one of `PUBLISHED_SPLITS`.

    `suffix` identifies the protocol in the name of a published file.
    """
    publisher = splits.lower()
    if publisher not in PUBLISHED_SPLITS or Path(splits).is_file():
        return Path(splits)
    downloads = load_definitions("downloads")["splits"]
    paths = (data_directory / download["file"] for download in downloads)
    stem = f"{publisher}_{target_name}{suffix}"
    path = next((path for path in paths if path.stem.lower().removesuffix("_splits") == stem), None)
    if path is None:
        raise InputError(
            f"{publisher} published no split file for {target_name} under this protocol."
        )
    if not path.exists():
        raise InputError(f"{path} does not exist. Get it with `vsbench data fetch splits`.")
    return path


def find_fixed_split_file(dataset: Dataset, data_directory: Path) -> Path | None:
    """Return the official split file of `dataset`, if it has one, as Mr. HiSum and MoSu do."""
    file_names = catalog.get_entry(dataset.name).fixed_split
    parent = dataset.path.parent
    directories = (parent, parent / "splits", data_directory / "splits", data_directory)
    paths = (directory / file_name for directory in directories for file_name in file_names)
    return next(filter(Path.is_file, paths), None)


def format_split_file(folds: Sequence[Fold]) -> str:
    """Return `folds` as JSON that `read_split_file` accepts."""
    fold_objects = [
        {"train_keys": fold.train, "val_keys": fold.validation, "test_keys": fold.test}
        for fold in folds
    ]
    return json.dumps(fold_objects, indent=1, ensure_ascii=False) + "\n"
