"""Reading a video that is stored as a directory of numbered image files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageOps

from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.limits import MAX_FRAMES, MAX_STEPS, check_limit
from vsbench.core.progress import ProgressCallback
from vsbench.core.video import FRAME_COUNT_TOLERANCE
from vsbench.io.text_files import validate_file
from vsbench.video.decode import FrameSampler, import_pyav

if TYPE_CHECKING:
    from av import VideoFrame

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm")
NUMBER = re.compile(r"\d+(?:\.\d+)?")  # a frame index, or a time in seconds
PLACEHOLDER_FPS = 30  # only for `times`: whatever reads seconds requires `Sampling.fps`


def list_images(directory: Path) -> list[Path]:
    return [
        file
        for file in directory.iterdir()
        if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith(".")
    ]


def list_frame_files(directory: Path) -> list[Path]:
    """Return the images in `directory`, sorted by the numbers in their names.

    Raise InputError unless the names differ in their numbers and in nothing else.
    """
    files = sorted(list_images(directory), key=lambda file: (_parse_numbers(file), file.name))
    for previous, file in pairwise(files):
        if _get_name_pattern(previous) != _get_name_pattern(file):
            cause = "are not named alike"
        elif _parse_numbers(previous) == _parse_numbers(file):
            cause = "have the same number"
        else:
            continue
        raise InputError(
            f"{directory}: {previous.name} and {file.name} {cause}, so the order of the frames is "
            "unknown. Keep one numbered sequence of images in each directory."
        )
    return files


def require_consecutive_frames(directory: Path) -> None:
    """Reject image numbers with gaps, which suggest that the frames were already sampled."""
    for previous, file in pairwise(list_frame_files(directory)):
        numbers = zip(_parse_numbers(previous), _parse_numbers(file), strict=True)
        if all(number - previous_number != 1 for previous_number, number in numbers):
            raise InputError(
                f"{directory}: {file.name} follows {previous.name}, so the images may be a sample "
                "of the frames. Pass --every 1 to use every image, or --every N for every Nth."
            )


def _parse_numbers(file: Path) -> list[float]:
    return [float(number) for number in NUMBER.findall(file.stem)]


def _get_name_pattern(file: Path) -> list[str]:
    return NUMBER.split(file.stem.casefold())


@dataclass
class DirectorySampler(FrameSampler):
    """Each image is one frame. Only the images of steps are decoded."""

    def iter_sampled_frames(self, report_progress: ProgressCallback) -> Iterator[VideoFrame]:
        files, requested_picks = list_frame_files(self.path), set(self.sampling.picks)
        check_limit(len(files), MAX_FRAMES, "frames", self.path)
        fps = self.sampling.fps or PLACEHOLDER_FPS
        self.times = [index / fps for index in range(len(files) + 1)]
        # The decoder that produced the picks may have found a frame or two more.
        index_count = len(files) + (FRAME_COUNT_TOLERANCE if requested_picks else 0)
        self.picks = [
            index for index in range(index_count) if self._is_step(index, requested_picks)
        ]
        check_limit(len(self.picks), MAX_STEPS, "steps", self.path)
        for index in self.picks:
            report_progress(min(index / len(files), 1))
            yield _read_frame(files[min(index, len(files) - 1)])


def _read_frame(file: Path) -> VideoFrame:
    try:
        with Image.open(validate_file(file, limit=None)) as stored_image:
            image = ImageOps.exif_transpose(stored_image)
            if image.mode.startswith("I;16"):  # `convert` would clip 16-bit values at 255
                image = image.point(lambda value: value / 257)
            return import_pyav().VideoFrame.from_image(image.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be decoded: {get_first_line(error)}") from None
