"""What a trial read beyond its key, and whether that is unchanged.

A manifest maps `KIND:NAME` to a hash. Paths in names are relative to the working directory (`./`)
or to the method's directory (`METHOD/`), so that a copy of a project goes by its own files.
"""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from vsbench.core.signature import compute_digest
from vsbench.io.cache import CacheEntry, get_file_stamps, get_or_compute
from vsbench.io.hdf5_links import get_stamps_with_links
from vsbench.io.text_files import compute_file_digest
from vsbench.methods.libraries import find_package, hash_installation, is_library, list_locations
from vsbench.methods.syntax import parse_syntax

Manifest = dict[str, str]

FILE, SOURCE, DIRECTORY, VARIABLE, PACKAGE = "file", "source", "directory", "variable", "package"
ABSENT, OUTPUT = "absent", "output"
"""In place of a hash: it did not exist, or a trial wrote it, which makes it no dependency."""
ARGUMENTS = "sys.argv"
GENERATED_DIRECTORIES = {"results", "reports", "__pycache__"}
CACHED_BYTES = 2**20  # a smaller file is hashed faster than its cached hash is read
TIMESTAMP_SECONDS = 2  # an edit within one tick of a file system's clock changes no timestamp


@dataclass(frozen=True)
class Environment:
    """The state of the command, against which a manifest's entries are resolved."""

    working_directory: Path
    method_directory: Path
    search_path: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    """Hashes. They are the command's, since a worker or a cluster job sets variables of its own."""

    def format_path(self, path: Path) -> str:
        return f"METHOD/{Path(os.path.relpath(path, self.method_directory)).as_posix()}"

    def list_names(self, path: Path) -> list[str]:
        """Return the names of `path`: one for each directory that the method may have joined."""
        absolute = Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would follow links
        is_inside = absolute.is_relative_to(self.working_directory)
        names = [self.format_path(absolute)] if path.is_absolute() else []
        if is_inside or not names:
            names.append(f"./{Path(os.path.relpath(absolute, self.working_directory)).as_posix()}")
        return names

    def resolve_path(self, name: str) -> Path:
        anchor, _, relative = name.partition("/")
        directory = self.method_directory if anchor == "METHOD" else self.working_directory
        return Path(os.path.normpath(directory / relative))

    def hash_entry(self, entry: str) -> str:
        kind, _, name = entry.partition(":")
        if kind == VARIABLE:
            return self.variables.get(name, ABSENT)
        if kind == PACKAGE:
            return self._hash_package(name)
        path = self.resolve_path(name)
        try:
            if kind == DIRECTORY:
                names = {child.name for child in path.iterdir()} - GENERATED_DIRECTORIES
                return compute_digest(
                    sorted(name for name in names if not name.startswith(".")), 32
                )
            return parse_syntax(path.read_bytes()).digest if kind == SOURCE else hash_file(path)
        except (OSError, ValueError):
            return ABSENT

    def find_changes(self, manifest: Manifest) -> Manifest:
        """Return the current hash of each entry of `manifest` that has another."""
        current = {entry: self.hash_entry(entry) for entry in manifest if manifest[entry] != OUTPUT}
        return {entry: value for entry, value in current.items() if value != manifest[entry]}

    def find_deleted(self, manifest: Manifest) -> list[str]:
        files = (
            entry for entry in manifest if entry.startswith(FILE) and manifest[entry] != ABSENT
        )
        return [entry for entry in files if not self.resolve_path(entry.partition(":")[2]).exists()]

    def _hash_package(self, name: str) -> str:
        """`name` is `PACKAGE`, or `PACKAGE@DIRECTORY` if the method put that on `sys.path`."""
        package, _, directory = name.partition("@")
        search_path = [str(self.resolve_path(directory))] if directory else self.search_path
        versions = [
            hash_installation(location) if is_library(location) else self.format_path(location)
            for location in list_locations(find_package(package, search_path))
        ]
        return compute_digest(versions, 32) if versions else ABSENT


def hash_variables() -> dict[str, str]:
    values = {**os.environ, ARGUMENTS: sys.argv[1:]}
    return {name: compute_digest([name, value], 32) for name, value in values.items()}


def hash_file(path: Path) -> str:
    """Hash a file's content, and that of the files that it links to if it is HDF5."""
    with path.open("rb") as file:
        is_hdf5 = file.read(4) == b"\x89HDF"
    linked = [Path(stamp[0]) for stamp in get_stamps_with_links([path])[1:]] if is_hdf5 else []
    return (
        compute_digest(list(map(_hash_content, [path, *linked])), 64)
        if linked
        else _hash_content(path)
    )


def _hash_content(path: Path) -> str:
    """The hash is cached by the file's size and timestamps: in memory, and on disk if large."""
    status = path.stat()
    if time.time() - status.st_ctime < TIMESTAMP_SECONDS:
        return compute_file_digest(path)
    stamp = status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return _hash_unchanged_content(path, status.st_size, stamp)


@cache
def _hash_unchanged_content(path: Path, size: int, stamp: tuple[int, ...]) -> str:
    """`stamp` only distinguishes the cache's entries."""
    if size < CACHED_BYTES:
        return compute_file_digest(path)
    entry = CacheEntry("files", get_file_stamps([path]))
    return get_or_compute(entry, lambda: compute_file_digest(path))


def format_entry(entry: str) -> str:
    """Return `entry` for a message, as in `file weights/best.pt`."""
    kind, _, name = entry.partition(":")
    return f"{kind} {name.removeprefix('./').removeprefix('METHOD/').partition('@')[0]}"
