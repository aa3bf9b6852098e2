"""Reading and writing result bundles: a run's predictions, scores and details, without labels.

A bundle is a directory of three files, which docs/formats.md specifies. Bundles come from other
people, so reading limits every size and accepts only the documented structure.
"""

import csv
import hashlib
import io
import json
import lzma
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import jiter
import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.fold import Fold
from vsbench.core.formatting import get_first_line
from vsbench.core.limits import (
    MAX_BUNDLE_BYTES,
    MAX_BUNDLE_VALUES,
    MAX_CONFIG_BYTES,
    MAX_TRIALS,
    check_limit,
)
from vsbench.core.run_details import RunDetails
from vsbench.core.run_key import Lineage, RunKey
from vsbench.core.scores import (
    CONSTANT_FLAG,
    RunScores,
    VideoTest,
    format_run_columns,
    parse_run_columns,
)
from vsbench.io.atomic import write_bytes
from vsbench.io.compression import compress_gzip, decompress_gzip, decompress_xz
from vsbench.io.generated_csv import format_csv, unescape_formula
from vsbench.io.text_files import validate_file
from vsbench.store.trial_spec import DatasetDigests

FORMAT: Literal[1] = 1
BUNDLES_DIRECTORY = "bundles"
MANIFEST, SCORES, PREDICTIONS = "bundle.json", "scores.csv.gz", "predictions.safetensors.xz"
SIZE_LIMITS = {MANIFEST: MAX_CONFIG_BYTES, SCORES: MAX_CONFIG_BYTES, PREDICTIONS: MAX_BUNDLE_BYTES}
REFERENCE_FILE_GLOB = "*references-*.csv.gz"
TEST_COLUMNS = ["seed", "fold", "video", "flag", "prediction_sum"]
# Neighbouring steps have similar scores, and every item is 4 bytes wide.
XZ_FILTERS = (
    {"id": lzma.FILTER_DELTA, "dist": 4},
    {"id": lzma.FILTER_LZMA2, "lc": 0, "lp": 2, "pb": 2},
)
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

BundleFiles = Mapping[str, bytes]
"""The content of a bundle's files, by name."""


class InvalidBundle(InputError):
    """A bundle is damaged, or fails verification."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"The bundle {path} fails verification: {cause}. Restore it, submit its run again with "
            "--force, or move it away."
        )
        self.path, self.cause = path, cause


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal[1]
    run: dict[str, str]
    details: RunDetails
    lineage: Lineage
    content: dict[str, DatasetDigests]
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(min_length=1)]
    folds: Annotated[dict[Annotated[int, Field(ge=0, lt=2**31)], Fold], Field(min_length=1)]
    checksums: dict[str, str]


@dataclass(frozen=True)
class BundledPrediction:
    values: Array
    """Float32 scores per step or per frame, or a boolean summary per frame."""
    repeats: Array | None = None
    """For scores at nonstandard steps, the number of frames that each covers."""

    def expand(self) -> Array:
        """Return the prediction per standard step or per frame, as scoring takes it."""
        return self.values if self.repeats is None else np.repeat(self.values, self.repeats)

    def compute_sum(self) -> float:
        """Return the correctly rounded sum of `values`, which is equal on every machine."""
        return math.fsum(self.values.tolist())


@dataclass(frozen=True, eq=False)
class Bundle:
    path: Path
    scores: RunScores
    """With the run's details. Its tests are ordered by seed, fold and `Fold.test`."""
    folds: Mapping[int, Fold]
    content: Mapping[str, DatasetDigests]
    prediction_sums: Sequence[float]
    """For each test. Unlike a metric, it depends on every value of the prediction."""
    compressed_predictions: bytes

    @property
    def key(self) -> RunKey:
        return self.scores.run

    @property
    def test_keys(self) -> dict[int, list[str]]:
        return {number: fold.test_keys for number, fold in self.folds.items()}

    @cached_property
    def predictions(self) -> dict[VideoTest, BundledPrediction]:
        with _translate_errors(self.path, PREDICTIONS):
            predictions = _parse_predictions(self.compressed_predictions, len(self.scores.tests))
        return dict(zip(self.scores.tests, predictions, strict=True))


def is_bundle(path: Path) -> bool:
    """Return whether `path` is a bundle, even one that has lost a file."""
    return (path / MANIFEST).exists() or (path / PREDICTIONS).exists()


def find_bundles(directory: Path) -> list[Path]:
    """Return `directory` if it is a bundle, and otherwise the bundles in it or in `bundles/`."""
    if is_bundle(directory):
        return [directory]
    children = [*directory.glob("*/"), *directory.glob(f"{BUNDLES_DIRECTORY}/*/")]
    return sorted(filter(is_bundle, children))


