"""Reading and writing score files: per-video scores as CSV, or as gzip-compressed CSV.

Each run's first row has an `about` cell: JSON with the format, the run's row count and its lineage.
If the run replaced other versions, its second row's `about` cell has that record, since readers
that predate the record parse only the first.
"""

import gzip
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.run_key import Lineage
from vsbench.core.scores import (
    COLUMNS,
    CONSTANT_FLAG,
    OPTIONAL_RUN_COLUMNS,
    RUN_COLUMNS,
    TEST_COLUMNS,
    RunScores,
    Scores,
    VideoTest,
    format_run_columns,
    iter_frame_runs,
    parse_run_columns,
)
from vsbench.io.atomic import write_bytes
from vsbench.io.cache import CacheEntry, get_or_compute, hash_running_code
from vsbench.io.compression import GZIP_ERRORS, GZIP_SUFFIX, compress_gzip, is_gzip
from vsbench.io.generated_csv import format_csv_row, read_generated_csv
from vsbench.io.text_files import compute_file_digest, validate_file
from vsbench.store.migrations import get_version_id, migrate_run_scores, migrate_score_table

FORMAT = 3
ABOUT_COLUMN = "about"
DEMO_PREFIX = "demo-"
# Eight decimal digits may be a date.
SCORE_FILE_PATTERN = re.compile(r"\w.*-.+-[0-9a-f]{8}(?<!\d{8})\.csv(\.gz)?")
NUMERIC_DTYPES = {"seed": "int64", "fold": "int64", "value": "float64"}


@dataclass(frozen=True, order=True)
class Replacement:
    """The versions that one version replaced when it was saved.

    Score files keep the rows of every version. The author's run index says which one is current;
    this record gives the same answer to a reader who has no run index.
    """

    generation: int = 0
    """Greater than that of every other version of the run at that time. After an edit is undone,
    two versions list each other in `replaces`, and the greater `generation` wins."""
    replaces: tuple[str, ...] = ()
    """Version ids."""

    @classmethod
    def from_json(cls, fields: dict) -> "Replacement":
        """Remove this class's keys from `fields` and return their values."""
        return cls(int(fields.pop("generation", 0)), tuple(map(str, fields.pop("replaces", ()))))


Replacements = Mapping[str, Replacement]
"""By the id of the replacing version."""


@dataclass(frozen=True, eq=False)
class ScoreFile:
    """The content of one score file."""

    path: Path
    scores: Sequence[RunScores] = ()
    replacements: Replacements = field(default_factory=dict)
    damaged_indices: frozenset[int] = frozenset()
    """The indices into `scores` of the runs that have lost or gained rows."""

    @classmethod
    def from_scores(cls, path: Path, scores: Scores, replacements: Replacements) -> "ScoreFile":
        """Return what a file stores of the arguments. A version precedes those that it replaced."""

        def get_generation(run_scores: RunScores) -> int:
            return replacements.get(get_version_id(run_scores.run), Replacement()).generation

        stored = [run_scores.drop_unstored() for run_scores in scores if run_scores.row_count]
        version_ids = {get_version_id(run_scores.run) for run_scores in stored}
        records = {version: replacements[version] for version in version_ids & replacements.keys()}
        return cls(path, sorted(stored, key=get_generation, reverse=True), records)

    @property
    def intact_scores(self) -> Scores:
        return [run for index, run in enumerate(self.scores) if index not in self.damaged_indices]

    def check_intact(self, is_required: Callable[[RunScores], bool] = lambda scores: True) -> None:
        """Raise InputError if `is_required` is true for a damaged run."""
        for index in sorted(self.damaged_indices):
            if is_required(scores := self.scores[index]):
                raise InputError(
                    f"{self.path} has lost or gained rows of {scores.run.title}. Restore the "
                    "file, repeat the command that made that run, or delete the rest of its rows."
                )

    def is_equal_to(self, other: "ScoreFile") -> bool:
        return (
            (len(self.scores), self.replacements, self.damaged_indices)
            == (len(other.scores), other.replacements, other.damaged_indices)
        ) and all(map(RunScores.is_equal_to, self.scores, other.scores))


def get_result_path(results_directory: Path, name: str, is_synthetic: bool) -> Path:
    return results_directory / (DEMO_PREFIX + name if is_synthetic else name)


def is_score_file(path: Path) -> bool:
    """Test the name of `path`, in case it has lost its header, and otherwise its header."""
    if SCORE_FILE_PATTERN.fullmatch(path.name):
        return True
    header = b""
    with suppress(*GZIP_ERRORS), gzip.open(path) if is_gzip(path) else path.open("rb") as file:
        header = file.readline(1000)
    return all(name in header for name in (b"origin", b"signature", b"video", b"metric"))


def list_csv_files(directory: Path) -> list[Path]:
    return sorted([*directory.glob("*.csv"), *directory.glob(f"*.csv{GZIP_SUFFIX}")])


def list_score_files(directory: Path) -> list[Path]:
    return list(filter(is_score_file, list_csv_files(directory)))


def resolve_score_path(path: Path) -> Path:
    """Return the gzip-compressed form of `path` if only that exists, and otherwise `path`."""
    compressed_path = path.with_name(path.name + GZIP_SUFFIX)
    return compressed_path if compressed_path.exists() and not path.exists() else path


