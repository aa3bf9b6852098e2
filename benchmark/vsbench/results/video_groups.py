"""Grouping a dataset's test videos by category, by length, or one by one."""

from collections.abc import Callable, Mapping

import numpy as np

from vsbench.core.errors import MissingData
from vsbench.results.video_metadata import VideoMetadata

VideoGroups = dict[str, list[str]]
"""The video keys of each group, by the group's name."""
LENGTH_QUANTILES = (1 / 3, 2 / 3)


def group_by_category(videos: Mapping[str, VideoMetadata]) -> VideoGroups:
    groups: VideoGroups = {}
    for key, video in videos.items():
        groups.setdefault(video.category, []).append(key)
    if "" in groups:
        raise MissingData(
            "only TVSum's standard videos have categories. Use --by length or --by video."
        )
    return groups


def group_by_length(videos: Mapping[str, VideoMetadata]) -> VideoGroups:
    """Return the tertiles of length, shortest first. Videos of equal length share a group."""
    has_seconds = all(video.seconds for video in videos.values())
    lengths = np.array(
        [video.seconds if has_seconds else video.frames for video in videos.values()], float
    )
    if np.isnan(lengths).any():
        raise MissingData(
            "video lengths are read from the store, results/runs, which has none of these runs. "
            "Use --by video, or add the store with --source."
        )
    lengths = np.rint(lengths).astype(int)
    indices = np.searchsorted(np.quantile(lengths, LENGTH_QUANTILES), lengths)
    groups: VideoGroups = {}
    for index in np.unique(indices):
        is_member = indices == index
        name = _format_length_range(lengths[is_member].min(), lengths[is_member].max(), has_seconds)
        groups[name] = [key for key, selected in zip(videos, is_member, strict=True) if selected]
    return groups


def group_by_video(videos: Mapping[str, VideoMetadata]) -> VideoGroups:
    return {key: [key] for key in videos}


def _format_length_range(shortest: int, longest: int, in_seconds: bool) -> str:
    if not in_seconds:
        return f"{shortest} to {longest} frames"
    return " to ".join(f"{end // 60}:{end % 60:02}" for end in (shortest, longest)) + " min"


GROUPINGS: dict[str, Callable[[Mapping[str, VideoMetadata]], VideoGroups]] = {
    "category": group_by_category,
    "length": group_by_length,
    "video": group_by_video,
}
"""Each raises MissingData if the metadata is insufficient."""
