"""A dataset: labelled videos by key, with its rules. A subclass reads one layout."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.named_inputs import InputValue
from vsbench.core.signature import compute_digest
from vsbench.core.video import Example, Video
from vsbench.datasets import catalog
from vsbench.datasets.label_snapshots import LabelSnapshot
from vsbench.io.cache import get_file_stamps
from vsbench.io.hdf5_links import get_stamps_with_links

STANDARD_FEATURES = "GoogLeNet pool5 (standard)"
VIDEO_SUFFIX = re.compile(r"\.(mp4|webm|mov|mkv|avi|m4v|mpe?g|flv|wmv)$", re.IGNORECASE)
CAPTION_EMBEDDINGS = "caption_embeddings"
STANDARD_INPUTS = ("audio", "flow", "text", CAPTION_EMBEDDINGS)
PROBE_VIDEO_COUNT = 20  # read to infer dataset-wide properties, as some may be damaged


@dataclass(frozen=True)
class InputFile:
    name: str
    path: Path
    """A file, or a directory with a file for each video."""

    def read_stamp(self) -> str:
        if self.path.is_dir():
            return compute_digest(get_file_stamps(sorted(self.path.iterdir())), 32)
        return compute_digest(get_stamps_with_links([self.path]), 32)


@dataclass(frozen=True)
class DatasetStamp:
    """Digests of the paths, sizes and times of a dataset's files, and of the files they link to."""

    main: str
    """The digest of the label and feature files."""
    inputs: tuple[tuple[str, str], ...]
    """The name of each input that has a separate file, with that file's digest."""
    videos: str

    @property
    def combined(self) -> str:
        return compute_digest([self.main, self.inputs, self.videos], 32)


@dataclass(frozen=True)
class DatasetFiles:
    """The paths of a dataset, which are all that another process needs to open it."""

    name: str
    path: Path
    features: Path | None = None
    """A second file with one array of features for each video."""
    inputs: tuple[InputFile, ...] = ()
    videos: Path | None = None
    """The directory of the video files."""

    @property
    def annotator_scores(self) -> Path | None:
        """The file of per-annotator scores in the directory of `path`, if any, as for TVSum."""
        paths = (
            path
            for pattern in catalog.get_entry(self.name).annotator_scores
            for path in sorted(self.path.parent.glob(pattern, case_sensitive=False))
        )
        return next(filter(Path.is_file, paths), None)

    def read_stamp(self) -> DatasetStamp:
        """Return a value that changes whenever one of the files does."""
        label_files = sorted(self.path.glob("*.mat")) if self.path.is_dir() else []
        paths = (self.path, self.features, self.annotator_scores, *label_files)
        return DatasetStamp(
            main=compute_digest([self.name, get_stamps_with_links(filter(None, paths))], 32),
            inputs=tuple((file.name, file.read_stamp()) for file in self.inputs),
            videos=compute_digest(get_file_stamps([self.videos] if self.videos else []), 32),
        )


