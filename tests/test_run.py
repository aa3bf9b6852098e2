import importlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vsbench
from conftest import ROOT, get_values
from generated import edit_array
from vsbench.core.video import get_video_key
from vsbench.store.trials import open_store

NETWORK = f"{ROOT / 'tests/outside_methods.py'}:Network"
DEMO = {"demo": True, "targets": "summe"}
ONE_FOLD = {
    "train_keys": [f"video_{n}" for n in range(1, 11)],
    "test_keys": [f"video_{n}" for n in range(11, 16)],
}


def list_trials(out="."):
    return list(open_store(Path(out) / "results"))


def test_ridge_on_real_tvsum(cli, data):
    result = cli(
        "run", "--method", "ridge", "--dataset", f"tvsum={data / 'tvsum_i3d.h5'}", "--format", "csv"
    )
    scores = get_values(result.table, "method", "metric")
    assert scores["ridge", "kendall"] >= 0.17
    assert 55.5 <= scores["constant", "f1"] <= 56.6  # rounding decides its ties
    assert scores["position", "kendall"] == pytest.approx(0.089, abs=0.003)
    assert scores["position", "f1"] == pytest.approx(58.9, abs=0.4)
    assert "not the standard GoogLeNet" in Path("reports/canonical-tvsum.tex").read_text()


@pytest.mark.parametrize("protocol", ["augmented", "transfer"])
def test_the_other_protocols_on_real_features(data, protocol):
    datasets = {"tvsum": data / "tvsum_inception.h5", "summe": data / "summe6_inception.h5"}
    table = vsbench.means(
        vsbench.run("ridge", protocol=protocol, datasets=datasets, targets="summe", folds=2)
    )
    assert table["videos"].unique().tolist() == [6]
    assert {len(trial.spec.train) + len(trial.spec.validation) for trial in list_trials()} == {
        53 if protocol == "augmented" else 50
    }


@pytest.mark.parametrize("output_format", ["table", "csv", "json", "latex", "markdown"])
def test_all_demo_output_says_that_it_is_synthetic(cli, output_format):
    result = cli(
        "run", "--protocol", "transfer", "--demo", "--method", "ridge", "--format", output_format
    )
    files = [
        path
        for directory in ("results", "reports")
        for path in Path(directory).glob("*.*")
        if path.is_file()
    ]
    assert {path.suffix for path in files} == {".csv", ".tex"}
    for text in (result.out, *(path.read_text() for path in files)):
        assert all(word in text.lower() for word in ("synthetic", "random", "constant"))


def test_the_same_command_twice_trains_once_and_a_new_budget_needs_no_training(cli):
    command = [
        "run",
        "--demo",
        "--target",
        "summe",
        "--method",
        NETWORK,
        "--seeds",
        2,
        "--format",
        "csv",
    ]
    assert set(cli(*command, "--dry-run").table["state"]) == {"to run"}
    assert not Path("results").exists()
    first, second = cli(*command), cli(*command)
    assert "10 stored, 0 to run" in second.err
    assert first.out == second.out == cli(*command, "--out", "elsewhere").out
    larger_budget = cli(*command, "--budget", "30%")
    assert "0 to run" in larger_budget.err
    assert larger_budget.out != first.out


@pytest.mark.parametrize("select", ["validation", "last", "test-peak"])
def test_the_test_labels_change_no_prediction_except_under_test_peak(demo, select):
    Path("split.json").write_text(json.dumps(ONE_FOLD))
    for name in ("true", "scrambled"):
        shutil.copy(demo["summe"].path, f"{name}.h5")
    for key in ONE_FOLD["test_keys"]:
        edit_array("scrambled.h5", key, "gtscore", lambda array: 1 - array)
        edit_array("scrambled.h5", key, "user_summary", lambda array: 1 - array)
    predictions = []
    for name in ("true", "scrambled"):
        options = {
            "splits": "split.json",
            "select": select,
            "select_by": "kendall",
            "epochs": 8,
            "out": name,
        }
        scores = vsbench.run(NETWORK, datasets=f"summe={name}.h5", **options)
        predictions.append(
            np.concatenate(
                [scores for _, scores in sorted(list_trials(name)[0].load_predictions().items())]
            )
        )
    assert np.array_equal(*predictions) == (select != "test-peak")
    assert ("test-peak" in vsbench.means(scores)["notes"][0]) == (select == "test-peak")


def test_the_stored_predictions_are_those_of_the_best_epoch():
    scores = vsbench.run(NETWORK, select="test-peak", folds=2, **DEMO).query(
        "method == 'Network' and metric == 'f1'"
    )
    for trial in list_trials():
        peak = max(row["rating"] for row in trial.load_history())
        assert scores[scores["fold"] == trial.spec.fold]["value"].mean() == pytest.approx(peak)


def test_early_stopping():
    vsbench.run(NETWORK, folds=2, epochs=200, overrides={"patience": 2}, **DEMO)
    extra_epoch_counts = [
        len(trial.load_history()) - trial.result.chosen_epoch for trial in list_trials()
    ]
    assert extra_epoch_counts == [2, 2]


