"""Decoding video files into timestamped frames, with the display matrix applied."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.limits import MAX_FRAMES, MAX_STEPS, check_limit
from vsbench.core.progress import ProgressCallback
from vsbench.core.video import FRAME_COUNT_TOLERANCE, STEP_FRAMES
from vsbench.io.text_files import validate_file

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer
    from av.video.reformatter import VideoReformatter

FALLBACK_FPS = 25  # for a stream with neither timestamps nor a rate, as FFmpeg assumes


def import_pyav() -> ModuleType:
    """Import and return `av`, which is an optional dependency."""
    try:
        import av
    except ImportError:
        raise InputError(
            'Raw videos need PyAV: pip install ".[video]" in the vsbench repository.'
        ) from None
    return av


@contextmanager
def open_video(path: Path) -> Iterator[InputContainer]:
    """Open `path`, which must have a video stream and may reference only local files."""
    av = import_pyav()
    try:
        with av.open(
            validate_file(path, limit=None), options={"protocol_whitelist": "file"}
        ) as container:
            if not container.streams.video:
                raise InputError(f"{path} has no video stream.")
            yield container
    except av.error.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise InputError(
            f"{path} cannot be decoded: {error.strerror or get_first_line(error)}."
        ) from None


def get_video_stream(container: InputContainer) -> VideoStream:
    return cast("VideoStream", container.streams.best("video"))


def iter_timed_frames(container: InputContainer) -> Iterator[tuple[VideoFrame, float]]:
    """Yield each frame with its time in seconds. The times are strictly increasing."""
    stream = get_video_stream(container)
    stream.codec_context.thread_type = "AUTO"
    # AVI stores no presentation timestamps: FFmpeg reports the decoding order instead.
    has_timestamps = container.format.name != "avi"
    period, time = get_frame_period(container), None
    for frame in container.decode(stream):
        if has_timestamps and frame.time is not None and (time is None or frame.time > time):
            time = frame.time
        else:
            time = 0.0 if time is None else time + period
        yield frame, time


def get_frame_period(container: InputContainer) -> float:
    """Return the average frame duration in seconds."""
    stream = get_video_stream(container)
    return 1 / float(stream.average_rate or stream.guessed_rate or FALLBACK_FPS)


class Orientation(NamedTuple):
    """The operations that make a frame upright, in order. They cover rotations and mirroring."""

    transpose: bool = False
    flip_horizontally: bool = False
    flip_vertically: bool = False


def read_orientation(frame: VideoFrame) -> Orientation:
    """Return the orientation nearest to the display matrix of `frame`."""
    from av.sidedata.sidedata import SideDataContainer

    # `frame.side_data` creates a reference cycle, which keeps decoded frames in memory.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return Orientation()
    # The matrix maps (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d, *_ = np.frombuffer(matrix, np.int32).tolist()
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)


def get_upright_size(frame: VideoFrame) -> tuple[int, int]:
    """Return the width and height of `frame` as it is displayed."""
    is_transposed = read_orientation(frame).transpose
    return (frame.height, frame.width) if is_transposed else (frame.width, frame.height)


def convert_to_upright_rgb(
    frame: VideoFrame,
    width: int,
    height: int,
    scaler: VideoReformatter | None = None,
    pixel_format: str = "rgb24",
) -> Array:
    """Return `frame` as it is displayed, as an RGB array of `width` × `height` pixels.

    Reusing one `scaler` avoids initializing it for every frame.
    """
    transpose, flip_horizontally, flip_vertically = read_orientation(frame)
    size = (height, width) if transpose else (width, height)
    scaler = scaler or create_scaler()
    pixels = scaler.reformat(frame, *size, pixel_format, interpolation="BILINEAR").to_ndarray()
    pixels = pixels.swapaxes(0, 1) if transpose else pixels
    return pixels[:: -1 if flip_vertically else 1, :: -1 if flip_horizontally else 1]


def create_scaler() -> VideoReformatter:
    return import_pyav().video.reformatter.VideoReformatter()


@dataclass(frozen=True)
class Sampling:
    """Which frames are steps: every `every`th, `rate` per second, or the indices `picks`."""

    every: int | None = None
    rate: float | None = None
    picks: tuple[int, ...] = ()
    fps: float | None = None
    """The frame rate of a directory of frames. A video file has its own."""

    def __post_init__(self) -> None:
        if self.every is not None and self.rate is not None:
            raise InputError("Give --every or --rate, not both.")
        if not all(value is None or 0 < value < np.inf for value in (self.every, self.rate)):
            raise InputError("--every and --rate must be above 0.")


@dataclass
class FrameSampler:
    """One pass over a video. `iter_sampled_frames` fills `times` and `picks`."""

    path: Path
    sampling: Sampling
    times: list[float] = field(default_factory=list)
    """In seconds: the start of each frame, followed by the end of the video."""
    picks: list[int] = field(default_factory=list)

    def iter_sampled_frames(self, report_progress: ProgressCallback) -> Iterator[VideoFrame]:
        """Yield the frame of each step. `report_progress` receives the fraction decoded."""
        requested_picks = set(self.sampling.picks)
        with open_video(self.path) as container:
            duration = (container.duration or 0) / import_pyav().time_base
            for index, (frame, time) in enumerate(iter_timed_frames(container)):
                self.times.append(time)
                if self._is_step(index, requested_picks):
                    self.picks.append(index)
                    check_limit(index, MAX_FRAMES, "frames", self.path)
                    check_limit(len(self.picks), MAX_STEPS, "steps", self.path)
                    report_progress(min((time - self.times[0]) / duration, 1) if duration else 0)
                    yield frame
            if not self.times:
                raise InputError(f"{self.path} has no frames.")
            # The decoder that produced the picks may have found a frame or two more.
            for pick in sorted(requested_picks):
                if len(self.times) <= pick < len(self.times) + FRAME_COUNT_TOLERANCE:
                    self.picks.append(pick)
                    yield frame
            last_period = np.diff(self.times[-2:]).sum() or get_frame_period(container)
            self.times.append(self.times[-1] + min(last_period, 2 * get_frame_period(container)))

    def _is_step(self, index: int, requested_picks: set[int]) -> bool:
        if rate := self.sampling.rate:
            if index == 0:
                return True
            return self._count_periods(index, rate) > self._count_periods(index - 1, rate)
        if requested_picks:
            return index in requested_picks
        return index % (self.sampling.every or STEP_FRAMES) == 0

    def _count_periods(self, index: int, rate: float) -> int:
        """Return how many whole periods of `rate` precede frame `index`, allowing for rounding."""
        return int((self.times[index] - self.times[0]) * rate + 1e-3)
