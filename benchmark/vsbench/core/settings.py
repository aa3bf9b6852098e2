"""Config values by key, and their label: the `key=value` text that --set takes."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings(Mapping[str, object]):
    """An immutable, hashable mapping of typed config values. `str()` returns its label.

    Files store only the label, so two instances are equal if their labels are.
    """

    _label: str = ""
    _values: Mapping[str, object] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def from_values(cls, values: Mapping[str, object]) -> "Settings":
        return cls(format_settings(values), dict(values))

    @classmethod
    def from_label(cls, label: str) -> "Settings":
        """Parse a stored `label`. A value may contain spaces."""
        pairs = (setting.partition("=") for setting in re.split(r" (?=[\w.]+=)", label))
        return cls(label, {key: _parse_value(text) for key, _, text in pairs if key})

    def __getitem__(self, key: str) -> object:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __str__(self) -> str:
        return self._label


def format_settings(values: Mapping[str, object]) -> str:
    """Return `key=value` pairs as --set takes them."""
    return " ".join(f"{key}={format_value(value)}" for key, value in values.items())


def format_value(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), default=str)


def _parse_value(text: str) -> object:
    """Return the JSON value that `format_value` writes as `text`, or else `text` itself."""
    with suppress(ValueError):
        if format_value(value := json.loads(text)) == text:
            return value
    return text