def find_reference_files(directory: Path) -> list[Path]:
    """Return the score files with the reference rows for the bundles of `find_bundles`."""
    if is_bundle(directory):
        return sorted(directory.resolve().parent.glob(REFERENCE_FILE_GLOB))
    parents = directory, directory / BUNDLES_DIRECTORY
    return sorted(path for parent in parents for path in parent.glob(REFERENCE_FILE_GLOB))


def read_bundle(path: Path) -> Bundle:
    """Read the bundle `path`. Raise InvalidBundle if its structure or a checksum is wrong."""
    files = {}
    for name, limit in SIZE_LIMITS.items():
        with _translate_errors(path, name):
            files[name] = validate_file(path / name, limit).read_bytes()
    return parse_bundle(path, files)


def parse_bundle(path: Path, files: BundleFiles) -> Bundle:
    with _translate_errors(path, MANIFEST):
        manifest = _parse_manifest(files[MANIFEST])
        key = replace(parse_run_columns(manifest.run), lineage=manifest.lineage)
        folds = dict(sorted(manifest.folds.items()))
        check_limit(len(manifest.seeds) * len(folds), MAX_TRIALS, "trials", "the run")
    for name in (SCORES, PREDICTIONS):
        if manifest.checksums.get(name) != _compute_checksum(files[name]):
            raise InvalidBundle(path, f"{name} was modified, as its checksum differs")
    with _translate_errors(path, SCORES):
        scores, prediction_sums = _parse_scores(files[SCORES], key)
        _require_all_tests(scores.tests, sorted(set(manifest.seeds)), folds)
    scores = replace(scores, details=manifest.details)
    return Bundle(path, scores, folds, manifest.content, prediction_sums, files[PREDICTIONS])


def serialize_bundle(
    scores: RunScores,
    predictions: Sequence[BundledPrediction],
    folds: Mapping[int, Fold],
    content: Mapping[str, DatasetDigests],
) -> BundleFiles:
    """Return the files of a bundle. `predictions` has an item for each of `scores.tests`."""
    files = {
        SCORES: _serialize_scores(scores, predictions),
        PREDICTIONS: _serialize_predictions(predictions),
    }
    manifest = _Manifest(
        format=FORMAT,
        run=format_run_columns(scores.run),
        details=scores.details,
        lineage=scores.run.lineage,
        content=dict(content),
        seeds=sorted(scores.seeds),
        folds=dict(folds),
        checksums={name: _compute_checksum(data) for name, data in files.items()},
    )
    return files | {MANIFEST: (_format_json(manifest.model_dump(mode="json")) + "\n").encode()}


def write_bundle(path: Path, files: BundleFiles) -> None:
    for name, content in files.items():
        write_bytes(path / name, content)


def remove_bundle(path: Path) -> None:
    """Delete the bundle's files, and its directory unless that holds other files."""
    for name in SIZE_LIMITS:
        (path / name).unlink(missing_ok=True)
    if not any(path.iterdir()):
        path.rmdir()


@contextmanager
def _translate_errors(path: Path, name: str) -> Iterator[None]:
    """Raise InvalidBundle for an error in reading or parsing the file `name`."""
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        location = ".".join(map(str, fault["loc"]))
        raise InvalidBundle(path, f"{name}: {location!r}: {fault['msg']}") from None
    except KeyError as error:
        raise InvalidBundle(path, f"{name}: {error} is missing") from None
    except (ValueError, TypeError, csv.Error, SafetensorError) as error:
        cause = get_first_line(error).removeprefix(f"{path / name}").lstrip(": ").rstrip(".")
        raise InvalidBundle(path, f"{name}: {cause}") from None


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _format_json(value: object, depth: int = 0) -> str:
    """Return JSON with a line for each key of the first two levels, which diffs well."""
    if depth == 2 or not value or not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    indent = "  " * depth
    lines = (
        f"{indent}  {json.dumps(key)}: {_format_json(item, depth + 1)}"
        for key, item in value.items()
    )
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _parse_manifest(content: bytes) -> _Manifest:
    text = content.decode("utf-8-sig")
    fields = jiter.from_json(text.encode(), allow_inf_nan=False, catch_duplicate_keys=True)
    number = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise ValueError("it was written by a newer vsbench. Upgrade to read it")
    if any(map(CONTROL_CHARACTER.search, _iter_texts(fields))):
        raise ValueError("a text has a control character")
    return _Manifest.model_validate(fields)


def _iter_texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _iter_texts(item)


def _serialize_scores(scores: RunScores, predictions: Sequence[BundledPrediction]) -> bytes:
    table = np.array(list(scores.values.values())).T.tolist()
    rows = [
        [*test, CONSTANT_FLAG if is_constant else "", prediction.compute_sum(), *values]
        for test, is_constant, prediction, values in zip(
            scores.tests, scores.constant, predictions, table, strict=True
        )
    ]
    return compress_gzip(format_csv([[*TEST_COLUMNS, *scores.values], *rows]).encode())


