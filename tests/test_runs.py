"""`vsbench runs list`, `show`, `export` and `remove`"""

import io
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vsbench
from conftest import ROOT, get_values
from generated import write_standard_file
from project import (
    MINE,
    OPTIONS,
    TASK,
    get_leaderboard_values,
    list_trial_directories,
    run_method,
    write_method,
    write_project,
)

pytestmark = pytest.mark.usefixtures("no_charts", "new_worker")

NETWORK = f"{ROOT / 'tests/outside_methods.py'}:Network"


@pytest.fixture(autouse=True)
def create_project(working_directory):
    write_project()


def run_failing_method():
    write_method(tail="\n    def fit(self, examples):\n        raise ValueError('fit failed')\n")
    with pytest.raises(vsbench.TrialsFailed):
        run_method()


def get_states(**options):
    runs = vsbench.list_runs(**options)
    return sorted(zip(runs["run"], runs["state"], runs["seeds"], runs["trials"], strict=True))


def read_result_files():
    paths = (
        path for path in Path("results").rglob("*") if path.is_file() and ".locks" not in path.parts
    )
    return {path: path.read_bytes() for path in paths if path.name != "ledger.json"}


def test_the_list_follows_a_method_through_edits_and_failures(cli):
    run_method(seeds=2)
    assert get_states() == [("Mine", "complete", 2, 4)]
    run_failing_method()
    assert get_states() == [("Mine", "failed", 0, 0), ("Mine (older code)", "older code", 2, 4)]
    for output_format in ("table", "csv", "json", "latex", "markdown"):
        assert (
            "ValueError: fit failed" in cli("runs", "show", "Mine", "--format", output_format).out
        )
        assert "failed" in cli("runs", "list", "--format", output_format).out
    write_method(power=3)
    run_method()
    assert [state for _, state, _, _ in get_states()] == ["complete", "replaced", "replaced"]
    assert "State: complete" in cli("runs", "show", "Mine").out
    cli("runs", "remove", "Mine")
    assert read_result_files() == {}
    assert "0 runs" in cli("runs", "list").out


def test_a_run_without_all_its_folds_is_unfinished_and_is_not_exported(get_cli_error):
    run_method()
    shutil.rmtree(list_trial_directories()[0])
    assert get_states() == [("Mine", "complete", 1, 1)]  # the score file has all its folds
    next(Path("results").glob("*.csv")).unlink()
    assert get_states() == [("Mine", "unfinished", 0, 1)]
    assert "all its 2 folds" in get_cli_error("runs", "export", "Mine")


# The trial runs in a worker, and Ctrl-C interrupts the process that called `run`.
INTERRUPTING_FIT = """
    def fit(self, examples):
        import os, signal, time
        os.kill({pid}, signal.SIGINT)
        time.sleep(60)
"""


def test_an_interrupted_run_is_listed_and_can_be_removed(cli, request):
    # A shell's background job ignores SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    write_method(tail=INTERRUPTING_FIT.format(pid=os.getpid()))
    with pytest.raises(KeyboardInterrupt):
        run_method()
    assert get_states() == [("Mine", "unfinished", 0, 0)]
    assert "interrupted" in cli("runs", "show", "Mine").out
    cli("runs", "remove", "Mine")
    assert read_result_files() == {}


def test_a_name_that_matches_several_runs_is_refused_and_an_id_or_option_disambiguates_it(
    cli, get_cli_error
):
    write_standard_file("more.h5", videos=4, steps=20, width=4, seed=1)
    run_method()
    run_method(select="last")
    run_method(datasets="more=more.h5")
    run_method(overrides={"gain": 2})
    before, ids = read_result_files(), set(vsbench.list_runs()["id"])
    for command in ("show", "export", "remove"):
        assert "could be" in get_cli_error("runs", command, "Mine")
        assert "Did you mean 'Mine'" in get_cli_error("runs", command, "Mien")
        assert "Unknown run" in get_cli_error("runs", command, "")
    assert "shows none" in get_cli_error("runs", "remove", "Mine", "--target", "tvsum")
    assert "Did you mean 'transfer'" in get_cli_error("runs", "list", "--protocol", "transfr")
    assert read_result_files() == before
    assert all(run_id in cli("runs", "show", run_id).out for run_id in ids)
    cli("runs", "remove", "Mine", "--target", "more")
    cli("runs", "remove", "Mine [gain=2.0]")
    assert sorted(vsbench.list_runs()["selection"]) == ["last", "validation"]


