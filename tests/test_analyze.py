import csv
import io
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import vsbench
from conftest import find_program
from synthetic_scores import make_run_scores, make_scores
from vsbench.core.scores import VideoTest
from vsbench.datasets.demo import make_synthetic_example
from vsbench.datasets.hdf5_dataset import write_video
from vsbench.options.report_commands import AnalyzeOptions
from vsbench.reports.breakdown_loader import load_breakdowns
from vsbench.reports.breakdown_report import build_breakdown_report
from vsbench.reports.figures.breakdown_figures import build_group_figure
from vsbench.results.collection import ResultCollection
from vsbench.results.video_groups import group_by_length
from vsbench.results.video_metadata import VideoMetadata
from vsbench.statistics.differences import compute_differences, split_scores

SPECIAL_TITLES = ["=1+1", r"50% of $\bad{ & #_^", "two\nlines", "日本語 " + "long " * 40]


def build_report(*runs, **options):
    """Return the report of `vsbench.analyze` without drawing its figures."""
    return build_breakdown_report(load_breakdowns(runs, AnalyzeOptions.from_keywords(options)))


def pivot_records(report, by, index="group"):
    rows = report.data.query("by == @by")
    return rows.pivot(index=index, columns="metric", values="value")


@pytest.fixture
def set_scores(monkeypatch):
    """Return a function that replaces the scores which commands read from results/."""
    Path("results").mkdir()
    return lambda scores: monkeypatch.setattr(ResultCollection, "collect_scores", lambda *_: scores)


@pytest.fixture(scope="module")
def tvsum_results(real, tmp_path_factory):
    """Return a directory with score files but no store, as in a clone, and τ by video and run."""
    out, rng = tmp_path_factory.mktemp("tvsum"), np.random.default_rng(0)
    for name, noise in {"good": 0.5, "noisy": 0.9}.items():
        predictions = {
            key: example.gtscore + noise * rng.random(example.video.n_steps)
            for key, example in real["tvsum"].items()
        }
        vsbench.score(predictions, real["tvsum"], save=name, out=out)
    scores = pd.concat(map(pd.read_csv, out.glob("results/*.csv"))).query("metric == 'kendall'")
    taus = scores.pivot_table(index="video", columns="method", values="value")
    shutil.rmtree(out / "results/runs")
    return out, taus


@pytest.fixture(scope="module")
def custom_results(private_cache, tmp_path_factory):
    """Return a directory with a `ridge` run on a user's dataset, whose titles are special."""
    out, rng = tmp_path_factory.mktemp("custom"), np.random.default_rng(0)
    with h5py.File(out / "mine.h5", "w") as file:
        for index in range(9):
            write_video(file, make_synthetic_example("mine", f"clip_{index}", rng, 8))
        for index, title in enumerate(SPECIAL_TITLES):
            file[f"clip_{index}/title"] = title
    vsbench.run("ridge", datasets={"mine": out / "mine.h5"}, targets="mine", folds=3, out=out)
    return out


def test_categories_match_scipy_and_statsmodels(tvsum_results):
    out, taus = tvsum_results
    report = build_report("good", baseline="noisy", out=out)
    rows = pivot_records(report, "category")
    codes = ["VT", "VU", "GA", "MS", "PK", "PR", "FM", "BK", "BT", "DS"]  # five videos each
    tests = []
    for index, code in enumerate(codes):
        keys = [f"video_{5 * index + offset}" for offset in range(1, 6)]
        first, second = taus["good"][keys], taus["noisy"][keys]
        test = stats.ttest_rel(first, second)
        tests.append(test)
        expected = [first.mean(), second.mean(), *test.confidence_interval(), test.pvalue]
        row = rows[rows.index.str.endswith(f"({code})")].iloc[0]
        assert [*row[["score", "versus_score", "ci_low", "ci_high", "p"]]] == pytest.approx(
            expected
        )
        assert (row["n"], row["wins"]) == (5, (first > second).sum())
    expected_holm = multipletests([test.pvalue for test in tests], method="holm")[1]
    assert sorted(rows["p_holm"]) == pytest.approx(sorted(expected_holm))
    text = " ".join(vsbench.render(report).split())
    assert "A group of 5 videos supports little" in text
    assert "Song et al." in text


