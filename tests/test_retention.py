"""A new version never deletes results, and a replaced version can be named by its id."""

import csv
import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import vsbench
from conftest import ROOT
from generated import edit_array, write_standard_file
from project import MINE, OPTIONS, TASK, get_leaderboard_values, list_trial_directories, run_method
from vsbench.io.cache import get_cache_directory

pytestmark = pytest.mark.usefixtures("no_charts", "new_worker")

METHOD_SOURCE = """
import numpy as np
import vsbench

class Mine(vsbench.Method):
    def predict(self, video):
        noise = np.random.default_rng(self.runtime.seed).random(video.n_steps)
        return video.features[:, {column}] + 0.3 * noise
"""
ROW_COLUMNS = ["method", "signature", "seed", "fold", "video", "metric", "value"]
with_and_without_store = pytest.mark.parametrize("has_store", [True, False])


@pytest.fixture(autouse=True)
def create_project(working_directory):
    write_method(column=0)
    write_standard_file("clips.h5", videos=6, steps=20, width=4)


def write_method(column):
    Path("mine.py").write_text(METHOD_SOURCE.format(column=column))


def delete_store():
    shutil.rmtree("results/runs")


def read_rows():
    """Return the rows of all score files as a set, parsed without vsbench."""
    tables = [pd.read_csv(path, dtype=str) for path in Path("results").glob("*.csv")]
    return {row for table in tables for row in table[ROW_COLUMNS].itertuples(index=False)}


def get_ids(state, method="Mine"):
    runs = vsbench.list_runs()
    return list(runs["id"][(runs["state"] == state) & (runs["method"] == method)])


def get_clone_leaderboard(**options):
    """Return τ by title for a reader who has only copies of the score files."""
    shutil.rmtree("clone", ignore_errors=True)
    shutil.copytree("results", "clone/results", ignore=shutil.ignore_patterns("runs"))
    return get_leaderboard_values(out="clone", **options)


def create_two_versions(has_store):
    """Return the id and τ of a replaced three-seed version, and τ of the one-seed successor."""
    old_tau = run_method(seeds=3)
    [old_id] = get_ids("complete")
    if not has_store:
        delete_store()
    write_method(column=1)
    return old_id, old_tau, run_method()


def get_notices(caplog):
    notices = [message for message in caplog.messages if "replaces version" in message]
    caplog.clear()
    return notices


def save_with_run(column):
    write_method(column)
    run_method()


def save_with_study(column):
    write_method(column)
    vsbench.study("budget", MINE, seeds=1, **TASK)


def save_with_score(column):
    clips = vsbench.load_dataset("clips", "clips.h5")
    predictions = {key: example.video.features[:, column] for key, example in clips.items()}
    vsbench.score(predictions, clips, save="Mine")


def save_with_custom_loop(column):
    for fold in vsbench.folds(**TASK):
        fold.submit("Mine", {video.key: video.features[:, column] for video in fold.test})


@with_and_without_store
@pytest.mark.parametrize(
    "save", [save_with_run, save_with_study, save_with_score, save_with_custom_loop]
)
def test_saving_a_new_version_keeps_all_rows(save, has_store):
    save(column=0)
    old_rows, old_leaderboard, old_ids = (
        read_rows(),
        get_leaderboard_values(metric="f1"),
        get_ids("complete"),
    )
    if not has_store:
        delete_store()
    save(column=1)
    assert get_leaderboard_values().keys() == {"Mine"}
    assert (
        get_clone_leaderboard(metric="f1") == get_leaderboard_values(metric="f1") != old_leaderboard
    )
    assert read_rows() > old_rows
    assert get_ids("replaced") == old_ids


@pytest.mark.parametrize("name", ["Mine", "ridge"])
def test_saving_keeps_the_rows_of_a_format_1_file(name):
    with zipfile.ZipFile(ROOT / "tests/fixtures/results-1.zip") as archive:
        archive.extractall()
    delete_store()
    write_method(column=1)
    old_rows = read_rows()
    runs = vsbench.list_runs().query("method == @name and protocol == 'canonical'")
    old_id = runs["id"].item()
    old_table = vsbench.table(methods=old_id, metrics="kendall").data
    tau = run_method(MINE if name == "Mine" else name, convention="dsnet")
    assert read_rows() > old_rows
    assert get_ids("replaced", name) == [old_id]
    clone_rows = vsbench.leaderboard(sorted(Path("results").glob("*.csv"))).data
    selector = "method == @name and protocol == 'canonical' and metric == 'kendall'"
    assert clone_rows.query(selector)["value"].tolist() == [tau]
    for _ in range(2):  # with the new store, and without
        table = vsbench.table(methods=old_id, metrics="kendall").data
        assert table.query(selector)["value"].item() == old_table.query(selector)["value"].item()
        assert get_ids("replaced", name) == [old_id]
        shutil.rmtree("results/runs", ignore_errors=True)


