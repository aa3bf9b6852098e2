"""Timelines show the annotators' choice by frame, wherever the steps are."""

from unittest.mock import Mock

import numpy as np
import pytest

from vsbench.core.video import Example, Video
from vsbench.reports.figures.timeline_figures import _draw_timeline
from vsbench.reports.video_summary import _select_top_frames
from vsbench.reports.web.timeline_data import encode_timeline
from vsbench.scoring.video_timelines import build_timeline


@pytest.fixture
def timeline():
    """Both annotators select frames 10 to 19, between two steps. One also selects 100 to 129."""
    summaries = np.zeros((2, 240), bool)
    summaries[:, 10:20] = summaries[0, 100:130] = True
    video = Video("mine", "video_1", 240, np.arange(0, 240, 60), np.array([[0, 239]]), None)
    example = Example(video, gtscore=np.zeros(4), user_summary=summaries)
    return build_timeline(example, np.arange(4), summaries[0])


def test_the_figure_draws_the_exact_bounds_of_each_selected_shot(timeline):
    axes = Mock(**{"figure.get_figwidth.return_value": 5})
    _draw_timeline(axes, timeline, "video_1", show_labels=False)
    values, edges = axes.stairs.call_args_list[0].args
    assert values.tolist() == [0, 1, 0, 0.5, 0]
    assert edges.tolist() == [0, 10, 20, 100, 130, 240]


def test_the_page_encodes_the_fraction_of_annotators_at_each_frame(timeline):
    zero, half, one = (chr(ord("A") + level) for level in (0, 25, 50))
    expected = zero * 10 + one * 10 + zero * 80 + half * 30 + zero * 110
    assert encode_timeline(timeline)["video"]["annotators"] == expected


def test_the_storyboard_includes_a_shot_between_two_steps(timeline):
    assert _select_top_frames(timeline.picks, timeline.annotators) == [15, 120]
