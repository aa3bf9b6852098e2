"""`vsbench summarize`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from vsbench.api.argument_types import DatasetsArg, OverridesArg
from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.core.video import Example, Video
from vsbench.inference.deployment_resolver import resolve_deployment
from vsbench.inference.raw_video import read_raw_video
from vsbench.io.atomic import check_output_paths
from vsbench.methods.loader import Reference
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg
from vsbench.options.video_commands import SummarizeOptions
from vsbench.reports.table_model import Report
from vsbench.reports.video_summary import VideoSummary, list_output_paths, write_summary_files
from vsbench.video.clip_selection import select_clips, select_whole_shots, split_long_shots
from vsbench.video.decode import open_video
from vsbench.video.labels import attach_labels, get_video_labels, read_labels

if TYPE_CHECKING:
    import pandas as pd


@bind_options(SummarizeOptions)
def summarize(
    video: PathArg,
    method: Reference | None = None,
    output: PathArg | None = None,
    *,
    data: PathArg | None = None,
    datasets: DatasetsArg | None = None,
    budget: float | str = 0.15,
    overrides: OverridesArg | None = None,
    epochs: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    force: bool = False,
    backbone: str | None = None,
    image_size: int | None = None,
    backbone_weights: PathArg | None = None,
    labels: OneOrMany[PathArg] | None = None,
    every: int | None = None,
    rate: float | None = None,
    out: PathArg = ".",
    weights: PathArg | None = None,
    title: str | None = None,
    whole_shots: bool = False,
    longest_shot: float | None = None,
) -> "pd.DataFrame":
    """Summarize the file `video`, and return a row per selected clip.

    `output` is the MP4 to write. The list of clips, a timeline and a storyboard are written to the
    same directory. The default `method` is `ridge-plus`, with the weights shipped with vsbench.
    """
    options = SummarizeOptions.from_arguments(locals())
    if output is None:
        raise InputError('output is required: summarize(video, output="summary.mp4").')
    return summarize_video(Path(video), method, Path(output), options).data


def summarize_video(
    source: Path, method: Reference | None, output: Path, options: SummarizeOptions
) -> Report:
    """Summarize the video file `source`, write the files, and return the report of the clips."""
    if output.suffix.lower() != ".mp4":
        raise InputError(f"--output {output} should end in .mp4.")
    paths = list_output_paths(output)
    check_output_paths(paths, options.force, inputs=[source, *options.labels])
    with open_video(source):
        labels = get_video_labels(read_labels(*options.labels), source) if options.labels else None
    deployment = resolve_deployment(method, options)
    raw_video = read_raw_video(source, deployment)
    video, times = raw_video.video, raw_video.times
    example = attach_labels(video, times, labels) if labels else Example(video)

    scores = deployment.predict(raw_video.method_input)
    clips = _select_clips(video, times, scores, options)
    summary = VideoSummary(source, example, times, scores, clips)
    title = f"{source.name}, summarized by {deployment.method.name}"
    report = write_summary_files(summary, output, title)
    durations = summary.summary_seconds, summary.source_seconds
    log.info("Kept %.1f of %.1f s. Wrote %s.", *durations, format_list(paths))
    return report


def _select_clips(video: Video, times: Array, scores: Array, options: SummarizeOptions) -> Array:
    if options.longest_shot:
        video = replace(video, shots=split_long_shots(video.shots, times, options.longest_shot))
    select = select_whole_shots if options.whole_shots or options.longest_shot else select_clips
    return select(video, times, scores, options.budget)
