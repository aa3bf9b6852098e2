import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import vsbench
from conftest import get_values
from generated import edit_array, write_mr_hisum, write_standard_file
from vsbench.datasets import hdf5_dataset
from vsbench.datasets.raw_labels import read_tvsum_labels


def test_keys_are_in_natural_order():
    dataset = vsbench.load_dataset("mine", write_standard_file("a.h5", videos=11))
    assert list(dataset)[-3:] == ["video_9", "video_10", "video_11"]


def test_the_name_and_not_the_file_decides_the_rules():
    path = write_standard_file("eccv16_dataset_tvsum_google_pool5.h5")
    for name, rule in (("SumMe", "f1_max"), ("mine", "f1_mean")):
        dataset = vsbench.load_dataset(name, path)
        actual = get_values(
            vsbench.score({"video_1": dataset["video_1"].gtscore}, dataset), "metric"
        )
        assert actual["f1"] == actual[rule]
        assert actual["f1_max"] > actual["f1_mean"]


def test_training_only_files_get_their_shots_from_kts(demo):
    video = demo["ovp"]["video_1"].video
    assert video.n_frames == 15 * video.n_steps - 1
    assert video.shots[1:, 0].tolist() == (15 * vsbench.segment(video.features)).tolist()
    assert not demo["ovp"].has_references


def test_features_load_on_demand_and_stream_past_the_cache(monkeypatch):
    monkeypatch.setattr(hdf5_dataset, "FEATURE_CACHE_BYTES", 40 * 8 * 4)
    path = write_standard_file("a.h5")
    edit_array(path, "video_3", "features", lambda array: array * np.nan)
    dataset = vsbench.load_dataset("mine", path)
    first, second, third = (dataset[f"video_{n}"].video for n in (1, 2, 3))
    assert first.features is first.features
    assert second.features is not second.features
    with pytest.raises(vsbench.InputError, match="video_3: features hold NaN"):
        _ = third.features


def test_tvsum_without_its_annotators_scores_has_no_tau(cli, data):
    shutil.copy(data / "tvsum_i3d.h5", "alone.h5")
    outcome = cli(
        "score",
        data / "predictions/tvsum_scores.json",
        "--dataset",
        "tvsum=alone.h5",
        "--format",
        "csv",
    )
    assert "kendall" not in set(outcome.table["metric"])
    assert "ydata-tvsum50.mat" in outcome.err


def test_tvsum_tsv_and_matlab_files_agree(data, real):
    lines = [
        f"{annotation.name}\tVT\t{','.join(map(str, row.astype(int).tolist()))}\r\n"
        for annotation in read_tvsum_labels(data / "ydata-tvsum50.mat")[1:3]
        for row in annotation.scores
    ]
    Path("ydata-tvsum50-anno.tsv").write_text("\ufeff" + "".join(lines), newline="")
    shutil.copy(data / "tvsum_i3d.h5", "copy.h5")
    for file in ("copy.h5", "ydata-tvsum50-anno.tsv"):
        actual = vsbench.load_dataset("tvsum", file)["video_3"].user_scores
        assert np.array_equal(actual, real["tvsum"]["video_3"].user_scores)
    assert vsbench.load_dataset("tvsum", "copy.h5")["video_1"].user_scores is None


@pytest.mark.parametrize(("name", "file"), [("summe", "summe_GT"), ("tvsum", "ydata-tvsum50.mat")])
def test_raw_labels_equal_the_standard_files(data, real, name, file):
    raw = vsbench.load_dataset(name, data / file)
    assert list(raw) == list(real[name])
    for key, example in raw.items():
        assert example.gtscore == pytest.approx(real[name][key].gtscore, abs=1e-6)
    with pytest.raises(vsbench.InputError, match="no shots"):
        vsbench.score({"video_1": raw["video_1"].gtscore}, raw, metrics="f1")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("tvsum", "predictions/tvsum_split0_result.h5"),
        ("summe", "predictions/summe_split0_result.h5"),
        *(("summe", f"experiments/summe_result_{letter}.h5") for letter in "abc"),
    ],
)
def test_gtscore_equals_that_of_the_official_files_bit_for_bit(data, real, name, file):
    """Other projects' outputs hold the official `gtscore`, which the `labels` digest covers."""
    with h5py.File(data / file) as outputs:
        assert len(outputs) >= 5
        for key, group in outputs.items():
            assert group["gtscore"][()].tobytes() == real[name][key].gtscore.tobytes()