def test_videos_have_titles_and_the_default_baseline_is_the_highest_floor(tvsum_results):
    out, taus = tvsum_results
    report = build_report("noisy", by="video", out=out)
    floor = max(("random", "constant", "position", "no-features"), key=lambda n: taus[n].mean())
    assert set(report.data["versus"]) == {floor}
    rows, expected = pivot_records(report, "video"), taus["noisy"] - taus[floor]
    assert rows["difference"].to_dict() == pytest.approx(expected.to_dict())
    assert "p" not in rows
    labels = [row[0].text for table in report.tables for row in table.rows]
    assert [label.partition(":")[0] for label in labels] == [
        *expected.sort_values(ascending=False).index,
        "All videos",
    ]
    assert "video_24: Parkour Camp Leipzig" in labels


def test_lengths_are_tertiles_of_the_original_durations(tvsum_results, data):
    out, taus = tvsum_results
    with h5py.File(data / "ydata-tvsum50.mat") as file:
        seconds = [file[cell][0, 0] for cell in file["tvsum50/length"][:, 0]]
    keys = [f"video_{index + 1}" for index in np.argsort(seconds)]
    expected = [taus["good"][part].mean() for part in (keys[:17], keys[17:33], keys[33:])]
    records = build_report("good", by="length", out=out).data
    assert records.query("by == 'length' and metric == 'score'")["value"].tolist() == pytest.approx(
        expected
    )


def test_equal_lengths_share_a_group():
    videos = {key: VideoMetadata(frames=n) for key, n in zip("abcd", (30, 30, 30, 90), strict=True)}
    assert group_by_length(videos) == {"30 to 30 frames": [*"abc"], "90 to 90 frames": ["d"]}


def test_the_pairwise_matrix_is_corrected_over_all_pairs(set_scores):
    scores = make_scores({"low": 55, "high": 58, "middle": 55.8})
    set_scores(scores)
    report = build_report("low", "high", "middle", metrics="f1")
    low, high, middle = (run_scores.values["f1"] for run_scores in scores[:3])
    p_values = [
        stats.ttest_rel(*pair).pvalue for pair in ((high, low), (high, middle), (middle, low))
    ]
    expected_holm = multipletests(p_values, method="holm")[1]
    assert pivot_records(report, "pair", ["method", "versus"])["p_holm"].tolist() == pytest.approx(
        expected_holm
    )
    mark = "*" if expected_holm[2] < 0.05 else ""
    assert [[cell.text + cell.mark for cell in row] for row in report.tables[-1].rows] == [
        ["(1) high", "58.00", "–", "+2.20*", "+3.00*"],
        ["(2) middle", "55.80", "-2.20*", "–", f"+0.80{mark}"],
        ["(3) low", "55.00", "-3.00*", f"-0.80{mark}", "–"],
    ]


def test_a_groups_test_covers_the_variation_between_seeds():
    baseline = make_run_scores("baseline", 50)
    gains = np.tile([1.0, 1.1], 10)
    seed_effects = {0: -4, 1: 0, 2: 4}
    values = np.concatenate([baseline.values["f1"] + gains + e for e in seed_effects.values()])
    tests = [VideoTest(seed, 1, test.video) for seed in seed_effects for test in baseline.tests]
    run = replace(baseline, tests=tests, values={"f1": values}, constant=np.zeros(60, bool))
    groups = {"five": [f"video_{number}" for number in range(1, 6)], "one": ["video_6"]}
    first, second = split_scores(run, groups), split_scores(baseline, groups)
    differences = compute_differences({name: (first[name], second[name]) for name in groups}, "f1")
    expected_p = stats.ttest_1samp(gains[:5].mean() + np.array([-4, 0, 4]), 0).pvalue
    assert differences["five"].win_count == 5
    assert differences["five"].p_holm == pytest.approx(expected_p, rel=0.01)
    assert np.isnan(differences["one"].p_holm)


def test_a_custom_dataset_has_lengths_but_no_categories(custom_results, get_cli_error):
    message = get_cli_error("analyze", "ridge", "--by", "category", "--out", custom_results)
    assert "mine by category: only TVSum's standard videos have categories" in message
    assert pivot_records(build_report("ridge", out=custom_results), "length")["n"].sum() == 9

    score_files = list(custom_results.glob("results/*.csv"))
    with pytest.raises(vsbench.InputError, match="lengths are read from the store"):
        build_report("ridge", by="length", sources=score_files)
    assert len(pivot_records(build_report("ridge", sources=score_files), "video")) == 9


def test_a_nonstandard_tvsum_gets_no_standard_metadata(set_scores):
    set_scores(make_scores({"mine": 55}, copy="videos"))
    assert set(build_report("mine").data["title"]) == {""}
    with pytest.raises(vsbench.InputError, match=r"TVSum \(not the standard videos\) by category"):
        build_report("mine", by="category")


