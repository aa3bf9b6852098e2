"""Writing the selected clips of a video as an MP4 file, with synchronized audio."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.progress import ProgressCallback
from vsbench.video.audio_writer import AudioTrackWriter
from vsbench.video.decode import (
    convert_to_upright_rgb,
    get_upright_size,
    get_video_stream,
    import_pyav,
    iter_timed_frames,
    open_video,
    read_orientation,
)

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import OutputContainer

TIME_BASE = Fraction(1, 90_000)
THUMBNAIL_WIDTH = 240
HDR_PIXEL_FORMAT = "yuv420p10le"
ENCODER_OPTIONS = {"crf": "20", "preset": "veryfast", "bf": "0"}


def write_summary(
    source_path: Path,
    output_path: Path,
    shots: Array,
    times: Array,
    thumbnail_frames: Collection[int],
    report_progress: ProgressCallback,
) -> dict[int, Array]:
    """Write `shots` (rows of a first and a last frame index) of `source_path` to `output_path`.

    Returns a thumbnail for each index in `thumbnail_frames`, which saves a second decoding pass.
    """
    frame_indices = np.concatenate([np.arange(first, last + 1) for first, last in shots]).tolist()
    seconds = np.append(0, np.cumsum(np.diff(times)[frame_indices]))
    ticks = np.round(seconds / float(TIME_BASE)).astype(int).tolist()
    start_ticks = dict(zip(frame_indices, ticks[:-1], strict=True))
    frame_rate = Fraction(len(times) - 1) / Fraction(times[-1] - times[0])
    thumbnails, last_index = {}, max([frame_indices[-1], *thumbnail_frames])
    with (
        open_video(source_path) as video_input,
        open_video(source_path) as audio_input,
        import_pyav().open(output_path, "w", "mp4") as output,
    ):
        for index, (frame, _) in enumerate(iter_timed_frames(video_input)):
            if index == 0:
                stream = _add_video_stream(output, get_video_stream(video_input), frame, frame_rate)
                video_writer = _VideoTrackWriter(output, stream, ticks)
                audio_writer = AudioTrackWriter(
                    audio_input, output, times[shots + np.array([0, 1])]
                )
            if index in thumbnail_frames:
                thumbnails[index] = _make_thumbnail(frame)
            if index in start_ticks:
                video_writer.write(frame, start_ticks[index])
                audio_writer.write_until(float(start_ticks[index] * TIME_BASE))
            report_progress(index / max(last_index, 1))
            if index == last_index:
                break
        video_writer.finish()
        audio_writer.write_until(math.inf)
    return thumbnails


class _VideoTrackWriter:
    """`ticks` has each frame's start in units of `TIME_BASE`, followed by the track's end."""

    def __init__(self, output: OutputContainer, stream: VideoStream, ticks: Sequence[int]) -> None:
        self._output, self._stream = output, stream
        self._durations = dict(zip(ticks[:-1], np.diff(ticks).tolist(), strict=True))

    def write(self, frame: VideoFrame, start_tick: int) -> None:
        codec = self._stream.codec_context
        width, height = codec.width, codec.height
        if any(read_orientation(frame)):
            rgb_format = "rgb48le" if codec.pix_fmt == HDR_PIXEL_FORMAT else "rgb24"
            pixels = convert_to_upright_rgb(frame, width, height, pixel_format=rgb_format)
            frame = import_pyav().VideoFrame.from_ndarray(np.ascontiguousarray(pixels), rgb_format)
        frame = frame.reformat(
            width, height, codec.pix_fmt, dst_colorspace=codec.colorspace, dst_color_range="MPEG"
        )
        frame.pts, frame.time_base, frame.pict_type = start_tick, TIME_BASE, 0
        self._encode(frame)

    def finish(self) -> None:
        self._encode(None)

    def _encode(self, frame: VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations[packet.pts or 0]
            self._output.mux(packet)


def _add_video_stream(
    output: OutputContainer, source: VideoStream, frame: VideoFrame, frame_rate: Fraction
) -> VideoStream:
    """Add an H.264 stream with the upright size of `frame`, tagged with its colour space."""
    from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

    stream = output.add_stream("libx264", frame_rate.limit_denominator(1001), ENCODER_OPTIONS)
    width, height = get_upright_size(frame)
    codec = stream.codec_context
    codec.width, codec.height = width + width % 2, height + height % 2  # H.264 needs even sizes
    primaries, transfer = frame.color_primaries, frame.color_trc
    is_hdr = transfer in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG
    codec.pix_fmt, codec.thread_type = HDR_PIXEL_FORMAT if is_hdr else "yuv420p", "AUTO"
    stream.time_base = codec.time_base = TIME_BASE
    if pixel_aspect_ratio := source.sample_aspect_ratio:
        is_transposed = read_orientation(frame).transpose
        codec.sample_aspect_ratio = 1 / pixel_aspect_ratio if is_transposed else pixel_aspect_ratio
    # Only the matrix and the range are converted, so the other tags follow the source.
    codec.colorspace = (
        Colorspace.BT2020 if primaries == ColorPrimaries.BT2020 else Colorspace.ITU709
    )
    codec.color_range = ColorRange.MPEG
    codec.color_primaries = (
        ColorPrimaries.BT709 if primaries == ColorPrimaries.UNSPECIFIED else primaries
    )
    codec.color_trc = ColorTrc.BT709 if transfer == ColorTrc.UNSPECIFIED else transfer
    return stream


def _make_thumbnail(frame: VideoFrame) -> Array:
    width, height = get_upright_size(frame)
    return convert_to_upright_rgb(frame, THUMBNAIL_WIDTH, max(THUMBNAIL_WIDTH * height // width, 1))
