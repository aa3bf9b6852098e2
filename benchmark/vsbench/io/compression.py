"""Deterministic gzip compression, and decompression with a size limit."""

import gzip
import io
import lzma
import zlib
from pathlib import Path

GZIP_SUFFIX = ".gz"
GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
XZ_MEMORY_BYTES = 2**27


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == GZIP_SUFFIX


def compress_gzip(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=9, mtime=0)


def decompress_gzip(content: bytes, limit: int) -> bytes:
    """Raise ValueError if `content` is invalid, or expands to more than `limit` bytes."""
    try:
        return _check_size(gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit + 1), limit)
    except GZIP_ERRORS as error:
        raise ValueError(f"it is not valid gzip data: {error}") from None


def decompress_xz(content: bytes, limit: int) -> bytes:
    """Raise ValueError if `content` is invalid, or expands to more than `limit` bytes."""
    decompressor = lzma.LZMADecompressor(lzma.FORMAT_XZ, XZ_MEMORY_BYTES)
    try:
        data = _check_size(decompressor.decompress(content, limit + 1), limit)
    except lzma.LZMAError as error:
        raise ValueError(f"it is not valid xz data: {error}") from None
    if not decompressor.eof:
        raise ValueError("it is not valid xz data: the end is missing")
    return data


def _check_size(data: bytes, limit: int) -> bytes:
    if len(data) > limit:
        raise ValueError(f"its uncompressed size is past the limit of {limit:,} bytes")
    return data