def make_shots_overlap(shots):
    shots[0, 1] += 5
    return shots


FAULTS = [
    ("gtscore", lambda array: array[:-1], "error", "length mismatch"),
    ("user_summary", lambda array: array[:, :-9], "error", "length mismatch"),
    ("change_points", make_shots_overlap, "error", "overlap"),
    ("change_points", lambda array: array + 30, "error", "within the 600 frames"),
    ("n_frames", lambda _: 10**9, "error", "past the limit"),
    ("picks", lambda array: array[::-1], "error", "picks must increase"),
    ("change_points", lambda array: array[1:], "warning", "gaps"),
    ("change_points", lambda array: array + np.array([0, 1]), "warning", "exclusive ends"),
    ("change_points", lambda _: None, "warning", "missing key change_points"),
    ("features", np.ones_like, "warning", "constant features"),
    ("features", lambda array: 3 * array, "warning", "unnormalised"),
]


@pytest.mark.parametrize(("name", "transform", "level", "expected_text"), FAULTS)
def test_check_finds_each_fault_and_loading_refuses_the_errors(
    name, transform, level, expected_text
):
    edit_array(write_standard_file("a.h5"), "video_2", name, transform)
    findings = vsbench.check_data(datasets="mine=a.h5").query("level in ('error', 'warning')")
    assert set(findings["video"]) == {"video_2"}
    assert findings[findings["finding"].str.contains(expected_text)]["level"].tolist() == [level]
    if level == "error":
        with pytest.raises(vsbench.InputError, match=f"a.h5, video_2.*{expected_text}"):
            vsbench.load_dataset("mine", "a.h5")


def test_exclusive_ends_score_like_inclusive_ones():
    clean = vsbench.load_dataset("mine", write_standard_file("a.h5"))
    edit_array(
        write_standard_file("b.h5"),
        "video_1",
        "change_points",
        lambda array: array + np.array([0, 1]),
    )
    assert vsbench.load_dataset("mine", "b.h5")["video_1"].digest == clean["video_1"].digest


def test_a_sparse_array_with_an_oversized_shape_is_rejected():
    with h5py.File(write_standard_file("a.h5"), "r+") as file:
        del file["video_1/user_summary"]
        file.create_dataset("video_1/user_summary", (20, 10**10), "f4", chunks=(1, 1000))
    with pytest.raises(vsbench.InputError, match="past the limit"):
        vsbench.load_dataset("mine", "a.h5")


def test_list_reports_statistics_and_detects_nonstandard_copies(cli, data):
    files = [f"tvsum={data / 'tvsum_i3d.h5'}", f"summe={write_standard_file('a.h5')}"]
    table = cli("data", "list", *(f"--dataset={file}" for file in files), "--format", "csv").table
    tvsum = get_values(table.query("dataset == 'tvsum'"), "metric")
    assert (tvsum["videos"], tvsum["annotators_max"], tvsum["steps_max"]) == (50, 20, 1294)
    assert tvsum["minutes_mean"] == pytest.approx(4.2, abs=0.15)
    copies = dict(zip(table["dataset"], table["copy"], strict=True))
    assert copies["tvsum"].startswith("standard frame counts and shots")
    assert copies["summe"].startswith("not the standard SumMe")


