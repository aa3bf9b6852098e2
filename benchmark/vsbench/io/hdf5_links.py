"""The other files that an HDF5 file's data comes from.

HDF5 has three kinds of reference to another file: external links, the sources of virtual datasets,
and external storage. Finding them visits every object, so they are cached until the file changes.
"""

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from vsbench.core.errors import InputError
from vsbench.io.cache import CacheEntry, get_file_stamps, get_or_compute

if TYPE_CHECKING:  # with a warm cache, stamping a file does not import it
    import h5py

# Each kind of reference, as the environment variable that lists further directories to search.
LINK, VIRTUAL, STORAGE = "HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX"
CORRUPTION_ERRORS = (OSError, KeyError, RuntimeError, ValueError)  # what h5py raises


def get_stamps_with_links(paths: Iterable[Path]) -> list[tuple[str, int, int, int]]:
    """Return a value that changes with `paths` and with the files they refer to, at any depth."""
    stamps = []
    pending, visited = list(paths), set()
    for path in pending:
        if not (stamp := get_file_stamps([path])):
            continue
        # Through a symbolic link in another directory, the same file can refer to other files.
        if (identity := (path.parent.resolve(), path.name)) not in visited:
            visited.add(identity)
            stamps += stamp
            with suppress(InputError):  # the dataset reader reports an unreadable file
                for kind, name in _get_references(path, json.dumps(stamp)):
                    pending += _find_candidates(path, kind, name)
    return stamps


@lru_cache(maxsize=4096)
def _get_references(path: Path, stamp: str) -> Sequence[Sequence[str]]:
    """Return the kind and file name of each reference in `path`; none if it is not HDF5."""

    def scan_file() -> Sequence[Sequence[str]]:
        import h5py

        from vsbench.io.hdf5 import open_hdf5

        references = set()
        if h5py.is_hdf5(path):
            with open_hdf5(path) as file:
                references = set(_scan_group(file.id))
        return sorted(references)

    if not os.access(path, os.R_OK) or not path.is_file():
        return []
    return get_or_compute(CacheEntry("hdf5-references-1", stamp), scan_file)


def _scan_group(root: "h5py.h5g.GroupID") -> Iterator[tuple[str, str]]:
    """Yield the references below `root`. A corrupt object does not hide the others."""
    from h5py import h5d, h5g, h5l, h5o

    groups, visited_addresses = [root], set()
    while groups:
        group = groups.pop()
        for name, link_type, address in _list_links(group):
            with suppress(*CORRUPTION_ERRORS):
                if link_type == h5l.TYPE_EXTERNAL:
                    yield LINK, os.fsdecode(group.links.get_val(name)[0])
                elif link_type == h5l.TYPE_HARD and address not in visited_addresses:
                    visited_addresses.add(address)
                    child = h5o.open(group, name)
                    if isinstance(child, h5g.GroupID):
                        groups.append(child)
                    elif isinstance(child, h5d.DatasetID):
                        yield from _scan_dataset(child)


def _list_links(group: "h5py.h5g.GroupID") -> list[tuple[bytes, int, int]]:
    """Return the name, type and object address of each link in `group`."""
    links: list[tuple[bytes, int, int]] = []
    with suppress(*CORRUPTION_ERRORS):
        group.links.iterate(lambda name, info: links.append((name, info.type, info.u)), info=True)
    return links


def _scan_dataset(dataset: "h5py.h5d.DatasetID") -> Iterator[tuple[str, str]]:
    from h5py import h5d

    if dataset.get_offset() is not None:  # contiguous, in this file
        return
    properties = dataset.get_create_plist()
    for index in range(properties.get_external_count()):
        yield STORAGE, os.fsdecode(properties.get_external(index)[0])
    if properties.get_layout() == h5d.VIRTUAL:
        for index in range(properties.get_virtual_count()):
            if (name := properties.get_virtual_filename(index)) != ".":  # "." is this file
                yield VIRTUAL, name


def _find_candidates(parent: Path, kind: str, name: str) -> list[Path]:
    """Return every existing file that HDF5 could resolve `name` in the file `parent` to.

    HDF5 takes the first that opens. A further candidate only invalidates a cache more often.
    """
    origin = str(parent.parent)
    prefixes = os.environ.get(kind, "").replace("${ORIGIN}", origin).split(os.pathsep)
    directories = dict.fromkeys(
        [*filter(None, prefixes), origin, ".", str(parent.resolve().parent)]
    )
    # An absolute name that does not exist is looked up by its last component.
    relative_name = Path(name).name if Path(name).is_absolute() else name
    paths = [Path(name), *(Path(directory, relative_name) for directory in directories)]
    if kind == VIRTUAL and "%" in name:  # %b stands for any block number, and %% for %
        patterns = (
            re.sub("%[b%]", lambda match: "*" if match[0] == "%b" else "%", glob.escape(str(path)))
            for path in paths
        )
        paths = [Path(match) for pattern in patterns for match in sorted(glob.glob(pattern))]  # noqa: PTH207
    return [path.absolute() for path in dict.fromkeys(paths) if os.path.isfile(path)]  # noqa: PTH113
