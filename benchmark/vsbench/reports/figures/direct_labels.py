"""Placing text labels next to their markers without overlaps.

adjustText is not used: on the cost figure it puts labels over markers, and draws leader lines where
an adjacent label would fit.
"""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vsbench.core.arrays import Array
from vsbench.reports.figures.canvas import LABEL_POINTS

WRAP_WIDTH = 22  # in characters
LINE_INCHES = 1.2 * LABEL_POINTS / 72
ADJACENT_DISTANCE = 4  # in points, like the next two
LEADER_DISTANCES = (6, 10, 18, 28, 40, 55, 75)
NEIGHBOUR_RADIUS = 20
DIRECTIONS = ((1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1))
"""Straight up and down are omitted, since the error bar is there."""
HORIZONTAL_ALIGNMENT = {1: "left", -1: "right"}
VERTICAL_ALIGNMENT = {1: "bottom", 0: "center", -1: "top"}


@dataclass(frozen=True)
class Label:
    text: str
    x: float
    y: float
    colour: str

    @property
    def wrapped_text(self) -> str:
        return textwrap.fill(self.text, WRAP_WIDTH)


def label_at_margin(axes: Any, labels: Sequence[Label], axes_height: float) -> None:
    """Draw `labels` right of `axes`, which is `axes_height` inches high, near their y values."""
    axes.autoscale_view()
    to_axes_fraction = axes.transScale + axes.transLimits
    sorted_labels = sorted(
        (label for label in labels if np.isfinite(label.y)), key=lambda label: label.y
    )
    targets = np.array(
        [to_axes_fraction.transform((label.x, label.y))[1] for label in sorted_labels]
    )
    line_counts = np.array([label.wrapped_text.count("\n") + 1 for label in sorted_labels])
    heights = resolve_overlaps(targets, line_counts * LINE_INCHES / axes_height)
    for label, height in zip(sorted_labels, heights, strict=True):
        _draw_label(
            axes,
            label,
            xytext=(1.05, height),
            textcoords="axes fraction",
            va="center",
            arrowprops=_get_leader_style(label.colour) | {"relpos": (0, 0.5)},
        )


def resolve_overlaps(targets: Array, sizes: Array) -> Array:
    """Return the centres nearest to the sorted `targets` at which `sizes` do not overlap."""
    from scipy.optimize import isotonic_regression

    if not len(targets):
        return targets
    packed_centres = np.cumsum(sizes) - sizes / 2
    offsets = isotonic_regression(targets - packed_centres).x
    return np.maximum(np.minimum(offsets, 1 - sizes.sum()), 0) + packed_centres


@dataclass(frozen=True)
class _LabelPosition:
    """A label's offset from its point. `right` and `up` are -1, 0 or 1."""

    distance: float
    right: int
    up: int

    @property
    def offset(self) -> tuple[float, float]:
        return self.right * self.distance, self.up * self.distance

    @property
    def alignment(self) -> dict[str, str]:
        return {"ha": HORIZONTAL_ALIGNMENT[self.right], "va": VERTICAL_ALIGNMENT[self.up]}

    def get_leader_style(self, colour: str) -> dict[str, object] | None:
        """Return the style of the line from the label's nearest corner, or None if adjacent."""
        if self.distance == ADJACENT_DISTANCE:
            return None
        return _get_leader_style(colour) | {"relpos": ((1 - self.right) / 2, (1 - self.up) / 2)}


CANDIDATE_POSITIONS = (
    _LabelPosition(ADJACENT_DISTANCE, 1, 0),
    _LabelPosition(ADJACENT_DISTANCE, -1, 0),
    *(
        _LabelPosition(distance, *direction)
        for distance in LEADER_DISTANCES
        for direction in DIRECTIONS
    ),
)
"""Nearest first."""


def label_points(axes: Any, labels: Sequence[Label], line_heights: Sequence[float] = ()) -> None:
    """Draw each of `labels` at the nearest position with the fewest collisions.

    `line_heights` are the y values of horizontal lines that no label should cover.
    Call it last, since it freezes the layout. Points with the most neighbours are labelled first,
    since they have the fewest free positions.
    """
    from matplotlib.path import Path
    from matplotlib.transforms import Bbox

    axes.figure.draw_without_rendering()
    axes.figure.set_layout_engine("none")
    pixels_per_point = axes.figure.dpi / 72
    centres = axes.transData.transform([(label.x, label.y) for label in labels])
    distances = np.linalg.norm(centres[:, None] - centres, axis=-1)
    neighbour_counts = (distances < NEIGHBOUR_RADIUS * pixels_per_point).sum(axis=1)
    marker_boxes = [Bbox([centre, centre]).padded(3 * pixels_per_point) for centre in centres]
    to_pixels = axes.get_yaxis_transform().transform
    line_boxes = [Bbox(to_pixels([(0, y), (1, y)])).padded(pixels_per_point) for y in line_heights]
    label_boxes: list[Bbox] = []
    leaders: list[Path] = []
    for index in np.argsort(-neighbour_counts, kind="stable"):
        label, centre = labels[index], centres[index]
        other_markers = [box for box in marker_boxes if not box.contains(*centre)]
        probe = _draw_label(axes, label, xytext=(0, 0), textcoords="offset points")
        geometry, collisions = {}, {}
        for position in CANDIDATE_POSITIONS:
            probe.set(position=position.offset, **position.alignment)
            box = probe.get_window_extent()
            leader = Path([centre, centre + np.multiply(position.offset, pixels_per_point)])
            geometry[position] = box, leader
            is_outside = any(not axes.bbox.contains(*corner) for corner in box.get_points())
            collisions[position] = (  # the most serious kind first
                box.count_overlaps(marker_boxes + label_boxes + line_boxes) + is_outside,
                _count_crossings([leader], label_boxes) + _count_crossings(leaders, [box]),
                _count_crossings([leader], other_markers),
            )
        probe.remove()
        best = min(CANDIDATE_POSITIONS, key=collisions.__getitem__)
        _draw_label(
            axes,
            label,
            xytext=best.offset,
            textcoords="offset points",
            bbox={"color": "white", "alpha": 0.7, "pad": 0.3, "linewidth": 0},
            arrowprops=best.get_leader_style(label.colour),
            **best.alignment,
        )
        box, leader = geometry[best]
        label_boxes.append(box.padded(pixels_per_point))
        leaders.append(leader)


def _count_crossings(lines: Sequence[Any], boxes: Sequence[Any]) -> int:
    return sum(line.intersects_bbox(box, filled=False) for line in lines for box in boxes)


def _draw_label(axes: Any, label: Label, **options: object) -> Any:
    return axes.annotate(
        label.wrapped_text,
        (label.x, label.y),
        color=label.colour,
        size=LABEL_POINTS,
        annotation_clip=False,
        **options,
    )


def _get_leader_style(colour: str) -> dict[str, object]:
    return {"arrowstyle": "-", "color": colour, "linewidth": 0.4, "shrinkA": 0, "shrinkB": 2}