def test_one_seed_keeps_three_seeds_that_are_only_in_a_score_file(caplog):
    run_method(seeds=3)
    delete_store()
    old_rows = read_rows()
    write_method(column=1)
    run_method()
    assert {row for row in old_rows if row.method == "Mine"} < read_rows()
    [old_id], [notice] = get_ids("replaced"), get_notices(caplog)
    assert f"{old_id} (3 seeds, only in a score file)" in notice


@with_and_without_store
def test_a_replaced_version_can_be_named_by_its_id(cli, has_store):
    old_id, old_tau, new_tau = create_two_versions(has_store)
    assert vsbench.list_runs().set_index("id")["seeds"][old_id] == 3
    table = vsbench.table(methods=["Mine", old_id], metrics="kendall").data
    rows = table.query("method == 'Mine'")
    assert rows[["seeds", "value"]].to_numpy().tolist() == [[1, new_tau], [3, old_tau]]
    assert "replaced" in cli("table", "--method", old_id).out
    comparison = vsbench.compare("Mine", old_id, metrics="kendall").set_index("metric")
    assert comparison["value"]["difference"] == pytest.approx(new_tau - old_tau)
    assert "State: replaced" in cli("runs", "show", old_id).out


@with_and_without_store
def test_a_table_row_has_one_version_in_all_columns(has_store):
    write_standard_file("more.h5", videos=4, steps=20, width=4, seed=1)
    run_method()
    datasets = ["clips=clips.h5", "more=more.h5"]
    old_tau = run_method(protocol="transfer", datasets=datasets, targets="clips", folds=None)
    write_method(column=1)
    new_tau = run_method()
    if not has_store:
        delete_store()
    markdown = vsbench.render(vsbench.table(methods="Mine", metrics="kendall"), "markdown")
    lines = [line for line in markdown.splitlines() if line.startswith("| Mine")]
    cells = [(f"{new_tau:.3f}" in line, f"{old_tau:.3f}" in line) for line in lines]
    assert cells == [(True, False), (False, True)]


def test_a_name_never_resolves_to_a_replaced_version(get_cli_error):
    old_id, _, _ = create_two_versions(has_store=True)
    write_method(column=2)  # both versions are now outdated
    assert len(vsbench.compare("Mine", old_id))
    edit_array("clips.h5", "video_2", "gtscore", lambda scores: scores[::-1])
    run_method()
    assert "cannot be compared" in get_cli_error("table", "--method", "Mine", "--method", old_id)


def test_a_replaced_stored_version_has_predictions(cli):
    old_id, _, _ = create_two_versions(has_store=True)
    assert list(vsbench.export_run(old_id)) == ["seed0", "seed1", "seed2"]
    assert "replaced" in cli("timeline", "video_1", "--method", "Mine", "--method", old_id).out
    assert len(vsbench.compare("Mine", old_id, budget=0.3))


def test_commands_that_need_predictions_name_the_score_file(get_cli_error):
    old_id, _, _ = create_two_versions(has_store=False)
    for command in (["runs", "export", old_id], ["timeline", "video_1", "--method", old_id]):
        message = get_cli_error(*command)
        assert "predictions" in message
        assert "canonical-clips" in message
    for command in (["compare", "Mine", old_id], ["table", "--method", old_id]):
        assert "only in score files, at budget 0.15" in get_cli_error(*command, "--budget", 0.3)


@pytest.mark.parametrize(
    ("old_seed_count", "has_store", "expected"),
    [(3, True, "(3 seeds)"), (1, False, "(1 seed, only in a score file)"), (1, True, None)],
)
def test_one_notice_gives_the_replaced_id(caplog, old_seed_count, has_store, expected):
    run_method(seeds=old_seed_count)
    [old_id] = get_ids("complete")
    if not has_store:
        delete_store()
    write_method(column=1)
    run_method()
    notices = get_notices(caplog)
    assert [f"{old_id} {expected}" in notice for notice in notices] == ([True] if expected else [])
    run_method()
    run_method(budget=0.3)
    write_method(column=2)
    run_method()
    assert get_notices(caplog) == []


def test_the_notice_covers_a_version_that_is_only_in_the_store(caplog):
    run_method(seeds=3)
    [old_id] = get_ids("complete")
    next(Path("results").glob("*.csv")).unlink()
    write_method(column=1)
    run_method()
    [notice] = get_notices(caplog)
    assert f"{old_id} (3 seeds)" in notice


def test_an_unfinished_version_does_not_bring_back_a_replaced_one():
    _, _, new_tau = create_two_versions(has_store=False)
    write_method(column=99)  # IndexError in predict
    with pytest.raises(vsbench.TrialsFailed):
        run_method()
    assert get_leaderboard_values() == {"Mine (older code)": new_tau}


