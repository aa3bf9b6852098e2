"""Writing the audio track of a summary."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from vsbench.core.arrays import Array
from vsbench.video.decode import import_pyav

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream
    from av.container import InputContainer, OutputContainer

SAMPLE_RATE = 48_000
MAX_DRIFT_SAMPLES = SAMPLE_RATE // 20  # less is rounding in the timestamps, not a gap
CHANNEL_COUNTS = {"mono": 1, "stereo": 2}


@dataclass(frozen=True)
class _AudioChunk:
    """Decoded `samples` (channels × samples), and the index of the first one in the source."""

    start: int
    samples: Array

    @property
    def stop(self) -> int:
        return self.start + self.samples.shape[1]


class AudioTrackWriter:
    """Concatenates `spans` (in seconds) of the source audio, and fills its gaps with silence."""

    def __init__(self, source: InputContainer, output: OutputContainer, spans: Array) -> None:
        self._output, self._sample_count = output, 0
        self._stream: AudioStream | None = None
        if not source.streams.audio:
            return
        source_stream = source.streams.best("audio")
        assert isinstance(source_stream, import_pyav().AudioStream)
        self._layout = "mono" if source_stream.codec_context.channels == 1 else "stereo"
        self._stream = output.add_stream("aac", SAMPLE_RATE, layout=self._layout)
        chunks = _iter_resampled_chunks(source.decode(source_stream), self._layout)
        sample_spans = np.round(spans * SAMPLE_RATE).astype(int)
        self._sample_blocks = _iter_span_samples(chunks, sample_spans, CHANNEL_COUNTS[self._layout])

    def write_until(self, seconds: float) -> None:
        """Write audio up to `seconds` of the output. Infinity also flushes the encoder."""
        while self._stream and self._sample_count <= seconds * SAMPLE_RATE:
            samples = next(self._sample_blocks, None)
            if samples is None:
                self._output.mux(self._stream.encode())
                self._stream = None
                return
            samples = np.ascontiguousarray(samples)
            frame = import_pyav().AudioFrame.from_ndarray(samples, "fltp", self._layout)
            frame.sample_rate, frame.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
            frame.pts = self._sample_count
            self._output.mux(self._stream.encode(frame))
            self._sample_count += samples.shape[1]


def _iter_resampled_chunks(frames: Iterator[AudioFrame], layout: str) -> Iterator[_AudioChunk]:
    """Yield `frames` at `SAMPLE_RATE`. Chunks are contiguous unless a timestamp shows a gap.

    The resampler's `async` option also fills gaps, but holds each one in memory as a whole.
    """
    resampler, position = import_pyav().AudioResampler("fltp", layout, SAMPLE_RATE), None
    for frame in frames:
        timestamp = (position or 0) if frame.time is None else round(frame.time * SAMPLE_RATE)
        if position is None or abs(timestamp - position) > MAX_DRIFT_SAMPLES:
            position = timestamp
        frame.pts = None
        for resampled in resampler.resample(frame):
            yield _AudioChunk(position, resampled.to_ndarray())
            position += resampled.samples


def _iter_span_samples(
    chunks: Iterator[_AudioChunk], spans: Array, channel_count: int
) -> Iterator[Array]:
    """Yield the samples within `spans` in blocks, with zeros where no chunk covers them."""
    chunk = next(chunks, None)
    for position, stop in spans.tolist():
        while position < stop:
            while chunk and chunk.stop <= position:
                chunk = next(chunks, None)
            if chunk and chunk.start <= position:
                samples = chunk.samples[:, position - chunk.start : stop - chunk.start]
            else:
                silence_end = min(stop, chunk.start if chunk else stop, position + SAMPLE_RATE)
                samples = np.zeros((channel_count, silence_end - position), np.float32)
            position += samples.shape[1]
            yield samples
