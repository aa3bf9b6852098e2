"""A leaderboard of two datasets and several feature sets: its labels, version, chart and costs."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import vsbench
from conftest import find_program
from synthetic_scores import make_scores
from test_emphasis import parse_page_data
from vsbench.core.run_details import RunDetails, Verification
from vsbench.core.run_key import RunContext
from vsbench.core.settings import Settings
from vsbench.reports import costs
from vsbench.reports.leaderboard import Leaderboard
from vsbench.reports.leaderboard_labels import get_feature_name
from vsbench.reports.leaderboard_report import build_leaderboard_report
from vsbench.reports.web import comparison_data
from vsbench.reports.web.page import render_leaderboard_page
from vsbench.results.rankings import build_rankings
from vsbench.store.profiles import Profile, ProfileConditions

DESCRIPTIONS = {"clips": "I3D, RGB only", "text": "Captions (BLIP, then MiniLM)"}
DISCLOSURE = "It was designed on test videos."


def make_described_scores(methods, features, dataset, protocol, date="2026-01-02", **signature):
    def describe(scores):
        if scores.run.is_reference:
            return scores
        details = RunDetails(
            features_description=DESCRIPTIONS[features],
            disclosures=(DISCLOSURE,) if scores.run.method == "tuned" else (),
            date=date,
        )
        version = scores.run.version + features
        run = replace(
            scores.run,
            features=f"{dataset}_{features}.h5",
            version=version,
            context=RunContext(details.feature_set),
        )
        return replace(scores, run=run, details=details)

    return list(map(describe, make_scores(methods, task=(dataset, protocol), **signature)))


@pytest.fixture(scope="module")
def all_scores():
    pair, make = {"tuned": 58, "plain": 50}, make_described_scores
    return [
        *make({"tuned": 62, "plain": 57, "third": 40}, "clips", "tvsum", "canonical"),
        *make({"tuned": 55, "plain": 51}, "text", "tvsum", "canonical"),
        *make({"tuned": 53, "plain": 49}, "clips", "tvsum", "transfer", sources="youtube-1"),
        *make(pair, "text", "tvsum", "transfer", "2026-03-04", sources="summe-1"),
        *make({"tuned": 47, "plain": 46}, "text", "summe", "canonical", sources="summe-2"),
    ]


def build_board(scores):
    return Leaderboard(build_rankings(scores), ["kendall", "f1"])


@pytest.fixture(scope="module")
def board(all_scores):
    return build_board(all_scores)


@pytest.fixture(scope="module")
def report(board):
    return build_leaderboard_report(board, all_tables=False)


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("I3D.", "I3D"),
        ("inception_v3.tv_in1k: 2,048 wide", "inception_v3.tv_in1k"),
        ("x" * 40, "x" * 29 + "…"),
        ("", "tvsum_clips.h5"),
    ],
)
def test_the_feature_name_is_the_first_phrase_of_the_description(all_scores, description, expected):
    context = RunContext(RunDetails(features_description=description).feature_set)
    scores = all_scores[0].replace_key(replace(all_scores[0].run, context=context))
    assert get_feature_name(scores) == expected


@pytest.mark.parametrize("form", ["table", "markdown", "latex", "csv", "json", "html"])
def test_every_format_has_the_version_date_features_and_disclosures(board, report, form):
    text = render_leaderboard_page(board, {}) if form == "html" else vsbench.render(report, form)
    for expected in (board.version, "2026-03-04", "I3D", "Captions", DISCLOSURE):
        assert expected in " ".join(text.split())


def test_the_version_depends_on_the_runs_but_not_on_their_order(all_scores, board):
    assert build_board(all_scores[::-1]).version == board.version
    assert build_board(all_scores[1:]).version != board.version


def test_each_feature_set_has_an_overview_with_a_column_for_each_ranking(report):
    overviews = {
        table.title: (table.header[1:], [[cell.text for cell in row] for row in table.rows[:2]])
        for table in report.tables
        if table.title.startswith("F1 by dataset")
    }
    assert overviews == {
        "F1 by dataset and protocol, features: I3D": (
            ["TVSum canonical", "TVSum transfer (from YouTube)"],
            [["tuned", "62.00*", "53.00*"], ["plain", "57.00*", "49.00"]],
        ),
        "F1 by dataset and protocol, features: Captions": (
            ["SumMe canonical", "TVSum canonical", "TVSum transfer (from SumMe)"],
            [["tuned", "47.00", "55.00*", "58.00*"], ["plain", "46.00", "51.00", "50.00"]],
        ),
    }


def test_the_chart_has_both_datasets_with_features_disclosures_and_version(board, report):
    report.figures[0].draw(Path("chart"))
    text = subprocess.check_output([find_program("pdftotext"), "chart.pdf", "-"], text=True)
    for expected in ("TVSum, canonical", "SumMe, canonical", "tuned (I3D) †", "plain (Captions)"):
        assert expected in text
    assert f"† tuned: {DISCLOSURE}" in text
    assert board.version in text


@pytest.mark.parametrize(
    ("statuses", "expected_notes", "expected_counts"),
    [
        (["verified", "scores only"], ["", "scores only"], "1 verified, 1 scores only"),
        (["verified", "not recomputed"], ["", "not recomputed"], "1 verified, 1 not recomputed"),
        (["not recomputed"] * 2, ["", ""], "2 not recomputed"),
    ],
)
def test_rows_with_unchecked_scores_are_marked(statuses, expected_notes, expected_counts):
    scores = make_scores({"first": 60, "second": 55})
    for index, status in enumerate(statuses):
        scores[index] = replace(scores[index], verification=Verification(status))
    board = build_board(scores)
    rows = parse_page_data(render_leaderboard_page(board, {}))["rankings"][0]["rows"]
    assert [row["notes"] for row in rows[:2]] == expected_notes
    table = build_leaderboard_report(board, all_tables=False).tables[0]
    assert f"Rows: {expected_counts}." in table.notes[1]
    assert not expected_notes[1] or table.rows[1][-1].text == expected_notes[1]


def test_the_page_tests_a_bounded_number_of_methods_against_all_floors(board, monkeypatch):
    monkeypatch.setattr(comparison_data, "MAX_COMPARED_METHODS", 1)
    ranking = parse_page_data(render_leaderboard_page(board, {}))["rankings"][0]
    indices = {index for result in ranking["metrics"][0]["comparisons"] for index in result[:2]}
    assert {ranking["rows"][index]["label"] for index in indices} == {
        "tuned (I3D)",
        *("random", "constant", "position", "no-features"),
    }


def test_cached_comparisons_depend_on_the_scores():
    for f1, expected in ((60, "10.00"), (70, "20.00")):
        rows = make_scores({"first": f1, "second": 50}, floors={})
        [result] = comparison_data.compare_rows(rows, ["f1"])["f1"]
        assert result[:3] == [0, 1, expected]


def test_latencies_of_two_devices_never_share_a_column():
    runs = [
        scores.run for scores in make_scores(dict.fromkeys("abc", 60), floors={}, features="8d-x")
    ]
    profiles = [
        Profile(
            ProfileConditions(method, Settings(), "real", 8, 300, device, "fp32"),
            torch="2",
            fvcore_missed="",
            values={"params": 9, "latency_ms": latency},
        )
        for method, device, latency in (
            ("a", "CPU", 5),
            ("b", "CPU", 6),
            ("a", "GPU", 1),
            ("c", "TPU", 2),
        )
    ]
    assert [costs.match_costs(runs, profiles).values[run] for run in runs] == [
        {"params": 9, "latency_ms": 5},
        {"params": 9, "latency_ms": 6},
        {"params": 9},
    ]
    assert costs.describe_costs(runs[0], profiles) == [
        "9 parameters, 5.00 ms (300 steps on CPU, fp32)",
        "9 parameters, 1.00 ms (300 steps on GPU, fp32)",
    ]
