"""Generic plots. Lines and markers are labelled directly, so that no meaning depends on colour."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from vsbench.core.arrays import Array
from vsbench.reports.figures.canvas import (
    BLUE,
    COLOURS,
    COLUMN_INCHES,
    GREY,
    LABEL_POINTS,
    LIGHT_GREY,
    PAGE_INCHES,
    PANEL_INCHES,
    open_figure,
    set_log_scale,
)
from vsbench.reports.figures.direct_labels import Label, label_at_margin, label_points

MAX_LINES_PER_AXES = len(COLOURS)
MAX_GRID_COLUMNS, GRID_ROW_INCHES = 5, 1.25
REFERENCE_DASHES = (":", "--", "-.", (0, (6, 2)))


@dataclass(frozen=True)
class Point:
    line: str
    x: float
    y: float
    panel: str = ""
    """The label of the y axis. Each distinct label gets a separate panel."""
    half_width: float = np.nan
    """Half the length of the interval around `y`."""
    is_reference: bool = False
    """Reference lines are grey, and repeated behind each small multiple."""


@dataclass(frozen=True)
class Line:
    name: str
    x: Array
    y: Array
    half_width: Array
    is_reference: bool

    def to_label(self, colour: str) -> Label:
        return Label(self.name, self.x[-1], self.y[-1], colour)


def plot_curves(
    path: Path,
    title: str,
    points: Sequence[Point],
    x_label: str,
    log: str = "",
    markers: bool = True,
) -> None:
    """Plot `points` as lines. `log` names the logarithmic axes: "x", "y" or "xy".

    With more than `MAX_LINES_PER_AXES` lines, each non-reference line gets its own small axes.
    Several points with the same line and x are drawn as their mean ± one standard deviation.
    """
    panels = {
        panel: _group_into_lines([point for point in points if point.panel == panel])
        for panel in dict.fromkeys(point.panel for point in points)
    }
    names = list(dict.fromkeys(point.line for point in points if not point.is_reference))
    plotter = _CurvePlotter(x_label, log, markers)
    if len({point.line for point in points}) > MAX_LINES_PER_AXES and len(names) > 1:
        row_count = ceil(len(names) / MAX_GRID_COLUMNS)
        column_count = ceil(len(names) / row_count)
        height = (GRID_ROW_INCHES * row_count + 0.3) * len(panels)
        with open_figure(path, title, height, PAGE_INCHES) as figure:
            subfigures = figure.subfigures(len(panels), squeeze=False, hspace=0.04)[:, 0]
            for subfigure, (panel, lines) in zip(subfigures, panels.items(), strict=True):
                plotter.draw_small_multiples(subfigure, panel, lines, column_count)
        return
    colours = dict(zip(names, COLOURS, strict=False))
    with open_figure(path, title, PANEL_INCHES * len(panels)) as figure:
        subplots = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, (panel, lines) in zip(subplots, panels.items(), strict=True):
            plotter.draw_overlaid(axes, panel, lines, colours)
        subplots[-1].set_xlabel(x_label)


def _group_into_lines(points: Sequence[Point]) -> list[Line]:
    by_line: dict[str, dict[float, list[Point]]] = {}
    for point in sorted(points, key=lambda point: point.x):
        by_line.setdefault(point.line, {}).setdefault(point.x, []).append(point)
    lines = []
    for name in dict.fromkeys(point.line for point in points):
        point_groups = list(by_line[name].values())
        means = [np.mean([point.y for point in group]) for group in point_groups]
        half_widths = [
            np.std([point.y for point in group], ddof=1) if len(group) > 1 else group[0].half_width
            for group in point_groups
        ]
        x = np.array(list(by_line[name]))
        lines.append(
            Line(name, x, np.array(means), np.array(half_widths), point_groups[0][0].is_reference)
        )
    return lines


@dataclass(frozen=True)
class _CurvePlotter:
    x_label: str
    log: str
    markers: bool

    def draw_overlaid(
        self, axes: Any, panel: str, lines: Sequence[Line], colours: Mapping[str, str]
    ) -> None:
        self._draw_references(axes, lines)
        for line in lines:
            if not line.is_reference:
                self._draw_line(axes, line, colours[line.name])
        self._set_scales(axes)
        axes.set_ylabel(panel)
        labels = [line.to_label(colours.get(line.name, GREY)) for line in lines]
        label_at_margin(axes, labels, PANEL_INCHES - 0.4)

    def draw_small_multiples(
        self, figure: Any, panel: str, lines: Sequence[Line], column_count: int
    ) -> None:
        """Draw a grid with shared scales. The background is the references, or else all lines."""
        main_lines = [line for line in lines if not line.is_reference]
        references = [line for line in lines if line.is_reference]
        grid = figure.subplots(
            max(ceil(len(main_lines) / column_count), 1),
            column_count,
            sharex=True,
            sharey=True,
            squeeze=False,
        )
        subplots = grid.ravel()
        for axes, line in zip(subplots, main_lines, strict=False):
            for other in () if references else main_lines:
                axes.plot(other.x, other.y, color=LIGHT_GREY, linewidth=0.6)
            self._draw_references(axes, references)
            self._draw_line(axes, line, BLUE)
            axes.set_title(
                textwrap.fill(line.name, 100 // column_count), loc="left", size=LABEL_POINTS, pad=3
            )
        for axes in subplots[len(main_lines) :]:
            axes.set_axis_off()
        for axes in subplots[: len(main_lines)][-column_count:]:
            axes.tick_params(labelbottom=True)
        figure.supxlabel(self.x_label, size="medium")
        for axes in grid[:, 0]:
            axes.set_ylabel(panel)
        self._set_scales(subplots[0])
        labels = [line.to_label(GREY) for line in references]
        label_at_margin(
            subplots[min(column_count, len(main_lines)) - 1], labels, GRID_ROW_INCHES - 0.45
        )

    def _draw_line(self, axes: Any, line: Line, colour: str) -> None:
        axes.plot(line.x, line.y, color=colour, marker="o" if self.markers else "", zorder=3)
        if len(line.x) == 1:
            axes.errorbar(line.x, line.y, line.half_width, fmt="o", color=colour)
        low, high = line.y - line.half_width, line.y + line.half_width
        axes.fill_between(line.x, low, high, color=colour, alpha=0.16, linewidth=0)

    def _draw_references(self, axes: Any, lines: Sequence[Line]) -> None:
        references = (line for line in lines if line.is_reference)
        for line, dashes in zip(references, cycle(REFERENCE_DASHES)):
            axes.plot(line.x, line.y, color=GREY, linestyle=dashes, linewidth=0.7)

    def _set_scales(self, axes: Any) -> None:
        set_log_scale(axes, self.log)
        if not self.markers:
            axes.xaxis.get_major_locator().set_params(integer=True)


def plot_scatter(
    path: Path, title: str, points: Sequence[Point], x_label: str, y_label: str, footer: str = ""
) -> None:
    """Plot `points` with a logarithmic x axis. A reference is drawn as a horizontal line."""
    main_points = [point for point in points if not point.is_reference]
    references = [point for point in points if point.is_reference]
    height = 1.8 * PANEL_INCHES
    with open_figure(path, title, height, 1.5 * COLUMN_INCHES, [footer]) as figure:
        axes = figure.subplots()
        x, y, half_width = np.array(
            [(point.x, point.y, point.half_width) for point in main_points]
        ).T
        axes.errorbar(x, y, half_width, fmt="o", color=BLUE, markersize=4, ecolor=f"{BLUE}40")
        for reference, dashes in zip(references, cycle(REFERENCE_DASHES)):
            axes.axhline(reference.y, color=GREY, linestyle=dashes, linewidth=0.7)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.margins(x=0.12)
        set_log_scale(axes, "x")
        right = axes.get_xlim()[1]
        label_at_margin(
            axes, [Label(point.line, right, point.y, GREY) for point in references], height - 0.5
        )
        labels = [Label(point.line, point.x, point.y, "black") for point in main_points]
        label_points(axes, labels, [point.y for point in references])


def plot_storyboard(
    path: Path, title: str, panels: Mapping[str, Sequence[tuple[str, Array]]]
) -> None:
    """Plot `panels` side by side. Each maps a title to (caption, image) pairs in time order."""
    height, width, _ = next(iter(panels.values()))[0][1].shape
    column_count = 4 if width >= height else 5
    row_count = ceil(max(map(len, panels.values())) / column_count)
    row_inches = COLUMN_INCHES / column_count * height / width + 0.2
    with open_figure(
        path, title, row_count * row_inches + 0.2, COLUMN_INCHES * len(panels)
    ) as figure:
        subfigures = figure.subfigures(1, len(panels), squeeze=False, wspace=0.05)[0]
        for subfigure, (name, images) in zip(subfigures, panels.items(), strict=True):
            subfigure.suptitle(name)
            subplots = subfigure.subplots(row_count, column_count, squeeze=False).ravel()
            for axes in subplots:
                axes.set_axis_off()
            for axes, (caption, image) in zip(subplots, images, strict=False):
                axes.imshow(image)
                axes.set_title(caption, fontsize=6, pad=1.5)
