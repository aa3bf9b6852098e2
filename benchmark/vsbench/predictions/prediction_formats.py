"""Loaders for the file formats of predictions. Nothing is ever unpickled."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import jiter
import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.limits import MAX_FILE_BYTES, check_limit
from vsbench.io.csv_table import CsvTable, MissingHeaderError, read_csv_table
from vsbench.io.text_files import read_json, read_text, validate_file

PREDICTION_SUFFIXES = (
    ".json", ".jsonl", ".ndjson", ".npz", ".safetensors", ".h5", ".hdf5", ".csv", ".tsv", ".npy",
)  # fmt: skip
SCORE_KEYS = (
    "pred_score", "pred_scores", "predicted_score", "predicted_scores", "pred_saliency_scores",
    "machine_score", "machine_scores", "prediction", "predictions", "pred", "preds", "score",
    "scores",
)  # fmt: skip
"""By preference. `score` is last: beside a key that names a prediction, it may hold labels."""
OUTPUT_KEY_PATTERN = re.compile("pred|output", re.IGNORECASE)
SUMMARY_KEYS = ("machine_summary", "pred_summary", "summary")
SPAN_KEYS = ("pred_spans", "spans", "segments", "timestamps")
FRAME_KEYS = ("pred_frames", "frame_indices", "selected_frames", "keyframes", "frames")
VALUE_KEYS_BY_KIND = {
    "auto": (*SCORE_KEYS, *SUMMARY_KEYS, "spans", "frame_indices"),  # the last two, to diagnose
    "scores": SCORE_KEYS + SUMMARY_KEYS,
    "summaries": SUMMARY_KEYS + SCORE_KEYS,
    "spans": (*SPAN_KEYS, *SUMMARY_KEYS, "prediction", "pred"),
    "frames": (*FRAME_KEYS, *SUMMARY_KEYS, "prediction", "pred"),
}
VIDEO_KEYS = ("video", "video_id", "videoid", "vid", "video_name", "video_key", "key", "name")
STATED_F1_KEY = "fm"
COLUMN_ALIASES = {
    "video": VIDEO_KEYS,
    "score": (*SCORE_KEYS, "value", "importance", "summary", "selected"),
    "step": ("step", "step_index", "step_idx", "t", "position", "index", "idx"),
    "frame": ("frame", "frame_index", "frame_idx", "frame_id", "frame_number", "pick"),
    "fold": ("fold", "fold_id", "fold_index", "fold_idx"),
    "split": ("split", "split_id", "split_index", "split_idx"),
    "seed": ("seed",),
    "epoch": ("epoch",),
}
SUMMARY_COLUMN_ALIASES = {
    **{name: COLUMN_ALIASES[name] for name in ("video", "frame", "fold", "split", "seed", "epoch")},
    "start": ("start", "start_time", "start_seconds", "start_sec", "start_s"),
    "end": ("end", "end_time", "end_seconds", "end_sec", "end_s"),
    "start_frame": ("start_frame", "first_frame", "first"),
    "end_frame": ("end_frame", "last_frame", "last"),
}
SUMMARY_COLUMNS_BY_KIND: dict[str, list[tuple[str, ...]]] = {
    "spans": [("start", "end")],
    "frames": [("start_frame", "end_frame"), ("start", "end"), ("frame",)],
}
"""The columns of a CSV file whose rows are what a summary selects, by preference."""
NON_TEST_SPLITS = ("train", "training", "val", "valid", "validation")
MAX_NESTING_DEPTH = 8

Labels = tuple[str, ...]
"""Directory, file and group names, such as `fold 1`, from the outermost to the innermost."""


class NotPredictionsError(InputError):
    """The file is valid but holds no predictions. In a directory, such a file is skipped."""


@dataclass(frozen=True)
class IndexedScores:
    """A video's rows of a CSV file, sorted by their step or frame `indices`."""

    indices: Array
    scores: Array


