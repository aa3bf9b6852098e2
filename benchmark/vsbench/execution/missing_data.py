"""The trials that --dry-run lists if a dataset is not on disk. They follow from the options."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from vsbench.core.limits import MAX_TRIALS, check_limit
from vsbench.datasets import catalog
from vsbench.datasets.locate import list_requested_dataset_names
from vsbench.methods.configured_method import ConfiguredMethod
from vsbench.options.commands import RunOptions
from vsbench.protocols.fold_builder import get_protocol
from vsbench.protocols.split_files import PUBLISHED_SPLITS, read_split_file

NO_DATA = "no data"
PUBLISHED_FOLD_COUNT = 5


def list_trials_without_data(
    methods: Sequence[ConfiguredMethod], options: RunOptions
) -> list[dict[str, object]]:
    """Return a row for each method, target, seed and fold, without the columns that need data."""
    fold_counts = _count_folds_by_target(options)
    check_limit(
        options.seeds * max(fold_counts.values(), default=0), MAX_TRIALS, "trials", "--seeds"
    )
    return [
        {
            "method": method.name,
            "dataset": target,
            "protocol": options.protocol,
            "selection": options.select,
            "seed": seed,
            "fold": fold,
            "state": NO_DATA,
        }
        for target, fold_count in fold_counts.items()
        for method, seed, fold in product(methods, range(options.seeds), range(1, fold_count + 1))
    ]


def _count_folds_by_target(options: RunOptions) -> dict[str, int]:
    protocol = get_protocol(options.protocol)
    training_only_names = set(catalog.list_dataset_names()) - set(catalog.TESTABLE_DATASETS)
    targets = [catalog.normalize_dataset_name(name) for name in options.targets] or [
        name
        for name in list_requested_dataset_names(options) or protocol.datasets
        if name not in training_only_names and name != options.pretrain
    ]
    if options.splits is None:
        fold_count = (options.folds or protocol.folds) if protocol.trains_on_target else 1
        return {name: 1 if catalog.get_entry(name).fixed_split else fold_count for name in targets}
    if options.splits.lower() in PUBLISHED_SPLITS:
        return dict.fromkeys(targets, PUBLISHED_FOLD_COUNT)
    split_file = read_split_file(Path(options.splits))
    split_targets = [name for name in targets if name == split_file.target]
    return dict.fromkeys(split_targets or targets, len(split_file.fold_entries))
