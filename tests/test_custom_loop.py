"""Predictions from a custom training loop are scored and ranked like those of measured trials."""

import json
import os
import sys
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import generated
import vsbench
from conftest import get_values
from vsbench.core.scores import to_frame
from vsbench.store.score_files import read_score_file
from vsbench.store.trials import Store, Trial

TASK = {"datasets": "mine=mine.h5", "folds": 3}
DATASET_OPTION = ["--dataset", "mine=mine.h5"]
KEYS = ["seed", "fold", "video", "metric"]

pytestmark = pytest.mark.usefixtures("no_charts")


def predict_scores(video, salt=0, levels=1000):
    rng = np.random.default_rng([salt, zlib.crc32(video.key.encode())])
    return np.round(levels * (video.features[:, 0] + rng.random(video.n_steps))) / 2 / levels


class Fixed(vsbench.Method):
    class Config(vsbench.Method.Config):
        salt: int = 0
        levels: int = 1000

    def fit(self, examples):
        pass

    def predict(self, video):
        return predict_scores(video, self.config.salt, self.config.levels)


@pytest.fixture
def dataset():
    return vsbench.load_dataset("mine", generated.write_standard_file("mine.h5", videos=12))


def submit_folds(name, salt=0, folds=None, levels=1000, model_id=None):
    for fold in vsbench.folds(**TASK) if folds is None else folds:
        scores = [predict_scores(video, salt, levels) for video in fold.test]
        fold.submit(name, scores, model_id=model_id)


def read_saved_scores(method):
    files = Path("results").glob("*.csv")
    table = to_frame([scores for file in files for scores in read_score_file(file).scores])
    return table[table["method"] == method]


def read_leaderboard(metric="kendall"):
    table = vsbench.leaderboard().data
    return table[table["metric"] == metric].set_index("method")


@settings(max_examples=6)
@given(st.integers(0, 99), st.sampled_from([1, 3, 1000]))
def test_the_same_predictions_give_the_same_table_by_every_path(salt, levels):
    os.chdir(tempfile.mkdtemp(dir="."))
    generated.write_standard_file("mine.h5", videos=9, seed=salt)
    measured = vsbench.run(Fixed, overrides={"salt": salt, "levels": levels}, **TASK)
    folds = vsbench.folds(**TASK)
    submit_folds("own", salt, folds, levels)
    by_fold = [{v.key: predict_scores(v, salt, levels) for v in fold.test} for fold in folds]
    scored = vsbench.score(by_fold, datasets="mine=mine.h5")

    expected = get_values(scored, *KEYS).sort_index()
    for table in (
        measured[measured["method"] == "Fixed"],
        read_saved_scores("Fixed"),
        read_saved_scores("own"),
    ):
        actual = (
            get_values(table, *KEYS)
            .sort_index()
            .drop(["diversity", "similarity"], level=3, errors="ignore")
        )
        pd.testing.assert_series_equal(actual, expected, check_exact=True)
    mean = get_values(vsbench.means(scored), "metric")["kendall"]
    assert read_leaderboard().loc[["Fixed", "own"], "value"].tolist() == [mean, mean]


def test_a_fold_has_the_videos_of_runs_trials_and_no_test_labels(dataset):
    folds = vsbench.folds(seeds=2, **TASK)
    assert [(fold.seed, fold.number) for fold in folds] == [
        (s, n) for s in (0, 1) for n in (1, 2, 3)
    ]
    vsbench.run("ridge", **TASK)
    specs = [json.loads(file.read_text()) for file in Path("results/runs").glob("*/spec.json")]
    for spec in specs:
        fold = folds[spec["fold"] - 1]
        assert [video.id for video in fold.test] == spec["test"]
        assert [example.video.id for example in fold.validation] == spec["validation"]
        assert [example.video.id for example in fold.train] == spec["train"]
        assert all(type(video) is vsbench.Video for video in fold.test)
    assert len(specs) == 3


def test_the_judge_is_kendalls_tau_on_the_validation_videos_whatever_the_user_edits(dataset):
    fold = vsbench.folds(**TASK)[0]
    scores = {example.video.key: predict_scores(example.video) for example in fold.validation}
    expected = np.mean([stats.kendalltau(s, dataset[key].gtscore)[0] for key, s in scores.items()])
    for example in fold.validation:
        example.gtscore[:] = 0
    assert fold.judge(scores) == pytest.approx(expected)
    assert fold.judge(list(scores.values())) == pytest.approx(expected)