def load_prediction_file(path: Path, kind: str) -> dict[Labels, object]:
    """Return the content of `path` as nested mappings and lists.

    A CSV file has one item for each combination of fold, seed and epoch; other formats have one
    item, without labels. From an HDF5 group, only possible predictions and the F1 are read.
    """
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            is_summary = kind in SUMMARY_COLUMNS_BY_KIND
            return _load_summary_csv(path, kind) if is_summary else _load_scores_csv(path)
        case ".json":
            return {(): read_json(path)}
        case ".jsonl" | ".ndjson":
            return {(): _load_json_lines(path)}
        case ".npz":
            return {(): _load_npz(path)}
        case ".safetensors":
            return {(): _load_safetensors(path)}
        case ".h5" | ".hdf5":
            return {(): _load_hdf5(path, VALUE_KEYS_BY_KIND[kind])}
    validate_file(path)
    raise InputError(
        f"{path}: predictions must be JSON, JSON Lines, NPZ, CSV, HDF5, safetensors, or a "
        "directory of those or of NPY files. Pickles are never opened."
    )


def _load_json_lines(path: Path) -> list[object]:
    """Return a record for each line. `{"video_1": [...]}` is short for a record of that video."""
    records: list[object] = []
    lines = read_text(path).split("\n") if not path.is_file() or path.stat().st_size else []
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = jiter.from_json(line.encode(), catch_duplicate_keys=True)
        except ValueError as error:
            cause = str(error).replace("line 1 column", "column")
            error_type = InputError if records else NotPredictionsError
            raise error_type(f"{path}, line {line_number} is not valid JSON: {cause}.") from None
        if isinstance(record, dict) and len(record) == 1:
            [(name, value)] = record.items()
            record = {"video": name} | (value if isinstance(value, dict) else {"pred": value})
        records.append(record)
        if not isinstance(records[0], dict) or not any(
            isinstance(value, list) for value in records[0].values()
        ):
            reject_text_scores(records[0], f"{path}, line {line_number}")
            raise NotPredictionsError(
                f'{path}: expected lines such as {{"video": "video_1", "scores": [0.1, ...]}}.'
            )
    return records


def reject_text_scores(record: object, location: str) -> None:
    """Raise NotPredictionsError if `record` has a string, or a list of them, under a score key."""
    for key in SCORE_KEYS if isinstance(record, Mapping) else ():
        value = record.get(key)  # type: ignore[attr-defined]
        if isinstance(text := value[0] if isinstance(value, list) and value else value, str):
            raise NotPredictionsError(
                f"{location}: {key} holds the string {text[:20]!r}. Expected a list of numbers."
            )


def load_npy(path: Path) -> Array:
    validate_file(path)
    with _translate_numpy_errors(path):
        return np.load(path, allow_pickle=False)


def _load_npz(path: Path) -> dict[str, Array]:
    validate_file(path)
    with _translate_numpy_errors(path), ZipFile(path) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
    check_limit(unpacked_bytes, MAX_FILE_BYTES, "unpacked bytes", path)
    with _translate_numpy_errors(path), np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


@contextmanager
def _translate_numpy_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, MemoryError, BadZipFile, zlib.error) as error:
        cause = "it is not plain arrays" if "pickle" in str(error) else get_first_line(error)
        raise InputError(
            f"{path} cannot be read: {cause}. Save one array of numbers for each video; pickled "
            "objects are never opened."
        ) from None


def _load_safetensors(path: Path) -> dict[str, Array]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(validate_file(path, limit=None), "np") as file:
            names = file.keys()
            if any(len(file.get_slice(name).get_shape()) > 2 for name in names):
                raise NotPredictionsError(f"{path} holds weights, not predictions.")
            validate_file(path)  # the size limit, which does not apply to a skipped weights file
            return {name: file.get_tensor(name) for name in names}
    except (SafetensorError, TypeError) as error:
        raise InputError(f"{path} cannot be read: {get_first_line(error)}.") from None


