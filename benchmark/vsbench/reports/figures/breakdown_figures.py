"""The figures of `vsbench analyze`. This is the only module that imports seaborn."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from vsbench.reports import breakdown_tables as tables
from vsbench.reports.breakdown import Breakdown
from vsbench.reports.figures.canvas import (
    BLUE,
    COLUMN_INCHES,
    GREY,
    LABEL_POINTS,
    LIGHT_GREY,
    ORANGE,
    open_figure,
)
from vsbench.reports.renderers.plain_text import replace_control_characters
from vsbench.reports.score_formatting import get_metric_heading
from vsbench.reports.table_model import Cell, Figure
from vsbench.statistics.differences import Difference

MAX_PANELS = 3
"""More runs are drawn as a heat map."""
MAX_ANNOTATED_CELLS = 400
"""A larger heat map has narrow cells without numbers, each of which takes milliseconds to draw."""
PANEL_WIDTH_INCHES, CELL_INCHES, CHARACTER_INCHES, LINE_INCHES = 1.7, 0.47, 0.058, 0.125
TITLES_INCHES, MIN_HEAT_MAP_INCHES, COLOUR_BAR_INCHES = 0.9, 1.0, 0.1
NAME_WIDTH, PANEL_NAME_WIDTH = 44, 30
SIGNIFICANCE_NOTE = f"{tables.SIGNIFICANCE_MARK} significant after Holm's correction."


def build_group_figure(breakdown: Breakdown) -> Figure:
    """Return the figure of each run's difference from the baseline in each group."""
    groups = list(chain.from_iterable(tables.select_displayed_groups(breakdown).values()))
    group_count = len(breakdown.groups)
    detail = f"the {len(groups)} extremes of {group_count}" if len(groups) < group_count else ""
    title = tables.format_group_caption(breakdown, detail)
    caption = [f"{title}."]
    if len(breakdown.analyzed_runs) > MAX_PANELS:
        draw = partial(_plot_group_heat_map, title=title, breakdown=breakdown, groups=groups)
    else:
        draw = partial(_plot_panels, title=title, breakdown=breakdown, groups=groups)
        if breakdown.grouping != "video":
            caption.append("Dots are videos. Diamonds are means, with 95% intervals.")
    caption += tables.describe_group_tests(breakdown)
    return Figure(breakdown.slug, " ".join(caption), draw)


def build_pairwise_figure(breakdown: Breakdown) -> Figure:
    title = tables.format_pairwise_caption(breakdown)
    draw = partial(
        _plot_heat_map,
        title=title,
        cells=tables.build_pairwise_cells(breakdown),
        row_labels=_wrap_labels(tables.list_numbered_names(breakdown)),
        column_labels=[tables.format_run_number(index) for index in range(len(breakdown.runs))],
        value_label=f"{get_metric_heading(breakdown.metric)}, row minus column",
        note=SIGNIFICANCE_NOTE,
    )
    caption = f"{title}. {tables.describe_pairwise_tests(breakdown)}"
    return Figure(f"{breakdown.slug}-pairwise", caption, draw)


def _plot_panels(path: Path, title: str, breakdown: Breakdown, groups: Sequence[str]) -> None:
    """Draw a panel for each run, with a row for each of `groups`."""
    runs, is_by_video = breakdown.analyzed_runs, breakdown.grouping == "video"
    labels = _list_group_labels(breakdown, groups)
    names = _wrap_labels((breakdown.names[scores] for scores in runs), PANEL_NAME_WIDTH)
    row_inches = LINE_INCHES if is_by_video else 2 * LINE_INCHES
    height = len(groups) * row_inches + _count_lines(names) * LINE_INCHES + TITLES_INCHES
    width = max(_measure_inches(labels) + len(runs) * PANEL_WIDTH_INCHES, COLUMN_INCHES)
    with open_figure(path, title, height, width) as figure:
        [panels] = figure.subplots(1, len(runs), sharex=True, sharey=True, squeeze=False)
        for axes, scores, name in zip(panels, runs, names, strict=True):
            differences = [breakdown.by_group[group][scores] for group in groups]
            (_draw_bars if is_by_video else _draw_distributions)(axes, differences)
            axes.axvline(0, color=GREY, linewidth=0.6)
            if len(groups) < len(breakdown.groups):  # the omitted videos belong here
                axes.axhline(len(groups) / 2 - 0.5, color="black", linewidth=0.8, linestyle="--")
            axes.set_title(name, fontsize=LABEL_POINTS)
            axes.set(xlabel=f"Δ{get_metric_heading(breakdown.metric)}", ylabel="")
            axes.tick_params(axis="y", length=0)
            axes.grid(axis="y", color=LIGHT_GREY, linewidth=0.4)
            axes.set_axisbelow(True)
        panels[0].set_yticks(range(len(groups)), labels)
        panels[0].set_ylim(len(groups) - 0.5, -0.5)
        if not is_by_video:
            note = f"Dots: videos. Diamonds: means with 95% intervals.\n{SIGNIFICANCE_NOTE}"
            figure.supxlabel(note, fontsize=LABEL_POINTS, color=GREY)


def _draw_bars(axes: Any, differences: Sequence[Difference]) -> None:
    import seaborn

    values = np.array([difference.outcome.difference for difference in differences])
    seaborn.barplot(
        x=values,
        y=np.arange(len(values)),
        hue=values > 0,
        palette={True: BLUE, False: ORANGE},
        saturation=1,
        orient="y",
        errorbar=None,
        legend=False,
        ax=axes,
    )


