"""A score's signature: what it depends on besides the method. Equal signatures are comparable."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

UNSTATED = "-"  # a field that does not apply, or is unknown for supplied predictions
REAL, SYNTHETIC = "real", "synthetic"
STANDARD_COPY = "standard"
# Features belong to the method, and `copy` only describes the labels.
UNCOMPARED_FIELDS = ("features", "copy")
OPTIONAL_FIELDS = ("annotators", "copy")  # omitted from the text if unstated


def compute_digest(value: object, length: int = 8) -> str:
    """Return the first `length` hex digits of the SHA-256 of `value` as JSON."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def format_splits_field(test_keys: Sequence[Sequence[str]]) -> str:
    """Return the `splits` field for `test_keys`, the keys of each fold's test videos."""
    return f"{len(test_keys)}x{compute_digest([sorted(keys) for keys in test_keys])}"


@dataclass(frozen=True)
class SignatureDifference:
    field: str
    first: str
    second: str

    def __str__(self) -> str:
        return f"{self.field} ({self.first} against {self.second})"


@dataclass(frozen=True)
class Signature:
    # Differences are reported in this order, since different splits imply different labels.
    data: str = REAL
    splits: str = UNSTATED
    labels: str = UNSTATED
    annotators: str = UNSTATED
    """A digest of the test videos' per-annotator scores, where there are any."""
    copy: str = UNSTATED
    """For SumMe and TVSum: `standard`, or the non-standard parts, such as `shots+references`."""
    features: str = UNSTATED
    sources: str = UNSTATED
    """The training datasets, and a digest of each fold's training videos and their labels."""
    selection: str = UNSTATED
    budget: float | None = None
    convention: str = UNSTATED

    def __str__(self) -> str:
        texts = self._format_fields()
        names = [name for name in texts if texts[name] != UNSTATED or name not in OPTIONAL_FIELDS]
        return "|".join(f"{name}:{texts[name]}" for name in names)

    @staticmethod
    @cache
    def parse(text: str) -> "Signature":
        """Parse a signature's `text` from a file or a DataFrame. Raise ValueError if invalid."""
        texts = dict(part.split(":", 1) for part in text.split("|"))
        if not set(texts) <= {field.name for field in fields(Signature)}:
            raise ValueError(f"{text!r} is not a signature")
        budget = texts.pop("budget", UNSTATED)
        return Signature(budget=None if budget == UNSTATED else float(budget), **texts)

    @property
    def is_synthetic(self) -> bool:
        return self.data == SYNTHETIC

    @property
    def rule(self) -> str:
        """The selection rule alone: `test-peak` of `test-peak/f1_max@0.15`."""
        return self.selection.partition("@")[0].partition("/")[0]

    @property
    def feature_width(self) -> int | None:
        """The features' width, or None if it is unstated."""
        width = self.features.partition("d-")[0]
        return int(width) if width.isdecimal() else None

    @property
    def source_datasets(self) -> list[str]:
        """The names of the training datasets, if they are stated."""
        if self.sources == UNSTATED:
            return []
        return (self.sources.rpartition("-")[0] or self.sources).split("+")

    @property
    def nonstandard_parts(self) -> list[str]:
        """The parts of the dataset that differ from its standard copy."""
        return [] if self.copy in (UNSTATED, STANDARD_COPY) else self.copy.split("+")

    @property
    def has_standard_videos(self) -> bool:
        """Whether each test video has the key and the frame count of a standard one."""
        return (
            self.copy != UNSTATED
            and not self.is_synthetic
            and "videos" not in self.nonstandard_parts
        )

    @property
    def unstated_field_count(self) -> int:
        return list(self._format_fields().values()).count(UNSTATED)

    @property
    def unscored(self) -> "Signature":
        """The signature without the budget and the convention, which are chosen when scoring."""
        return replace(self, budget=None, convention=UNSTATED)

    def find_differences(self, other: "Signature") -> list[SignatureDifference]:
        """Return the fields that prevent a comparison: both state them, with different values."""
        first, second = self._format_fields(), other._format_fields()
        return [
            SignatureDifference(name, first[name], second[name])
            for name in first
            if name not in UNCOMPARED_FIELDS
            and first[name] != second[name]
            and UNSTATED not in (first[name], second[name])
        ]

    def _format_fields(self) -> dict[str, str]:
        return vars(self) | {"budget": UNSTATED if self.budget is None else f"{self.budget:g}"}
