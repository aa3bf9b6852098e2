"""The videos that a run reads from one dataset, and the digests that identify them."""

from collections.abc import Iterable
from dataclasses import dataclass

from vsbench.datasets.content_digests import hash_content, hash_input, hash_labels, hash_video_files
from vsbench.datasets.dataset import Dataset
from vsbench.store.trial_spec import DatasetDigests


@dataclass(frozen=True)
class DatasetSubset:
    """The videos of one dataset that some fold uses. No other video is read."""

    dataset: Dataset
    keys: tuple[str, ...]

    def compute_digests(self, inputs: Iterable[str]) -> DatasetDigests:
        dataset, keys = self.dataset, self.keys
        content = hash_content(dataset, keys)
        return DatasetDigests(
            labels=hash_labels(dataset, keys),
            features=content.features,
            details=content.details,
            videos=hash_video_files(dataset, keys) if dataset.files.videos else "",
            inputs={
                name: hash_input(dataset, keys, name).digest
                for name in self.filter_stored_inputs(inputs)
            },
        )

    def filter_stored_inputs(self, inputs: Iterable[str]) -> list[str]:
        """Return the `inputs` that are read from files. A synthetic dataset generates the rest."""
        dataset = self.dataset
        return [name for name in inputs if name in dataset.input_names or not dataset.synthetic]
