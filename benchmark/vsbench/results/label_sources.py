"""Finding the labels that a bundle was scored against. Bundles hold only their digests."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from vsbench.core.errors import DatasetNotFound
from vsbench.core.run_key import RunKey
from vsbench.core.signature import UNSTATED
from vsbench.core.video import Example
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.demo import ensure_demo_directory
from vsbench.datasets.locate import (
    find_dataset_files,
    open_cached_dataset,
    resolve_dataset_files,
)
from vsbench.datasets.standard_steps import load_grid_examples
from vsbench.options.groups import DataOptions, LabelOptions
from vsbench.protocols.signature_fields import compute_annotators_field, compute_labels_field
from vsbench.store.stored_run import StoredRun, load_run

Examples = Mapping[str, Example]


@dataclass(frozen=True, eq=False)
class LabelSources:
    """The `--dataset` files, then the data directory, then the labels in a store's trials."""

    options: LabelOptions | DataOptions = field(default_factory=LabelOptions)
    list_stored_runs: Callable[[], Sequence[StoredRun]] = tuple
    _found: dict[Hashable, Examples] = field(default_factory=dict, init=False)

    @cached_property
    def explicit_datasets(self) -> list[Dataset]:
        """The datasets of `--dataset`. Several files may share a name."""
        options = DataOptions(data=self.options.data, datasets=self.options.datasets)
        files = resolve_dataset_files(options, ()) if options.datasets else []
        return list(map(open_cached_dataset, files))

    def iter_datasets(self, name: str, is_synthetic: bool) -> Iterator[Dataset]:
        """Yield each available dataset called `name`."""
        yield from (dataset for dataset in self.explicit_datasets if dataset.name == name)
        directory = (
            ensure_demo_directory()
            if is_synthetic
            else catalog.resolve_data_directory(self.options.data)
        )
        with suppress(DatasetNotFound):
            yield open_cached_dataset(find_dataset_files(name, None, {}, directory))

    def find_examples(self, run: RunKey, keys: Collection[str]) -> Examples:
        """Return the videos `keys` with the labels of `run` and no features, or an empty dict."""
        signature = run.signature
        digests = signature.labels, signature.annotators
        if (cache_key := (run.dataset, digests, frozenset(keys))) not in self._found:
            candidates = (
                _drop_unused_data(examples, signature.annotators != UNSTATED)
                for examples in self._iter_candidates(run, keys)
            )
            matches = (examples for examples in candidates if _hash_labels(examples) == digests)
            self._found[cache_key] = next(matches, {})
        return self._found[cache_key]

    def explain_missing_labels(self, run: RunKey, keys: Collection[str]) -> str:
        """Return why `find_examples` finds nothing, and the remedy."""
        name, signature = run.dataset, run.signature
        dataset = next(self.iter_datasets(name, signature.is_synthetic), None)
        if dataset is None:
            return f"there is no file of {name}. Pass --dataset {name}=FILE or --data DIR"
        if missing_key := next((key for key in keys if key not in dataset), None):
            return f"{dataset.path.name} has no {missing_key}"
        is_expected = signature.annotators != UNSTATED and catalog.get_entry(name).annotator_scores
        if is_expected and dataset[next(iter(keys))].user_scores is None:
            return (
                f"{dataset.path.name} has no per-annotator scores. Put ydata-tvsum50.mat beside it "
                "(`vsbench data fetch tvsum-scores` gets it)"
            )
        return f"{dataset.path.name} has other labels or shots than the run was scored against"

    def _iter_candidates(self, run: RunKey, keys: Collection[str]) -> Iterator[Examples]:
        for dataset in self.iter_datasets(run.dataset, run.signature.is_synthetic):
            if all(key in dataset for key in keys):
                yield load_grid_examples(dataset, keys)
        for stored in self.list_stored_runs():
            if (stored.key.dataset, stored.key.signature.labels) == (
                run.dataset,
                run.signature.labels,
            ):
                examples = load_run(replace(stored, trials=stored.fold_trials)).examples
                if examples.keys() == set(keys):
                    yield examples


def _drop_unused_data(examples: Examples, has_user_scores: bool) -> Examples:
    """Remove the features, and `user_scores` if the submitter's file did not have them."""
    return {
        key: replace(
            example,
            video=replace(example.video, read_features=None, inputs={}),
            user_scores=example.user_scores if has_user_scores else None,
        )
        for key, example in examples.items()
    }


def _hash_labels(examples: Examples) -> tuple[str, str]:
    sorted_examples = [examples[key] for key in sorted(examples)]
    return compute_labels_field(sorted_examples), compute_annotators_field(sorted_examples)
