"""Reads text, JSON and TOML files, and raises `InputError` for invalid ones."""

import hashlib
import json
import re
import tomllib
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import jiter

from vsbench.core.errors import InputError
from vsbench.core.limits import MAX_CONFIG_BYTES, MAX_FILE_BYTES, check_limit

LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"
MAX_LFS_POINTER_BYTES = 1024


def validate_file(path: Path, limit: int | None = MAX_FILE_BYTES) -> Path:
    """Return `path` if it is a non-empty file of at most `limit` bytes. Raise otherwise."""
    if not path.is_file():
        cause = "is a directory, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}.")
    size = path.stat().st_size
    if not size:
        raise InputError(f"{path} is empty.")
    if size <= MAX_LFS_POINTER_BYTES and path.read_bytes().startswith(LFS_POINTER_PREFIX):
        raise InputError(
            f"{path} is a Git LFS pointer, not the file's content. Run `git lfs pull` in its "
            "repository to get the file."
        )
    if limit is not None:
        check_limit(size, limit, "bytes", path)
    return path


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        return validate_file(path, limit).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it again as UTF-8.") from None


def read_json(path: Path, limit: int = MAX_FILE_BYTES) -> object:
    """Parse `path` with jiter, which reads numbers several times faster than `json`."""
    content = validate_file(path, limit).read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
        return jiter.from_json(text.encode(), catch_duplicate_keys=True)
    except ValueError as error:
        cause = re.sub(r'Detected duplicate key "(.*)"', r"the key '\1' is given twice", str(error))
        raise InputError(f"{path} is not valid JSON: {cause}.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_CONFIG_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_resource_path(*parts: str) -> Path:
    """Return the path of a file or directory in the `vsbench_protocols` package."""
    return Path(str(resources.files("vsbench_protocols").joinpath(*parts)))


@cache
def load_definitions(name: str) -> dict[str, Any]:
    return read_toml(get_resource_path(f"{name}.toml"))
