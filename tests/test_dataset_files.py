"""Datasets and split files as other projects save them."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.stats import kendalltau

import vsbench
from generated import edit_array, write_standard_file

DATASET = ("--dataset", "mine=mine.h5")
RUN = ("run", "--method", "ridge", *DATASET)


def list_keys(*numbers):
    return [f"video_{number}" for number in numbers]


def read_folds(cli, text, *options, file="split.json"):
    """Return the folds that `vsbench folds` makes of a split file with the content `text`."""
    Path(file).write_text(text)
    return json.loads(cli("folds", *DATASET, "--splits", file, *options).out)


@pytest.fixture(autouse=True)
def dataset_file(working_directory):
    write_standard_file("mine.h5", videos=12)


@pytest.mark.parametrize("rule", ["last", "test-peak"])
def test_a_rule_without_validation_trains_on_val_keys(rule):
    splits = {
        "separate.json": {"train_keys": list_keys(1, 3, 4), "val_keys": list_keys(2, 5)},
        "merged.json": {"train_keys": list_keys(1, 2, 3, 4, 5)},
    }
    for file, split in splits.items():
        Path(file).write_text(json.dumps(split | {"test_keys": ["video_6"]}))
    separate, merged = (
        vsbench.run("ridge", datasets="mine=mine.h5", splits=file, select=rule, dry_run=True)
        for file in splits
    )
    assert separate[["train", "validation"]].to_numpy().tolist() == [[5, 0]]
    assert separate["trial"].tolist() == merged["trial"].tolist()


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("s.json", '{"train_keys": [1, 2.0, 10], "test_keys": [3]}'),
        ("s.json", '{"train_keys": ["video_1", 2, "mine/video_1", "10"], "test_keys": [3, 3]}'),
        ("s.yml", "train_keys: [1, 2, 10, 2]\ntest_keys: [3]"),
    ],
)
def test_integers_and_repeated_entries_name_one_video_each(cli, file, text):
    [fold] = read_folds(cli, text, "--select", "last", file=file)
    assert fold["train_keys"] == ["mine/video_1", "mine/video_2", "mine/video_10"]
    assert fold["test_keys"] == ["mine/video_3"]


def test_yaml_entries_with_leading_zeros_are_not_octal(cli):
    with h5py.File("mine.h5", "r+") as file:
        file.move("video_10", "010")
    [fold] = read_folds(cli, "train_keys: [1, 2]\ntest_keys: [010]", file="s.yml")
    assert fold["test_keys"] == ["mine/010"]


@pytest.mark.parametrize(
    ("split", "expected_text"),
    [
        ({"train": [1, 2], "test": [0]}, "indices from 0"),
        ({"train": ["0", "2"], "test": ["3"]}, "indices from 0"),
        ({"train": [True, 2], "test": [3]}, "each a list of videos"),
        ({"train": [1, 2], "test": ["video_1"]}, "video_1 is in both train_keys and test_keys"),
        ({"train": [1], "val": [2], "test": [2]}, "video_2 is in both val_keys and test_keys"),
        ({"train": [1], "val": [1], "test": [2]}, "video_1 is in both train_keys and val_keys"),
    ],
)
def test_an_invalid_split_file_names_the_cause(get_cli_error, split, expected_text):
    Path("s.json").write_text(json.dumps(split))
    assert expected_text in get_cli_error(*RUN, "--splits", "s.json")


@pytest.mark.parametrize("file", ["mine.h5", "scores.json", "split.yml", "ydata-tvsum50.mat"])
def test_a_git_lfs_pointer_is_identified(get_cli_error, file):
    Path("scores.json").write_text(json.dumps({"video_1": [0.5] * 40}))
    Path("split.yml").write_text("train_keys: [video_2]\ntest_keys: [video_1]")
    Path(file).write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{0:064}\nsize 9")
    message = get_cli_error(
        "score", "scores.json", "--dataset", "tvsum=mine.h5", "--splits", "split.yml"
    )
    assert f"{file} is a Git LFS pointer" in message
    assert "git lfs pull" in message


@pytest.mark.parametrize("file", ["ydata-anno.tsv", "TVSum50_anno.TSV", "ydata-anno (1).tsv"])
def test_tvsums_annotation_file_is_found_under_other_names(file):
    rng = np.random.default_rng(0)
    ratings, scores = rng.integers(1, 6, (3, 600)), rng.random(40)
    Path(file).write_text("".join(f"id\tXX\t{','.join(map(str, row))}\n" for row in ratings))
    Path("ydata-info.tsv").write_text("category\tvideo_id\n")
    dataset = vsbench.load_dataset("tvsum", "mine.h5")
    table = vsbench.score({"video_1": scores}, dataset, metrics="kendall")
    expected = np.mean([kendalltau(scores, row[::15]).statistic for row in ratings])
    assert table["value"].item() == pytest.approx(expected)


@pytest.mark.parametrize("select", ["validation", "last"])
@pytest.mark.parametrize(
    "names",
    [
        {"features": "feature", "gtscore": "label"},
        {"features": "Features"},
        {"gtscore": "scores"},
        {"user_summary": "user_summaries"},
    ],
)
def test_misnamed_keys_are_reported_and_are_not_inputs(cli, get_cli_error, names, select):
    with h5py.File("mine.h5", "r+") as file:
        for group in file.values():
            for standard_key, key in names.items():
                group.move(standard_key, key)
    findings = cli("data", "check", *DATASET).out
    for text in (get_cli_error(*RUN, "--select", select), findings):
        assert all(f"`{key}`" in text for key in (*names, *names.values()))
    assert "inputs" not in findings


@pytest.mark.parametrize(
    ("key", "ratings"),
    [
        ("user_summary", 1 + np.arange(1800).reshape(3, 600) % 5),
        ("user_summary", np.arange(1800).reshape(3, 600) % 5),
        ("user_summary", np.linspace(0, 1, 600)),
        ("gtsummary", np.linspace(0, 1, 40)),
    ],
)
def test_ratings_are_not_read_as_summaries(key, ratings):
    with h5py.File("mine.h5", "r+") as file:
        file["video_2"].pop(key, None)
        file["video_2"][key] = ratings
    with pytest.raises(vsbench.InputError, match=f"video_2: {key} holds ratings from"):
        vsbench.load_dataset("mine", "mine.h5")


@pytest.mark.parametrize(
    "summary", [[255] * 400 + [0] * 200, [1] * 400 + [-1] * 200, [1] * 40 + [3] * 50 + [0] * 510]
)
def test_masks_and_weighted_summaries_select_their_positive_frames(summary):
    edit_array("mine.h5", "video_2", "user_summary", lambda array: [summary])
    example = vsbench.load_dataset("mine", "mine.h5")["video_2"]
    assert example.user_summary.tolist() == [[value > 0 for value in summary]]


@pytest.mark.parametrize("key", ["gtscore", "picks", "n_frames", "change_points"])
def test_an_oversized_label_array_is_rejected_before_it_is_read(key):
    with h5py.File("mine.h5", "r+") as file:
        del file["video_1"][key]
        file["video_1"].create_dataset(key, (2**29 - 1,), "f8", compression="gzip")
    with pytest.raises(vsbench.InputError, match=f"values in {key} is past the limit of 5,000,000"):
        vsbench.load_dataset("mine", "mine.h5")


@pytest.mark.parametrize(("key", "shape"), [("features", (40, 8)), ("user_summary", (3, 600))])
def test_a_failed_allocation_names_the_array(get_cli_error, monkeypatch, key, shape):
    allocate = np.empty

    def allocate_or_fail(requested_shape, *arguments, **keywords):
        if requested_shape == shape:
            raise MemoryError("Unable to allocate 4.00 GiB")
        return allocate(requested_shape, *arguments, **keywords)

    monkeypatch.setattr(np, "empty", allocate_or_fail)
    message = get_cli_error(*RUN, "--dry-run")
    assert f"{key}: not enough memory (Unable to allocate 4.00 GiB)" in message


def test_data_list_names_the_missing_datasets(cli):
    listing = cli("data", "list", "--data", "absent")
    assert listing.out.count("missing") == 6
    assert "eccv16_dataset_summe_google_pool5.h5" in listing.err
    assert vsbench.list_data(data="absent").empty
    listing = cli("data", "list", "--data", ".", "--dataset", "mine", "--dataset", "TVSum")
    assert listing.out.count("missing") == 1
    assert "12 videos" in listing.out
    assert "No data for tvsum:" in listing.err


@pytest.mark.parametrize(
    ("options", "trial_counts"),
    [
        (("--seeds", 2), {"summe": 10, "tvsum": 10}),
        (("--target", "tvsum", "--folds", 3), {"tvsum": 3}),
        (("--protocol", "transfer"), {"summe": 1, "tvsum": 1}),
        (("--dataset", "mosu"), {"mosu": 1}),
        (("--splits", "tvsum.json"), {"tvsum": 2}),
    ],
)
def test_a_dry_run_without_data_lists_the_trials(cli, options, trial_counts):
    Path("tvsum.json").write_text(json.dumps([{"train": [1], "test": [2]}] * 2))
    command = ("run", "--method", "ridge", "--data", "absent", "--dry-run", "--format", "csv")
    result = cli(*command, *options)
    assert result.table["dataset"].value_counts().to_dict() == trial_counts
    assert set(result.table["state"]) == {"no data"}
    assert "vsbench data fetch" in result.err


@pytest.mark.parametrize("command", [("study", "ablation"), ("reproduce", "savs-net")])
def test_a_study_without_data_fails_unless_it_is_a_dry_run(cli, get_cli_error, command):
    assert "No data for summe" in cli(*command, "--data", "absent", "--dry-run").out
    assert "No data for summe" in get_cli_error(*command, "--data", "absent")


def test_a_dry_run_of_the_budget_study_says_that_no_run_is_stored(cli, get_cli_error):
    command, cause = ("study", "budget", "--data", "absent"), "no such canonical runs"
    assert cause in " ".join(cli(*command, "--dry-run").out.split())
    assert cause in get_cli_error(*command)
