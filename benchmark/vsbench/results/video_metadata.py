"""The titles, categories and lengths of a ranking's test videos, found without a dataset file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vsbench.core.video import Video
from vsbench.datasets import catalog
from vsbench.datasets.catalog import StandardVideo
from vsbench.datasets.dataset import make_natural_sort_key
from vsbench.results.rankings import Ranking
from vsbench.scoring.video_timelines import lookup_frame_rate
from vsbench.store.stored_run import StoredRun

SYNTHETIC_CATEGORY_COUNT = 4


@dataclass(frozen=True)
class VideoMetadata:
    """An empty or None field is unknown."""

    title: str = ""
    category: str = ""
    frames: int | None = None
    seconds: float | None = None


def load_video_metadata(
    ranking: Ranking, stored_runs: Sequence[StoredRun]
) -> dict[str, VideoMetadata]:
    """Return the metadata of each test video of `ranking` by key, in the keys' natural order.

    The catalog is used only for videos that are known to be the standard ones: by the signature,
    or by the frame counts in the trials of one of `stored_runs`.
    """
    keys = sorted(ranking.methods[0].videos, key=make_natural_sort_key)
    standard = catalog.load_standard_videos(ranking.dataset)
    signature = ranking.signature
    if signature.has_standard_videos:
        return {key: _convert_standard_video(standard[key]) for key in keys}
    versions = {scores.run.version for scores in ranking.methods}
    examples = next((run.load_examples() for run in stored_runs if run.id in versions), {})
    metadata = {
        key: _convert_video(examples[key].video) if key in examples else VideoMetadata()
        for key in keys
    }
    if signature.is_synthetic and any(video.category for video in standard.values()):
        return {
            key: replace(video, category=f"Synthetic {index % SYNTHETIC_CATEGORY_COUNT + 1}")
            for index, (key, video) in enumerate(metadata.items())
        }
    return metadata


def _convert_standard_video(video: StandardVideo) -> VideoMetadata:
    return VideoMetadata(video.title, video.category, video.frames, video.seconds)


def _convert_video(video: Video) -> VideoMetadata:
    if standard := catalog.find_standard_video(video.dataset, video.key, video.n_frames):
        return _convert_standard_video(standard)
    frame_rate = lookup_frame_rate(video)
    seconds = video.n_frames / frame_rate if frame_rate else None
    return VideoMetadata(video.title or video.name, frames=video.n_frames, seconds=seconds)