def _draw_distributions(axes: Any, differences: Sequence[Difference]) -> None:
    """Draw each video's difference, and below them the mean with the interval of its test."""
    import seaborn

    counts = [len(difference.by_video) for difference in differences]
    rows = np.arange(len(differences))
    seaborn.stripplot(
        x=np.concatenate([difference.by_video for difference in differences]),
        y=np.repeat(rows, counts) - 0.15,
        orient="y",
        native_scale=True,
        jitter=False,  # it is random, so the files would differ between calls
        color=BLUE,
        size=3,
        alpha=np.clip(20 / max(counts), 0.05, 0.5),
        ax=axes,
    )
    for row, difference in zip(rows + 0.15, differences, strict=True):
        outcome = difference.outcome
        axes.plot([outcome.ci_low, outcome.ci_high], [row, row], color="black", linewidth=0.9)
        axes.plot(outcome.difference, row, "D", color="black", markersize=2.8)
        if difference.is_significant:
            axes.annotate(
                tables.SIGNIFICANCE_MARK,
                (outcome.ci_high, row),
                (1.5, -1.5),
                textcoords="offset points",
                va="center",
                fontsize=10,
                fontweight="bold",
            )


def _plot_group_heat_map(
    path: Path, title: str, breakdown: Breakdown, groups: Sequence[str]
) -> None:
    runs, is_by_video = breakdown.analyzed_runs, breakdown.grouping == "video"
    cells = [
        [tables.format_difference(breakdown.metric, breakdown.by_group[group][run]) for run in runs]
        for group in groups
    ]
    labels = [
        _list_group_labels(breakdown, groups),
        _wrap_labels(breakdown.names[scores] for scores in runs),
    ]
    if not is_by_video:  # with few groups, the runs get the rows and thus horizontal labels
        cells = [list(column) for column in zip(*cells, strict=True)]
        labels.reverse()
    value_label = f"Δ{get_metric_heading(breakdown.metric)}"
    note = "" if is_by_video else SIGNIFICANCE_NOTE
    _plot_heat_map(path, title, cells, labels[0], labels[1], value_label, note)


def _plot_heat_map(
    path: Path,
    title: str,
    cells: Sequence[Sequence[Cell]],
    row_labels: Sequence[str],
    column_labels: Sequence[str],
    value_label: str,
    note: str,
) -> None:
    """Draw `cells`, which are differences, on a colour scale that is symmetric about zero."""
    import seaborn

    values = np.array([[cell.value for cell in row] for row in cells], float)
    limit = np.nanmax(np.abs(values)) or 1
    is_annotated = values.size <= MAX_ANNOTATED_CELLS
    cell_inches = CELL_INCHES if is_annotated else 1.4 * LINE_INCHES
    is_rotated = _measure_inches(column_labels) > cell_inches
    row_inches = (_count_lines(row_labels) + 0.4) * LINE_INCHES
    grid_height = max(len(cells) * row_inches, MIN_HEAT_MAP_INCHES)
    height = grid_height + TITLES_INCHES + is_rotated * _measure_inches(column_labels)
    column_inches = max(cell_inches, _count_lines(column_labels) * LINE_INCHES)
    width = _measure_inches(row_labels) + len(column_labels) * column_inches + TITLES_INCHES
    texts = [[cell.text.replace("-", "−") + cell.mark for cell in row] for row in cells]
    with open_figure(path, title, height, max(width, COLUMN_INCHES)) as figure:
        axes = figure.subplots()
        seaborn.heatmap(
            values,
            vmin=-limit,
            vmax=limit,
            cmap=seaborn.diverging_palette(35, 240, s=95, l=62, as_cmap=True),  # orange to blue
            annot=np.array(texts) if is_annotated else False,
            fmt="",
            annot_kws={"fontsize": 6, "color": "black"},
            linewidths=0.5,
            xticklabels=False,
            yticklabels=False,
            cbar=False,
            ax=axes,
        )
        for text in axes.texts:
            if text.get_text().endswith(tables.SIGNIFICANCE_MARK):
                text.set_fontweight("bold")
        if not is_annotated:
            rows, columns = np.argwhere([[bool(cell.mark) for cell in row] for row in cells]).T
            axes.scatter(columns + 0.5, rows + 0.5, s=12, c="black", marker=(5, 2), linewidths=0.4)
        axes.set_xticks(
            np.arange(len(column_labels)) + 0.5, column_labels, rotation=90 * is_rotated
        )
        axes.set_yticks(np.arange(len(row_labels)) + 0.5, row_labels)
        axes.tick_params(length=0)
        aspect = grid_height / COLOUR_BAR_INCHES
        figure.colorbar(axes.collections[0], label=value_label, aspect=aspect, pad=0.04)
        if note:
            figure.supxlabel(note, fontsize=LABEL_POINTS, color=GREY)


def _list_group_labels(breakdown: Breakdown, groups: Sequence[str]) -> list[str]:
    if breakdown.grouping == "video":
        labels = (tables.format_group_label(breakdown, group) for group in groups)
        return list(map(replace_control_characters, labels))
    return [f"{group}, n={len(breakdown.groups[group])}" for group in groups]


def _wrap_labels(labels: Iterable[str], width: int = NAME_WIDTH) -> list[str]:
    return [textwrap.fill(label, width, break_on_hyphens=False) for label in labels]


def _count_lines(labels: Sequence[str]) -> int:
    return max(len(label.splitlines()) for label in labels)


def _measure_inches(labels: Sequence[str]) -> float:
    """Estimate the width of the longest line of `labels`."""
    return CHARACTER_INCHES * max(len(line) for label in labels for line in label.splitlines())
