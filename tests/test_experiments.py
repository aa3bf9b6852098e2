"""`score` on whole experiments: folds, seeds and epochs, in the layouts that public code writes."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import generated
import vsbench
from conftest import get_values

DATASET_OPTION = ["--dataset", "mine=mine.h5"]
TEST_KEYS = [["video_1", "video_2"], ["video_2", "video_3"], ["video_5", "video_2"]]  # they overlap
EPOCHS = (0, 2, 10)  # as text, 10 sorts before 2


@pytest.fixture
def dataset():
    dataset = vsbench.load_dataset("mine", generated.write_standard_file("mine.h5"))
    folds = [
        {"train_keys": [key for key in dataset if key not in test], "test_keys": test}
        for test in TEST_KEYS
    ]
    Path("splits.json").write_text(json.dumps(folds))
    return dataset


def generate_predictions(fold, epoch=0, seed=0):
    rng = np.random.default_rng([fold, epoch, seed])
    return {key: rng.random(40).astype(np.float32).tolist() for key in TEST_KEYS[fold]}


def compute_expected_f1(example, scores):
    """Return the mean F1. Every shot has two steps, and the budget holds three shots."""
    best = np.argsort(np.reshape(scores, (-1, 2)).mean(axis=1))[-3:]
    summary = np.repeat(np.isin(np.arange(20), best), 30)
    references = example.user_summary
    return 100 * np.mean(
        2 * (references & summary).sum(axis=1) / (references.sum(axis=1) + summary.sum())
    )


def compute_fold_f1(dataset, fold, epoch=0, seed=0):
    pairs = generate_predictions(fold, epoch, seed).items()
    return np.mean([compute_expected_f1(dataset[key], scores) for key, scores in pairs])


def write_json(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content))
    return path


def write_result_h5(path, videos, group="", stated_f1=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, scores in videos.items():
            file[f"{group}/{key}/score"] = scores
            if stated_f1:
                file[f"{group}/{key}/fm"] = stated_f1[key]
    return path


def write_experiment(numbers=(0, 1, 2)):
    for fold, number in enumerate(numbers):
        for epoch in EPOCHS:
            write_json(f"exp/split{number}/mine_{epoch}.json", generate_predictions(fold, epoch))
        Path(f"exp/split{number}/f_scores.txt").write_text("[50.0]")
    write_json("exp/config.json", {"lr": 0.1})
    return "exp"


def get_f1(result):
    return get_values(result.table, "metric")["f1"]


@pytest.mark.parametrize("splits", [[], ["--splits", "splits.json"]])
@pytest.mark.parametrize("numbers", [(0, 1, 2), (3, 1, 2)])
def test_a_directory_gives_the_last_epoch_or_the_marked_test_peak(cli, dataset, splits, numbers):
    command = ["score", write_experiment(numbers), *DATASET_OPTION, *splits, "--format", "csv"]
    curves = np.array(
        [[compute_fold_f1(dataset, fold, epoch) for epoch in EPOCHS] for fold in range(3)]
    )
    last, peak = curves[:, -1].mean(), curves.max(axis=1).mean()
    assert peak > last + 1

    result = cli(*command)
    assert get_f1(result) == pytest.approx(last)
    assert f"The test peak would add {peak - last:.2f} to F1" in result.err
    result = cli(*command, "--select", "test-peak")
    assert get_f1(result) == pytest.approx(peak)
    assert result.table["signature"].str.contains("selection:test-peak").all()
    assert "test-peak" in cli(*command[:-2], "--select", "test-peak").out


def build_long_table(seeds=(0,), epochs=(0,), fold_column="fold"):
    return pd.DataFrame(
        {fold_column: fold, "seed": seed, "epoch": epoch, "video": key, "score": score}
        for seed in seeds
        for epoch in epochs
        for fold in range(3)
        for key, scores in generate_predictions(fold, epoch, seed).items()
        for score in scores
    )


def write_csv(table):
    table.to_csv("all.csv", index=False)
    return "all.csv"


LAYOUTS = {
    "files": lambda: [write_json(f"p{fold}.json", generate_predictions(fold)) for fold in range(3)],
    "files in another order": lambda: [
        write_json(f"split{f}.json", generate_predictions(f)) for f in (2, 0, 1)
    ],
    "result.h5": lambda: [
        write_result_h5(f"e/split{f}/result.h5", generate_predictions(f)) for f in range(3)
    ],
    "a directory of result.h5": lambda: LAYOUTS["result.h5"]() and "e",
    "nested h5": lambda: [
        write_result_h5(f"s{f}.h5", generate_predictions(f), "mine.h5") for f in range(3)
    ],
    "csv with fold": lambda: write_csv(build_long_table()),
    "csv with split": lambda: write_csv(
        build_long_table(fold_column="split")[["split", "video", "score"]]
    ),
    "json list": lambda: write_json("all.json", [generate_predictions(fold) for fold in range(3)]),
    "json object": lambda: write_json(
        "all.json", {f"split_{f}": generate_predictions(f) for f in range(3)}
    ),
    "python list": lambda: [generate_predictions(fold) for fold in range(3)],
    "python dict": lambda: {fold: generate_predictions(fold) for fold in range(3)},
}


@pytest.mark.parametrize("splits", [None, "splits.json"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_model_counts_only_in_its_own_fold(dataset, layout, splits):
    table = vsbench.score(LAYOUTS[layout](), dataset, splits=splits, metrics="f1")
    by_fold = table.groupby("fold")["value"].mean().tolist()
    expected = [compute_fold_f1(dataset, fold) for fold in range(3)]
    assert by_fold == pytest.approx(expected) or not splits
    assert sorted(by_fold) == pytest.approx(sorted(expected))


def test_seeds_are_averaged_and_not_taken_for_epochs(dataset):
    expected = np.mean(
        [compute_fold_f1(dataset, fold, 2, seed) for fold in range(3) for seed in (7, 42)]
    )
    for seed in (7, 42):
        for fold in range(3):
            for epoch in (0, 2):
                write_json(
                    f"exp/seed{seed}/split{fold}/mine_{epoch}.json",
                    generate_predictions(fold, epoch, seed),
                )
    for experiment in ("exp", write_csv(build_long_table((7, 42), (0, 2)))):
        table = vsbench.score(experiment, dataset, metrics="f1")
        assert set(table["seed"]) == {7, 42}
        assert vsbench.means(table)["value"].item() == pytest.approx(expected)


def test_one_fold_is_scored_as_that_fold_and_never_ranked(cli, dataset):
    command = [
        "score",
        write_json("split1.json", generate_predictions(1)),
        *DATASET_OPTION,
        "--splits",
        "splits.json",
    ]
    assert get_f1(cli(*command, "--format", "csv")) == pytest.approx(compute_fold_f1(dataset, 1))
    assert "1 of 3 folds" in cli(*command, "--save", "part").out
    vsbench.run("ridge", datasets="mine=mine.h5", splits="splits.json")
    assert "part" not in set(vsbench.leaderboard().data.query("rank.notna()")["method"])


def test_one_prediction_for_each_video_counts_in_every_fold(dataset):
    scores = {key: example.gtscore for key, example in dataset.items()}
    table = vsbench.score(scores, dataset, splits="splits.json", metrics="f1")
    expected = np.mean(
        [compute_expected_f1(dataset[key], scores[key]) for test in TEST_KEYS for key in test]
    )
    assert vsbench.means(table)["value"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "names",
    [
        ("lstm/split0/mine_0", "conv/split0/mine_0"),
        ("split0/trial_1", "split0/trial_2"),
        ("split0/lr_0.001", "split0/lr_0.002"),
        ("split0/lr_1e-3", "split0/lr_1e-4"),
        ("split0/best_val", "split0/last"),
    ],
)
def test_two_experiments_at_once_are_refused(get_cli_error, dataset, names):
    for name in names:
        write_json(f"exp/{name}.json", generate_predictions(0))
    assert "one experiment at a time" in get_cli_error("score", "exp", *DATASET_OPTION)


@pytest.mark.parametrize("splits", [[], ["--splits", "splits.json"]])
def test_predictions_for_training_and_validation_videos_are_no_folds(cli, dataset, splits):
    for fold in range(3):
        write_json(f"training/split{fold}/test.json", generate_predictions(fold))
        write_json(
            f"training/split{fold}/val.json", {"video_4": dataset["video_4"].gtscore.tolist()}
        )
        write_json(
            f"training/split{fold}/train.json", {"video_6": dataset["video_6"].gtscore.tolist()}
        )
    result = cli("score", "training", *DATASET_OPTION, *splits, "--format", "csv")
    assert get_f1(result) == pytest.approx(
        np.mean([compute_fold_f1(dataset, fold) for fold in range(3)])
    )
    assert "Left out as training or validation" in result.err


def test_two_sets_of_videos_for_one_fold_are_refused(get_cli_error, dataset):
    write_json("exp/split0/a.json", generate_predictions(0))
    write_json("exp/split0/dev.json", {"video_4": dataset["video_4"].gtscore.tolist()})
    assert "both named for fold 0" in get_cli_error("score", "exp", *DATASET_OPTION)


def test_the_wrong_split_file_is_refused(get_cli_error, dataset):
    write_json(
        "other.json", [{"test_keys": ["video_4", "video_6"]}, {"test_keys": ["video_1", "video_6"]}]
    )
    assert "not the test videos" in get_cli_error(
        "score", write_experiment(), *DATASET_OPTION, "--splits", "other.json"
    )


def test_a_stated_f1_is_matched_or_the_matching_convention_is_named(cli, dataset):
    scores = np.full(40, 0.5001, np.float32)
    scores[-6:] = 0.5008  # truncated to thousandths, these tie and the first shots win
    exact, truncated = (
        compute_expected_f1(dataset["video_1"], candidate) for candidate in (scores, scores[::-1])
    )
    assert abs(exact - truncated) > 1
    for stated in (exact, truncated):
        write_result_h5("result.h5", {"video_1": scores}, stated_f1={"video_1": stated / 100})
        result = cli("score", "result.h5", *DATASET_OPTION, "--format", "csv")
        assert get_f1(result) == pytest.approx(exact)
        assert ("dsnet" in result.err) == (stated == truncated)


@pytest.mark.parametrize(
    ("length", "cause"),
    [
        (30, "the length of another video, video_2"),
        (40, "partial step is missing"),
        (615, "repeated 15 times"),
        (51, "every 12th frame"),
        (20, "a score for each shot"),
    ],
)
def test_a_wrong_length_is_reported_with_its_cause(get_cli_error, length, cause):
    with h5py.File("mine.h5", "w") as file:
        for key, frames in {"video_1": 607, "video_2": 450}.items():
            edges = np.linspace(0, frames, 21).astype(int)
            file[f"{key}/change_points"] = np.column_stack([edges[:-1], edges[1:] - 1])
            file[f"{key}/picks"], file[f"{key}/n_frames"] = np.arange(0, frames, 15), frames
            file[f"{key}/user_summary"] = np.arange(frames)[None] < 60
    assert cause in get_cli_error(
        "score", write_json("p.json", {"video_1": [0.5] * length}), *DATASET_OPTION
    )


@pytest.mark.parametrize("splits", [False, True])
def test_a_real_experiment_gives_its_authors_values(data, real, splits):
    directory = data / "experiments/summe_five_splits"
    options = {"splits": directory.with_suffix(".json")} if splits else {}
    table = vsbench.score(directory, real["summe"], metrics="f1", **options)
    authors_f1 = [
        json.loads((directory / f"split{n}/f_scores.txt").read_text())[0] for n in range(5)
    ]
    assert table.groupby("fold")["value"].mean().tolist() == pytest.approx(authors_f1, abs=1e-3)
    assert vsbench.means(table)["value"].item() == pytest.approx(48.222, abs=1e-3)


@pytest.mark.parametrize(("name", "f1"), [("a", 47.07), ("b", 44.26), ("c", 38.58)])
def test_real_result_files_give_their_own_f1(data, real, name, f1):
    table = vsbench.score(data / f"experiments/summe_result_{name}.h5", real["summe"], metrics="f1")
    assert table["value"].mean() == pytest.approx(f1, abs=0.005)


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(-60, 60), st.sampled_from([2, 5, 2**20]))
def test_the_scale_of_the_scores_changes_no_default_metric(demo, seed, power, levels):
    rng = np.random.default_rng(seed)
    dataset = demo[["summe", "tvsum"][seed % 2]]
    scores = {
        key: (rng.integers(levels, size=dataset[key].video.n_steps) / 7).astype(np.float32)
        for key in list(dataset)[:2]
    }
    scaled = {key: np.ldexp(prediction, power) for key, prediction in scores.items()}
    table = vsbench.score(scores, dataset)
    assert {"f1", "kendall", "map50", "por"} <= set(table["metric"])
    pd.testing.assert_frame_equal(vsbench.score(scaled, dataset), table, check_exact=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda dataset: vsbench.score(generate_predictions(0), dataset, folds=3),
        lambda dataset: vsbench.score(generate_predictions(0), dataset, select="nonsense"),
        lambda dataset: vsbench.score(generate_predictions(0), dataset, epochs=2),
        lambda dataset: vsbench.references(dataset, seeds=2),
        lambda dataset: vsbench.leaderboard(jobs=2),
    ],
)
def test_an_option_that_does_not_apply_is_refused(dataset, call):
    with pytest.raises(vsbench.InputError, match=r"folds|nonsense|epochs|seeds|jobs"):
        call(dataset)


def test_compare_says_why_overlapping_folds_give_another_difference_than_tables(cli, data):
    experiment = data / "experiments/summe_five_splits"
    dataset_option = ["--dataset", f"summe={data / 'summe_labels.h5'}"]
    printed = cli("score", experiment, *dataset_option, "--save", "theirs").out
    [row] = [line.split() for line in printed.splitlines() if line.startswith("F1 (max)")]
    authors_f1, constant = float(row[2]), float(row[6])
    compared = " ".join(cli("compare", "theirs", "constant").out.split())
    table_difference = float(compared.partition("there the differences are ")[2][:4])
    # Each of the three values is printed rounded.
    assert table_difference == pytest.approx(authors_f1 - constant, abs=0.011)
    assert "not significant" in compared
