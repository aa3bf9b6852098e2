"""Resolving dataset names, files and `--dataset` arguments to open datasets."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from vsbench.core.errors import DatasetNotFound, InputError, validate_choice
from vsbench.core.formatting import format_list
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset, DatasetFiles, DatasetStamp, InputFile
from vsbench.datasets.hdf5_dataset import MAX_SMALL_DATASET_VIDEOS, RESERVED_KEYS
from vsbench.datasets.layout_readers import read_dataset
from vsbench.options.groups import DataOptions, TargetOptions
from vsbench.options.parsers import PathArg

VISUAL, VIDEOS = "visual", "videos"


def load_dataset(
    name: str,
    file: PathArg | None = None,
    *,
    features: PathArg | None = None,
    inputs: Mapping[str, PathArg] | None = None,
    videos: PathArg | None = None,
    data: PathArg | None = None,
) -> Dataset:
    """Open the dataset `name` from `file`, or else from the data directory `data`.

    `name` determines the scoring rules. `features` is a separate file with one array per video, as
    in TripleSumm's copies. `inputs` maps input names to their files or directories, and `videos`
    is the directory of the video files.
    """
    optional_paths = {VISUAL: features, VIDEOS: videos, **(inputs or {})}
    extra_paths = {part: path for part, path in optional_paths.items() if path}
    # Bypasses `open_cached_dataset`, so that a caller who modifies the arrays affects no run.
    dataset = read_dataset(
        find_dataset_files(name, file, extra_paths, catalog.resolve_data_directory(data))
    )
    dataset.is_editable = True
    if len(dataset) <= MAX_SMALL_DATASET_VIDEOS and not catalog.get_entry(dataset.name).fixed_split:
        dataset.load_examples(dataset)  # rejects an invalid file immediately
    return dataset


def open_cached_dataset(files: DatasetFiles) -> Dataset:
    """Return the same `Dataset` object for the same `files`, until one of them changes."""
    return _read_dataset_cached(files, files.read_stamp())


@lru_cache(maxsize=8)
def _read_dataset_cached(files: DatasetFiles, _stamp: DatasetStamp) -> Dataset:
    return read_dataset(files)


def find_dataset_files(
    name: str, file: PathArg | None, extra_paths: Mapping[str, PathArg], data_directory: Path
) -> DatasetFiles:
    """Return the files of the dataset `name`. `extra_paths` has VISUAL, VIDEOS and input names."""
    if file is None and Path(name).is_file():
        raise InputError(
            f"{name} is a file. Write NAME={name}: the dataset name determines the scoring rules."
        )
    name = catalog.normalize_dataset_name(name)
    path = Path(file).expanduser().absolute() if file else _find_in_directory(name, data_directory)
    if path is None:
        raise make_not_found_error([name], data_directory)
    paths = {
        part: Path(extra_path).expanduser().absolute() for part, extra_path in extra_paths.items()
    }
    validate_input_names(paths.keys() - {VISUAL, VIDEOS})
    for part, extra_path in paths.items():
        predicates = {VIDEOS: extra_path.is_dir, VISUAL: extra_path.is_file}
        if not predicates.get(part, extra_path.exists)():
            raise InputError(f"{extra_path}, given as the {part} of {name}, does not exist.")
    paths = _find_feature_files(path, paths) | paths
    features, videos = paths.pop(VISUAL, None), paths.pop(VIDEOS, None)
    inputs = tuple(InputFile(part, paths[part]) for part in sorted(paths))
    return DatasetFiles(name, path, features, inputs, videos)


def validate_input_names(names: Iterable[str]) -> None:
    """Reject reserved `names`, whether a method declares them or `--dataset` supplies them."""
    if reserved_names := {*RESERVED_KEYS, VISUAL, VIDEOS}.intersection(names):
        name = min(reserved_names)
        hint = ", such as text" if name == "title" else ""
        raise InputError(f"{name} is a reserved dataset key. Use another input name{hint}.")


def resolve_dataset_files(
    options: DataOptions, default_names: Sequence[str], require_all: bool = False
) -> list[DatasetFiles]:
    """Return the files of `options.datasets`, or else of the targets or `default_names`.

    With `require_all`, the targets and all `default_names` must be in the data directory.
    """
    data_directory = get_data_directory(options)
    if options.datasets:
        return [_parse_dataset_argument(argument, data_directory) for argument in options.datasets]
    targets = options.targets if isinstance(options, TargetOptions) else ()
    target_names = [catalog.normalize_dataset_name(name) for name in targets]
    requested = (
        list(dict.fromkeys([*default_names, *target_names]))
        if require_all
        else target_names or list(default_names)
    )
    missing = list_missing_names(requested, data_directory)
    if missing and (require_all or target_names or missing == requested):
        raise make_not_found_error(missing, data_directory)
    return [
        find_dataset_files(name, None, {}, data_directory)
        for name in requested
        if name not in missing
    ]


def list_missing_names(names: Iterable[str], data_directory: Path) -> list[str]:
    """Return the dataset `names` that have no file in `data_directory`."""
    return [name for name in names if not _find_in_directory(name, data_directory)]


def open_datasets(
    options: DataOptions, default_names: Sequence[str], require_all: bool = False
) -> list[Dataset]:
    datasets = [
        open_cached_dataset(files)
        for files in resolve_dataset_files(options, default_names, require_all)
    ]
    names = [dataset.name for dataset in datasets]
    if duplicates := {name for name in names if names.count(name) > 1}:
        raise InputError(
            f"--dataset names {format_list(duplicates)} twice. Give each name one file."
        )
    real_names = [dataset.name for dataset in datasets if not dataset.synthetic]
    if options.demo and real_names:
        raise InputError(
            f"--demo runs on synthetic data only, and {format_list(real_names)} is a real file."
        )
    return datasets


def select_target_datasets(options: TargetOptions, datasets: Sequence[Dataset]) -> list[Dataset]:
    """Return the `datasets` in `options.targets`, or else those with reference summaries."""
    by_name = {dataset.name: dataset for dataset in datasets}
    names = dict.fromkeys(map(catalog.normalize_dataset_name, options.targets))
    targets = [
        by_name[validate_choice(name, by_name, "--target among the selected datasets")]
        for name in names
    ]
    return targets or [dataset for dataset in datasets if dataset.has_references] or list(datasets)


def list_requested_dataset_names(options: DataOptions) -> list[str]:
    """Return the names in `options.datasets`, without opening any file."""
    names = (
        item.name if isinstance(item, Dataset | DatasetFiles) else re.split("[=,]", str(item))[0]
        for item in options.datasets
    )
    return [catalog.normalize_dataset_name(name) for name in names]


def get_data_directory(options: DataOptions) -> Path:
    if not options.demo:
        return catalog.resolve_data_directory(options.data)
    from vsbench.datasets.demo import ensure_demo_directory

    return ensure_demo_directory()


def _parse_dataset_argument(argument: object, data_directory: Path) -> DatasetFiles:
    """Parse NAME or NAME=FILE, then any of FEATURES, INPUT=FILE and videos=DIR after commas."""
    if isinstance(argument, Dataset):
        return argument.files
    if isinstance(argument, DatasetFiles):
        return argument
    name, equals, rest = str(argument).partition("=")
    if equals and not rest:
        raise InputError(f"--dataset {argument} names no file. Write NAME or NAME=FILE.")
    if "," in name:  # the file is in the data directory
        name, _, rest = str(argument).partition(",")
        rest = f",{rest}"
    if not rest or Path(rest).expanduser().exists():  # the path may contain commas
        return find_dataset_files(name, rest or None, {}, data_directory)
    file, *assignments = re.split(r",\s*(?=[\w-]+=)", rest)
    extra_paths: dict[str, PathArg] = {}
    label_file, comma, feature_file = file.partition(",")
    if comma and Path(label_file).expanduser().is_file():
        file, extra_paths = label_file, {VISUAL: feature_file}
    for assignment in assignments:
        part, _, path = assignment.partition("=")
        if part in extra_paths:
            raise InputError(f"--dataset {argument} names {part} twice.")
        extra_paths[part] = path
    return find_dataset_files(name, file or None, extra_paths, data_directory)


def _find_in_directory(name: str, data_directory: Path) -> Path | None:
    paths = [data_directory / file for file in catalog.get_entry(name).files or [f"{name}.h5"]]
    return next((path.absolute() for path in paths if path.exists()), None)


def _find_feature_files(path: Path, explicit_paths: Mapping[str, Path]) -> dict[str, Path]:
    """Find TripleSumm's `NAME_feat_PART_NETWORK.h5` files next to `NAME_gt.h5`, by PART."""
    if not path.name.endswith("_gt.h5") or not path.exists():
        return {}
    pattern = re.escape(path.name.removesuffix("_gt.h5")) + r"_feat_([a-z]+).*\.h5"
    feature_files: dict[str, Path] = {}
    for file in sorted(path.parent.iterdir()):
        match = re.fullmatch(pattern, file.name)
        if not match or match[1] in explicit_paths:
            continue
        if match[1] in feature_files:
            raise InputError(
                f"{feature_files[match[1]]} and {file} could each hold the {match[1]} features "
                f"of {path.name}. Choose with --dataset NAME={path.name},{match[1]}=FILE."
            )
        feature_files[match[1]] = file
    return feature_files


def make_not_found_error(names: Sequence[str], data_directory: Path) -> DatasetNotFound:
    files = [(catalog.get_entry(name).files or [f"{name}.h5"])[0] for name in names]
    return DatasetNotFound(
        f"No data for {format_list(names)}: {data_directory} lacks {format_list(files)}. "
        "Get the four standard files with `vsbench data fetch`, specify their directory with "
        "--data DIR, specify dataset files with --dataset NAME=FILE, or try synthetic data with "
        "--demo."
    )
