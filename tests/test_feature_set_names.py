"""Names of runs that differ in features, ranking or source: store, bundle or score file."""

import logging
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

import vsbench
from conftest import ROOT
from generated import edit_array, write_standard_file
from project import TASK
from test_emphasis import parse_page_data
from vsbench.reports.leaderboard import Leaderboard, format_ranking_title
from vsbench.reports.leaderboard_labels import format_row_label
from vsbench.results.collection import ResultCollection
from vsbench.results.rankings import build_rankings, exclude_variants
from vsbench.results.run_comparison import compare_runs
from vsbench.results.run_matrix import build_run_matrix
from vsbench.scoring.reference_rows import FLOOR_ROWS
from vsbench.scoring.score_runs import ScoringConfig

pytestmark = pytest.mark.usefixtures("no_charts")
FIRST, SECOND = "ridge [features=First]", "ridge [features=Second set]"


def run_on_features(file, width, **options):
    """Run ridge on the labels of `clips.h5` with their first `width` features. Return its τ."""
    shutil.copy("clips.h5", file)
    for number in range(1, 7):
        edit_array(file, f"video_{number}", "features", lambda features: features[:, :width])
    scores = vsbench.run("ridge", **TASK | {"datasets": f"clips={file}"}, **options)
    means = vsbench.means(scores).query("method == 'ridge' and metric == 'kendall'")
    return means["value"].item()


@pytest.fixture(scope="module")
def submitted(tmp_path_factory, private_cache):
    """A directory with bundles of two configs on two feature sets, and τ by title."""
    directory, taus = tmp_path_factory.mktemp("submitted"), {}
    with chdir(directory):
        write_standard_file("clips.h5", videos=6, steps=20, width=6)
        for title, file, width in ((FIRST, "a.h5", 2), (SECOND, "b.h5", 4)):
            taus[title] = run_on_features(file, width)
            run_on_features(file, width, overrides={"penalty": 1})
        vsbench.submit(all_runs=True, features=["a.h5=First, narrow", "b.h5=Second set, wide"])
    return directory, taus


@pytest.fixture
def taus(submitted):
    """Creates a clone, which has the bundles and the labels but no store."""
    directory, taus = submitted
    shutil.copy(directory / "clips.h5", ".")
    shutil.copytree(directory / "results/bundles", "results/bundles")
    return taus


def get_table_taus(*methods):
    table = vsbench.table(methods=methods, metrics="kendall").tables[0]
    column = table.header.index("τ")
    return {row[0].text: row[column].value for row in table.row_groups[0].cells}


def list_pairs(rows):
    return list(dict.fromkeys(zip(rows["method"], rows["versus"], strict=True)))


def test_a_bare_name_gets_a_table_row_for_each_feature_set(taus):
    assert get_table_taus("ridge") == pytest.approx(taus)
    for name in (SECOND, "ridge [features=b.h5]", "ridge (Second set)"):
        assert get_table_taus(name) == pytest.approx({SECOND: taus[SECOND]})


@pytest.mark.usefixtures("taus")
def test_compare_and_analyze_pair_the_runs_with_the_same_features():
    expected = [(title.replace("[", "[penalty=1.0 "), title) for title in (FIRST, SECOND)]
    assert list_pairs(vsbench.compare("ridge [penalty=1.0]", "ridge")) == expected
    assert list_pairs(vsbench.analyze("ridge [penalty=1.0]", baseline="ridge").data) == expected
    assert list_pairs(vsbench.compare(FIRST, SECOND)) == [(FIRST, SECOND)]


def test_a_run_in_the_store_takes_precedence_over_bundles(taus, caplog):
    own_title, own_tau = "ridge [features=own.h5]", run_on_features("own.h5", 5)
    with caplog.at_level(logging.INFO, "vsbench"):
        assert get_table_taus("ridge") == pytest.approx({own_title: own_tau})
    assert f"ridge selects your own run. Also available: '{FIRST}', '{SECOND}'" in caplog.text
    assert list_pairs(vsbench.compare("ridge", FIRST)) == [(own_title, FIRST)]
    assert own_title in vsbench.show_run("ridge").tables[0].title
    with pytest.raises(vsbench.InputError, match="No run has the exact name"):
        vsbench.remove_run("ridge")


def test_submit_accepts_the_feature_set_of_a_bundle(submitted):
    shutil.copytree(submitted[0], ".", dirs_exist_ok=True)
    vsbench.submit(FIRST, output="outbox")
    assert len(list(Path("outbox").glob("*/bundle.json"))) == 1


def test_the_page_has_timelines_of_stored_runs_but_not_of_bundles(taus):
    def load_ranking():
        report = vsbench.leaderboard(datasets="clips=clips.h5")
        return set(report.data["verification"]), parse_page_data(report.files[-1].read_text())

    statuses, page = load_ranking()
    assert "verified" in statuses
    assert not page["rankings"][0]["videos"]
    run_on_features("own.h5", 5)
    rows = load_ranking()[1]["rankings"][0]["rows"]
    assert [row["title"] for row in rows if row["lanes"]] == ["ridge [features=own.h5]"]


def collect_scores(*paths):
    collection = ResultCollection.from_paths(paths)
    return collection.collect_scores(ScoringConfig(0.15, None, ["kendall"], FLOOR_ROWS))


def test_every_name_on_the_committed_leaderboard_selects_its_run():
    """`table`, `analyze` and `timeline` all look names up with `build_run_matrix`."""
    committed_scores = collect_scores(ROOT / "results")
    rankings = build_rankings(committed_scores)
    for ranking in exclude_variants(rankings):
        task_scores = [
            scores
            for scores in committed_scores
            if (scores.run.dataset, scores.run.protocol) == (ranking.dataset, ranking.protocol)
        ]
        task_rankings, signatures = build_rankings(task_scores), [str(ranking.signature)]
        for scores in ranking.methods:
            title = ranking.titles[scores.run]
            runs = [other.run for other in ranking.methods if other.run.method == scores.run.method]
            assert "code=" not in title or len({run.lineage.code for run in runs}) > 1
            for name in {title, format_row_label(ranking, scores)}:
                assert build_run_matrix(rankings, [[name]]).rows
                [row] = build_run_matrix(task_rankings, [[name]], signatures).rows
                assert list(row.runs.values()) == [scores]
            comparisons = compare_runs(task_scores, [title, "random"], ["kendall"], "paired-t")
            assert scores in [comparison.runs[0] for comparison in comparisons]


def test_rankings_with_only_scores_are_labelled_and_last():
    all_scores = collect_scores(ROOT / "results/studies", ROOT / "results")
    board = Leaderboard(exclude_variants(build_rankings(all_scores)), ["kendall"])
    flags = ["scores only" in format_ranking_title(board, ranking) for ranking in board.rankings]
    assert flags == sorted(flags)
    assert flags == [ranking.is_scores_only for ranking in board.rankings]
    assert set(flags) == {False, True}
