"""Figures of a ranking: each method's interval against the floors, and against its latency."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from vsbench.core.run_key import RunKey
from vsbench.core.scores import RunScores
from vsbench.reports.figures import plots
from vsbench.reports.figures.canvas import (
    BLUE,
    COLUMN_INCHES,
    GREY,
    LABEL_POINTS,
    LIGHT_GREY,
    open_figure,
)
from vsbench.reports.leaderboard_labels import (
    format_row_label,
    format_row_suffix,
    get_feature_name,
    list_disclosures,
)
from vsbench.reports.score_formatting import (
    format_score,
    format_task_caption,
    get_metric_heading,
    list_metric_headings,
)
from vsbench.reports.table_model import Figure
from vsbench.results.rankings import Ranking
from vsbench.statistics.means import Mean, compute_means

ROW_INCHES, NAME_WIDTH = 0.19, 42
PANEL_WIDTH_INCHES, PANEL_MARGIN_INCHES = 1.5 * COLUMN_INCHES, 0.8
PANEL_TITLE_WIDTH = 44  # in characters
MAX_DISCLOSURE_COUNT, MAX_DISCLOSURE_LENGTH = 4, 240
DISCLOSURE_MARK = "†"
INTERVAL_CAPTION = "Bars are 95% intervals over videos and trained models."


@dataclass(frozen=True)
class RankingPanel:
    ranking: Ranking
    title: str


def build_ranking_figure(ranking: Ranking, metric: str, name: str = "ranking") -> Figure:
    """Return a figure of each method's mean and interval on `metric`, with the floors."""
    title = format_task_caption(ranking.dataset, ranking.protocol, ranking.signature)
    return replace(build_panel_figure([[RankingPanel(ranking, title)]], metric), name=name)


def build_panel_figure(
    columns: Sequence[Sequence[RankingPanel]], metric: str, footer: str = ""
) -> Figure:
    """Return a figure of several rankings. The panels in one of `columns` share their x axis."""
    titles = "; ".join(panel.title for column in columns for panel in column)
    caption = (
        f"{get_metric_heading(metric)} against the floors: {titles}. {INTERVAL_CAPTION} "
        "The test against the floors pairs the videos, so a method can beat a floor that its bar "
        "crosses."
    )
    draw = partial(_plot_panels, columns=columns, metric=metric, footer=footer)
    return Figure("ranking", caption, draw, precedes_tables=True)


def build_cost_figures(
    ranking: Ranking,
    metric: str,
    costs: Mapping[RunKey, Mapping[str, float]],
    title: str,
    name: str = "cost",
    footer: str = "",
) -> list[Figure]:
    """Return a figure of `metric` against latency, or none if `costs` has under two methods.

    It shows the runs on the most common features. A label includes the config only if two of those
    have the same method name.
    """
    means = _get_run_means(ranking, metric)
    timed = [
        scores
        for scores in ranking.methods
        if scores in means and scores not in ranking.floors
        if "latency_ms" in costs.get(scores.run, {})
    ]
    features = mode(map(get_feature_name, timed)) if timed else ""
    timed = [scores for scores in timed if get_feature_name(scores) == features]
    from_scratch = {_get_network_key(scores.run) for scores in timed if not scores.run.pretrain}
    plotted = [
        scores
        for scores in timed
        if not (scores.run.pretrain and _get_network_key(scores.run) in from_scratch)
    ]
    if len(plotted) < 2:
        return []
    name_counts = Counter(scores.run.method for scores in plotted)
    points = [
        plots.Point(
            scores.run.method
            + (format_row_suffix(ranking, scores) if name_counts[scores.run.method] > 1 else ""),
            costs[scores.run]["latency_ms"],
            means[scores].value,
            half_width=means[scores].ci95,
        )
        for scores in plotted
    ]
    points += [
        plots.Point(floor.run.method, 0, means[floor].value, is_reference=True)
        for floor in ranking.floors
        if floor in means
    ]
    title += f", features: {features}" if features else ""
    draw = partial(
        plots.plot_scatter,
        title=title,
        points=points,
        x_label="Latency (ms)",
        y_label=get_metric_heading(metric),
        footer=footer,
    )
    caption = f"Accuracy against cost: {title}. {INTERVAL_CAPTION}"
    if len(plotted) < len(timed):
        caption += " A network that also ran with pretraining is shown without it."
    return [Figure(name, caption, draw)]


def _get_network_key(run: RunKey) -> tuple[str, ...]:
    """Return what determines the cost of `run`. Markers with the same key would overlap."""
    return run.method, str(run.settings), run.features, run.inputs


def _get_run_means(ranking: Ranking, metric: str) -> dict[RunScores, Mean]:
    return {
        scores: compute_means(scores)[metric]
        for scores in ranking.runs
        if metric in compute_means(scores)
    }