class LazyInputs(Mapping[str, InputValue]):
    """A video's named inputs, each read on access."""

    def __init__(self, names: Sequence[str], read: Callable[[str], InputValue]) -> None:
        self._names, self._read = names, read

    def __getitem__(self, name: str) -> InputValue:
        if name not in self._names:
            available = format_list(self._names) or "none"
            raise KeyError(
                f"{name} is not among the inputs ({available}). A method names it in `inputs`."
            )
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Dataset(Mapping[str, Example]):
    """Maps keys such as `video_7`, in natural order, to examples. Each is read on first use."""

    synthetic = False
    width: int | None = None
    """The feature width, or None without features."""
    extractor: dict[str, object] | None = None
    """The settings of the feature extractor, if the file records them."""
    input_names: Sequence[str] = ()
    """The additional inputs that a method can declare."""
    misnamed_keys: Mapping[str, str] = {}
    """For each standard key that the file lacks, the key that seems to hold its data."""
    is_editable = False
    """Whether a user holds the examples, and may modify their arrays. `load_dataset` sets it."""
    is_edited = False
    """Whether `refresh_examples` has found labels that differ from those in the files."""
    stamp: DatasetStamp
    """The state of the files before the first read. `read_dataset` sets it."""

    def __init__(self, files: DatasetFiles, keys: Sequence[str]) -> None:
        self.files, self.name, self.path = files, files.name, files.path
        self.rules = catalog.get_entry(files.name).rules
        self.segmented_keys: set[str] = set()
        """The videos read so far whose shots came from KTS, because the file has none."""
        self.grid_examples: dict[str, Example] = {}
        """The cache of `load_grid_examples`."""
        self._label_snapshots: dict[str, LabelSnapshot] = {}
        self._examples: dict[str, Example | None] = dict.fromkeys(
            sorted(keys, key=make_natural_sort_key)
        )

    def _read_example(self, key: str) -> Example:
        raise NotImplementedError

    def read_frame_scores(self, key: str) -> Array | None:
        """Return annotators × frames of raw scores for the video `key`, or None if absent."""
        return None

    def read_video_names(self) -> Mapping[str, str]:
        """Return the name of each video that has one, by key."""
        return {key: example.video.name for key, example in self.items() if example.video.name}

    def read_duration_seconds(self, video: Video) -> float | None:
        """Return the duration of `video`, or None if its frame rate is unknown."""
        standard = catalog.load_standard_videos(self.name).get(video.key)
        return standard.seconds if standard and standard.frames == video.n_frames else None

    def describe_misnamed_keys(self) -> str:
        """Return the cause and the remedy for `misnamed_keys`."""
        actual = " and ".join(f"`{key}`" for key in self.misnamed_keys.values())
        expected = " and ".join(f"`{key}`" for key in self.misnamed_keys)
        expected = expected.replace("`gtscore`", "`gtscore` (or `gtsummary`)")
        is_fcsn_layout = {"feature", "label"} <= set(self.misnamed_keys.values())
        layout = " (the layout of STVT and FCSN)" if is_fcsn_layout else ""
        return (
            f"{self.path} has {actual}{layout}, where vsbench reads {expected}. Rename the keys in "
            "each video's group, for example with h5py's Group.move."
        )

    def open_files(self) -> AbstractContextManager[object]:
        """Return a context manager that keeps the files open across reads."""
        return nullcontext()

    def load_examples(self, keys: Iterable[str]) -> dict[str, Example]:
        with self.open_files():
            return {key: self[key] for key in keys}

    def refresh_examples(self, keys: Iterable[str]) -> None:
        """Replace each of the examples `keys` whose arrays were modified in place.

        Values derived from labels are cached per `Example` and `Video` object. A replacement has
        the same arrays in new objects, so those values are computed again.
        """
        for key in keys:
            if (snapshot := self._label_snapshots.get(key)) and not snapshot.is_current():
                example = self[key]
                self._examples[key] = replace(example, video=replace(example.video))
                self._label_snapshots[key], self.is_edited = LabelSnapshot(example), True
                self.grid_examples.pop(key, None)

    def __getitem__(self, key: str) -> Example:
        if (example := self._examples[key]) is None:
            example = self._examples[key] = self._read_example(key)
            if self.is_editable:
                self._label_snapshots[key] = LabelSnapshot(example)
        return example

    def __contains__(self, key: object) -> bool:
        return key in self._examples

    def __iter__(self) -> Iterator[str]:
        return iter(self._examples)

    def __len__(self) -> int:
        return len(self._examples)

    __eq__, __hash__ = object.__eq__, object.__hash__  # Mapping's would read every video

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {len(self)} videos in {self.path}>"

    @cached_property
    def has_references(self) -> bool:
        keys = list(self)[:PROBE_VIDEO_COUNT]
        for key in keys[:-1]:
            with suppress(InputError):
                return self[key].user_summary is not None
        return self[keys[-1]].user_summary is not None

    @property
    def default_input_names(self) -> tuple[str, ...]:
        """The inputs that a run offers. Other keys are excluded: they may hold labels."""
        separate_inputs = {file.name for file in self.files.inputs}
        return tuple(
            name for name in self.input_names if name in separate_inputs or name in STANDARD_INPUTS
        )

    def holds_arrays(self, name: str) -> bool:
        """Return False if the first readable value of the input `name` has strings or spans."""
        for key in list(self)[:PROBE_VIDEO_COUNT]:
            with suppress(InputError):  # raised when that video is used
                return isinstance(self[key].video.inputs[name], np.ndarray)
        return True

    @property
    def feature_name(self) -> str:
        """The display name of the features."""
        if self.synthetic:
            return f"synthetic, {self.width} wide"
        if self.width is None:
            return ""
        if self.extractor:
            image_size = self.extractor.get("image_size")
            return f"{self.extractor['backbone']}" + (f" at {image_size} px" if image_size else "")
        if self.width == 1024 and self.path.name in catalog.get_entry(self.name).files:
            return STANDARD_FEATURES if "pool5" in self.path.name else self.path.name
        return (self.files.features or self.path).name


def format_backbone_reference(extractor: Mapping[str, object]) -> str:
    """Return the backbone in the `extractor` settings, as `hf:NAME@REVISION` for such a model."""
    name = str(extractor.get("backbone", ""))
    revision = extractor.get("revision") or extractor.get("weights")
    return f"{name}@{revision}" if name.startswith("hf:") and revision else name


@lru_cache(maxsize=4096)
def make_natural_sort_key(key: str) -> tuple[object, ...]:
    """Return a sort key that orders video_2 before video_10."""
    parts = re.split(r"(\d+)", key)
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))


def normalize_video_name(name: str) -> str:
    """Normalize what differs between copies of `name`: suffix, case, spaces and Unicode form."""
    name = unicodedata.normalize("NFKC", name)
    return re.sub(r"[\s_]+", "_", VIDEO_SUFFIX.sub("", name.strip())).casefold()