@pytest.mark.parametrize(
    ("name", "two_files"), [("mrhisum", False), ("mrhisum", True), ("mosu", True)]
)
def test_the_large_layouts_run_on_their_fixed_split(tmp_path, name, two_files):
    write_mr_hisum(tmp_path, two_files=two_files, name=name)
    options = {
        "data": tmp_path,
        "targets": name,
        "epochs": 2,
        "overrides": {"batch_size": 8, "hidden": 8},
    }
    trials = vsbench.run("vasnet", dry_run=True, **options)
    assert trials[["train", "validation", "test"]].to_numpy().tolist() == [[22, 4, 4]]
    table = vsbench.means(vsbench.run(["vasnet", "ridge"], **options))
    assert (
        table["signature"].str.endswith({"mosu": "triplesumm", "mrhisum": "mr-hisum"}[name]).all()
    )
    assert get_values(table, "method", "metric")["ridge", "map15"] > 90


def test_mr_hisum_shot_weight_excludes_the_end_and_its_score_includes_it():
    with h5py.File("mr_hisum.h5", "w") as file:
        file["v/gtscore"], file["v/gt_summary"] = np.zeros(20), np.arange(20) // 3 == 1
        file["v/change_points"] = [[0, 3], [3, 6], [6, 19]]
    scores = np.full(20, 0.1)
    # Step 6 raises the second shot's mean. That shot fits in 3 frames only as end − start.
    scores[[0, 6]] = 0.3, 0.9
    table = vsbench.score(
        {"v": scores}, vsbench.load_dataset("mrhisum", "mr_hisum.h5"), metrics="f1"
    )
    assert table["value"].item() == 100


# What `_calculate_ap_for_video` of smkim37/TripleSumm gives for the seeded videos below.
TRIPLESUMM_AP = {
    23: (80.555556, 100.0),
    100: (83.462620, 66.666667),
    131: (85.822592, 63.0),
    204: (92.276218, 90.977444),
}


def test_map_on_mosu_equals_the_triplesumm_evaluator():
    rng, predictions = np.random.RandomState(0), {}
    with h5py.File("mosu_gt.h5", "w") as file:
        for steps in TRIPLESUMM_AP:
            score = rng.rand(steps).astype(np.float32)
            predictions[f"v{steps}"] = (score + rng.rand(steps)).astype(np.float32)
            file[f"v{steps}/gt_score"], file[f"v{steps}/gt_summary"] = score, score > 0.85
            file[f"v{steps}/change_points"] = [[0, steps // 2], [steps // 2, steps - 1]]
    table = vsbench.score(predictions, vsbench.load_dataset("mosu", "mosu_gt.h5"))
    actual = get_values(table, "video", "metric")
    for steps, expected in TRIPLESUMM_AP.items():
        average_precisions = actual[f"v{steps}", "map50"], actual[f"v{steps}", "map15"]
        assert average_precisions == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("key", ["video_0", "video_99"], ids=["first", "last"])
@pytest.mark.parametrize("fault", ["short", "NaN", "no features", "empty", "not a group"])
def test_a_damaged_mosu_record_matters_only_if_a_split_names_it(
    cli, get_cli_error, tmp_path, key, fault
):
    write_mr_hisum(tmp_path, two_files=True, name="mosu", steps=(30, 40))
    run = ("run", "--method", "ridge", "--dataset", "mosu=mosu_gt.h5", "--format", "csv")
    before = cli(*run, "--out", "before").out
    with h5py.File("mosu_gt.h5", "r+") as labels, h5py.File("mosu_feat_visual_x.h5", "r+") as side:
        if fault == "not a group":
            labels[key] = 0
        elif fault == "empty":
            labels.create_group(key)
        else:
            labels.copy("video_1", key)
        if fault in ("short", "NaN"):
            side[key] = side["video_1"][:-5] if fault == "short" else side["video_1"][()] * np.nan
    assert cli(*run).out == before
    split = json.loads(Path("mosu_split.json").read_text())
    split["train_keys"].append(key)
    Path("mosu_split.json").write_text(json.dumps(split))
    assert key in get_cli_error(*run)