def test_a_missing_results_directory_is_reported(get_cli_error):
    assert "results does not exist" in get_cli_error("runs", "list")


TWO_VALUED = "\n    def predict(self, video):\n        return video.features[:, 0] > 0.7\n"
OVERLAPPING = """[
    {"train_keys": ["video_1", "video_2", "video_3"], "test_keys": ["video_5", "video_6"]},
    {"train_keys": ["video_1", "video_2", "video_6"], "test_keys": ["video_4", "video_5"]},
    {"train_keys": ["video_1", "video_3", "video_4"], "test_keys": ["video_5", "video_6"]}
]"""


@pytest.mark.parametrize("suffix", ["json", "csv"])
@pytest.mark.parametrize("kind", ["plain", "zeros and ones", "overlapping folds"])
def test_score_reads_an_export_back_to_the_same_numbers(cli, suffix, kind):
    write_method(tail=TWO_VALUED if kind == "zeros and ones" else "")
    Path("split.json").write_text(OVERLAPPING)
    task = TASK | ({"splits": "split.json", "folds": None} if kind == "overlapping folds" else {})
    measured = vsbench.run(MINE, seeds=2, **task).query("method == 'Mine'")
    cli("runs", "export", "Mine", "--output", f"mine.{suffix}")
    printed = cli("runs", "export", "Mine", "--format", suffix).out
    assert printed == Path(f"mine.{suffix}").read_text()
    index = ("seed", "fold", "video", "metric")
    actual = get_values(
        vsbench.score(f"mine.{suffix}", datasets="clips=clips.h5"), *index
    ).to_dict()
    expected = get_values(
        measured.query("metric not in ('diversity', 'similarity')"), *index
    ).to_dict()
    assert actual == expected


def test_finished_summaries_are_exported_as_summaries():
    clips = vsbench.load_dataset("clips", "clips.h5")
    summaries = {
        key: vsbench.keyshots(example.video, example.gtscore) for key, example in clips.items()
    }
    before = vsbench.score(summaries, clips, save="cuts")
    assert vsbench.score(vsbench.export_run("cuts"), clips)["value"].equals(before["value"])


def test_an_export_has_complete_seeds_only_and_overwrites_nothing(cli, get_cli_error):
    run_method()
    first = set(list_trial_directories())
    run_method(seeds=2)
    shutil.rmtree((set(list_trial_directories()) - first).pop())
    assert list(vsbench.export_run("Mine")) == ["seed0"]
    Path("existing.json").write_text("mine")
    assert "existing.json" in get_cli_error("runs", "export", "Mine", "--output", "existing.json")
    assert ".json, .csv" in get_cli_error(
        "runs", "export", "Mine", "--output", "clips.h5", "--force"
    )
    assert Path("existing.json").read_text() == "mine"
    shutil.rmtree("results/runs")
    assert "no predictions" in get_cli_error("runs", "export", "Mine")


def test_remove_takes_a_run_from_the_store_and_every_score_file_and_nothing_else(cli):
    for method in ("ridge", MINE):
        if method == MINE:
            before, leaderboard = read_result_files(), get_leaderboard_values()
        for budget in (0.15, 0.3):
            run_method(method, budget=budget, seeds=2, keep_weights=True)
        cli("study", "budget", *OPTIONS)
    output = cli("runs", "remove", "Mine").out
    assert all(text in output for text in ("4 trials", "sweep.csv", "canonical-clips"))
    assert read_result_files() == before
    assert get_leaderboard_values() == leaderboard


