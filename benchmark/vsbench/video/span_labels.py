"""Labels in a CSV file: each row is a span of one video that one annotator chose."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.video import FRAME_COUNT_TOLERANCE
from vsbench.datasets.dataset import normalize_video_name
from vsbench.datasets.raw_labels import Annotation
from vsbench.io.csv_table import CsvTable, read_csv_table

BOUND_COLUMNS = ("start", "end")
FRAMES, SECONDS, UNSTATED = "frames", "seconds", ""
UNIT_OF_SUFFIX = {
    "": UNSTATED,
    **dict.fromkeys(["_frame", "_frames"], FRAMES),
    **dict.fromkeys(["_s", "_sec", "_seconds", "_time"], SECONDS),
}
COLUMNS = {
    "video": ("video", "video_name", "video_id", "name", "file"),
    "annotator": ("annotator", "annotator_id", "user", "user_id", "rater"),
    **{column: tuple(column + suffix for suffix in UNIT_OF_SUFFIX) for column in BOUND_COLUMNS},
}


@dataclass(frozen=True)
class SpanLabels:
    """One video's spans. Frame indices are zero-based with inclusive ends; seconds exclude ends."""

    name: str
    annotators: list[str]
    bounds: Array
    """A row with the start and the end of each span."""
    unit: str

    def to_annotation(self, times: Array) -> Annotation:
        """Return each annotator's summary. `times` has the frames' starts, then the video's end."""
        frame_count, seconds = len(times) - 1, times[-1] - times[0]
        max_bound = self.bounds.max()
        if self.unit == UNSTATED and max_bound <= np.ceil(seconds):
            raise InputError(
                f"The labels of {self.name} could be in frames or in seconds. Name the columns "
                "start_frame and end_frame, or start_seconds and end_seconds."
            )
        if self.unit == SECONDS:
            limit = np.ceil(seconds)
            frames = (times[:-1] - times[0]).searchsorted(self.bounds - 1e-4)
        else:
            limit = frame_count + FRAME_COUNT_TOLERANCE
            frames = self.bounds.astype(int) + np.array([0, 1])
        if max_bound > limit:
            raise InputError(
                f"The labels of {self.name} reach {max_bound:g}, past its {frame_count} frames in "
                f"{seconds:.1f} seconds."
            )
        rows = {name: row for row, name in enumerate(sorted(set(self.annotators)))}
        summaries = np.zeros((len(rows), frame_count), bool)
        for annotator, (first, stop) in zip(self.annotators, frames, strict=True):
            summaries[rows[annotator], first:stop] = True
        return Annotation(self.name, summaries=summaries)


def read_span_labels(path: Path) -> list[SpanLabels]:
    table = read_csv_table(path, COLUMNS, list(COLUMNS))
    units = {UNIT_OF_SUFFIX[table.headers[column].removeprefix(column)] for column in BOUND_COLUMNS}
    if len(units) > 1:
        raise InputError(f"{table.path}: the start and end columns must have the same unit.")
    unit = units.pop()
    if any(":" in cell for column in BOUND_COLUMNS for cell in table.columns[column]):
        bounds = np.column_stack([_parse_time_codes(table, column) for column in BOUND_COLUMNS])
        unit = SECONDS
    else:
        bounds = np.column_stack(
            [table.parse_numbers(column, unit == FRAMES) for column in BOUND_COLUMNS]
        )
        if unit == UNSTATED and (bounds != bounds.round()).any():
            unit = SECONDS
    is_valid = (bounds[:, 0] >= 0) & (bounds[:, 1] >= bounds[:, 0])
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise table.make_error(row, "the start must be 0 or more, and the end no earlier.")
    annotators, videos = table.get_strings("annotator"), table.get_strings("video")
    rows_by_video = defaultdict(list)
    for row, video in enumerate(videos):
        rows_by_video[normalize_video_name(video)].append(row)
    return [
        SpanLabels(
            videos[rows[0]],
            [normalize_video_name(annotators[row]) for row in rows],
            bounds[rows],
            unit,
        )
        for rows in rows_by_video.values()
    ]


def _parse_time_codes(table: CsvTable, column: str) -> list[float]:
    seconds = []
    for row, cell in enumerate(table.columns[column]):
        try:
            parts = [float(part) for part in cell.replace(",", ".").split(":")]
            if len(parts) not in (2, 3):
                raise ValueError
        except ValueError:
            raise table.make_error(
                row, f"the {column} {cell!r} is not a time such as 1:02.5."
            ) from None
        seconds.append(sum(part * 60**power for power, part in enumerate(reversed(parts))))
    return seconds
