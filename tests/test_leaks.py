"""Test videos are never trained on, and names in users' files resolve to the right videos."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import vsbench
from conftest import ROOT, get_values
from generated import copy_videos, edit_array, write_file_with_lengths, write_standard_file

pytestmark = pytest.mark.usefixtures("no_charts")

KEYS = [f"video_{n}" for n in range(1, 11)]
STANDARD = pd.read_csv(ROOT / "protocols/vsbench_protocols/standard_videos.csv")
FRAMES = {name: rows["frames"].tolist() for name, rows in STANDARD.groupby("dataset")}
RUN = ("run", "--method", "ridge", "--dry-run")


def leave_unchanged(file, key):
    pass


def halve_precision_and_replace_labels(file, key):
    edit_array(file, key, "features", lambda array: array.astype(np.float16))
    edit_array(file, key, "gtscore", np.random.default_rng(1).permutation)
    edit_array(file, key, "user_summary", lambda array: None)


def permute_features(file, key):
    edit_array(file, key, "features", np.random.default_rng(1).permutation)


def permute_features_and_keep_only_scaled_gtscore(file, key):
    permute_features(file, key)
    edit_array(file, key, "user_summary", lambda array: None)
    edit_array(file, key, "gtscore", lambda array: 1 + 4 * array)


COPIES = {
    "nine of ten": {key: key for key in KEYS[:9]},
    "all, under other keys": {f"clip_{index}": key for index, key in enumerate(reversed(KEYS))},
    "one": {"extra": "video_4"},
}


@pytest.mark.parametrize("protocol", ["transfer", "augmented"])
@pytest.mark.parametrize(
    ("copies", "transform"),
    [
        *((name, leave_unchanged) for name in COPIES),
        ("one", halve_precision_and_replace_labels),
        ("one", permute_features),
        ("one", permute_features_and_keep_only_scaled_gtscore),
    ],
)
def test_a_source_that_holds_a_test_video_is_refused(get_cli_error, protocol, copies, transform):
    write_standard_file("a.h5", videos=10)
    if copies == "one":
        write_standard_file("b.h5", seed=1)
    copy_videos("a.h5", "b.h5", COPIES[copies])
    for key in COPIES[copies]:
        transform("b.h5", key)
    datasets = ("--dataset", "a=a.h5", "--dataset", "b=b.h5", "--target", "a")
    assert "train and test on the same videos" in get_cli_error(
        *RUN, "--protocol", protocol, *datasets
    )


@pytest.mark.parametrize(("frames", "code"), [(601, 2), (900, 0)])
def test_a_redecoded_video_is_detected_by_name_and_length(cli, frames, code):
    write_standard_file("a.h5", width=2)
    write_file_with_lengths("b.h5", [frames, 450])
    for path, name in (("a.h5", "Base jumping"), ("b.h5", "base_jumping.mp4")):
        with h5py.File(path, "r+") as file:
            file["video_1/video_name"] = name
    datasets = ("--dataset", "a=a.h5", "--dataset", "b=b.h5")
    outcome = cli(*RUN, "--protocol", "transfer", *datasets, code=code)
    assert ("the same name and length" in outcome.err) == bool(code)


def test_every_way_to_train_is_checked(cli, get_cli_error):
    write_standard_file("a.h5", videos=10)
    copy_videos("a.h5", write_standard_file("b.h5", seed=1), {"extra": "video_4"})
    both = ("--dataset", "a=a.h5", "--dataset", "b=b.h5", "--target", "a")
    pretrained = ("run", "--method", f"{ROOT}/tests/outside_methods.py:Network", "--pretrain", "b")
    for command in (pretrained, ("folds", "--protocol", "transfer")):
        assert "a/video_4 and b/extra" in get_cli_error(*command, *both)
    with pytest.raises(vsbench.InputError, match="a/video_4 and b/extra"):
        list(vsbench.folds(datasets=["a=a.h5", "b=b.h5"], targets="a", protocol="augmented"))
    assert len(cli(*RUN, *both, "--format", "csv").table) == 5  # canonical never reads b


def test_a_duplicate_within_the_target_may_not_be_in_both_train_and_test(cli, get_cli_error):
    copy_videos(write_standard_file("one.h5"), write_standard_file("a.h5"), {"again": "video_1"})
    command = (*RUN, "--dataset", "a=a.h5", "--splits", "split.json")
    Path("split.json").write_text(json.dumps({"train_keys": KEYS[:4], "test_keys": ["again"]}))
    assert "a/again and a/video_1" in get_cli_error(*command)
    split = {"train_keys": [*KEYS[:4], "again"], "test_keys": ["video_6"]}
    Path("split.json").write_text(json.dumps(split))
    cli(*command)


def keep_only_gtscore(file, key):
    edit_array(file, key, "user_summary", np.zeros_like)


def keep_only_binary_gtscore(file, key):
    keep_only_gtscore(file, key)
    edit_array(file, key, "gtscore", lambda array: array > 0.7)


def keep_only_one_annotator(file, key):
    edit_array(file, key, "gtscore", np.sort)
    edit_array(file, key, "user_summary", lambda array: array.max(axis=0, keepdims=True))


@pytest.mark.parametrize(
    ("file", "protocol"), [("a.h5", "canonical"), ("b.h5", "transfer"), ("b.h5", "augmented")]
)
@pytest.mark.parametrize(
    "transform", [keep_only_gtscore, keep_only_binary_gtscore, keep_only_one_annotator]
)
def test_augmented_copies_are_detected_by_their_labels(
    cli, get_cli_error, transform, file, protocol
):
    write_standard_file("a.h5", videos=10)
    write_standard_file("b.h5", seed=1)
    for key in KEYS:
        transform("a.h5", key)
    command = (*RUN, "--protocol", protocol, "--dataset", "a=a.h5", "--dataset", "b=b.h5")
    cli(*command, "--target", "a")
    copy_videos("a.h5", "one.h5", {"original": "video_4"})
    rng = np.random.default_rng(2)
    for key in ("noisy_1", "noisy_2", "noisy_3"):
        copy_videos("one.h5", file, {key: "original"})
        edit_array(file, key, "features", lambda array: array + rng.normal(0, 0.2, array.shape))
    message = get_cli_error(*command, "--target", "a")
    assert "train and test on the same videos" in message
    assert "noisy_" in message


def test_distinct_videos_in_one_file_may_share_simple_labels(cli):
    write_standard_file("a.h5", videos=10)
    for key in KEYS:
        edit_array("a.h5", key, "gtscore", lambda array: np.hanning(len(array)))
        edit_array("a.h5", key, "user_summary", lambda array: np.arange(600) < [[60], [90]])
    assert len(cli(*RUN, "--dataset", "a=a.h5", "--format", "csv").table) == 5


def test_real_datasets_have_no_leak(cli, data):
    tvsum = ("--dataset", f"tvsum={data}/tvsum_clips.h5", "--target", "tvsum")
    source = ("--dataset", f"highlights={data}/youtube_highlights_i3d.h5")
    assert "to run" in cli(*RUN, *tvsum, *source, "--protocol", "augmented").out
    assert "to run" in cli(*RUN, "--dataset", f"summe={data}/summe_captions.h5").out


def test_other_videos_of_the_same_lengths_and_labels_are_no_leak(cli):
    for name, seed in (("a", 0), ("b", 1)):
        write_standard_file(f"{name}.h5", videos=10, seed=seed)
        for key in KEYS:
            edit_array(f"{name}.h5", key, "gtscore", np.sort)
    cli(*RUN, "--protocol", "transfer", "--dataset", "a=a.h5", "--dataset", "b=b.h5")


def write_published_split(file, dataset, prefix=""):
    keys = [f"{prefix}video_{n}" for n in range(1, len(FRAMES[dataset]) + 1)]
    Path(file).write_text(json.dumps([{"train_keys": keys[5:], "test_keys": keys[:5]}]))
    return file


DSNET = "../datasets/eccv16_dataset_{}_google_pool5.h5/"
TVSUM = FRAMES["tvsum"]
RENUMBERED = {
    "shifted": TVSUM[1:] + TVSUM[:1],
    "two swapped": [TVSUM[9], *TVSUM[1:9], TVSUM[0], *TVSUM[10:]],
    "re-decoded": [frames + 1 for frames in TVSUM[::-1]],
}


@pytest.mark.parametrize("prefix", ["", DSNET.format("tvsum")], ids=["vasnet", "dsnet"])
@pytest.mark.parametrize("renumbering", RENUMBERED)
def test_a_published_split_is_refused_on_a_renumbered_copy(get_cli_error, renumbering, prefix):
    dataset = f"tvsum={write_file_with_lengths('tvsum.h5', RENUMBERED[renumbering])}"
    split = write_published_split("split.json", "tvsum", prefix)
    assert "is a different video from TVSum's" in get_cli_error(
        *RUN, "--dataset", dataset, "--splits", split
    )


@pytest.mark.parametrize("name", ["tvsum", "mine"])
@pytest.mark.parametrize("prefix", ["", DSNET.format("summe")], ids=["vasnet", "dsnet"])
def test_summes_split_is_refused_on_tvsum_whatever_the_files_are_called(
    get_cli_error, name, prefix
):
    dataset = f"{name}={write_file_with_lengths('data.h5', TVSUM)}"
    split = write_published_split("split.json", "summe", prefix)
    assert "summe" in get_cli_error(*RUN, "--dataset", dataset, "--splits", split).lower()


@pytest.mark.parametrize("frames", [TVSUM, [n - 1 for n in TVSUM]], ids=["same", "re-decoded"])
def test_a_published_split_is_accepted_on_its_dataset(cli, frames):
    dataset = f"tvsum={write_file_with_lengths('data.h5', frames)}"
    split = write_published_split("split.json", "tvsum")
    assert "to run" in cli(*RUN, "--dataset", dataset, "--splits", split).out


def load_zero_based_clips(step_counts):
    """Load a dataset in which `video_0.mp4` has the key `video_1`, as `data build` writes it."""
    write_file_with_lengths("clips.h5", [15 * step_count for step_count in step_counts])
    with h5py.File("clips.h5", "r+") as file:
        for number in range(len(step_counts)):
            file[f"video_{number + 1}/video_name"] = f"video_{number}"
    return vsbench.load_dataset("clips", "clips.h5")


def compute_taus(predictions, dataset):
    return get_values(vsbench.score(predictions, dataset, metrics="kendall"), "video").to_dict()


@pytest.mark.parametrize("form", ["{name}", "{name}.mp4", "{key}", "clips/{key}"])
def test_a_name_is_never_resolved_as_another_videos_key(form):
    clips = load_zero_based_clips([20] * 4)
    perfect = {
        form.format(name=example.video.name, key=key): example.gtscore
        for key, example in clips.items()
    }
    assert compute_taus(perfect, clips) == pytest.approx(dict.fromkeys(clips, 1))


def test_ambiguous_names_are_resolved_by_length_or_rejected():
    clips = load_zero_based_clips([20, 30, 40, 40])
    assert compute_taus({"video_1": clips["video_2"].gtscore}, clips) == pytest.approx(
        {"video_2": 1}
    )
    with pytest.raises(vsbench.InputError, match="'video_3' could be video_3 or video_4"):
        compute_taus({"video_3": clips["video_4"].gtscore}, clips)


def test_a_split_file_may_list_names_that_are_also_keys():
    load_zero_based_clips([20] * 4)
    split = {"train_keys": ["video_0", "video_1", "video_2"], "test_keys": ["video_3"]}
    Path("split.json").write_text(json.dumps(split))
    scores = vsbench.run("ridge", datasets="clips=clips.h5", splits="split.json")
    assert set(scores["video"]) == {"video_4"}


def test_a_video_may_have_any_key():
    special_keys = ["#7 goal", "NA", "=1+1", "a,b", "007", "é.mp4"]
    copy_videos(
        write_standard_file("plain.h5"), "clips.h5", dict(zip(special_keys, KEYS, strict=False))
    )
    assert set(vsbench.run("ridge", datasets="clips=clips.h5", folds=2)["video"]) == set(
        special_keys
    )
    [file] = Path("results").glob("*.csv")
    from_store, from_file = (vsbench.leaderboard(source).data for source in ("results/runs", file))
    ridge_query = "method == 'ridge'"
    assert (
        from_file.query(ridge_query)["value"].tolist()
        == from_store.query(ridge_query)["value"].tolist()
    )


@pytest.mark.parametrize("output_format", ["table", "markdown", "latex", "csv", "json"])
def test_every_table_says_that_the_labels_are_not_the_standard_ones(cli, output_format):
    dataset = ("--dataset", f"summe={write_file_with_lengths('summe.h5', FRAMES['summe'][:4])}")
    scores = {
        key: example.gtscore.tolist()
        for key, example in vsbench.load_dataset("summe", "summe.h5").items()
    }
    Path("scores.json").write_text(json.dumps(scores))
    commands = [
        ("run", "--method", "ridge", "--method", "random", "--folds", 2, *dataset),
        ("score", "scores.json", *dataset),
        ("references", "--tries", 2, "--folds", 2, *dataset),
        ("compare", "ridge", "random"),
        ("leaderboard",),
        ("study", "budget"),
        ("runs", "list"),
        ("runs", "show", "ridge"),
    ]
    expected_text = "not the standard shots, reference summaries and importance scores"
    if output_format in ("csv", "json"):
        expected_text = "copy:shots+references+scores"
        commands.pop()  # its rows are epochs, and name no dataset
    printed = {
        command[:2]: " ".join(cli(*command, "--format", output_format).out.split())
        for command in commands
    }
    assert [command for command, text in printed.items() if expected_text not in text] == []


@pytest.mark.parametrize(
    ("key", "transform", "copy"),
    [
        ("gtscore", lambda array: 1 + 4 * array, "standard"),
        ("user_summary", lambda array: array[::-1], "standard"),
        ("gtscore", lambda array: array[::-1], "scores"),
        ("user_summary", lambda array: array[1:], "references"),
        ("change_points", lambda array: np.r_[[[0, array[1, 1]]], array[2:]], "shots"),
    ],
)
def test_the_signature_says_which_part_of_a_real_copy_differs(data, key, transform, copy):
    copy_videos(data / "summe_labels.h5", "summe.h5", {"video_1": "video_1"})
    edit_array("summe.h5", "video_1", key, transform)
    summe = vsbench.load_dataset("summe", "summe.h5")
    table = vsbench.score({"video_1": summe["video_1"].gtscore}, summe, metrics="f1")
    assert f"|copy:{copy}|" in table["signature"].item()