def test_a_repeated_remove_keeps_the_runs_with_other_settings(cli, get_cli_error):
    run_method("ridge")
    run_method("ridge", overrides={"penalty": 1.0})
    cli("runs", "remove", "ridge")
    before = read_result_files()
    assert "Did you mean 'ridge [penalty=1.0]'" in get_cli_error("runs", "remove", "ridge")
    assert read_result_files() == before
    assert len(vsbench.list_runs()) == 1


def test_remove_works_on_score_files_alone(cli):
    expected = {"ridge": run_method("ridge")}
    run_method()
    shutil.rmtree("results/runs")
    cli("runs", "remove", "Mine")
    assert get_leaderboard_values() == expected


def test_reference_rows_that_were_saved_outlive_the_runs_in_their_file(cli):
    Path("split.json").write_text(OVERLAPPING)
    clips = vsbench.load_dataset("clips", "clips.h5")
    vsbench.references(clips, splits="split.json", tries=2, save=True)
    [file] = Path("results").glob("*.csv")
    before = set(pd.read_csv(file)["method"])
    vsbench.score(
        {key: example.gtscore for key, example in clips.items()},
        clips,
        splits="split.json",
        save="a",
    )
    assert set(pd.read_csv(file)["method"]) == {*before, "a"}
    cli("runs", "remove", "a")
    assert set(pd.read_csv(file)["method"]) == before


def test_removing_a_failure_keeps_the_results_of_older_code(cli):
    first = run_method()
    write_method(power=3)
    run_method()
    run_failing_method()
    cli("runs", "remove", "Mine")
    assert [state for _, state, _, _ in get_states()] == ["older code", "replaced"]
    write_method()
    assert get_leaderboard_values() == {"Mine": first}


def test_a_replaced_version_can_be_removed_alone(cli):
    run_method()
    write_method(power=3)
    new = run_method()
    cli("runs", "remove", "Mine (older code)")
    assert get_states() == [("Mine", "complete", 1, 2)]
    assert get_leaderboard_values() == {"Mine": new}


def test_pretraining_is_removed_with_the_last_run_that_starts_from_it(cli):
    write_standard_file("more.h5", videos=5, steps=20, width=4, seed=1)
    options = {"datasets": ["clips=clips.h5", "more=more.h5"], "pretrain": "more"}
    for select in ("last", "validation"):
        run_method(select=select, **options)
    remaining = []
    for run_id in vsbench.list_runs()["id"]:
        cli("runs", "remove", run_id)
        remaining.append(len(list_trial_directories()))
    assert remaining == [3, 0]


def test_remove_asks_for_confirmation_on_a_terminal(cli, monkeypatch):
    run_method()
    before = read_result_files()
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    cli("runs", "remove", "Mine", code=1)
    assert read_result_files() == before
    cli("runs", "remove", "Mine", "--yes")
    assert read_result_files() == {}


def test_remove_changes_nothing_if_it_would_have_to_rewrite_damaged_rows(cli, get_cli_error):
    for budget in (0.15, 0.3):
        run_method("ridge", budget=budget)
        run_method(budget=budget)
    file = max(Path("results").glob("*.csv"))
    table = pd.read_csv(file, dtype=str)
    table.drop(np.flatnonzero(table["method"] == "ridge")[-1]).to_csv(file, index=False)
    before = read_result_files()
    assert "has lost or gained rows of ridge" in cli("runs", "remove", "Mine", code=2).err
    assert read_result_files() == before
    cli("runs", "remove", "ridge")
    assert list(get_leaderboard_values()) == ["Mine"]


# Last, since it loads torch in the worker, which slows every later trial.
def test_show_has_each_epoch_and_the_chosen_one(cli):
    run_method(NETWORK, epochs=3)
    table = cli("runs", "show", "Network", "--format", "csv").table
    for fold, rows in table.groupby("fold"):
        ratings = rows.query("metric == 'rating'")["value"].astype(float).to_numpy()
        chosen = float(rows.query("metric == 'chosen_epoch'")["value"].item())
        assert (len(ratings), chosen) == (3, ratings.argmax() + 1), fold
    assert set(table["fold"]) == {1, 2}
    assert list(Path("reports").glob("run-*.png"))
