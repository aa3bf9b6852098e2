"""Atomic writes, and the check that an output overwrites nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from vsbench.core.errors import InputError


@contextmanager
def write_atomically(path: Path, temporary_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` on success.

    It is in `temporary_directory`, by default the parent of `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    name = f".partial-{secrets.token_hex(6)}{path.suffix}"
    temporary_path = (temporary_directory or path.parent) / name
    try:
        yield temporary_path
        for file_path in temporary_path.iterdir() if temporary_path.is_dir() else [temporary_path]:
            with file_path.open("rb+") as file:
                os.fsync(file.fileno())  # or a power failure could leave `path` empty
        temporary_path.replace(path)
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path, ignore_errors=True)
        else:
            temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> Path:
    return write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> Path:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    return path


def check_output_paths(outputs: Sequence[Path], force: bool, inputs: Sequence[Path]) -> None:
    """Raise if one of `outputs` exists. `force` allows a file that is not one of `inputs`."""
    for path in filter(Path.exists, outputs):
        if path.is_dir() or any(map(path.samefile, filter(Path.exists, inputs))):
            raise InputError(
                f"{path} is a directory or one of the inputs. Choose another --output."
            )
        if not force:
            raise InputError(f"{path} exists. Choose another --output, or replace it with --force.")
