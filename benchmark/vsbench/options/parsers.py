"""Parsers that convert a command-line string or a Python argument to an option's value.

Each parser takes the value and the option's flag, which its error message names.
"""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from vsbench.core.errors import InputError, validate_choice

type Parser[Value] = Callable[[object, str], Value]
type OneOrMany[Value] = Value | Sequence[Value]
type PathArg = str | os.PathLike[str]


def to_list(value: object) -> list[Any]:
    """Return `value` as a list: empty for None, and of one item unless it is a list or tuple."""
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return list(value)
    return [value]


def make_list_parser[Value](parse: Parser[Value]) -> Parser[tuple[Value, ...]]:
    return lambda value, flag: tuple(parse(item, flag) for item in to_list(value))


def parse_boolean(value: object, flag: str) -> bool:
    if value not in (True, False):
        raise InputError(f"{flag} must be True or False, not {value!r}.")
    return bool(value)


def parse_text(value: object, flag: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{flag} takes text, not {value!r}.")
    return str(value)


def parse_keyword(value: object, flag: str) -> str:
    """Parse the name of a built-in item, such as a protocol. All such names are lower case."""
    return parse_text(value, flag).strip().lower()


def parse_metric(value: object, flag: str) -> str:
    """Parse a metric name. Tables print τ and ρ, so those are accepted as aliases."""
    name = parse_keyword(value, flag)
    return {"tau": "kendall", "τ": "kendall", "rho": "spearman", "ρ": "spearman"}.get(name, name)


def parse_file_stem(value: object, flag: str) -> str:
    name = parse_text(value, flag).strip()
    if not re.fullmatch(r"[\w-]+", name):
        raise InputError(f"{flag} takes letters, digits, '_' and '-', not {value!r}.")
    return name


def parse_path(value: object, flag: str) -> Path:
    return Path(parse_text(value, flag)).expanduser()


def make_choice_parser(description: str, *choices: str) -> Parser[str]:
    return lambda value, flag: validate_choice(parse_keyword(value, flag), choices, description)


def make_integer_parser(minimum: int) -> Parser[int]:
    def parse_integer(value: object, flag: str) -> int:
        if not isinstance(value, Integral) and not str(value).strip().lstrip("+-").isdecimal():
            raise InputError(f"{flag} takes an integer, not {value!r}.")
        count = int(value) if isinstance(value, Integral) else int(str(value))
        if count < minimum:
            raise InputError(f"{flag} must be at least {minimum}, not {count}.")
        return count

    return parse_integer


def parse_positive_number(value: object, flag: str) -> float:
    try:
        number = float(str(value))
    except ValueError:
        raise InputError(f"{flag} takes a number, not {value!r}.") from None
    if not 0 < number < float("inf"):
        raise InputError(f"{flag} must be above 0, not {value}.")
    return number


def parse_budget(value: object, flag: str = "") -> float:
    """Parse a share of the video's length. `0.15` and `"15%"` are equivalent."""
    text = str(value).strip()
    try:
        budget = round(float(text[:-1]) / 100, 10) if text.endswith("%") else float(text)
    except ValueError:
        budget = 0
    if not 0 < budget <= 1:
        raise InputError(
            f"The budget {text!r} is not a share of the video: give it as 0.15 or as 15%."
        )
    return budget


def parse_run_name(value: object, flag: str) -> str:
    """Parse a display name, collapsing whitespace such as a shell script's trailing newline."""
    name = " ".join(parse_text(value, flag).split())
    if not name or not name.isprintable():
        raise InputError(f"{flag} needs a name of printable characters, not {value!r}.")
    return name


def parse_overrides(value: object, flag: str) -> dict[str, object]:
    """Parse a dict, or strings such as `lr=1e-4` whose values are JSON or else plain text."""
    if isinstance(value, Mapping):
        return dict(value)
    overrides: dict[str, object] = {}
    for item in to_list(value):
        key, equals, value_text = (part.strip() for part in parse_text(item, flag).partition("="))
        if not equals or not key:
            raise InputError(f"{flag} {item} should be KEY=VALUE, such as lr=1e-4.")
        try:
            overrides[key] = json.loads(value_text)
        except ValueError:
            overrides[key] = value_text
    return overrides


def parse_datasets(value: object, flag: str) -> tuple[object, ...]:
    """Parse NAME=FILE strings and loaded datasets, or a dict that maps names to files."""
    is_loaded = hasattr(value, "files")  # a loaded dataset is a mapping too
    if isinstance(value, Mapping) and not is_loaded:
        return tuple(name if file is None else f"{name}={file}" for name, file in value.items())
    return tuple(to_list(value))
