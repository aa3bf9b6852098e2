"""A task is a target dataset under a protocol, with its folds and its selection rule.

All methods share it, whether the harness or a custom loop trains them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from vsbench.core.errors import InputError, MissingData
from vsbench.core.fold import Fold
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.core.signature import SYNTHETIC, Signature, compute_digest
from vsbench.core.video import Example, get_dataset_name, get_video_key
from vsbench.datasets.content_digests import hash_content, hash_input, hash_labels
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.locate import open_datasets, select_target_datasets
from vsbench.metrics.evaluator import Evaluator
from vsbench.options.groups import TEST_PEAK, VALIDATION, TaskOptions
from vsbench.protocols.evaluation_grid import EvaluationGrid, build_grid
from vsbench.protocols.fold_builder import filter_targets_by_split_file, get_protocol, make_folds
from vsbench.protocols.leaks import reject_leaks
from vsbench.protocols.selection_rules import SelectionRule
from vsbench.protocols.signature_fields import compute_sources_field, compute_test_signature
from vsbench.store.dataset_subset import DatasetSubset
from vsbench.store.fingerprints import DataFingerprint
from vsbench.store.trial_spec import TrialSpec


def find_used_videos(
    folds: Iterable[Fold], datasets: Iterable[Dataset]
) -> dict[str, DatasetSubset]:
    """Return the videos that `folds` name, by dataset in the order of `datasets`."""
    video_ids = {video for fold in folds for video in fold.non_test + fold.test}
    subsets = (
        DatasetSubset(
            dataset, tuple(key for key in dataset if f"{dataset.name}/{key}" in video_ids)
        )
        for dataset in datasets
    )
    return {subset.dataset.name: subset for subset in subsets if subset.keys}


def load_examples(ids: Sequence[str], datasets: Mapping[str, Dataset]) -> list[Example]:
    for name, dataset in datasets.items():
        dataset.load_examples(
            get_video_key(video) for video in ids if get_dataset_name(video) == name
        )
    return [datasets[get_dataset_name(video)][get_video_key(video)] for video in ids]


@dataclass(frozen=True)
class Task:
    protocol: str
    target: Dataset
    subsets: Mapping[str, DatasetSubset]
    """The target first, then the datasets that only train."""
    folds: Sequence[Fold]
    selection: SelectionRule

    @classmethod
    def from_options(
        cls, options: TaskOptions, target: Dataset, datasets: Sequence[Dataset]
    ) -> "Task":
        selection = SelectionRule.from_options(options, target.rules)
        others = sorted(
            (dataset for dataset in datasets if dataset.name != target.name),
            key=lambda dataset: dataset.name,
        )
        folds = make_folds(options, target, others, hold_out=selection.rule == VALIDATION)
        task = cls(
            options.protocol, target, find_used_videos(folds, [target, *others]), folds, selection
        )
        reject_misnamed_key([target], "user_summary")
        if selection.criterion == "kendall":
            reject_misnamed_key(task.datasets, "gtscore")
        test_examples = list(task.test_examples.values())
        if missing := Evaluator.from_rules(target.rules, options.budget).describe_missing_data(
            "f1", test_examples
        ):
            raise InputError(f"{target.name} cannot be a target: {missing}.")
        validation_ids = [video for fold in folds for video in fold.validation]
        selection.validate_examples(
            test_examples if selection.rule == TEST_PEAK else task.load_examples(validation_ids)
        )
        return task

    @property
    def datasets(self) -> list[Dataset]:
        return [subset.dataset for subset in self.subsets.values()]

    @property
    def test_keys_by_fold(self) -> list[list[str]]:
        """The keys of each fold's test videos."""
        return [fold.test_keys for fold in self.folds]

    @cached_property
    def test_examples(self) -> dict[str, Example]:
        return self.target.load_examples(key for test in self.test_keys_by_fold for key in test)

    def load_examples(self, ids: Sequence[str]) -> list[Example]:
        return load_examples(ids, {dataset.name: dataset for dataset in self.datasets})

    @cached_property
    def signature(self) -> Signature:
        """The trials' signature without its `features` field, so that no features are read."""
        signature = compute_test_signature(
            self.test_examples, self.test_keys_by_fold, self.target.synthetic
        )
        if any(dataset.synthetic for dataset in self.datasets):
            signature = replace(signature, data=SYNTHETIC)
        sources = self._compute_sources_field(on_grid=False)
        return replace(signature, sources=sources, selection=str(self.selection))

    @cached_property
    def grid(self) -> EvaluationGrid | None:
        """None if the datasets have the standard steps."""
        sources = self._compute_sources_field(on_grid=True)
        return build_grid(self.signature, self.target, self.test_examples, sources)

    @property
    def scored_signature(self) -> Signature:
        """`signature` as scores carry it, which is independent of the step rate."""
        return self.grid.apply_to_signature(self.signature) if self.grid else self.signature

    def _compute_sources_field(self, on_grid: bool) -> str:
        non_test = [fold.non_test for fold in self.folds]
        sources = {get_dataset_name(video) for fold in non_test for video in fold}
        labels = {
            name: hash_labels(self.subsets[name].dataset, self.subsets[name].keys, on_grid)
            for name in sources
        }
        return compute_sources_field(non_test, labels)

    @cached_property
    def signature_with_features(self) -> Signature:
        if not self.target.width:
            return replace(self.signature, features="none")
        features = hash_content(self.target, self.subsets[self.target.name].keys).features
        return replace(self.signature, features=f"{self.target.width}d-{features[:8]}")

    def reject_leaks(self, pretraining: DatasetSubset | None = None) -> None:
        """Raise InputError if a fold or `pretraining` trains on a duplicate of a test video."""
        subsets, pretrained_on = dict(self.subsets), []
        if pretraining:
            name = pretraining.dataset.name
            keys = {*pretraining.keys, *(subsets[name].keys if name in subsets else ())}
            subsets[name] = replace(
                pretraining, keys=tuple(key for key in pretraining.dataset if key in keys)
            )
            pretrained_on = [f"{name}/{key}" for key in pretraining.keys]
        fingerprints = {
            name: hash_content(subset.dataset, subset.keys).fingerprints
            for name, subset in subsets.items()
        }
        reject_leaks(self.folds, fingerprints, pretrained_on)

    def list_dataset_records(self, spec: TrialSpec) -> list[DataFingerprint]:
        """Return the fingerprint of each dataset that `spec` reads, for the run index."""
        return [
            DataFingerprint.from_subset(subset, spec.content[name])
            for name, subset in self.subsets.items()
        ]

    def build_trial_specs(self, template: TrialSpec, seeds: Iterable[int]) -> list[TrialSpec]:
        """Return `template` on each fold, with each of `seeds`."""
        template = replace(template, task=compute_digest([vars(fold) for fold in self.folds], 16))
        return [
            replace(template, seed=seed, fold=number, **vars(fold))
            for seed in seeds
            for number, fold in enumerate(self.folds, 1)
        ]


