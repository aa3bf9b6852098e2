"""On random leaderboards, no format emphasizes a run that does not beat all four floors.

The expected runs are computed with scipy and statsmodels, and the formats are parsed as text.
"""

import json
import re
from itertools import chain
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from statsmodels.stats.multitest import multipletests

import vsbench
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import RunScores, VideoTest, to_frame
from vsbench.core.signature import Signature
from vsbench.reports.leaderboard import Leaderboard
from vsbench.reports.leaderboard_report import build_leaderboard_report
from vsbench.reports.web.page import render_leaderboard_page
from vsbench.results.rankings import build_rankings

FLOORS = ("random", "constant", "position", "no-features")
METRICS = ("f1", "kendall")
SIGNATURE = Signature(selection="validation", budget=0.15, convention="dsnet")


def make_run_scores(name, origin, protocol, tests, values):
    """Return a run with two identical seeds, for which the default test is the paired t-test."""
    key = RunKey(name, origin, "tvsum", protocol, SIGNATURE)
    tests = [test._replace(seed=seed) for seed in range(2) for test in tests]
    values = {metric: np.tile(column, 2) for metric, column in values.items()}
    return RunScores(key, tests, values, np.zeros(len(tests), bool))


def generate_runs(random, protocol):
    """Return runs below, at and above the floors. Folds overlap, and a floor may be missing."""
    video_count = random.choice([2, 6, 25])
    folds = [
        random.permutation(video_count)[: random.integers(2, video_count + 1)] for _ in range(3)
    ]
    tests = [
        VideoTest(0, index, f"video_{video}") for index, fold in enumerate(folds) for video in fold
    ]
    difficulty = random.normal(size=video_count)[np.concatenate(folds)]

    def generate_run(name, origin, levels):
        values = {
            metric: difficulty + random.choice(levels) + 0.3 * random.normal(size=len(tests))
            for metric in METRICS
        }
        return make_run_scores(name, origin, protocol, tests, values)

    origins = [Origin.MEASURED, Origin.MEASURED, Origin.OWN_LOOP, Origin.SUPPLIED]
    methods = [
        generate_run(f"{protocol}{index}x", origins[random.integers(4)], [-1, 0, 0.4, 0.7, 2, 2])
        for index in range(random.integers(1, 6))
    ]
    floors = [
        generate_run(name, Origin.REFERENCE, [0, 0.3]) for name in FLOORS if random.random() > 0.05
    ]
    return [*methods, *floors, generate_run("oracle", Origin.REFERENCE, [3])]


def find_runs_above_floors(scores, metric):
    rows = to_frame(scores).query("metric == @metric")
    by_video = rows.pivot_table("value", "video", "method")
    means = rows.pivot_table("value", "fold", "method").mean()
    if not set(FLOORS) <= set(means.index):
        return set()
    methods = by_video.drop(columns=[*FLOORS, "oracle"])
    passed = pd.Series(True, methods.columns)
    for floor in FLOORS:
        test = ttest_rel(methods, by_video[[floor]])
        with patch("gc.collect"):  # statsmodels spends nearly all its time there
            passed &= multipletests(test.pvalue, 0.05, "holm")[0] & (test.statistic > 0)
        passed &= means[methods.columns] > means[floor]
    return set(passed.index[passed])


def find_names(text):
    return set(
        re.findall(r"(?:canonical|transfer)\dx|random|constant|position|no-features|oracle", text)
    )


def find_marked_names(text, mark):
    """Return the names on the lines of `text` that match the pattern `mark`."""
    return find_names(" ".join(line for line in text.splitlines() if re.search(mark, line)))


def parse_page_data(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html)[1])


@pytest.fixture(scope="module")
def cases():
    generated = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        scores = {name: generate_runs(random, name) for name in ("canonical", "transfer")}
        rankings = build_rankings(list(chain(*scores.values())))
        winners = {
            (protocol, metric): find_runs_above_floors(runs, metric)
            for protocol, runs in scores.items()
            for metric in METRICS
        }
        generated.append((rankings, winners))
    sizes = [len(names) for _, winners in generated for names in winners.values()]
    assert min(sizes.count(0), len(sizes) - sizes.count(0)) > 40
    return generated


