"""Reading inputs from JSON, SRT and WebVTT files, and from HDF5 strings and groups."""

import html
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.named_inputs import Items
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.input_alignment import StoredInput, StoredSpans
from vsbench.datasets.video_lookup import find_candidate_keys, resolve_video_keys
from vsbench.io.hdf5 import read_array, read_strings
from vsbench.io.text_files import read_json, read_text

HDF5_SUFFIXES = (".h5", ".hdf5")
SUBTITLE_SUFFIXES = (".srt", ".vtt")
TEXT_SUFFIXES = (".json", *SUBTITLE_SUFFIXES)
LANGUAGE_SUFFIX = re.compile(r"\.[a-z]{2,3}(-\w+)*$")  # as in `talk.en-US.vtt`
WORD_TIMESTAMP = re.compile(r"<[\d:]+\.\d+>")
TIMING_LINE = re.compile(r"^[ \t]*[\d:.,]+[ \t]*-->", re.MULTILINE)
JSON_FORMS = (
    "Expected a string, a list of numbers, a list with one of those for each step, or a list of "
    "objects with start and end in seconds, and text or vector."
)


def is_text_source(path: Path) -> bool:
    """Return whether `TextSource` reads `path`, or False for HDF5. Raise for any other format."""
    if path.is_dir() or path.suffix.lower() in TEXT_SUFFIXES:
        return True
    if path.suffix.lower() in HDF5_SUFFIXES or h5py.is_hdf5(path):
        return False
    raise InputError(
        f"{path} is not an input file. Expected HDF5, a .json file, or a directory with a .json, "
        ".srt or .vtt file for each video."
    )


class TextSource:
    """One JSON file with an entry for each video, or a directory with a file for each video."""

    def __init__(self, path: Path, dataset: Dataset) -> None:
        self._path, self._dataset = path, dataset

    def read_input(self, key: str) -> StoredInput:
        if key not in self._entries:
            entry = "file (.json, .srt or .vtt)" if self._path.is_dir() else "entry"
            names = " or ".join(filter(None, [key, self._dataset[key].video.name]))
            raise InputError(
                f"{self._path}, {key}: no {entry} is named {names}. For a video without timed "
                "items, add an empty list or an empty subtitle file."
            )
        stored = self._parse_entry(key)
        if isinstance(stored, StoredSpans) and not len(stored.items):
            return StoredSpans(self._empty_items, stored.spans)
        return stored

    @cached_property
    def _empty_items(self) -> Items:
        """An empty sequence with the type and width of the other videos' timed items."""
        for key in self._entries:
            with suppress(InputError):  # raised when that video is used
                stored = self._parse_entry(key)
                if isinstance(stored, StoredSpans) and len(stored.items):
                    return stored.items[:0]
        return ()

    @cached_property
    def _entries(self) -> dict[str, object]:
        """The JSON value or the file of each video, by key. Other videos' entries are ignored."""
        dataset, entries = self._dataset, dict[str, tuple[str, object]]()
        named_entries = [pair for pair in self._iter_entries() if self._is_video_name(pair[0])]
        keys = resolve_video_keys(dataset, {name for name, _ in named_entries}, self._path)
        for name, entry in named_entries:
            label = entry.name if isinstance(entry, Path) else name
            if keys[name] in entries:
                raise InputError(
                    f"{self._path}: both {entries[keys[name]][0]} and {label} are for "
                    f"{keys[name]}. Keep one of them."
                )
            entries[keys[name]] = label, entry
        return {key: entry for key, (_, entry) in entries.items()}

    def _iter_entries(self) -> Iterator[tuple[str, object]]:
        path = self._path
        if path.is_dir() or path.suffix.lower() in SUBTITLE_SUFFIXES:
            for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                if file.suffix.lower() in TEXT_SUFFIXES:
                    is_exact = self._is_video_name(file.stem)
                    yield file.stem if is_exact else LANGUAGE_SUFFIX.sub("", file.stem), file
        elif isinstance(content := read_json(path), dict):
            yield from content.items()
        else:
            raise InputError(f'{path} must hold an object by video, as in {{"video_1": [...]}}.')

    def _is_video_name(self, name: str) -> bool:
        return bool(find_candidate_keys(self._dataset, name))

    def _parse_entry(self, key: str) -> StoredInput:
        entry = self._entries[key]
        if not isinstance(entry, Path):
            return _parse_json_input(entry, f"{self._path}, {key}")
        if entry.suffix.lower() in SUBTITLE_SUFFIXES:
            return _read_subtitles(entry)
        return _parse_json_input(read_json(entry), str(entry))


