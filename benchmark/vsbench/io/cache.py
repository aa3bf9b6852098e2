"""The on-disk cache for results that are deterministic and slow to compute.

A value is anything that JSON can hold, with numpy arrays at any depth. It is returned as JSON
decodes it (tuples as lists, keys as strings), on a miss as on a hit. A read-only or corrupt cache
behaves as a miss.
"""

import hashlib
import io
import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import platformdirs

from vsbench.core.signature import compute_digest

ARRAY_TAG = "__ndarray__"
# What zipfile raises for a missing file, or for corrupt headers or data.
READ_ERRORS = (OSError, ValueError, EOFError, LookupError, RuntimeError, BadZipFile, zlib.error)


@dataclass(frozen=True)
class CacheEntry:
    """The address of one cached value. `key` and `state` must be JSON-serializable."""

    namespace: str
    key: object
    state: object = None
    """Further dependencies of the value. A new `key` adds a file; a new `state` overwrites it."""

    @property
    def path(self) -> Path:
        return get_cache_directory() / self.namespace / f"{compute_digest(self.key, 32)}.zip"


def get_or_compute[Value](
    entry: CacheEntry | None,
    compute: Callable[[], Value],
    is_valid: Callable[[Value], bool] = lambda value: True,
    should_store: Callable[[], bool] = lambda: True,
) -> Value:
    """Return the value cached at `entry`, or else store and return `compute()`.

    An `entry` of None bypasses the cache. A cached value that fails `is_valid` is a miss.
    `should_store` is called after `compute`, and can prevent the write.
    """
    return get_or_compute_batch([entry], lambda misses: [compute()], is_valid, should_store)[0]


def get_or_compute_batch[Value](
    entries: Sequence[CacheEntry | None],
    compute: Callable[[dict[int, Value | None]], Iterable[Value]],
    is_valid: Callable[[Value], bool] = lambda value: True,
    should_store: Callable[[], bool] = lambda: True,
) -> list[Value]:
    """Apply `get_or_compute` to all `entries`, with one call of `compute` for all misses.

    `compute` receives the index of each miss, mapped to the cached value that failed `is_valid` or
    to None. It returns the new values in the same order.
    """
    values = [_read_entry(entry) if entry else None for entry in entries]
    misses = {
        index: value for index, value in enumerate(values) if value is None or not is_valid(value)
    }
    for index, value in zip(misses, compute(misses) if misses else (), strict=True):
        document, buffer = _serialize_value(value)
        if (entry := entries[index]) and should_store():
            _write_entry(entry, document, buffer)
        values[index] = _deserialize_value(document, buffer)
    return values  # type: ignore[return-value]


def _read_entry(entry: CacheEntry) -> Any:
    """Return the value at `entry`, or None if it is missing, corrupt or has another state."""
    with suppress(*READ_ERRORS), ZipFile(entry.path) as archive:
        if archive.comment.decode() == compute_digest(entry.state, 32):
            return _deserialize_value(archive.read("value.json"), archive.read("arrays.bin"))
    return None


def _write_entry(entry: CacheEntry, document: bytes, buffer: bytes) -> None:
    """Write in place, without fsync: the archive's checksums expose a partial write."""
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        archive.comment = compute_digest(entry.state, 32).encode()
        archive.writestr("value.json", document)
        archive.writestr("arrays.bin", buffer)
    with suppress(OSError):
        entry.path.parent.mkdir(parents=True, exist_ok=True)
        entry.path.write_bytes(content.getvalue())


def _serialize_value(value: object) -> tuple[bytes, bytes]:
    """Return `value` as a JSON document, and the buffer that holds the data of its arrays."""
    buffer = io.BytesIO()

    def encode_array(array: object) -> object:
        if not isinstance(array, np.ndarray) or array.dtype.hasobject:
            raise TypeError(f"Cannot cache {array!r}: expected a JSON value or a plain array.")
        offset = buffer.tell()
        buffer.write(array.tobytes())
        return {ARRAY_TAG: [array.dtype.str, array.size, offset, array.shape]}

    return json.dumps(value, default=encode_array).encode(), buffer.getvalue()


def _deserialize_value(document: bytes, buffer: bytes) -> Any:
    def decode_array(mapping: dict[str, Any]) -> object:
        if ARRAY_TAG not in mapping:
            return mapping
        dtype, size, offset, shape = mapping[ARRAY_TAG]
        # The copy is aligned and writable.
        return np.frombuffer(buffer, dtype, size, offset).reshape(shape).copy()

    return json.loads(document, object_hook=decode_array)


def get_cache_directory() -> Path:
    return platformdirs.user_cache_path("vsbench")


def get_file_stamps(paths: Iterable[Path]) -> list[tuple[str, int, int, int]]:
    """Return the resolved path, size, mtime and ctime of each existing file in `paths`."""
    stats = [(str(path.resolve()), path.stat()) for path in paths if path.exists()]
    return [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]


def hash_package_source(package: str) -> str:
    """Return a digest of the current content of all source files of `package`."""
    hasher, spec = hashlib.sha256(), find_spec(package)
    for directory in (spec and spec.submodule_search_locations) or []:
        for file in sorted(Path(directory).rglob("*.py")):
            hasher.update(f"\0{file.name}\0".encode() + file.read_bytes())
    return hasher.hexdigest()


@cache
def hash_running_code() -> str:
    """Return a digest of vsbench's source and numpy's version, for values that depend on them."""
    return compute_digest([hash_package_source("vsbench"), np.__version__], 32)