def test_titles_and_names_stay_text_in_every_format(custom_results, cli):
    arguments = ["--by", "video", "--name", r"$\bad{ 100%", "--source", custom_results]
    printed = cli("analyze", "ridge", *arguments, "--format", "csv").out
    titles = {row["title"] for row in csv.DictReader(io.StringIO(printed))}
    assert {"'=1+1", *SPECIAL_TITLES[1:]} <= titles
    assert Path("reports/analysis-video-mine-canonical-kendall.png").stat().st_size
    assert r"50% of \$\\bad{ \& #\_^" in Path("reports/analysis-video.md").read_text()
    Path("paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{reports/analysis-video}\end{document}"
    )
    command = [find_program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    assert "Overfull" not in subprocess.check_output(command, text=True, errors="replace")


def draw_heat_map(means, set_scores, monkeypatch):
    """Return the axes of the heat map of `means`, and the rows of its table."""
    set_scores(make_scores(means, copy="standard"))
    [breakdown] = load_breakdowns([*means], AnalyzeOptions.from_keywords({"metrics": "f1"}))
    figures = []
    monkeypatch.setattr(
        "matplotlib.figure.Figure.savefig",
        lambda self, path, **_: figures.append(self) or path.touch(),
    )
    build_group_figure(breakdown).draw(Path("figure"))
    return figures[0].axes[0], build_breakdown_report([breakdown]).tables[0].rows[:-1]


def test_a_large_heat_map_has_the_tables_marks_but_no_numbers(set_scores, monkeypatch):
    monkeypatch.setattr("vsbench.reports.figures.breakdown_figures.MAX_ANNOTATED_CELLS", 10)
    axes, rows = draw_heat_map({"a": 80, "b": 70, "c": 51, "d": 50}, set_scores, monkeypatch)
    marked = {(x, y) for x, row in enumerate(rows) for y, cell in enumerate(row[3:]) if cell.mark}
    assert 0 < len(marked) < 4 * len(rows)
    assert set(map(tuple, axes.collections[-1].get_offsets() - 0.5)) == marked
    assert not axes.texts


def test_a_heat_map_shows_the_tables_values_and_marks(set_scores, monkeypatch):
    means = {"a": 60, "b": 58, "c": 56, "d": 52}
    axes, rows = draw_heat_map(means, set_scores, monkeypatch)
    assert [label.get_text() for label in axes.get_yticklabels()] == [*means]
    assert [label.get_text() for label in axes.get_xticklabels()] == [
        f"{row[0].text}, n=5" for row in rows
    ]
    assert [text.get_text().replace("−", "-") for text in axes.texts] == [
        row[column].text + row[column].mark for column in range(3, 7) for row in rows
    ]


def test_each_dataset_is_analyzed_on_its_first_protocol(set_scores):
    tasks = [("summe", "transfer"), ("tvsum", "canonical"), ("tvsum", "transfer")]
    set_scores([s for task in tasks for s in make_scores({"a": 55}, task=task, copy="standard")])

    def list_tasks(**options):
        rows = build_report("a", **options).data.query("by != 'all'")
        return rows[["dataset", "protocol", "by"]].drop_duplicates().to_numpy().tolist()

    assert list_tasks() == [["summe", "transfer", "length"], ["tvsum", "canonical", "category"]]
    assert list_tasks(protocols="transfer", by="category") == [["tvsum", "transfer", "category"]]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "Name at least one run"),
        (["vasnt"], "Did you mean 'vasnet'"),
        (["vasnet", "--baseline", "vasnet"], "are the same run"),
        (["vasnet", "--baseline", "human"], "TVSum canonical has no human"),
        (["vasnet", "ridge"], "SumMe canonical has no vasnet; TVSum canonical has no ridge"),
        (["vasnet", "--by", "lenght"], "Did you mean 'length'"),
        (["vasnet", "--metric", "map15"], "there is no map15 for vasnet"),
        (["vasnet", "--name", "a", "--name", "b"], "one --name for each run"),
        (["ridge"], "lack the kendall of the floors random"),
    ],
)
def test_bad_input_gets_one_message(set_scores, get_cli_error, arguments, expected_message):
    without_floors = make_scores({"ridge": 55}, {}, task=("summe", "canonical"))
    set_scores([*make_scores({"vasnet": 55}), *without_floors])
    assert expected_message in get_cli_error("analyze", *arguments)