def create_tasks(options: TaskOptions, pretraining_name: str | None = None) -> list[Task]:
    """Return a task for each target. The dataset `pretraining_name` is no default target."""
    protocol = get_protocol(options.protocol)
    datasets = open_datasets(options, protocol.datasets, require_all=protocol.trains_on_others)
    candidates = [
        dataset for dataset in datasets if dataset.name != pretraining_name or options.targets
    ] or datasets
    targets = filter_targets_by_split_file(options, select_target_datasets(options, candidates))
    tasks = [Task.from_options(options, target, datasets) for target in targets]
    absent = [
        name for name in protocol.datasets if name not in [dataset.name for dataset in datasets]
    ]
    if protocol.trains_on_others and absent:
        log.warning(
            "The usual %s protocol also trains on %s. This run does not, as its signature says.",
            protocol.name,
            format_list(absent),
        )
    return tasks


def reject_misnamed_key(datasets: Iterable[Dataset], standard_key: str) -> None:
    """Raise if one of `datasets` holds the data of `standard_key` under another key."""
    for dataset in datasets:
        if standard_key in dataset.misnamed_keys:
            raise MissingData(dataset.describe_misnamed_keys())


def require_matching_features(datasets: Sequence[Dataset], method_name: str) -> None:
    reject_misnamed_key(datasets, "features")
    for dataset in datasets:
        if dataset.width is None:
            raise MissingData(
                f"{method_name} needs features, and {dataset.path} holds only labels."
            )
    backbones = {dataset.feature_name for dataset in datasets if dataset.extractor}
    if len({dataset.width for dataset in datasets}) > 1 or len(backbones) > 1:
        summary = ", ".join(
            f"{dataset.name} has {dataset.feature_name} ({dataset.width} wide)"
            for dataset in datasets
        )
        raise MissingData(f"The datasets of one run need the same kind of features, but {summary}.")


def require_matching_inputs(subsets: Iterable[DatasetSubset], inputs: Sequence[str]) -> None:
    shapes: dict[str, dict[str, str]] = {name: {} for name in inputs}
    for subset in subsets:
        for name in subset.filter_stored_inputs(inputs):
            shapes[name][hash_input(subset.dataset, subset.keys, name).shape] = subset.dataset.name
    for name, found in shapes.items():
        if len(found) > 1:
            summary = format_list(f"{dataset} has {shape}" for shape, dataset in found.items())
            raise MissingData(f"The datasets of one run need the same kind of {name}: {summary}.")
