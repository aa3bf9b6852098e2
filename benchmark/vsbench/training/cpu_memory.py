"""Process-wide memory settings for training on a CPU."""

import ctypes
import os
import platform
from functools import cache

MAX_VIDEOS_FOR_FULL_CACHE = 500


def limit_kernel_caches(video_count: int) -> None:
    """Shrink oneDNN's kernel caches if `video_count` is so large that shapes seldom recur.

    By default they hold over 1 GB. oneDNN reads these settings once, on first use in a process.
    """
    if video_count > MAX_VIDEOS_FOR_FULL_CACHE:
        for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(name, "32")


@cache
def disable_malloc_trimming() -> None:
    """Make glibc keep large freed blocks, which each update would otherwise page-fault again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_max, 0)