def test_a_clone_follows_edits_and_their_reversal():
    taus = {}
    for column in (0, 1, 2, 0, 2, 1):
        write_method(column)
        tau = run_method()
        assert taus.setdefault(column, tau) == tau
        assert get_clone_leaderboard() == {"Mine": tau}
    assert len(get_ids("replaced")) == 2


def test_a_clone_follows_a_version_in_another_score_file():
    old_tau = run_method()
    edit_array("clips.h5", "video_2", "features", lambda features: features[::-1])
    new_tau = run_method()
    assert len(list(Path("results").glob("*.csv"))) == 2
    assert get_clone_leaderboard() == {"Mine": new_tau}
    write_standard_file("clips.h5", videos=6, steps=20, width=4)
    run_method()
    assert get_clone_leaderboard() == {"Mine": old_tau}


def test_a_clone_marks_a_version_whose_successor_lacks_the_budget():
    old_tau = run_method(budget=0.3)
    write_method(column=1)
    run_method()
    assert get_clone_leaderboard(budget=0.3) == {"Mine (older version)": old_tau}


def test_the_record_does_not_depend_on_row_order_or_the_cache():
    _, _, new_tau = create_two_versions(has_store=False)
    [path] = Path("results").glob("*.csv")
    header, *lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *reversed(lines)]))
    shutil.rmtree(get_cache_directory() / "score-files")
    assert get_clone_leaderboard() == pytest.approx({"Mine": new_tau})


def test_the_first_about_cell_keeps_the_keys_of_format_2():
    old_id, _, _ = create_two_versions(has_store=False)
    [path] = Path("results").glob("*.csv")
    first, second, *_ = csv.DictReader(path.read_text().splitlines())
    format_2_keys = {"format", "rows", "home", "code", "config", "content", "train_videos", "study"}
    assert json.loads(first["about"]).keys() <= format_2_keys
    assert json.loads(first["about"])["format"] == 3
    assert json.loads(second["about"]) == {"generation": 1, "replaces": [old_id]}


def test_saving_or_removing_another_run_keeps_the_record():
    _, _, new_tau = create_two_versions(has_store=False)
    delete_store()
    ridge_tau = run_method("ridge")
    assert get_clone_leaderboard() == {"Mine": new_tau, "ridge": ridge_tau}
    vsbench.remove_run("ridge")
    assert get_clone_leaderboard() == {"Mine": new_tau}
    assert len(get_ids("replaced")) == 1


def test_removing_the_new_version_restores_the_score_file():
    old_tau = run_method(seeds=3)
    [path] = Path("results").glob("*.csv")
    old_text = path.read_text()
    delete_store()
    write_method(column=1)
    run_method()
    vsbench.remove_run(*get_ids("complete"))
    assert path.read_text() == old_text
    assert get_leaderboard_values() == {"Mine": old_tau}


def test_removing_a_replaced_version_keeps_the_current_one():
    old_id, _, new_tau = create_two_versions(has_store=False)
    vsbench.remove_run(old_id)
    assert list(vsbench.list_runs()["state"]) == ["complete"]
    assert get_clone_leaderboard() == {"Mine": new_tau}


def test_one_seed_does_not_overwrite_a_damaged_run_with_three(cli):
    run_method(seeds=3)
    delete_store()
    [path] = Path("results").glob("*.csv")
    intact_text = path.read_text()
    lines = intact_text.splitlines(keepends=True)
    damaged_text = "".join(lines[:5] + lines[6:])
    path.write_text(damaged_text)
    assert "has lost or gained rows" in cli("run", "--method", MINE, *OPTIONS, code=2).err
    assert path.read_text() == damaged_text
    run_method(seeds=3)
    assert path.read_text() == intact_text


def test_damage_to_another_run_does_not_prevent_saving():
    run_method("ridge", folds=3)
    [other_path] = Path("results").glob("*.csv")
    other_path.write_text("")
    (list_trial_directories()[0] / "result.json").write_text("")
    run_method()
    [path] = set(Path("results").glob("*.csv")) - {other_path}
    assert "Mine" in set(pd.read_csv(path)["method"])


def test_rows_from_another_store_with_other_dependencies_are_kept_apart():
    Path("mine.py").write_text(METHOD_SOURCE.format(column="int(open('c' + '.txt').read())"))
    Path("c.txt").write_text("0")
    theirs, their_rows = run_method(seeds=3), read_rows()
    delete_store()
    Path("c.txt").write_text("1")
    ours = run_method()
    assert their_rows <= read_rows()
    assert get_leaderboard_values() == get_clone_leaderboard() == {"Mine": ours} != {"Mine": theirs}
    assert len(get_ids("replaced")) == 1