def test_a_run_counts_once_complete_and_is_ranked_and_tested_with_measured_ones(cli, dataset):
    vsbench.run("ridge", **TASK)
    folds = vsbench.folds(**TASK)
    submit_folds("own", folds=folds[:2])
    assert "own" not in read_leaderboard().index
    submit_folds("own", folds=folds[2:])
    assert sorted(read_leaderboard().loc[["own", "ridge"], "rank"]) == [1, 2]
    assert "own loop" in cli("leaderboard").out
    difference = read_leaderboard()["value"]["own"] - read_leaderboard()["value"]["ridge"]
    comparison = vsbench.compare("own", "ridge", metrics="kendall")
    assert get_values(comparison, "metric")["difference"] == pytest.approx(difference)


def test_a_changed_model_never_mixes_with_the_folds_of_the_old_one(dataset):
    submit_folds("new only", salt=1)
    submit_folds("own", salt=0)
    old, folds = read_leaderboard()["value"]["own"], vsbench.folds(**TASK)
    submit_folds("own", salt=1, folds=folds[:2])
    assert read_leaderboard()["value"]["own"] == old
    submit_folds("own", salt=1, folds=folds[2:])
    assert read_leaderboard()["value"]["own"] == read_leaderboard()["value"]["new only"] != old


@pytest.mark.parametrize(
    ("change", "pattern"),
    [
        (lambda scores: dict(list(scores.items())[1:]), "video_"),
        (lambda scores: {key: array[:-3] for key, array in scores.items()}, "length"),
        (lambda scores: {key: array - 5 for key, array in scores.items()}, "negative"),
        (lambda scores: {key: array * np.nan for key, array in scores.items()}, "NaN"),
    ],
)
def test_bad_scores_are_refused_and_nothing_is_stored(dataset, change, pattern):
    fold = vsbench.folds(**TASK)[0]
    with pytest.raises(vsbench.InputError, match=pattern):
        fold.submit("own", change({video.key: predict_scores(video) for video in fold.test}))
    assert not list(Path().rglob("predictions.safetensors"))


def test_predictions_on_printed_folds_are_ranked_if_the_selection_is_stated(cli, dataset):
    Path("folds.json").write_text(cli("folds", *DATASET_OPTION, "--folds", 3).out)
    folds = json.loads(Path("folds.json").read_text())
    by_fold = [
        {
            k: predict_scores(dataset[k.removeprefix("mine/")].video).tolist()
            for k in fold["test_keys"]
        }
        for fold in folds
    ]
    Path("p.json").write_text(json.dumps(by_fold))
    command = ["score", "p.json", *DATASET_OPTION, "--splits", "folds.json"]
    cli(*command, "--select", "validation", "--save", "stated")
    cli(*command, "--save", "unstated")
    vsbench.run("ridge", **TASK)
    table = read_leaderboard()
    assert table.loc[["stated", "unstated"], "origin"].tolist() == ["own-loop", "supplied"]
    assert sorted(table.loc[["stated", "ridge"], "rank"]) == [1, 2]
    assert pd.isna(table["rank"]["unstated"])


def test_a_stored_trials_predictions_file_is_read(dataset):
    measured = vsbench.run("ridge", **TASK).query("method == 'ridge' and metric == 'f1'")
    files = list(Path("results/runs").glob("*/predictions.safetensors"))
    table = vsbench.score(files, dataset, metrics="f1")
    assert get_values(table, "video").to_dict() == get_values(measured, "video").to_dict()


def test_a_new_version_logs_a_warning(dataset, caplog):
    caplog.handler.setLevel("WARNING")
    submit_folds("own")
    submit_folds("own")
    assert not caplog.messages
    submit_folds("own", salt=1, folds=vsbench.folds(**TASK)[:2])
    assert ["new version" in message for message in caplog.messages] == [True]
    submit_folds("own", salt=2, folds=vsbench.folds(**TASK)[2:], model_id="second")
    assert "The model id is second" in caplog.messages[-1]


