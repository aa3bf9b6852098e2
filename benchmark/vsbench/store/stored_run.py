"""A run as it is stored: grouping trials into runs, and loading a run's predictions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from vsbench.core.loaded_run import LoadedRun, TrialPredictions
from vsbench.core.run_key import OutdatedReason, RunKey
from vsbench.core.video import Example, get_dataset_name, get_video_key
from vsbench.datasets.content_digests import hash_content, hash_labels
from vsbench.datasets.dataset import Dataset
from vsbench.protocols.evaluation_grid import (
    EvaluationGrid,
    build_grid,
    compute_grid_id,
    move_to_grid,
)
from vsbench.protocols.signature_fields import compute_sources_field
from vsbench.store import migrations
from vsbench.store.grid_files import read_grid
from vsbench.store.trial_spec import TrialSpec, build_run_key
from vsbench.store.trials import Store, Trial


class RunState(StrEnum):
    COMPLETE = "complete"
    UNFINISHED = "unfinished"
    FAILED = "failed"
    CANDIDATE = "candidate"


@dataclass(frozen=True, eq=False)
class StoredRun:
    """One version of a run, and where it is stored. `results` sets the fields after `trials`."""

    key: RunKey
    trials: Sequence[Trial] = ()
    """The finished trials, sorted by seed and fold."""
    unfinished_trials: Sequence[Trial] = ()
    """Trials that failed, were interrupted, or are running."""
    file_seeds: Mapping[Path, set[int]] = field(default_factory=dict)
    """For each score file or bundle that has the run, its seeds; none if its rows are damaged."""
    is_replaced: bool = False
    grid: EvaluationGrid | None = None
    """The grid that `key` refers to, if the trials need one and it is known."""
    is_candidate: bool = False
    """Whether only a search has requested it."""

    @property
    def id(self) -> str:
        return self.key.version

    @property
    def spec(self) -> TrialSpec:
        """The first trial's spec. `trials` must not be empty."""
        return self.trials[0].spec

    @property
    def candidate_ids(self) -> set[str]:
        """For a tuned run, the ids of the versions that its search tried."""
        return set(self.spec.search.candidates) if self.trials and self.spec.search else set()

    @cached_property
    def fold_trials(self) -> list[Trial]:
        """The first trial of each fold."""
        by_fold = {trial.spec.fold: trial for trial in reversed(self.trials)}
        return [by_fold[fold] for fold in sorted(by_fold)]

    @property
    def has_all_folds(self) -> bool:
        """Whether each fold has a trial, of any seed."""
        return len(self.fold_trials) == self.spec.folds

    @cached_property
    def complete_seeds(self) -> set[int]:
        """The seeds with a trial for every fold. A mean over fewer folds is not comparable."""
        trial_counts = Counter(trial.spec.seed for trial in self.trials)
        return {seed for seed, count in trial_counts.items() if count == self.spec.folds}

    @property
    def seed_count(self) -> int:
        """The number of seeds that are complete in `trials` or in a score file."""
        return len(self.complete_seeds.union(*self.file_seeds.values()))

    @property
    def state(self) -> RunState | OutdatedReason:
        if self.is_replaced:
            return OutdatedReason.REPLACED
        if any(trial.failure for trial in self.unfinished_trials):
            return RunState.FAILED
        if self.is_candidate and not self.unfinished_trials:
            return RunState.CANDIDATE
        if not self.seed_count or self.unfinished_trials:
            return RunState.UNFINISHED
        return self.key.outdated or RunState.COMPLETE

    def drop_incomplete_seeds(self) -> "StoredRun | None":
        """Return the run with only the trials of `complete_seeds`, or None if there are none."""
        trials = [trial for trial in self.trials if trial.spec.seed in self.complete_seeds]
        return replace(self, trials=trials) if trials else None

    def apply_grid(self, grid: EvaluationGrid | None) -> "StoredRun":
        return replace(self, key=grid.apply_to_key(self.key), grid=grid) if grid else self

    def load_examples(self) -> Mapping[str, Example]:
        """Return the test videos' labels at the trials' own steps, by video key."""
        return {
            key: example
            for trial in self.fold_trials
            for key, example in trial.load_examples().items()
        }


def group_trials_into_runs(trials: Iterable[Trial]) -> list[StoredRun]:
    """Return one run for each version among `trials`, complete or not, the most recent first.

    Pretraining trials have no test videos and belong to no run.
    """
    by_version: dict[str, dict[tuple[int, int], Trial]] = defaultdict(dict)
    for trial in trials:
        if trial.spec.test:
            by_version[trial.spec.version][trial.spec.seed, trial.spec.fold] = trial
    runs = [
        _build_stored_run([group[key] for key in sorted(group)]) for group in by_version.values()
    ]
    digests = migrations.find_grid_digests(runs)
    runs = [replace(run, key=migrations.migrate_digests(run.key, digests)) for run in runs]
    return sorted(runs, key=_get_recency_key, reverse=True)


