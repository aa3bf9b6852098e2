"""`--pretrain`, and progress logs during training."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import generated
import vsbench
from counting_method import Counts
from vsbench.store.trials import open_store

BOTH = ["--dataset", "mine=mine.h5", "--dataset", "big=big.h5"]
NETWORK = ["--method", "outside_methods:Network"]

pytestmark = pytest.mark.usefixtures("no_charts")


@pytest.fixture(autouse=True)
def datasets(working_directory):
    generated.write_standard_file("mine.h5", videos=10)
    generated.write_standard_file("big.h5", videos=15, seed=1)


@pytest.mark.parametrize("jobs", [1, 2])
def test_pretraining_happens_once_and_every_fold_starts_from_it(cli, jobs):
    run = ["run", "--method", "counting_method:Counts", *BOTH, "--pretrain", "big"]
    assert re.search(r"Pretrain.*\n.*\nCounts +big ", cli(*run, "--jobs", jobs).out)
    assert Path("fits").read_text().splitlines() == ["big 0"] + ["mine 12"] * 5
    cli(*run, "--seeds", 2, "--select", "last", "--folds", 2)
    assert Path("fits").read_text().splitlines() == ["big 0"] + ["mine 12"] * 9


def test_a_pretrained_network_is_ranked_and_tested_against_the_same_network_without_pretraining(
    cli,
):
    run = ["run", *NETWORK, *BOTH, "--target", "mine", "--folds", 2, "--epochs", 2]
    cli(*run, "--pretrain", "big")
    cli(*run)
    rows = vsbench.leaderboard().data
    ranked = rows[(rows["metric"] == "kendall") & rows["rank"].notna()]
    assert (sorted(ranked["pretrain"]), sorted(ranked["rank"])) == (["", "big"], [1, 2])
    tested = vsbench.compare("Network [pretrain=big]", "Network [epochs=2]", metrics="kendall")
    assert tested.set_index("metric")["value"]["difference"] != 0


def test_the_pretraining_may_have_a_file_of_its_own_or_be_in_the_data_directory():
    def plan_trial_ids(datasets, pretrain):
        plan = vsbench.run(Counts, datasets=datasets, pretrain=pretrain, data=".", dry_run=True)
        return plan["trial"].tolist()

    shutil.copy("big.h5", "Copy.h5")
    expected = plan_trial_ids(["mine=mine.h5", "big=big.h5"], "big")
    assert (
        plan_trial_ids("mine=mine.h5", "Big=Copy.h5")
        == plan_trial_ids("mine,audio=big.h5", "big")
        == expected
    )


def test_other_pretraining_videos_make_other_trials():
    def plan_trial_ids():
        datasets = {"mine": "mine.h5", "big": "big.h5"}
        return set(vsbench.run(Counts, datasets=datasets, pretrain="big", dry_run=True)["trial"])

    before = plan_trial_ids()
    generated.edit_array("big.h5", "video_3", "gtscore", np.flip)
    assert not before & plan_trial_ids()


def test_pretraining_that_would_leak_or_change_nothing_is_refused(get_cli_error):
    run = ["run", *NETWORK, *BOTH]
    assert "test videos" in get_cli_error(*run, "--pretrain", "big", "--target", "big")
    assert "bigg" in get_cli_error(*run, "--pretrain", "bigg")
    assert "other files big" in get_cli_error(
        *run, "--protocol", "transfer", "--target", "mine", "--pretrain", "big=mine.h5"
    )
    for method in ("ridge", "ridge-plus", "outside_methods:Unseeded"):
        assert "--pretrain" in get_cli_error("run", "--method", method, *BOTH, "--pretrain", "big")
    with h5py.File("mine.h5") as mine, h5py.File("big.h5", "a") as big:
        mine.copy("video_4", big, "video_99")
    assert "mine/video_4 and big/video_99" in get_cli_error(*run, "--pretrain", "big")
    shutil.copy(generated.write_standard_file("wide.h5", width=9, seed=2), "big.h5")
    assert "same kind of features" in get_cli_error(*run, "--pretrain", "big")
    assert not Path("results").exists()


def test_a_failed_pretraining_starts_no_fold(cli):
    run = ["run", "--method", "outside_methods:Diverging", *BOTH, "--pretrain", "big"]
    assert "pretraining on big), so 5 could not start" in cli(*run, code=1).err
    assert not list(open_store(Path("results")))


def test_progress_and_tensorboard_show_each_epoch_of_the_history(cli, monkeypatch):
    monkeypatch.setattr("vsbench.core.progress.LOG_INTERVAL_SECONDS", 0)
    options = ["--pretrain", "big", "--folds", 2, "--epochs", 3, "--log", "tensorboard"]
    cli("run", *NETWORK, *BOTH, *options)
    shutil.rmtree("results/runs")  # so that the curves must replace the earlier ones
    progress = cli("run", *NETWORK, *BOTH, *options).err
    trials = list(open_store(Path("results")))
    assert len(trials) == 3
    for trial in trials:
        spec, first = trial.spec, trial.load_history()[0]
        label = f"fold {spec.fold}, seed 0" if spec.pretrain else "pretraining on big"
        loss, tau = first["train_loss"], first["rating"]
        assert f"{label}: epoch 1, loss {loss:.4g}, validation τ {tau:.3f}" in progress

        pattern = f"Network-epochs=3-*{spec.version}/seed0-fold{spec.fold}"
        [log_directory] = Path("results/tensorboard").glob(pattern)
        events = EventAccumulator(str(log_directory)).Reload()
        for name in ("train_loss", "validation_loss", "rating"):
            assert [event.step for event in events.Scalars(name)] == [1, 2, 3]
            expected = [row[name] for row in trial.load_history()]
            assert [event.value for event in events.Scalars(name)] == pytest.approx(expected)


def test_tensorboard_is_asked_for_before_any_training(get_cli_error, monkeypatch):
    monkeypatch.setattr("vsbench.execution.training_logger.find_spec", lambda name: None)
    assert ".[tensorboard]" in get_cli_error("run", *NETWORK, *BOTH, "--log", "tensorboard")
    assert not Path("results").exists()