def _load_hdf5(path: Path, value_keys: Sequence[str]) -> dict[str, Any]:
    import h5py

    from vsbench.io.hdf5 import open_array, open_hdf5, read_array

    def find_array_paths(group: h5py.Group, depth: int) -> Iterator[str]:
        names = [name for name in group if open_array(group, name)]
        if any(key in names for key in value_keys):
            yield from (
                f"{group.name}/{name}"
                for name in names
                if name in (*value_keys, STATED_F1_KEY) or OUTPUT_KEY_PATTERN.search(name)
            )
        elif {"gtscore", "features", "change_points"} & set(names):
            raise NotPredictionsError(
                f"{path}, {group.name.lstrip('/')}: expected a score or a machine_summary."
            )
        elif depth < MAX_NESTING_DEPTH:
            subgroups = [child for child in group.values() if isinstance(child, h5py.Group)]
            if not subgroups:
                yield from (f"{group.name}/{name}" for name in names)
            for subgroup in subgroups:
                yield from find_array_paths(subgroup, depth + 1)

    content: dict[str, Any] = {}
    with open_hdf5(path) as file:
        array_paths = [array_path.lstrip("/") for array_path in find_array_paths(file, 0)]
        unpacked_bytes = sum(file[array_path].nbytes for array_path in array_paths)
        check_limit(unpacked_bytes, MAX_FILE_BYTES, "unpacked bytes", path)
        for array_path in array_paths:
            *group_names, name = array_path.split("/")
            parent = content
            for group_name in group_names:
                parent = parent.setdefault(group_name, {})
            parent[name] = read_array(file, array_path, path)
    return content


def _load_scores_csv(path: Path) -> dict[Labels, object]:
    try:
        table = read_csv_table(path, COLUMN_ALIASES, ("video", "score"))
    except MissingHeaderError as error:
        raise NotPredictionsError(
            f"{error} If its rows are time spans or frames, add --kind spans or --kind frames."
        ) from None
    scores = table.parse_numbers("score")
    index_column = next((name for name in ("step", "frame") if name in table.columns), None)
    indices = table.parse_numbers(index_column, integers=True) if index_column else None

    def collect_scores(video: str, rows: list[int]) -> Array | IndexedScores:
        if indices is None:
            return scores[rows]
        sorted_rows = np.array(rows)[np.argsort(indices[rows], kind="stable")]
        if (duplicates := np.flatnonzero(np.diff(indices[sorted_rows]) == 0)).size:
            row = sorted_rows[duplicates[0] + 1]
            cause = f"{index_column} {indices[row]:.0f} of {video} is given twice."
            raise table.make_error(row, cause)
        return IndexedScores(indices[sorted_rows], scores[sorted_rows])

    return _group_rows(table, collect_scores)


def _load_summary_csv(path: Path, kind: str) -> dict[Labels, object]:
    """Load a file with a row for each span, frame or range of frames that a summary selects."""
    for columns in SUMMARY_COLUMNS_BY_KIND[kind]:
        with suppress(MissingHeaderError):
            table = read_csv_table(path, SUMMARY_COLUMN_ALIASES, ("video", *columns))
            break
    else:
        headers = (f"`video,{','.join(names)}`" for names in SUMMARY_COLUMNS_BY_KIND[kind])
        raise NotPredictionsError(
            f"{path}: --kind {kind} expects the header row {' or '.join(headers)}."
        )

    def parse_column(name: str) -> Array:
        if kind == "spans" and any(":" in cell for cell in table.columns[name]):
            return np.array(table.get_strings(name))  # timestamps, which `convert_spans` parses
        return table.parse_numbers(name, integers=kind == "frames")

    values = np.column_stack([parse_column(name) for name in columns])
    values = values.ravel() if len(columns) == 1 else values
    return _group_rows(table, lambda video, rows: values[rows])


def _group_rows(
    table: CsvTable, collect: Callable[[str, list[int]], object]
) -> dict[Labels, object]:
    """Return `collect(video, rows)` by labels and video, except for training and validation."""
    groups: dict[Labels, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    columns = [table.get_strings("video"), *_iter_label_columns(table)]
    for row, cells in enumerate(zip(*columns, strict=True)):
        groups[cells[1:]][cells[0]].append(row)
    return {
        labels: {video: collect(video, rows) for video, rows in videos.items()}
        for labels, videos in groups.items()
        if not any(label.partition(" ")[2].lower() in NON_TEST_SPLITS for label in labels)
    }


def _iter_label_columns(table: CsvTable) -> Iterator[list[str]]:
    """Yield the rows' labels, such as `epoch 3`, for each column that distinguishes models."""
    for name in ("fold", "split"):
        if name in table.columns:
            yield [f"{name} {cell.removesuffix('.0')}" for cell in table.get_strings(name)]
    for name in ("seed", "epoch"):
        if name in table.columns:
            numbers = table.parse_numbers(name, integers=True).tolist()
            yield [f"{name} {number:.0f}" for number in numbers]
