"""Finding the sources of a dataset. A *source* is a video file or a directory of frames."""

from collections.abc import Sequence
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.datasets.dataset import VIDEO_SUFFIX, make_natural_sort_key, normalize_video_name
from vsbench.video.frame_directory import list_images


def find_sources(paths: Sequence[Path]) -> list[Path]:
    """Return the files in `paths` and the sources in its directories. Names must be unique."""
    sources = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        sources += _list_sources(path) if path.is_dir() else [path]
    sources = list(dict.fromkeys(sources))
    if paths and not sources:
        raise InputError(f"There are no videos or directories of frames in {format_list(paths)}.")
    sources_by_name: dict[str, Path] = {}
    for source in sources:
        name = normalize_video_name(get_video_name(source))
        if (other_source := sources_by_name.setdefault(name, source)) != source:
            raise InputError(f"{other_source} and {source} have the same name. Give only one.")
    return sources


def get_video_name(source: Path) -> str:
    return VIDEO_SUFFIX.sub("", source.absolute().name) if source.is_dir() else source.stem


def _list_sources(directory: Path) -> list[Path]:
    """Return the video files in `directory`, else its directories of frames, else itself."""
    entries = sorted(directory.iterdir(), key=lambda entry: make_natural_sort_key(entry.name))
    entries = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    if files := [file for file in entries if VIDEO_SUFFIX.search(file.name) and not file.is_dir()]:
        return files
    image_counts = {entry: len(list_images(entry)) for entry in entries if entry.is_dir()}
    # The smaller set of images is taken for thumbnails or previews.
    if len(list_images(directory)) > sum(image_counts.values()):
        return [directory]
    return [entry for entry, image_count in image_counts.items() if image_count]