def compute_mean_tau(dataset, salt):
    """Return SciPy's mean over all videos, which equals that over folds of equal size."""
    taus = [
        stats.kendalltau(predict_scores(example.video, salt), example.gtscore)[0]
        for example in dataset.values()
    ]
    return pytest.approx(np.mean(taus))


def test_rerunning_part_of_a_fold_list_does_not_reuse_its_other_folds(dataset):
    folds = vsbench.folds(**TASK)
    submit_folds("own", salt=0, folds=folds)
    submit_folds("own", salt=1, folds=folds[1:])
    assert read_leaderboard()["value"]["own"] == compute_mean_tau(dataset, salt=0)
    submit_folds("own", salt=1, folds=folds[:1])
    assert read_leaderboard()["value"]["own"] == compute_mean_tau(dataset, salt=1)


def test_a_new_version_includes_the_unchanged_folds_of_its_pass(dataset):
    submit_folds("own", salt=0, folds=vsbench.folds(**TASK)[:1])
    submit_folds("own", salt=1, folds=vsbench.folds(**TASK)[1:])
    submit_folds("own", salt=0)
    assert read_leaderboard()["value"]["own"] == compute_mean_tau(dataset, salt=0)


CHANGES = ["code", "module", "arguments", "variable", "named config", "config argument"]


@pytest.fixture(params=[*CHANGES, "job array", "notebook", "model id"])
def submit_model(request, monkeypatch):
    """Return a function that submits folds, from a program that differs by `salt` in one way."""
    main_module, change = ModuleType("__main__"), request.param
    monkeypatch.setitem(sys.modules, "__main__", main_module)
    monkeypatch.syspath_prepend(Path.cwd())

    def submit(salt, indices):
        values = defaultdict(int, {change: salt})
        Path("train.py").write_text(f"import network\nsalt = {values['code']}")
        names = ["SALT", "FOLD", "TMPDIR", "model.yaml", "log.json"]
        Path("network.py").write_text(f"salt, names = {values['module']}, {names}")
        Path("model.yaml").write_text(f"salt: {values['named config']}")
        Path("params.json").write_text(json.dumps({"salt": values["config argument"]}))
        monkeypatch.setenv("SALT", str(values["variable"]))
        monkeypatch.setenv("SLURM_ARRAY_JOB_ID", str(100 + values["job array"]))
        if change == "notebook":
            main_module._ih = ["cell"] * (salt + 1)
        else:
            main_module.__file__ = "train.py"
        for index in indices:
            arguments = f"train.py {index} --salt {values['arguments']} --out runs/fold_{index}"
            monkeypatch.setattr(sys, "argv", [*arguments.split(), "--config=params.json"])
            monkeypatch.setenv("FOLD", str(index))
            monkeypatch.setenv("TMPDIR", f"job-directory-{'x' * index}")
            Path("log.json").write_text(str(index))
            folds = [vsbench.folds(seeds=2, **TASK)[index]]
            model_id = f"salt-{salt}" if change == "model id" else None
            submit_folds("own", salt, folds, model_id=model_id)

    return submit


def test_a_changed_model_completes_neither_the_folds_nor_the_seeds_of_another(
    dataset, submit_model
):
    submit_model(salt=0, indices=[0, 1])
    submit_model(salt=1, indices=[2])
    assert not list(Path("results").glob("*.csv"))
    submit_model(salt=1, indices=[0, 1])
    assert read_leaderboard()["value"]["own"] == compute_mean_tau(dataset, salt=1)
    submit_model(salt=2, indices=[3, 4, 5])
    assert read_leaderboard()["value"]["own"] == compute_mean_tau(dataset, salt=2)


def test_folds_from_separate_commands_need_the_same_model_id(cli, get_cli_error, dataset):
    Path("folds.json").write_text(cli("folds", *DATASET_OPTION, "--folds", 3).out)
    command = ["score", "p.json", *DATASET_OPTION, "--splits", "folds.json", "--save", "own"]

    def write_fold(salt, index):
        videos = vsbench.folds(**TASK)[index].test
        scores = {video.key: predict_scores(video, salt).tolist() for video in videos}
        Path("p.json").write_text(json.dumps(scores))

    write_fold(salt=0, index=0)
    cli(*command)
    write_fold(salt=1, index=2)
    assert "--model-id" in get_cli_error(*command)
    for index in (2, 1, 0):
        assert not list(Path("results").glob("*.csv"))
        write_fold(salt=1, index=index)
        cli(*command, "--model-id", "second")
    assert read_leaderboard()["value"]["own"] == compute_mean_tau(dataset, salt=1)


