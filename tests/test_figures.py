"""Every kind of figure: its markers are labelled directly, and no two labels overlap."""

import subprocess
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import vsbench
from conftest import find_program, get_values
from synthetic_scores import FLOORS, make_ranking, make_scores
from vsbench.reports.figures import plots
from vsbench.reports.figures.direct_labels import resolve_overlaps
from vsbench.reports.figures.ranking_figures import build_cost_figures, build_ranking_figure
from vsbench.results.rankings import build_rankings


@pytest.fixture
def saved_figures(monkeypatch):
    """The figures that are saved as PNG, each checked for overlapping labels."""
    figures, save = [], Figure.savefig

    def savefig(figure, path, **options):
        save(figure, path, **options)
        if path.suffix == ".png":
            figure.draw_without_rendering()
            texts = [text for axes in figure.axes for text in axes.texts]
            for a, b in combinations(texts, 2):
                boxes = [Text.get_window_extent(text).padded(-1) for text in (a, b)]
                assert not boxes[0].overlaps(boxes[1]), (a, b)
            assert not figure.legends
            figures.append(figure)

    monkeypatch.setattr(Figure, "savefig", savefig)
    return figures


def get_labels(axes):
    return [text.get_text() for text in axes.texts]


def make_converging_lines(line_count, half_width=1.0):
    """Return lines that all end at the same height, so that their labels would overlap."""
    points = [
        plots.Point(f"m{index}", x, 50 + index * (3 - x), "F1", half_width)
        for index in range(line_count)
        for x in (1, 2, 3)
    ]
    return points + [plots.Point("random", x, 50, "F1", is_reference=True) for x in (1, 3)]


def test_up_to_six_lines_share_axes_and_are_labelled_at_their_ends(saved_figures):
    plots.plot_curves(Path("f"), "Title", make_converging_lines(5), "Budget")
    [axes] = saved_figures[0].axes
    assert sorted(get_labels(axes)) == ["m0", "m1", "m2", "m3", "m4", "random"]
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (49, 51)


def test_more_lines_get_small_multiples_with_the_references_behind_each(saved_figures):
    plots.plot_curves(Path("f"), "Title", make_converging_lines(7), "Budget")
    subplots = [axes for axes in saved_figures[0].axes if axes.axison]
    assert [axes.get_title("left") for axes in subplots] == [f"m{index}" for index in range(7)]
    assert {(len(axes.lines), len(axes.collections)) for axes in subplots} == {(2, 1)}
    assert len({axes.get_ylim() for axes in subplots}) == 1
    assert [name for axes in subplots for name in get_labels(axes)] == ["random"]


def test_repeated_points_give_their_mean_and_deviation(saved_figures):
    points = [plots.Point("loss", x, y, "Loss") for x in (1, 2) for y in (1, 2, 3)]
    plots.plot_curves(Path("f"), "Title", points, "Epoch", markers=False)
    [axes] = saved_figures[0].axes
    assert axes.lines[0].get_ydata().tolist() == [2, 2]
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {1, 3}


def test_labels_move_no_further_than_they_must():
    centres = resolve_overlaps(np.array([0.0, 0.5, 0.5, 0.8]), np.full(4, 0.1))
    assert centres == pytest.approx([0.05, 0.45, 0.55, 0.8])


def test_the_ranking_chart_fills_only_what_beats_the_floors(saved_figures):
    ranking = make_ranking({"weak": 50.0, r"$\x$ & co": 60.0, "worse": 40.0})
    build_ranking_figure(ranking, "f1").draw(Path("f"))
    [axes] = saved_figures[0].axes
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert names[:4] == [r"$\x$ & co", "weak", "worse", "position (floor)"]
    filled = [bar.lines[0].get_markerfacecolor() != "white" for bar in axes.containers]
    assert filled == [True] + [False] * 6
    assert all(bar.has_xerr for bar in axes.containers)
    text = subprocess.check_output([find_program("pdftotext"), "f.pdf", "-"], text=True)
    assert r"$\x$ & co" in text


def test_the_cost_figure_labels_crowded_points_and_all_three_floors(saved_figures):
    ranking = make_ranking({f"method-{index}": 60 + index % 3 for index in range(9)})
    costs = {entry.run: {"latency_ms": 10 + index} for index, entry in enumerate(ranking.methods)}
    [figure] = build_cost_figures(ranking, "f1", costs, "Title")
    figure.draw(Path("f"))
    [axes] = saved_figures[0].axes
    assert sorted(get_labels(axes)) == sorted(ranking.titles.values())
    assert axes.containers[0].has_yerr


@pytest.mark.parametrize("seed", range(3))
def test_no_leader_line_crosses_another_label(seed, saved_figures):
    random = np.random.default_rng(seed)
    points = [plots.Point("cheap", 0.02, 0.0), plots.Point("costly", 150, 0.25)]
    points += [
        plots.Point(f"method-{index}", random.uniform(5, 15), random.uniform(0.16, 0.22))
        for index in range(9)
    ]
    plots.plot_scatter(Path("f"), "Title", points, "x", "y")
    texts = saved_figures[0].axes[0].texts
    texts_with_leader = [text for text in texts if text.arrow_patch]
    assert texts_with_leader
    for text in texts_with_leader:
        for other in set(texts) - {text}:
            box = Text.get_window_extent(other).padded(-1)
            assert not text.arrow_patch.get_path().intersects_bbox(box, filled=False), (text, other)