def _parse_scores(content: bytes, key: RunKey) -> tuple[RunScores, list[float]]:
    """Return the scores, and the sum of each prediction."""
    text = decompress_gzip(content, MAX_CONFIG_BYTES).decode("utf-8-sig")
    rows = list(filter(None, csv.reader(io.StringIO(text))))
    header = rows.pop(0) if rows else []
    metrics = header[len(TEST_COLUMNS) :]
    if header[: len(TEST_COLUMNS)] != TEST_COLUMNS or not 0 < len(metrics) == len(set(metrics)):
        raise ValueError(f"the columns must be {', '.join(TEST_COLUMNS)}, then each metric once")
    if not rows or any(len(row) != len(header) for row in rows):
        raise ValueError(f"it must have rows of {len(header)} cells")
    seeds, folds, videos, flags, sums, *columns = zip(*rows, strict=True)
    tests = list(map(VideoTest, map(int, seeds), map(int, folds), map(unescape_formula, videos)))
    values = {
        name: np.array([float(cell or "nan") for cell in column])
        for name, column in zip(metrics, columns, strict=True)
    }
    is_constant = np.array([flag == CONSTANT_FLAG for flag in flags])
    return RunScores(key, tests, values, is_constant), list(map(float, sums))


def _require_all_tests(
    tests: Sequence[VideoTest], seeds: Sequence[int], folds: Mapping[int, Fold]
) -> None:
    """Raise ValueError unless `tests` are every fold's test videos for each of `seeds`."""
    expected_count = len(seeds) * sum(len(fold.test) for fold in folds.values())
    if len(tests) != expected_count:
        raise ValueError(f"it has {len(tests)} rows, and the seeds and folds need {expected_count}")
    expected_tests = (
        VideoTest(seed, number, key)
        for seed in seeds
        for number, fold in folds.items()
        for key in fold.test_keys
    )
    for test, expected in zip(tests, expected_tests, strict=True):
        if test != expected:
            raise ValueError(f"the row of {describe_test(expected)} is missing or out of order")


def describe_test(test: VideoTest) -> str:
    return f"{test.video} (seed {test.seed}, fold {test.fold})"


def _serialize_predictions(predictions: Sequence[BundledPrediction]) -> bytes:
    """Store each distinct value once: a network in bf16 has few, and a ridge repeats its seeds."""
    values, indices = np.unique(
        np.concatenate([prediction.values for prediction in predictions]), return_inverse=True
    )
    counts = {"indices": indices, "lengths": [len(prediction.values) for prediction in predictions]}
    if any(prediction.repeats is not None for prediction in predictions):
        counts["repeats"] = np.concatenate(
            [
                np.ones(len(prediction.values))
                if prediction.repeats is None
                else prediction.repeats
                for prediction in predictions
            ]
        )
    arrays = {name: np.asarray(array, np.uint32) for name, array in counts.items()}
    return lzma.compress(safetensors.numpy.save({"values": values} | arrays), filters=XZ_FILTERS)


def _parse_predictions(content: bytes, test_count: int) -> list[BundledPrediction]:
    arrays = safetensors.numpy.load(decompress_xz(content, MAX_BUNDLE_BYTES))
    values, indices, lengths = arrays.pop("values"), arrays["indices"], arrays["lengths"]
    repeats = arrays.get("repeats")
    if values.ndim != 1 or values.dtype not in (np.float32, np.bool_):
        raise ValueError("`values` must be a vector of float32 or booleans")
    if any(array.ndim != 1 or array.dtype != np.uint32 for array in arrays.values()):
        raise ValueError("every array but `values` must be a vector of uint32")
    if not (np.isfinite(values).all() and (values >= 0).all()):
        raise ValueError("a prediction is negative or not finite")
    if len(lengths) != test_count or not lengths.all() or lengths.sum() != len(indices):
        raise ValueError(f"`lengths` must split `indices` into {test_count} predictions")
    if indices.max() >= len(values):
        raise ValueError("`indices` has an index outside `values`")
    if repeats is not None and len(repeats) != len(indices):
        raise ValueError("`repeats` and `indices` differ in length")
    value_count = len(indices) if repeats is None else int(repeats.sum())
    check_limit(value_count, MAX_BUNDLE_VALUES, "predicted values", "the run")
    offsets = np.cumsum(lengths[:-1], dtype=np.int64)
    if values.dtype == np.bool_:
        values = values.view(np.uint8) != 0  # a stored byte may be neither 0 nor 1
    repeat_parts = [None] * test_count if repeats is None else np.split(repeats, offsets)
    return list(map(BundledPrediction, np.split(values[indices], offsets), repeat_parts))