def _build_stored_run(trials: Sequence[Trial]) -> StoredRun:
    specs = [trial.spec for trial in trials]
    train_counts = {spec.fold: len(spec.train) + len(spec.validation) for spec in specs}
    mean_train_count = sum(train_counts.values()) / len(train_counts)
    key = build_run_key(specs[0], trials[0].result.description, mean_train_count)
    run = migrations.migrate_stored_run(StoredRun(key, trials))
    grid_id = compute_grid_id(key.dataset, run.key.signature)
    store_roots = dict.fromkeys(trial.directory.parent for trial in trials)
    grids = (read_grid(Store(root), grid_id, key.dataset) for root in store_roots)
    return run.apply_grid(next(filter(None, grids), None))


def _get_recency_key(run: StoredRun) -> tuple[tuple[int, bool], float]:
    return migrations.get_format_priority(run), max(trial.result.finished for trial in run.trials)


def load_run(run: StoredRun, datasets: Iterable[Dataset] = ()) -> LoadedRun:
    """Load the predictions and labels in the trials of `run`, so that scoring needs no dataset.

    If the run's dataset is among `datasets`, the examples also have features, for diversity.
    The result is on the standard steps if the store has the run's grid, or if `datasets` have the
    run's labels. Its key can therefore differ from `run.key`.
    """
    datasets = list(datasets)
    feature_dataset = next((data for data in datasets if _has_run_data(data, run)), None)
    examples, features_digest = run.load_examples(), ""
    if feature_dataset:
        examples = feature_dataset.load_examples(examples)
        features_digest = run.spec.content[run.spec.dataset].features
    test_keys = {
        trial.spec.fold: list(map(get_video_key, trial.spec.test)) for trial in run.fold_trials
    }
    predictions = [
        TrialPredictions(trial.spec.seed, trial.spec.fold, trial.load_predictions())
        for trial in run.trials
    ]
    loaded_run = LoadedRun(run.key, examples, test_keys, predictions, features_digest)
    if run.has_all_folds and (target := feature_dataset or _find_label_dataset(run, datasets)):
        sources = None if run.grid else _compute_grid_sources(run, datasets)
        keys = loaded_run.examples
        return move_to_grid(loaded_run, build_grid(run.key.signature, target, keys, sources))
    return move_to_grid(loaded_run, run.grid)


def _find_label_dataset(run: StoredRun, datasets: Sequence[Dataset]) -> Dataset | None:
    """Return the one of `datasets` that has the labels in the trials of `run`, or None."""
    return next((dataset for dataset in datasets if _has_test_labels(dataset, run)), None)


def _has_test_labels(dataset: Dataset, run: StoredRun) -> bool:
    stored_examples = run.load_examples()
    if dataset.name != run.spec.dataset or not all(key in dataset for key in stored_examples):
        return False
    return all(
        example.digest == stored_examples[key].digest
        and example.annotators_digest == stored_examples[key].annotators_digest
        for key, example in dataset.load_examples(stored_examples).items()
    )


def _compute_grid_sources(run: StoredRun, datasets: Sequence[Dataset]) -> str | None:
    """Return the `sources` field of `run` at the standard steps, or None if it is unknown.

    A training dataset that is not among `datasets` counts with the labels at its own steps.
    """
    signature, content = run.key.signature, run.spec.content
    names = signature.source_datasets
    stored_digests = {name: content[name].labels for name in names if name in content}
    own_digests, grid_digests = dict(stored_digests), dict(stored_digests)
    for dataset in datasets:
        if dataset.name in names:
            keys = _select_digested_keys(dataset, run)
            digest = hash_labels(dataset, keys)
            if own_digests.setdefault(dataset.name, digest) == digest:
                grid_digests[dataset.name] = hash_labels(dataset, keys, on_grid=True)
    non_test_ids = [trial.spec.train + trial.spec.validation for trial in run.fold_trials]
    if compute_sources_field(non_test_ids, own_digests) != signature.sources:
        return None
    return compute_sources_field(non_test_ids, grid_digests)


def load_matching_examples(dataset: Dataset, run: StoredRun) -> Mapping[str, Example] | None:
    """Return the test examples of `run` from `dataset`, or None if labels or features differ."""
    return dataset.load_examples(run.load_examples()) if _has_run_data(dataset, run) else None


def _has_run_data(dataset: Dataset, run: StoredRun) -> bool:
    """Return whether `dataset` has the test labels and the features of `run`."""
    digests = run.spec.content.get(run.spec.dataset)
    return (
        digests is not None
        and _has_test_labels(dataset, run)
        and hash_content(dataset, _select_digested_keys(dataset, run)).features == digests.features
    )


def _select_digested_keys(dataset: Dataset, run: StoredRun) -> list[str]:
    """Return the keys of the videos in `dataset` that the digests of `run` cover."""
    specs = [trial.spec for trial in run.fold_trials]
    videos = {video for spec in specs for video in spec.train + spec.validation + spec.test}
    used_keys = {
        get_video_key(video) for video in videos if get_dataset_name(video) == dataset.name
    }
    return [key for key in dataset if key in used_keys or run.spec.digests_all_videos]
