"""Figures of scores and summaries over the time of a video."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vsbench.core.arrays import find_selected_spans, normalize_min_max
from vsbench.core.video import Example
from vsbench.reports.figures.canvas import (
    BLUE,
    GREY,
    LABEL_POINTS,
    LIGHT_GREY,
    ORANGE,
    PAGE_INCHES,
    open_figure,
)
from vsbench.scoring.video_timelines import Timeline

TIMELINE_PANEL_INCHES = 0.8
CHARACTERS_PER_INCH = 16
SUMMARY_BAND = (-0.24, 0.16)  # below the scores: its bottom and its height


@dataclass(frozen=True)
class TimelinePanel:
    heading: str
    timeline: Timeline


def plot_timelines(path: Path, title: str, videos: Sequence[Timeline]) -> None:
    """Plot one method on each of `videos`."""
    with open_figure(path, title, 1.2 * len(videos), 0.7 * PAGE_INCHES) as figure:
        subplots = figure.subplots(len(videos), squeeze=False)[:, 0]
        for axes, video in zip(subplots, videos, strict=True):
            _draw_timeline(axes, video, video.video, show_labels=axes is subplots[0])
            _set_time_axis(axes, video)


def plot_methods_on_video(
    path: Path,
    title: str,
    example: Example,
    panels: Sequence[TimelinePanel],
    floors: Sequence[str],
    width: float,
) -> None:
    """Plot `panels` below the annotators' scores and summaries. `width` is in inches."""
    first_timeline = panels[0].timeline
    annotator_panels = [
        draw
        for draw, labels in (
            (_draw_importance, example.gtscore),
            (_draw_user_summaries, example.user_summary),
        )
        if labels is not None
    ]
    panel_count = len(annotator_panels) + len(panels)
    with open_figure(path, title, TIMELINE_PANEL_INCHES * panel_count + 0.4, width) as figure:
        footer = "; ".join(floor.replace(" ", "\N{NO-BREAK SPACE}") for floor in floors)
        figure.supxlabel(_wrap_text(f"Floors. {footer}", width), size=LABEL_POINTS, color=GREY)
        subplots = figure.subplots(panel_count, sharex=True, squeeze=False)[:, 0]
        for axes, draw in zip(subplots, annotator_panels, strict=False):
            draw(axes, example, first_timeline)
        method_subplots = subplots[len(annotator_panels) :]
        for axes, panel in zip(method_subplots, panels, strict=True):
            _draw_timeline(
                axes, panel.timeline, panel.heading, show_labels=axes is method_subplots[0]
            )
        _set_time_axis(subplots[-1], first_timeline)


def _draw_timeline(axes: Any, timeline: Timeline, name: str, show_labels: bool) -> None:
    edges = np.append(timeline.picks, timeline.n_frames)
    labels = [("score, scaled", 0.85, BLUE), ("summary", SUMMARY_BAND[0] + 0.08, "#9a6400")]
    if timeline.annotators is not None:
        axes.stairs(*timeline.annotators, fill=True, color=LIGHT_GREY, linewidth=0)
        labels.append(("annotators' choice", 0.35, GREY))
    axes.stairs(timeline.prediction, edges, baseline=None, color=BLUE, linewidth=0.8)
    spans = [(start, end - start) for start, end in timeline.selected]
    axes.broken_barh(spans, SUMMARY_BAND, color=ORANGE, linewidth=0)
    axes.set(ylim=(SUMMARY_BAND[0] - 0.04, 1.05), yticks=[0, 1])
    _set_heading(axes, name)
    for text, height, colour in labels if show_labels else ():
        transform = axes.get_yaxis_transform()
        axes.text(
            1.01, height, text, transform=transform, color=colour, size=LABEL_POINTS, va="center"
        )


def _draw_importance(axes: Any, example: Example, timeline: Timeline) -> None:
    edges = np.append(timeline.picks, timeline.n_frames)
    axes.stairs(
        normalize_min_max(example.importance), edges, baseline=None, color=GREY, linewidth=0.8
    )
    axes.set(ylim=(-0.05, 1.05), yticks=[0, 1])
    _set_heading(axes, "Annotators' mean score, scaled")


def _draw_user_summaries(axes: Any, example: Example, timeline: Timeline) -> None:
    summaries = np.asarray(example.user_summary)
    for row, summary in enumerate(summaries):
        spans = [(start, end - start) for start, end in find_selected_spans(summary)]
        axes.broken_barh(spans, (row + 0.55, 0.9), color=GREY, linewidth=0)
    axes.set(ylim=(len(summaries) + 0.5, 0.5), yticks=[1, len(summaries)])
    _set_heading(axes, "Annotators' summaries, one in each row")


def _set_heading(axes: Any, text: str) -> None:
    wrapped = _wrap_text(text, axes.figure.get_figwidth())
    axes.set_title(wrapped, loc="left", size=LABEL_POINTS + 0.5, pad=2)


def _wrap_text(text: str, width: float) -> str:
    return textwrap.fill(text, int(CHARACTERS_PER_INCH * width))


def _set_time_axis(axes: Any, timeline: Timeline) -> None:
    """Set the x axis in frames, with ticks in minutes and seconds if the frame rate is known."""
    from matplotlib.ticker import MaxNLocator

    axes.set(xlim=(0, timeline.n_frames), xlabel="Time (min:s)" if timeline.fps else "Frame")
    if fps := timeline.fps:
        duration = timeline.n_frames / fps
        unit_seconds = 60 if duration > 300 else 1
        max_ticks = round(axes.figure.get_figwidth()) + 1
        locator = MaxNLocator(max_ticks, steps=[1, 2, 3, 6, 10], integer=True)
        seconds = [
            int(unit_seconds * tick) for tick in locator.tick_values(0, duration / unit_seconds)
        ]
        seconds = [tick for tick in seconds if 0 <= tick <= duration]
        axes.set_xticks(
            [tick * fps for tick in seconds], [f"{tick // 60}:{tick % 60:02}" for tick in seconds]
        )