def test_each_submitted_trial_is_stored_and_loaded_once(dataset):
    with (
        patch.object(Store, "add_trial", autospec=True, side_effect=Store.add_trial) as add_trial,
        patch.object(
            Trial, "load_predictions", autospec=True, side_effect=Trial.load_predictions
        ) as load_predictions,
    ):
        submit_folds("own", folds=vsbench.folds(seeds=4, **TASK))
    assert add_trial.call_count == load_predictions.call_count == 4 * 3
    assert set(read_saved_scores("own")["seed"]) == {0, 1, 2, 3}


def test_folds_enforces_the_trial_limit(dataset):
    with pytest.raises(vsbench.InputError, match="300,000 trials is past the limit"):
        vsbench.folds(seeds=100_000, **TASK)


def test_only_requested_and_current_incomplete_runs_log_a_warning(cli, dataset):
    vsbench.run("ridge", **TASK)
    submit_folds("own", folds=vsbench.folds(**TASK)[:2])
    assert "2 trials of own" in cli("leaderboard").err
    assert "own" not in cli("compare", "ridge").err
    submit_folds("own", salt=1)
    assert "trials of" not in cli("leaderboard").err


def test_a_replaced_version_can_be_compared_by_its_id(dataset):
    submit_folds("own", salt=0)
    old = read_leaderboard().loc["own"]
    submit_folds("own", salt=1)
    difference = read_leaderboard()["value"]["own"] - old["value"]
    for name in (old["version"], f"own [version={old['version'][:6]}]"):
        comparison = vsbench.compare("own", name, metrics="tau")
        assert get_values(comparison, "metric")["difference"] == pytest.approx(difference)
        assert set(comparison["versus"]) == {"own (replaced)"}


def test_a_loop_can_say_which_inputs_it_read(dataset):
    with h5py.File("audio.h5", "w") as file:
        file.update({key: example.video.features for key, example in dataset.items()})
    for fold in vsbench.folds(datasets="mine=mine.h5,audio=audio.h5", folds=3):
        scores = list(map(predict_scores, fold.test))
        fold.submit("with audio", scores)
        fold.submit("without audio", scores, inputs=[])
    assert read_leaderboard()["inputs"][["with audio", "without audio"]].tolist() == ["audio", ""]
    assert "trained outside vsbench" in vsbench.render(vsbench.table())
    with pytest.raises(vsbench.InputError, match="no input flow"):
        fold.submit("x", scores, inputs="flow")
    with pytest.raises(vsbench.InputError, match="name first"):
        fold.submit(scores, "x")


def test_saving_one_name_as_a_second_run_says_how_to_remove_the_first(cli, dataset):
    Path("folds.json").write_text(cli("folds", *DATASET_OPTION, "--folds", 3).out)
    Path("p.json").write_text(
        json.dumps({k: predict_scores(e.video).tolist() for k, e in dataset.items()})
    )
    command = ["score", "p.json", *DATASET_OPTION, "--save", "own"]
    assert "Another" not in cli(*command).err
    stderr = cli(*command, "--splits", "folds.json", "--select", "last").err
    cli(*stderr.split("`")[1].split()[1:])
    assert vsbench.list_runs()["origin"].tolist() == ["own-loop"]


def test_means_refuses_two_runs_with_one_name_and_accepts_repeated_rows(dataset):
    a, b = (
        vsbench.score(
            {key: predict_scores(example.video, salt) for key, example in dataset.items()},
            dataset,
            metrics="kendall",
        )
        for salt in (0, 1)
    )
    with pytest.raises(vsbench.InputError, match="several runs with that name"):
        vsbench.means(pd.concat([a, b]))
    means = vsbench.means(pd.concat([a, a, b.assign(method="b")]))
    assert means["value"].tolist() == [compute_mean_tau(dataset, salt) for salt in (0, 1)]