def test_no_reference_line_crosses_a_label(saved_figures):
    heights = [0.0, 0.109]
    points = [plots.Point(f"floor-{y}", 0, y, is_reference=True) for y in heights]
    points += [plots.Point("on", 7, 0), plots.Point("below", 9, 0.106), plots.Point("top", 1, 0.2)]
    plots.plot_scatter(Path("f"), "Title", points, "x", "y")
    [axes] = saved_figures[0].axes
    for text in axes.texts[len(heights) :]:
        box = Text.get_window_extent(text).transformed(axes.transData.inverted())
        assert not any(box.containsy(y) for y in heights), text


def test_the_cost_figure_has_each_network_once(saved_figures):
    scores = make_scores({"both": 60})
    for entry in make_scores({"both": 70, "only-pretrained": 65}, floors={}):
        scores.append(replace(entry, run=replace(entry.run, pretrain="highlights")))
    [ranking] = build_rankings(scores)
    costs = {entry.run: {"latency_ms": 10} for entry in ranking.methods}
    [figure] = build_cost_figures(ranking, "f1", costs, "Title")
    figure.draw(Path("f"))
    heights = {text.get_text(): text.xy[1] for text in saved_figures[0].axes[0].texts}
    assert heights == pytest.approx({"both": 60, "only-pretrained": 65, **FLOORS})
    assert "shown without it" in figure.caption


def test_the_timeline_shows_each_methods_summary_on_a_time_axis(cli, real, saved_figures):
    video = real["summe"]["video_12"].video  # Jumps: 950 frames at 25 a second
    rising = np.linspace(0.1, 1, video.n_steps)
    predictions = {"early": rising[::-1], r"$\late$": rising}
    for name, scores in predictions.items():
        vsbench.score({video.key: scores}, real["summe"], save=name)
    methods = [word for name in predictions for word in ("--method", name)]
    table = cli("timeline", "jumps", *methods, "--format", "csv").table
    assert {path.name for path in Path("reports").iterdir()} == {
        f"timeline-summe-canonical-video_12.{suffix}" for suffix in ("pdf", "png")
    }
    _, annotators, *panels = saved_figures[0].axes
    assert len(annotators.collections) == len(real["summe"][video.key].user_summary)
    for panel, (name, scores) in zip(panels, predictions.items(), strict=True):
        shaded = np.zeros(video.n_frames, bool)
        for bar in panel.collections[0].get_paths():
            shaded[int(bar.vertices[:, 0].min()) : int(bar.vertices[:, 0].max())] = True
        assert (shaded == vsbench.keyshots(video, scores)).all()
        f1 = vsbench.score({video.key: scores}, real["summe"], metrics="f1")["value"].item()
        assert panel.get_title("left").startswith(f"{name}: F1 {f1:.2f}")
        assert get_values(table, "method", "metric")[name, "f1"] == pytest.approx(f1)
    ticks = {label.get_text(): label.get_position()[0] for label in panels[-1].get_xticklabels()}
    assert ticks["0:30"] == pytest.approx(750, abs=1)


def test_the_timeline_has_the_videos_own_floors_and_fits_a_column(
    cli, get_cli_error, saved_figures
):
    vsbench.run("ridge", demo=True, targets="tvsum", folds=2)
    table = cli("timeline", "video_3", "--width", "column", "--format", "csv").table
    floors = vsbench.references(demo=True, targets="tvsum", folds=2)
    expected = get_values(floors.query("video == 'video_3'"), "method", "metric")
    for floor in ("random", "constant", "position"):
        f1 = expected[floor, "f1"]
        assert get_values(table, "method", "metric")[floor, "f1"] == pytest.approx(f1)
        assert f"{floor}: F1 {f1:.2f}" in " ".join(saved_figures[0].get_supxlabel().split())
    assert saved_figures[0].get_figwidth() < 3.5
    assert "Choose from: page, column" in get_cli_error("timeline", "video_3", "--width", "3in")


def test_the_timeline_asks_when_the_video_or_the_run_is_unclear(get_cli_error, saved_figures):
    vsbench.run("ridge", demo=True, folds=2)
    assert "Choose one with --target" in get_cli_error("timeline", "video_1")
    assert "Did you mean 'video_1'" in get_cli_error("timeline", "video1")
    assert "Did you mean 'ridge'" in get_cli_error("timeline", "video_1", "--method", "rige")
    assert "no run has the seed 3" in get_cli_error("timeline", "video_1", "--seed", 3).lower()
    vsbench.timeline("summe/video_1")
    assert saved_figures[0].get_suptitle().startswith("SYNTHETIC DATA")
    assert saved_figures[0].axes[-1].get_xlabel() == "Frame"
