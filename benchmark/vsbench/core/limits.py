"""The limits on the size of input."""

from collections.abc import Iterator
from contextlib import contextmanager

from vsbench.core.errors import InputError

MAX_FILE_BYTES = 2**30  # predictions and labels; dataset files are read a video at a time
MAX_CONFIG_BYTES = 2**24  # split, study and cluster files
MAX_BUNDLE_BYTES = 2**28  # its predictions, compressed and uncompressed
MAX_BUNDLE_VALUES = 2**25
MAX_FRAMES = 5_000_000
MAX_STEPS = 200_000
MAX_SHOTS = 20_000
MAX_ARRAY_VALUES = 2**29
MAX_KNAPSACK_CELLS = 2**31
MAX_TRIALS = 100_000
MAX_IMAGE_SIZE = 2048  # the side of a backbone's input, in pixels


def check_limit(count: int, limit: int, unit: str, location: object) -> None:
    """Raise an InputError that names `location` if `count`, in `unit`, exceeds `limit`."""
    if count > limit:
        raise InputError(f"{location}: {count:,} {unit} is past the limit of {limit:,}.")


@contextmanager
def translate_memory_error(location: object) -> Iterator[None]:
    """Raise an InputError that names `location` if input within the limits exhausts the memory."""
    try:
        yield
    except MemoryError as error:
        raise InputError(
            f"{location}: not enough memory ({str(error) or 'an allocation failed'}). Use smaller "
            "arrays, or raise the process's memory limit."
        ) from None
