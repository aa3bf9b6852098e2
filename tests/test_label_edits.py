"""Scores follow labels that a user modifies in place, although derived values are cached."""

import h5py
import numpy as np
import pytest

import vsbench
from generated import write_standard_file

SPLIT = '[{"train_keys": ["video_1", "video_2"], "test_keys": ["video_3"]}]'
EDITS = {
    "gtscore": lambda values: values[::-1],
    "user_scores": lambda values: values[:, ::-1],
    "user_summary": lambda values: ~values,
    "change_points": lambda shots: shots + np.pad([[0, 9], [9, 0]], ((0, len(shots) - 2), (0, 0))),
    "picks": lambda picks: picks + 7,
}


def get_array(example, name):
    video_arrays = {"change_points": example.video.shots, "picks": example.video.picks}
    return video_arrays[name] if name in video_arrays else getattr(example, name)


def write_file(path):
    with h5py.File(write_standard_file(path, videos=3), "r+") as file:
        for group in file.values():
            group["user_scores"] = np.random.default_rng(0).integers(1, 6, (3, 40))
    return path


@pytest.mark.parametrize("name", EDITS)
def test_scores_and_signature_equal_those_of_a_file_with_the_same_edit(name):
    dataset = vsbench.load_dataset("mine", write_file("mine.h5"))
    predictions = {key: np.random.default_rng(1).random(40) for key in dataset}
    original, array = vsbench.score(predictions, dataset), get_array(dataset["video_2"], name)
    original_values = array.copy()
    array[:] = EDITS[name](original_values)
    with h5py.File(write_file("edited.h5"), "r+") as file:
        file["video_2"][name][:] = array
    expected = vsbench.score(predictions, vsbench.load_dataset("mine", "edited.h5"))
    assert not expected.equals(original)
    assert vsbench.score(predictions, dataset).equals(expected)
    array[:] = original_values
    assert vsbench.score(predictions, dataset).equals(original)


def test_edited_training_labels_neither_read_nor_write_the_disk_cache(tmp_path):
    (tmp_path / "split.json").write_text(SPLIT)
    write_file("mine.h5")

    def compute_signature(is_edited):
        dataset = vsbench.load_dataset("mine", "mine.h5")
        dataset["video_1"].gtscore[0] += is_edited
        scores = vsbench.score(
            {"video_3": np.arange(40)}, dataset, splits="split.json", select="last"
        )
        return scores["signature"][0]

    edited, original = compute_signature(True), compute_signature(False)
    assert edited != original
    assert (compute_signature(True), compute_signature(False)) == (edited, original)


def test_an_edit_makes_a_standard_copy_nonstandard(data):
    dataset = vsbench.load_dataset("summe", data / "summe_labels.h5")
    predictions = {"video_1": dataset["video_1"].gtscore}
    assert "copy:standard" in vsbench.score(predictions, dataset)["signature"][0]
    dataset["video_1"].user_summary[0, 0] ^= True
    assert "copy:references" in vsbench.score(predictions, dataset)["signature"][0]


def test_keyshots_follows_edited_shots():
    video = vsbench.Video("x", "v", 100, np.arange(0, 100, 10), np.array([[0, 9], [10, 99]]))
    assert vsbench.keyshots(video, np.ones(10)).sum() == 10
    video.shots[:] = [[0, 4], [5, 99]]
    assert vsbench.keyshots(video, np.ones(10)).sum() == 5
