"""Metadata of the standard datasets, available without opening a dataset file."""

import csv
import os
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.scoring_rules import ScoringRules
from vsbench.core.video import FRAME_COUNT_TOLERANCE
from vsbench.io.cache import get_cache_directory
from vsbench.io.text_files import get_resource_path, load_definitions, read_text
from vsbench.options.parsers import PathArg

TESTABLE_DATASETS = (
    "summe",
    "tvsum",
    "mrhisum",
    "mosu",
)  # OVP and YouTube have no reference summaries


@dataclass(frozen=True)
class CatalogEntry:
    title: str
    files: list[str] = field(default_factory=list)
    rules: ScoringRules = field(default_factory=ScoringRules)
    annotator_scores: list[str] = field(default_factory=list)
    layouts: list[str] = field(default_factory=lambda: ["raw-labels", "eccv16"])
    """The keys of `LAYOUT_READERS` to try on its file, in order."""
    fixed_split: list[str] = field(default_factory=list)
    ceiling: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class StandardVideo:
    name: str
    frames: int
    seconds: float
    shots: str
    """A digest of the standard shots."""
    references: str
    """A digest of the standard reference summaries."""
    trend: tuple[float, ...]
    """The result of `compute_trend` for the standard `gtscore`."""
    category: str
    """TVSum's category with its code, such as `Parkour (PK)`. Empty for SumMe."""
    title: str
    """TVSum's YouTube title (Song et al., CVPR 2015, CC BY), or SumMe's name with spaces."""


def list_dataset_names() -> list[str]:
    return list(load_definitions("datasets"))


@cache
def get_entry(name: str) -> CatalogEntry:
    fields = load_definitions("datasets").get(name, {"title": name})
    return CatalogEntry(**{**fields, "rules": ScoringRules(**fields.get("rules", {}))})


@cache
def load_standard_videos(name: str) -> dict[str, StandardVideo]:
    rows = csv.DictReader(read_text(get_resource_path("standard_videos.csv")).splitlines())
    return {
        row["key"]: StandardVideo(
            name=row["name"],
            frames=int(row["frames"]),
            seconds=float(row["seconds"]),
            shots=row["shots"],
            references=row["references"],
            trend=tuple(map(float, row["trend"].split())),
            category=row["category"],
            title=row["title"],
        )
        for row in rows
        if row["dataset"] == name
    }


def find_standard_video(dataset: str, key: str, n_frames: int) -> StandardVideo | None:
    """Return the standard video `key` of `dataset`, if it has about `n_frames` frames."""
    video = load_standard_videos(dataset).get(key)
    return video if video and abs(video.frames - n_frames) <= FRAME_COUNT_TOLERANCE else None


def normalize_dataset_name(text: str) -> str:
    """Return the canonical name for `text`: `tvsum` for `TVSum`, `mrhisum` for `Mr.HiSum`."""
    name = text.strip().lower()
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(
            f"{text!r} is not a dataset name. Write NAME or NAME=FILE, such as tvsum=my.h5, with "
            "letters, digits, '_', '.' and '-' in the name."
        )
    alphanumeric_name = re.sub(r"[\W_]", "", name)
    return alphanumeric_name if alphanumeric_name in list_dataset_names() else name


def infer_dataset_name(text: str) -> str | None:
    """Return the catalog name in `text`, such as a file name, if it contains exactly one."""
    alphanumeric_text = re.sub(r"[\W_]", "", text.lower())
    matches = [name for name in list_dataset_names() if name in alphanumeric_text]
    return matches[0] if len(matches) == 1 else None


def resolve_data_directory(directory: PathArg | None) -> Path:
    """Return `directory` if it is set, else $VSBENCH_DATA, else a directory in the user's cache."""
    return Path(
        directory or os.environ.get("VSBENCH_DATA") or get_cache_directory() / "data"
    ).expanduser()
