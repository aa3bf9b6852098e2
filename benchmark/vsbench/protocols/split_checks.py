"""Checks that a split file tests each video of its dataset exactly once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.dataset_checks import ERROR, INFO, WARNING, DatasetFinding
from vsbench.options.groups import TargetOptions
from vsbench.protocols.fold_builder import filter_targets_by_split_file, resolve_split_file
from vsbench.protocols.split_files import PUBLISHED_SPLITS, read_split_file


def check_split_files(options: TargetOptions, datasets: Sequence[Dataset]) -> list[DatasetFinding]:
    """Return the findings on `options.splits` for each of `datasets` that it applies to."""
    if options.splits is None:
        return []
    targets = [
        dataset for dataset in datasets if not options.targets or dataset.name in options.targets
    ]
    if options.splits.lower() in PUBLISHED_SPLITS:
        targets = [target for target in targets if catalog.load_standard_videos(target.name)]
    return [
        finding
        for target in filter_targets_by_split_file(options, targets)
        for finding in _check_coverage(Path(str(resolve_split_file(options, target))), target)
    ]


def _check_coverage(file: Path, target: Dataset) -> Iterator[DatasetFinding]:
    try:
        folds = read_split_file(file).resolve_folds(target)
    except InputError as error:
        yield DatasetFinding(target.name, "", ERROR, str(error))
        return
    test_counts = Counter(key for fold in folds for key in fold.test_keys)
    coverage = f"{len(folds)} folds and tests {len(test_counts)} of {len(target)} videos"
    yield DatasetFinding(target.name, "", INFO, f"{file.name} has {coverage}")
    for key in target:
        if test_counts[key] != 1:
            problem = "tested twice or more" if test_counts[key] else "never tested"
            yield DatasetFinding(target.name, key, WARNING, f"{problem} by {file.name}")