def _plot_panels(
    path: Path, columns: Sequence[Sequence[RankingPanel]], metric: str, footer: str
) -> None:
    rankings = [panel.ranking for column in columns for panel in column]
    labels = {ranking: _build_row_labels(ranking, metric) for ranking in rankings}
    heights = {ranking: _measure_rows_inches(labels[ranking].values()) for ranking in rankings}
    column_heights = [
        sum(heights[panel.ranking] + PANEL_MARGIN_INCHES for panel in column) for column in columns
    ]
    disclosures = dict.fromkeys(
        text for ranking in rankings for text in list_disclosures(ranking, labels[ranking])
    )
    notes = [*_format_disclosure_notes(list(disclosures)), footer]
    height, width = max(column_heights), PANEL_WIDTH_INCHES * len(columns)
    with open_figure(path, "", height, width, notes) as figure:
        figure.get_layout_engine().set(w_pad=0.12, h_pad=0.07)
        grid = figure.add_gridspec(1, len(columns))
        for cell, column, column_height in zip(grid, columns, column_heights, strict=True):
            # The last row is empty. It gives a shorter column the row height of the others.
            ratios = [*(heights[panel.ranking] for panel in column), height - column_height]
            cells = cell.subgridspec(len(ratios), 1, height_ratios=np.maximum(ratios, 1e-3))
            axes = None
            for index, panel in enumerate(column):
                axes = figure.add_subplot(cells[index], sharex=axes)
                axes.set_title(textwrap.fill(panel.title, PANEL_TITLE_WIDTH), weight="bold")
                _draw_ranking(axes, panel.ranking, metric, labels[panel.ranking])
            for axes, panel in zip(figure.axes[-len(column) :], column, strict=True):
                _shade_floors(axes, panel.ranking, metric)


def _build_row_labels(ranking: Ranking, metric: str) -> dict[RunScores, str]:
    """Return the wrapped label of each row: the methods, then the floors, from best to worst."""
    means = _get_run_means(ranking, metric)
    rows = [scores for scores in means if scores in (*ranking.methods, *ranking.floors)]
    rows.sort(key=lambda scores: (scores in ranking.floors, -means[scores].value))
    return {
        scores: textwrap.fill(_format_chart_label(ranking, scores), NAME_WIDTH) for scores in rows
    }


def _format_chart_label(ranking: Ranking, scores: RunScores) -> str:
    label = format_row_label(ranking, scores)
    if scores in ranking.floors:
        return f"{label} (floor)"
    label += f" (only {scores.run.part})" if scores.run.part else ""
    return f"{label} {DISCLOSURE_MARK}" if scores.details.disclosures else label


def _format_disclosure_notes(disclosures: Sequence[str]) -> list[str]:
    notes = [textwrap.shorten(text, MAX_DISCLOSURE_LENGTH) for text in disclosures]
    if len(notes) > MAX_DISCLOSURE_COUNT:
        notes[MAX_DISCLOSURE_COUNT:] = ["The leaderboard's tables list the other disclosures."]
    return [f"{DISCLOSURE_MARK} {note}" for note in notes]


def _get_row_height(label: str) -> float:
    """Return the height of the row with `label`, as a multiple of `ROW_INCHES`."""
    return 1 + 0.6 * label.count("\n")


def _measure_rows_inches(labels: Iterable[str]) -> float:
    return ROW_INCHES * (sum(map(_get_row_height, labels)) + 1)


def _draw_ranking(
    axes: Any, ranking: Ranking, metric: str, labels: Mapping[RunScores, str]
) -> None:
    means, y_positions, bottom = _get_run_means(ranking, metric), [], 0.0
    floor_dashes = cycle(plots.REFERENCE_DASHES)
    for scores, label in labels.items():
        is_floor, mean = scores in ranking.floors, means[scores]
        y = bottom + _get_row_height(label) / 2 + 0.5 * is_floor
        y_positions.append(y)
        bottom += _get_row_height(label)
        beats_floors = ranking.get_standing(scores.run, metric).beats_floors
        colour = BLUE if beats_floors else GREY
        axes.errorbar(
            mean.value,
            y,
            xerr=mean.ci95,
            marker="s" if is_floor else "o",
            markersize=4.5,
            color=colour,
            markerfacecolor=colour if beats_floors else "white",
            zorder=3,
        )
        axes.text(
            1.02,
            y,
            format_score(metric, mean.value, mean.ci95).text,
            transform=axes.get_yaxis_transform(),
            va="center",
            size=LABEL_POINTS,
            color=colour,
        )
        if is_floor:
            dashes = next(floor_dashes)
            axes.plot([mean.value] * 2, [-1, y], color=GREY, linestyle=dashes, linewidth=0.7)
    axes.set_ylim(bottom + 0.8, -0.2)
    axes.set_yticks(y_positions, list(labels.values()))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    [heading] = list_metric_headings(ranking.dataset, [metric])
    axes.set_xlabel(f"{heading}, with its 95% interval\n{_format_legend(ranking, metric)}")


def _shade_floors(axes: Any, ranking: Ranking, metric: str) -> None:
    """Shade `axes` up to the highest floor. Call it last, since it freezes the x limits."""
    means, (left, right) = _get_run_means(ranking, metric), axes.get_xlim()
    if values := [means[floor].value for floor in ranking.floors if floor in means]:
        axes.axvspan(left, max(values), color=LIGHT_GREY, alpha=0.45, linewidth=0)
    axes.set_xlim(left, right)


def _format_legend(ranking: Ranking, metric: str) -> str:
    if missing := ranking.list_missing_floors(metric):
        return f"Not tested against the floors: {', '.join(missing)} missing"
    if any(standing.beats_floors for standing in ranking.get_standings(metric).values()):
        return "Filled: beats all four floors in a paired test"
    return "No method beats all four floors in a paired test"
