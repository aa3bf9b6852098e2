"""Telling installed libraries from a method's source code, and identifying their versions."""

import hashlib
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

HARNESS, BASELINES = "vsbench", "vsbench_baselines"
SITE_DIRECTORIES = frozenset({"site-packages", "dist-packages"})
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def get_package(module: str) -> str:
    return module.partition(".")[0]


@cache
def is_library(path: str | Path) -> bool:
    """Return whether `path` is in the standard library or was installed, with `--target` too."""
    path = Path(path).absolute()
    if not SITE_DIRECTORIES.isdisjoint(path.parts) or path.is_relative_to(STANDARD_LIBRARY):
        return True
    return any(_has_record(entry) for entry in (path, *path.parents))


def find_package(name: str, search_path: Sequence[str]) -> ModuleSpec | None:
    """Find a top-level module without importing it, through editable installs' finders too."""
    specs = (
        finder.find_spec(name, list(search_path) if finder is PathFinder else None)
        for finder in sys.meta_path
    )
    return next(filter(None, specs), None)


def list_locations(spec: ModuleSpec | None) -> list[Path]:
    """Return a package's directories, or a module's file."""
    if spec is None:
        return []
    locations = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    return [Path(location).absolute() for location in locations]


def hash_installation(location: Path) -> str:
    """Hash the versions and file checksums of the distributions that installed `location`."""
    state = hashlib.sha256()
    for distribution, lines in _list_records(location):
        state.update("\n".join([distribution, *sorted(lines)]).encode())
    for metadata in sorted(location.parent.glob(f"{location.stem}*.egg-info")):
        state.update(metadata.name.encode())
    return state.hexdigest()


@cache
def _has_record(entry: Path) -> bool:
    return bool(entry.name and _list_records(entry))


def _list_records(entry: Path) -> list[tuple[str, list[str]]]:
    """Return each distribution that installed `entry`, with its RECORD lines for `entry`."""
    prefixes, records = (f"{entry.name}/", f"{entry.name},"), []
    for record in sorted(entry.parent.glob("*.dist-info/RECORD")):
        text = record.read_text(encoding="utf-8")
        lines = text.splitlines() if entry.name in text else []
        if lines := [line for line in lines if line.startswith(prefixes) and ".pyc," not in line]:
            records.append((record.parent.name, lines))
    return records
