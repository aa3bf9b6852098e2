"""Extracts named files from a zip or tar archive. Archive paths never decide the destination."""

import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.limits import check_limit

MAX_MEMBER_BYTES = 2**33
ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError)


@dataclass(frozen=True)
class _ArchiveMember:
    path: str
    size: int
    is_link: bool
    open: Callable[[], IO[bytes] | None]

    @property
    def is_unsafe(self) -> bool:
        path = PureWindowsPath(self.path)  # it parses both separators, and drive letters
        return bool(path.anchor) or ".." in path.parts or self.is_link


def extract_files(archive: Path, names: Sequence[str], output_directory: Path) -> list[Path]:
    """Extract those of `names` that any directory of `archive` has, and return their new paths."""
    try:
        with _open_members(archive) as members:
            if unsafe := [member.path for member in members if member.is_unsafe]:
                raise InputError(f"the archive has an unsafe path, {unsafe[0]!r}")
            by_name = {PurePosixPath(member.path).name: member for member in members}
            paths = [output_directory / name for name in names if name in by_name]
            for path in paths:
                _extract_member(by_name[path.name], path)
            return paths
    except ARCHIVE_ERRORS as error:
        raise InputError(f"the archive is damaged ({get_first_line(error)})") from None


@contextmanager
def _open_members(archive: Path) -> Iterator[list[_ArchiveMember]]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            yield [
                _ArchiveMember(
                    info.name, info.size, not info.isfile(), partial(tar.extractfile, info)
                )
                for info in tar
                if not info.isdir()
            ]
    else:
        with zipfile.ZipFile(archive) as zip_file:
            yield [
                _ArchiveMember(
                    info.filename,
                    info.file_size,
                    stat.S_ISLNK(info.external_attr >> 16),
                    partial(zip_file.open, info),
                )
                for info in zip_file.infolist()
            ]


def _extract_member(member: _ArchiveMember, path: Path) -> None:
    check_limit(member.size, MAX_MEMBER_BYTES, "bytes", path.name)
    source = member.open()
    assert source is not None  # tarfile returns None only for a member that is not a file
    with source, path.open("wb") as target:
        shutil.copyfileobj(source, target)
