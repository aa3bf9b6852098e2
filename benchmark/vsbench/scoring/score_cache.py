"""Cached metric values of runs and reference rows, keyed by predictions, labels and code."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from vsbench.core.loaded_run import LoadedRun
from vsbench.core.signature import compute_digest
from vsbench.io.cache import CacheEntry, get_or_compute_batch, hash_running_code
from vsbench.metrics.definitions import LABEL_ONLY_METRICS
from vsbench.metrics.evaluator import MetricValues
from vsbench.scoring.reference_rows import ReferenceRow, TestSet

IS_CONSTANT_COLUMN = "is constant"
"""The boolean column that flags constant predictions."""


@dataclass(frozen=True)
class ScoreCache:
    """The cache for one test set. An entry accumulates columns as more metrics are requested."""

    test_set: TestSet
    features_digest: str
    """Of the videos' features. If it is empty, metrics that need features are never reused."""

    def get_run_columns(
        self,
        runs: Sequence[LoadedRun],
        names: Sequence[str],
        compute: Callable[[Sequence[LoadedRun]], Iterable[MetricValues]],
    ) -> list[MetricValues]:
        """Return the columns `names` of each run. `compute` receives the runs that lack one."""
        entries = [self._get_run_entry(run) for run in runs]
        if not any(entries):
            return list(compute(runs))
        return self._get_columns(entries, names, lambda misses: compute([runs[i] for i in misses]))

    def get_reference_columns(
        self, row: ReferenceRow, names: Sequence[str], compute: Callable[[], MetricValues]
    ) -> MetricValues:
        """Return the columns `names` of `row`, from `compute` if the cache lacks one."""
        entry = CacheEntry("reference-rows", [self._test_set_digest, row.name], hash_running_code())
        return self._get_columns([entry], names, lambda misses: [compute()])[0]

    def _get_columns(
        self,
        entries: Sequence[CacheEntry | None],
        names: Sequence[str],
        compute: Callable[[Iterable[int]], Iterable[MetricValues]],
    ) -> list[MetricValues]:
        feature_metrics = set(names) - {*LABEL_ONLY_METRICS, IS_CONSTANT_COLUMN}
        column_keys = {
            name: f"{name} {self.features_digest}" if name in feature_metrics else name
            for name in names
        }
        is_reusable = bool(self.features_digest) or not feature_metrics

        def has_columns(columns: MetricValues) -> bool:
            return is_reusable and all(key in columns for key in column_keys.values())

        def add_columns(misses: dict[int, MetricValues | None]) -> Iterator[MetricValues]:
            for cached, computed in zip(misses.values(), compute(misses), strict=True):
                yield (cached or {}) | {key: computed[name] for name, key in column_keys.items()}

        return [
            {name: columns[key] for name, key in column_keys.items()}
            for columns in get_or_compute_batch(entries, add_columns, has_columns)
        ]

    def _get_run_entry(self, run: LoadedRun) -> CacheEntry | None:
        """Return None unless `run` is stored: no other run is likely to be scored again."""
        if not run.key.version:
            return None
        hasher = hashlib.sha256(hash_running_code().encode())
        for trial in run.trials:
            for key, prediction in trial.stored_videos.items():
                hasher.update(f"\0{key} {prediction.dtype.char} {len(prediction)}\0".encode())
                hasher.update(prediction.tobytes())
        return CacheEntry(
            "run-scores", [self._test_set_digest, run.key.version], hasher.hexdigest()
        )

    @cached_property
    def _test_set_digest(self) -> str:
        """A digest of the labels, the folds and the evaluation settings."""
        examples = self.test_set.examples.values()
        labels = [(example.digest, example.annotators_digest) for example in examples]
        folds = [list(keys) for keys in self.test_set.test_keys.values()]
        return compute_digest([repr(self.test_set.evaluator.settings), labels, folds], 32)