@pytest.mark.parametrize(
    ("form", "star", "bold"),
    [
        ("table", r"\d\*", None),
        ("markdown", r"\d\\\*", r"\*\*-?\d"),
        ("latex", r"\d\{\*\}", r"\\(textbf|underline)\{-?\d"),
    ],
)
def test_only_runs_that_beat_the_floors_are_marked_or_named(cases, form, star, bold):
    any_bold = False
    for number, (rankings, winners) in enumerate(cases):
        metric = METRICS[number % 2]
        expected = winners["canonical", metric] | winners["transfer", metric]
        report = build_leaderboard_report(Leaderboard(rankings, [metric]), number % 4 < 2)
        text = vsbench.render(report, form)
        assert find_marked_names(text, star) == expected
        bold_names = find_marked_names(text, bold) if bold else set()
        assert bold_names <= expected
        any_bold |= bool(bold_names)
        for table in report.tables:
            if "beat" in table.notes[0]:
                assert find_names(table.notes[0]) == winners[table.tags["protocol"], metric]
    assert any_bold == bool(bold)


def test_every_table_with_bold_cells_states_what_bold_means(cases):
    tables = [
        table
        for rankings, _ in cases
        for table in build_leaderboard_report(Leaderboard(rankings, METRICS), True).tables
        if any(cell.bold for row in table.rows for cell in row)
    ]
    assert any("by dataset and protocol" in table.title for table in tables)
    assert {" ".join(table.notes).count("Bold: ") for table in tables} == {1}


def test_the_page_marks_only_runs_that_beat_the_floors(cases):
    for rankings, winners in cases:
        page = render_leaderboard_page(Leaderboard(rankings, METRICS), {})
        for ranking in parse_page_data(page)["rankings"]:
            for metric in ranking["metrics"]:
                expected = winners[ranking["protocol"], metric["name"]]
                scores = {row["name"]: row["scores"][metric["name"]] for row in ranking["rows"]}
                assert {name for name, score in scores.items() if score["beats"]} == expected
                assert {name for name, score in scores.items() if score["top"]} <= expected
                assert find_names(metric["headline"]) <= expected


def test_a_chart_of_the_best_runs_keeps_their_standings_among_all(cases):
    """Holm's correction over only the charted runs would be too lenient."""
    for rankings, winners in cases:
        for ranking in rankings:
            best = ranking.select_best(1, "f1")
            [method] = best.methods
            beats_floors = best.get_standings("f1")[method.run].beats_floors
            assert beats_floors == (method.run.method in winners[ranking.protocol, "f1"])


def test_rank_1_is_above_every_floor_in_the_records(cases):
    first_rank_count = 0
    for rankings, _ in cases:
        report = build_leaderboard_report(Leaderboard(rankings, METRICS), all_tables=False)
        rows = report.data.query("origin != 'published'")
        for _, group in rows.groupby(["protocol", "metric"]):
            first = group.loc[group["rank"] == 1, "value"]
            assert (first > group.loc[group["method"].isin(FLOORS), "value"].max()).all()
            first_rank_count += len(first)
    assert 40 < first_rank_count < 4 * len(cases)


def test_a_mean_below_a_floor_does_not_beat_it_even_if_significant():
    """One fold has a single video, whose weight is 1/2 in the mean and 1/40 in the test."""
    tests = [VideoTest(0, int(index > 0), f"video_{index}") for index in range(40)]
    values = np.array([-2.0, *[1.0] * 39])
    scores = [
        make_run_scores("mine", Origin.MEASURED, "canonical", tests, {"f1": values}),
        *(
            make_run_scores(name, Origin.REFERENCE, "canonical", tests, {"f1": 0 * values})
            for name in FLOORS
        ),
    ]
    assert ttest_rel(values, 0 * values, alternative="greater").pvalue < 1e-6
    [standing] = build_rankings(scores)[0].get_standings("f1").values()
    assert (standing.rank, standing.beats_floors, standing.top) == (None, False, False)