def test_means_average_over_videos_then_folds_then_seeds():
    folds = [
        ONE_FOLD,
        {"train_keys": ONE_FOLD["train_keys"], "test_keys": ["video_11", "video_12"]},
    ]
    Path("split.json").write_text(json.dumps(folds))
    scores = vsbench.run("random", splits="split.json", seeds=3, **DEMO).query(
        "method == 'random' and metric == 'f1'"
    )
    by_fold = scores.pivot_table("value", "seed", "fold").to_numpy()
    row = vsbench.means(scores).iloc[0]
    assert (row["value"], row["sd_seeds"]) == pytest.approx(
        (by_fold.mean(), by_fold.mean(1).std(ddof=1))
    )
    assert (row["videos"], row["folds"], row["seeds"]) == (5, 2, 3)


def test_a_collapsed_method_is_flagged(cli):
    out = cli("run", "--demo", "--target", "summe", "--method", "ridge", "--set", "penalty=1e9").out
    assert "collapsed to a constant" in next(
        line for line in out.splitlines() if line.startswith("ridge")
    )


def test_score_files_accumulate_methods():
    for method in ("ridge", NETWORK, "ridge"):
        vsbench.run(method, folds=2, **DEMO)
    [file] = Path("results").glob("*.csv")
    counts = pd.read_csv(file).query("metric == 'f1'").groupby("method").size()
    assert counts.to_dict() == dict.fromkeys(
        ["Network", "constant", "no-features", "position", "random", "ridge"], 15
    )


METHOD = """
import vsbench
from {helper} import COLUMN

class Mine(vsbench.Method):
    def predict(self, video):
        return abs(video.features[:, COLUMN]) ** {power}
"""


def test_an_edit_to_a_method_or_its_helper_is_a_new_trial_and_an_undo_is_the_old_one(tmp_path):
    helper = f"helper_{tmp_path.name[-12:]}"

    def run_and_get_prior_state(power, suffix):
        Path("mine.py").write_text(METHOD.format(helper=helper, power=power))
        Path(f"{helper}.py").write_text(f"COLUMN = 0{suffix}")
        if helper in sys.modules:
            importlib.reload(sys.modules[helper])
        prior_states = set(vsbench.run("mine.py:Mine", dry_run=True, **DEMO)["state"])
        f1 = get_values(vsbench.means(vsbench.run("mine.py:Mine", **DEMO)), "method", "metric")[
            "Mine", "f1"
        ]
        assert (
            get_values(vsbench.leaderboard().data, "method", "metric")
            .sort_index()["Mine", "f1"]
            .item()
            == f1
        )
        return prior_states.pop()

    edits = [(1, ""), (1, ""), (9, ""), (9, " + 1"), (1, "")]
    states = [run_and_get_prior_state(*edit) for edit in edits]
    assert states == ["to run", "stored", "to run", "to run", "stored"]


def test_trials_depend_on_a_datasets_content_and_not_its_path(demo):
    def list_trial_ids(file):
        return vsbench.run("ridge", datasets=f"summe={file}", dry_run=True)["trial"].tolist()

    copy = shutil.copy(demo["summe"].path, "copy.h5")
    assert list_trial_ids(copy) == list_trial_ids(demo["summe"].path)
    edit_array(copy, "video_3", "features", lambda array: array[::-1])
    assert not set(list_trial_ids(copy)) & set(list_trial_ids(demo["summe"].path))


def test_a_trial_holds_its_test_labels_and_on_request_its_weights(demo):
    vsbench.run("ridge", demo=True, targets="tvsum")
    assert not list_trials()[0].weights_path.exists()
    vsbench.run("ridge", demo=True, targets="tvsum", keep_weights=True)
    trial = list_trials()[0]
    assert trial.weights_path.exists()
    for key in map(get_video_key, trial.spec.test):
        stored, original = trial.load_examples()[key], demo["tvsum"][key]
        assert stored.digest == original.digest
        assert np.array_equal(stored.user_scores, original.user_scores)


def test_a_damaged_or_newer_trial_is_reported(get_cli_error):
    vsbench.run("ridge", **DEMO)
    trial = list_trials()[0].directory
    (trial / "predictions.safetensors").write_bytes(b"")
    assert f"{trial.name}/predictions.safetensors is damaged" in get_cli_error("leaderboard")
    (trial / "spec.json").write_text('{"format": 99}')
    assert "newer vsbench" in get_cli_error("leaderboard")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--method rigde", "Did you mean 'ridge'"),
        ("--method ridge --set penalty=-1", "penalty=-1: Input should be greater than 0"),
        ("--method ridge --set lr=1", "Unknown config key of ridge 'lr'"),
        ("--method ridge --set penalty", "KEY=VALUE"),
        ("--budget 15", "0.15 or as 15%"),
        ("--seeds 0", "at least 1"),
        ("--seeds 9999999", "past the limit"),
        ("--protocol transfr", "Did you mean 'transfer'"),
        ("--select best", "validation, last, test-peak"),
        ("--target ovp", "no reference summaries"),
        ("--device tpu", "not available"),
        ("--method nowhere.py:Mine", "nowhere.py does not exist"),
        ("--method json:JSONDecoder", "not a subclass"),
    ],
)
def test_bad_options_get_one_message(get_cli_error, options, expected_message):
    assert expected_message in get_cli_error("run", "--demo", *options.split())


def test_missing_pretrained_weights_stop_the_run(get_cli_error, demo, monkeypatch):
    def raise_connection_error(name):
        raise ConnectionError

    monkeypatch.setattr("vsbench.training.pretrained._download_weights", raise_connection_error)
    for method in ("hybridhit-unet", "csta"):
        assert "Cannot download the pretrained weights" in get_cli_error(
            "run", "--method", method, "--dataset", f"a={demo['summe'].path}"
        )
    assert not list_trials()
