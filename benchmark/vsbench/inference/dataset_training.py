"""`summarize --dataset`: training a method on whole datasets, and saving its weights for reuse."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from vsbench.core.method import Method, TrainingContext
from vsbench.core.progress import log, track_progress
from vsbench.core.signature import compute_digest
from vsbench.datasets.dataset import Dataset, DatasetFiles
from vsbench.datasets.locate import open_cached_dataset
from vsbench.execution.method_inputs import InputCopier
from vsbench.execution.reuse import Revision
from vsbench.io.atomic import write_atomically
from vsbench.methods.configured_method import ConfiguredMethod
from vsbench.methods.dependency_recorder import read_journal
from vsbench.methods.method_source import MethodSource
from vsbench.store.dataset_subset import DatasetSubset
from vsbench.store.revisions import read_revisions, update_revisions
from vsbench.store.trials import Store
from vsbench.store.weights import IncompleteStateError, Provenance, extract_verified_weights


@dataclass(frozen=True)
class DatasetTraining:
    """Like a trial, it is reused if its key matches and its dependency manifest still holds."""

    source: MethodSource
    dataset_files: Sequence[DatasetFiles]
    """Not open datasets, since this object is sent to a worker process."""
    store: Store
    revision: Revision

    @classmethod
    def from_datasets(
        cls, method: ConfiguredMethod, datasets: Sequence[Dataset], precision: str, store: Store
    ) -> Self:
        digests = [
            asdict(DatasetSubset(dataset, tuple(dataset)).compute_digests(()))
            for dataset in datasets
        ]
        key = compute_digest([method.name, method.code, method.identity, precision, digests], 20)
        revision_name, _ = read_revisions(store, key).select(method.source.environment, force=False)
        dataset_files = [dataset.files for dataset in datasets]
        return cls(method.source, dataset_files, store, Revision(key, revision_name))

    @property
    def weights_path(self) -> Path:
        return self.store.root / "trained" / f"{self.revision.key}{self.revision.name}.safetensors"

    @property
    def has_saved_weights(self) -> bool:
        """Whether the weights exist and, for a user's method, so does their manifest."""
        return self.weights_path.exists() and (
            self.source.is_built_in
            or self.revision.name in read_revisions(self.store, self.revision.key).manifests
        )

    def train(self, method: Method, provenance: Provenance, journal: Path) -> None:
        """Train `method`, and save its weights with the dependencies recorded in `journal`.

        Nothing is saved if the method's `state` does not restore its predictions.
        """
        examples = InputCopier(inputs=()).copy_examples(
            example
            for dataset in map(open_cached_dataset, self.dataset_files)
            for example in dataset.load_examples(dataset).values()
        )
        with track_progress(f"Training on {len(examples)} videos", 1) as update_progress:
            method.train(examples, TrainingContext(report=update_progress))
        try:
            weights = extract_verified_weights(
                method, provenance, [example.video for example in examples]
            )
        except IncompleteStateError as error:
            log.info("%s Until then, every call trains it again.", error)
            return
        if journal.exists():
            manifest = read_journal(journal, self.source.environment)
            with update_revisions(self.store, self.revision.key) as revisions:
                revisions.manifests[self.revision.name] = manifest
        with write_atomically(self.weights_path) as temporary_path:
            weights.save(temporary_path)
        log.info("Saved the weights to %s.", self.weights_path)
