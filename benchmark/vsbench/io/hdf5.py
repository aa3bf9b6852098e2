"""Reads arrays from HDF5 files that may be corrupt, or far larger once decompressed."""

import math
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import h5py
import numpy as np

from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.limits import MAX_ARRAY_VALUES, MAX_STEPS, check_limit, translate_memory_error
from vsbench.io.text_files import validate_file

METADATA_CACHE_BYTES = 2**22  # HDF5 holds several times its nominal size, by default 32 MiB


class _FileVersion(NamedTuple):
    inode: tuple[int, int]
    """The device and inode numbers."""
    stamp: tuple[int, ...]


_open_files: WeakValueDictionary[tuple[_FileVersion, int], h5py.File] = WeakValueDictionary()


def _close_outdated_handles(path: Path) -> _FileVersion:
    """Close the handles on earlier versions of `path`, and return its current version.

    HDF5 shares cached metadata among a process's handles on one inode. After a file is overwritten
    in place, as by `cp`, a new handle would otherwise read it with the old file's offsets.
    """
    stat = path.stat()
    current = _FileVersion(
        (stat.st_dev, stat.st_ino), (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    )
    for (version, _), file in list(_open_files.items()):
        if version.inode == current.inode and version != current:
            file.close()
    return current


def open_hdf5(path: Path) -> h5py.File:
    try:
        version = _close_outdated_handles(validate_file(path, limit=None))
        file = h5py.File(path, "r")
    except OSError as error:
        raise InputError(
            f"{path} is not a readable HDF5 file ({get_first_line(error)}). "
            "If it was downloaded, get it again."
        ) from None
    _open_files[version, id(file)] = file
    cache_config = file.id.get_mdc_config()
    cache_config.max_size = METADATA_CACHE_BYTES
    file.id.set_mdc_config(cache_config)
    return file


def open_array(parent: h5py.Group, name: object) -> h5py.h5d.DatasetID | None:
    """Return a low-level handle, or None if `name` (a name or a reference) is not an array.

    It opens far faster than an `h5py.Dataset`.
    """
    try:
        if isinstance(name, str):
            handle = h5py.h5o.open(parent.id, name.encode())
        else:
            handle = h5py.h5r.dereference(name, parent.id)
    except KeyError:
        return None
    return handle if isinstance(handle, h5py.h5d.DatasetID) else None


def read_array(
    parent: h5py.Group, name: object, location: object, max_values: int = MAX_ARRAY_VALUES
) -> np.ndarray | None:
    """Return the numeric array `name`, or None if it is missing. Errors start with `location`."""
    handle = open_array(parent, name)
    if handle is None:
        return None
    stored_type = handle.get_type()
    shape, dtype = handle.shape, stored_type.dtype
    if shape is None or dtype.kind not in "biuf":
        raise InputError(f"{location}: {name} does not hold numbers.")
    check_limit(math.prod(shape), max_values, f"values in {name}", location)
    with translate_memory_error(f"{location}, {name}"):
        values = np.empty(shape, dtype)
    try:
        handle.read(h5py.h5s.ALL, h5py.h5s.ALL, values, stored_type)
    except OSError as error:
        raise InputError(f"{location}: {name} is damaged ({get_first_line(error)}).") from None
    return values


def read_strings(parent: h5py.Group, name: str, location: object) -> str | tuple[str, ...] | None:
    """Return the string or the strings at `name`, or None if it is missing or holds no strings."""
    handle = open_array(parent, name)
    if handle is None or handle.shape is None or not h5py.check_string_dtype(handle.dtype):
        return None
    if len(handle.shape) > 1:
        raise InputError(f"{location}: {name} has strings in the shape {handle.shape}, not a list.")
    check_limit(math.prod(handle.shape), MAX_STEPS, f"strings in {name}", location)
    try:
        strings = h5py.Dataset(handle).asstr("utf-8")[()]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{location}: {name} is not UTF-8 ({get_first_line(error)}).") from None
    return strings if isinstance(strings, str) else tuple(strings)


def read_string(parent: h5py.Group, name: str) -> str:
    value = np.ravel(parent[name][()])[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
