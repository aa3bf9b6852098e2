"""The readers of dataset layouts. `datasets.toml` names the layouts that each dataset comes in.

To add a layout, write a subclass of `Dataset` and list it here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset, DatasetFiles
from vsbench.datasets.hdf5_dataset import Hdf5Dataset, MrHiSumDataset
from vsbench.datasets.raw_labels import RawLabelDataset


@dataclass(frozen=True)
class LayoutReader:
    open: Callable[[DatasetFiles], Dataset]
    accepts: Callable[[Path], bool] = lambda path: True


LAYOUT_READERS = {
    "raw-labels": LayoutReader(
        RawLabelDataset, lambda path: path.is_dir() or path.suffix.lower() in (".mat", ".tsv")
    ),
    "eccv16": LayoutReader(Hdf5Dataset),
    "mr-hisum": LayoutReader(MrHiSumDataset),
}


def read_dataset(files: DatasetFiles) -> Dataset:
    """Open `files` with the first of the dataset's layout readers that accepts the path."""
    readers = [LAYOUT_READERS[name] for name in catalog.get_entry(files.name).layouts]
    reader = next((reader for reader in readers if reader.accepts(files.path)), readers[-1])
    stamp = files.read_stamp()
    dataset = reader.open(files)
    dataset.stamp = stamp
    return dataset