def _parse_json_input(value: object, location: str) -> StoredInput:
    if isinstance(value, dict):
        value = value.get("segments")  # as Whisper writes them
    if isinstance(value, str):
        return value
    if not isinstance(value, list):
        raise InputError(f"{location}: invalid input. {JSON_FORMS}")
    if value and not isinstance(value[0], dict):
        return _parse_items(value, location)
    for index, item in enumerate(value):
        keys = item.keys() if isinstance(item, dict) else set()
        if not {"start", "end"} <= keys or not keys & {"text", "vector"}:
            raise InputError(f"{location}: item {index} is {item!r:.80}. {JSON_FORMS}")
    items = [item.get("vector", item.get("text")) for item in value]
    spans = _parse_numbers([[item["start"], item["end"]] for item in value], location)
    return StoredSpans(_parse_items(items, location), spans.reshape(-1, 2))


def _parse_items(values: list[object], location: str) -> Items:
    if not any(isinstance(value, str) for value in values):
        return _parse_numbers(values, location) if values else ()
    for index, value in enumerate(values):
        if not isinstance(value, str):
            raise InputError(f"{location}: item {index} is {value!r:.80}, and others are strings.")
    return tuple(map(str, values))


def _parse_numbers(values: list, location: str) -> Array:
    with suppress(ValueError):  # lists of different lengths
        if (numbers := np.array(values)).dtype.kind in "biuf":
            return numbers
    raise InputError(
        f"{location}: {values!r:.80} is not numbers or equally long lists of them. {JSON_FORMS}"
    )


def _read_subtitles(path: Path) -> StoredSpans:
    """Return the cues of `path`, each as one line of text without markup."""
    import pysubs2

    # pysubs2 would read a line with two word timestamps as a cue's timing line.
    content = WORD_TIMESTAMP.sub("", read_text(path)) if path.stat().st_size else ""
    is_webvtt = content.startswith("WEBVTT")
    with warnings.catch_warnings(action="ignore"):  # a missed cue raises below
        cues = pysubs2.SSAFile.from_string(content, "vtt" if is_webvtt else "srt")
    timing_line_count = len(TIMING_LINE.findall(content))
    if len(cues) != timing_line_count or (content.strip() and not (cues or is_webvtt)):
        raise InputError(
            f"{path} is not valid SRT or WebVTT: it has {len(cues)} readable cues and "
            f"{timing_line_count} timing lines, such as 00:00:01,000 --> 00:00:02,500."
        )
    # After a blank line, pysubs2 appends WebVTT's comments and the next cue's identifier.
    texts = (cue.plaintext.partition("\n\n")[0] if is_webvtt else cue.plaintext for cue in cues)
    return StoredSpans(
        tuple(" ".join(html.unescape(text).split()) for text in texts),
        np.array([[cue.start, cue.end] for cue in cues]).reshape(-1, 2) / 1000,
    )


def read_hdf5_input(file: h5py.File, hdf5_path: str, location: str) -> StoredInput | None:
    """Return the array or strings at `hdf5_path`, or its group's `items` and `spans`, or None."""
    if (spans := read_array(file, f"{hdf5_path}/spans", location)) is None:
        return _read_hdf5_items(file, hdf5_path, location)
    items = _read_hdf5_items(file, f"{hdf5_path}/items", location)
    if items is None or isinstance(items, str):
        raise InputError(f"{location}: {hdf5_path} needs items, with a row or a string per span.")
    return StoredSpans(items, spans)


def _read_hdf5_items(file: h5py.File, hdf5_path: str, location: str) -> Items | str | None:
    strings = read_strings(file, hdf5_path, location)
    return read_array(file, hdf5_path, location) if strings is None else strings
