"""Adding titles and captions to a built dataset, as strings and as embeddings."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.named_inputs import TimedInput
from vsbench.core.progress import track_progress
from vsbench.core.video import Video
from vsbench.datasets import catalog
from vsbench.datasets.dataset import CAPTION_EMBEDDINGS, DatasetFiles, InputFile
from vsbench.datasets.hdf5_dataset import Hdf5Dataset
from vsbench.video.text_encoders import TextEncoder

CAPTIONS, TITLES = "captions", "titles"
TEXT_MODEL_ATTRIBUTE = "text_model"


@dataclass(frozen=True)
class VideoText:
    title: str
    captions: tuple[str, ...] | None
    spans: Array | None
    """The start and end of each caption in seconds, or None if there is one for each step."""


@dataclass(frozen=True)
class TextWriter:
    encoder: TextEncoder
    titles: Path | None
    captions: Path | None
    """If None, any captions that the dataset already holds are embedded."""

    def add_text(self, path: Path) -> None:
        """Add the text of each video to the dataset file `path`, in place."""
        paths = {TITLES: self.titles, CAPTIONS: self.captions}
        inputs = tuple(InputFile(name, file) for name, file in paths.items() if file)
        files = DatasetFiles(_infer_dataset_name(path), path, inputs=inputs)
        with closing(Hdf5Dataset(files)) as dataset, dataset.open_files():
            texts = {key: self._read_text(example.video) for key, example in dataset.items()}
        model = self.encoder.model
        with h5py.File(path, "r+") as file, track_progress("Embedding", len(texts)) as update:
            file.attrs[TEXT_MODEL_ATTRIBUTE] = json.dumps({"name": model.name} | model.description)
            for count, (key, text) in enumerate(texts.items(), 1):
                self._write_text(file[key], text)
                update(count)

    def _read_text(self, video: Video) -> VideoText:
        title = video.inputs[TITLES] if self.titles else video.title
        if not isinstance(title, str) or not title.strip():
            raise InputError(
                f"{video.name or video.key} needs one non-empty string as its title. Pass --titles "
                'with a JSON file such as {"video_1": "A title"}.'
            )
        captions, spans = video.inputs.get(CAPTIONS), None
        if isinstance(captions, TimedInput):
            spans, captions = captions.spans, captions.items
        elif isinstance(captions, str):
            captions = (captions,) * video.n_steps
        if isinstance(captions, np.ndarray):
            raise InputError(
                f"The captions of {video.name or video.key} are vectors. Expected strings."
            )
        # An HDF5 string cannot hold NUL, which fixed-width exports leave behind.
        captions = captions and tuple(caption.replace("\0", "") for caption in captions)
        return VideoText(title.replace("\0", ""), captions, spans)

    def _write_text(self, group: h5py.Group, text: VideoText) -> None:
        values = {"title": text.title, "text": self.encoder.embed([text.title])[0]}
        group.pop(CAPTION_EMBEDDINGS, None)  # those of another model
        if text.captions is not None:
            group.pop(CAPTIONS, None)
            strings = np.array(text.captions, h5py.string_dtype())
            vectors = self.encoder.embed(text.captions)
            for name, items in {CAPTIONS: strings, CAPTION_EMBEDDINGS: vectors}.items():
                if text.spans is None:
                    values[name] = items
                else:
                    values |= {f"{name}/items": items, f"{name}/spans": text.spans}
        for name, value in values.items():
            group.pop(name, None)
            group[name] = value


def _infer_dataset_name(path: Path) -> str:
    """Return the name of the standard dataset that has every video of `path`, if there is one."""
    with closing(Hdf5Dataset(DatasetFiles("dataset", path))) as dataset:
        for name in catalog.list_dataset_names():
            if all(
                catalog.find_standard_video(name, key, dataset[key].video.n_frames)
                for key in dataset
            ):
                return name
    return dataset.name