def read_score_file(path: Path) -> ScoreFile:
    """Read `path`, through the cache: parsing a large file takes seconds."""
    entry = _get_cache_entry(validate_file(path))
    return _deserialize_file(
        path, get_or_compute(entry, lambda: _serialize_file(_parse_score_file(path)))
    )


def write_score_file(file: ScoreFile) -> None:
    lines = [format_csv_row([*COLUMNS, ABOUT_COLUMN])]
    for scores in file.scores:
        lines += _format_rows(scores, file.replacements.get(get_version_id(scores.run)))
    content = ("\n".join(lines) + "\n").encode()
    write_bytes(file.path, compress_gzip(content) if is_gzip(file.path) else content)
    get_or_compute(_get_cache_entry(file.path), lambda: _serialize_file(file))


def _parse_score_file(path: Path) -> ScoreFile:
    table = read_generated_csv(path, [*RUN_COLUMNS, *TEST_COLUMNS], NUMERIC_DTYPES)
    if table.empty:
        raise InputError(f"{path} has lost all its rows. Restore it or move it away.")
    runs: Scores = []
    replacements: dict[str, Replacement] = {}
    damaged_indices = set()
    try:
        table = migrate_score_table(table)
        about_cells = table[ABOUT_COLUMN].to_numpy(object)
        for index, (scores, row_indices) in enumerate(iter_frame_runs(table)):
            about = _parse_about_cells(about_cells[row_indices].tolist())
            scores = migrate_run_scores(scores, about.get("format", 1))
            lineage, row_count, record = _parse_about_fields(about)
            runs.append(scores.replace_key(replace(scores.run, lineage=lineage)))
            if not row_count == len(row_indices) == scores.row_count:
                damaged_indices.add(index)
            if record.generation:  # a version has one copy of it for each budget in the file
                version = get_version_id(scores.run)
                replacements[version] = max(record, replacements.get(version, record))
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path}: {get_first_line(error)}") from None
    return ScoreFile(path, runs, replacements, frozenset(damaged_indices))


def _parse_about_cells(cells: Sequence[str]) -> dict:
    """Return the union of the JSON objects in a run's `cells`."""
    about: dict = {}
    for cell in filter(None, cells):
        about |= json.loads(cell)
    return about


def _parse_about_fields(about: dict) -> tuple[Lineage, int | None, Replacement]:
    """Return a run's lineage, row count and record. The count is None if its cell is missing."""
    record = Replacement.from_json(about)
    if not about:
        return Lineage(), None, record
    if about.pop("format") > FORMAT:
        raise InputError("it was written by a newer vsbench. Upgrade to read it.")
    row_count = about.pop("rows")
    return Lineage.from_json(about), row_count, record


def _format_rows(scores: RunScores, record: Replacement | None) -> Iterator[str]:
    """Yield the run's CSV lines. The run's columns are quoted once, as files grow to many MB."""
    columns = format_run_columns(scores.run)
    head = format_csv_row([columns[name] for name in RUN_COLUMNS])
    tail = format_csv_row([columns[name] for name in OPTIONAL_RUN_COLUMNS])
    video_cells = {key: format_csv_row([key]) for key in {test.video for test in scores.tests}}
    about_cells = iter(_format_about_cells(scores, record))
    table = np.array(list(scores.values.values())).T.tolist()
    for test, is_constant, values in zip(scores.tests, scores.constant, table, strict=False):
        flag = CONSTANT_FLAG if is_constant else ""
        prefix = f"{head},{test.seed},{test.fold},{video_cells[test.video]},{flag}"
        for metric, value in zip(scores.values, values, strict=True):
            if value == value:  # not NaN
                yield f"{prefix},{metric},{value!r},{tail},{next(about_cells, '')}"


def _format_about_cells(scores: RunScores, record: Replacement | None) -> list[str]:
    """Return the `about` cells of the run's first rows."""
    lineage = {name: value for name, value in vars(scores.run.lineage).items() if value}
    cells = [{"format": FORMAT, "rows": scores.row_count} | lineage]
    if record:
        cells = [*cells, vars(record)] if scores.row_count > 1 else [cells[0] | vars(record)]
    return [format_csv_row([json.dumps(cell)]) for cell in cells]


def _get_cache_entry(path: Path) -> CacheEntry:
    state = [compute_file_digest(path), hash_running_code()]
    return CacheEntry("score-files", str(path.resolve()), state)


def _serialize_file(file: ScoreFile) -> dict[str, Any]:
    return {
        "runs": [
            {
                "columns": format_run_columns(scores.run),
                "lineage": vars(scores.run.lineage),
                "tests": scores.tests,
                "values": scores.values,
                "constant": np.asarray(scores.constant, bool),
            }
            for scores in file.scores
        ],
        "replacements": {version: vars(record) for version, record in file.replacements.items()},
        "damaged_indices": sorted(file.damaged_indices),
    }


def _deserialize_file(path: Path, fields: dict[str, Any]) -> ScoreFile:
    scores = []
    for run in fields["runs"]:
        key = replace(parse_run_columns(run["columns"]), lineage=Lineage.from_json(run["lineage"]))
        tests = [VideoTest(*test) for test in run["tests"]]
        scores.append(RunScores(key, tests, run["values"], run["constant"]))
    replacements = {
        version: Replacement.from_json(record) for version, record in fields["replacements"].items()
    }
    return ScoreFile(path, scores, replacements, frozenset(fields["damaged_indices"]))
