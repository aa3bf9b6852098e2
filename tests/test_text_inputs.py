"""String and timed inputs, from their files to a network's batch."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import generated
import vsbench
from vsbench.datasets.demo import make_noise_example
from vsbench.execution.method_inputs import InputCopier
from vsbench.store.dataset_subset import DatasetSubset
from vsbench.training.batches import BatchLoader

STEP_COUNT = 40  # of half a second each
KEYS = [f"video_{number}" for number in range(1, 7)]
SENTENCES = [
    {"start": 0.5, "end": 1.5, "text": "Tom & Jerry say hi"},
    {"start": 1.2, "end": 1.3, "text": "42"},
    {"start": 19.5, "end": 25, "text": "À bientôt"},
]
SRT = """1
00:00:00,500 --> 00:00:01,500
<i>Tom & Jerry</i>
say hi

2
00:00:01,200 --> 00:00:01,300
42

3
00:00:19,500 --> 00:00:25,000
À bientôt
"""
WEBVTT = """WEBVTT

opening
00:00.500 --> 00:01.500 align:start
<v Ann>Tom &amp; Jerry<00:00:00.900><c> say</c><00:00:01.100><c> hi</c>

NOTE not spoken

00:01.200 --> 00:01.300
42

closing
00:00:19.500 --> 00:00:25.000
À bientôt
"""


class ReadsCaptions(vsbench.Method):
    inputs = ("captions",)

    def predict(self, video):
        return [len(caption.split()) for caption in video.inputs["captions"]]


@pytest.fixture(autouse=True)
def dataset_file(working_directory):
    with h5py.File(generated.write_standard_file("mine.h5"), "a") as file:
        for group in file.values():
            group["fps"] = 30
        file["video_1/video_name"] = "My Talk"


def write_json(content, path="input.json"):
    Path(path).write_text(json.dumps(content))
    return path


def write_directory(contents_by_name):
    Path("subtitles").mkdir(exist_ok=True)
    for name, content in contents_by_name.items():
        Path("subtitles", name).write_bytes(content.encode())
    return "subtitles"


def write_hdf5(arrays):
    with h5py.File("input.h5", "w") as file:
        file.update(arrays)
    return "input.h5"


def load_input(path, key="video_1"):
    return vsbench.load_dataset("mine", "mine.h5", inputs={"text": path})[key].video.inputs["text"]


def test_a_method_gets_captions_and_one_for_any_inputs_gets_none():
    dataset = vsbench.load_dataset("mine", "mine.h5")
    captions = {
        key: ["word " * rank for rank in example.gtscore.argsort().argsort()]
        for key, example in dataset.items()
    }
    datasets = f"mine=mine.h5,captions={write_json(captions)}"
    scores = vsbench.run([ReadsCaptions, "ridge-plus"], datasets=datasets, folds=2)
    taus = scores.query("metric == 'kendall'").set_index("method")
    assert taus["value"]["ReadsCaptions"].tolist() == pytest.approx([1] * 6)
    assert set(taus["inputs"]["ridge-plus"]) == {""}


@pytest.mark.parametrize("write_file", [write_json, write_hdf5])
@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("À l'envers", "À l'envers"),
        (["A title"], "A title"),
        (["é"] * STEP_COUNT, ("é",) * STEP_COUNT),
        ([1, 2.5], np.float32([1, 2.5])),
        ([[1, 2]] * STEP_COUNT, np.float32([[1, 2]] * STEP_COUNT)),
    ],
)
def test_strings_and_vectors_are_read_per_video_and_per_step(write_file, stored, expected):
    actual = load_input(write_file({"video_1": stored, "another_video": stored}))
    assert type(actual) is type(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("write_file", "content"),
    [
        (write_json, {"My Talk": SENTENCES[::-1]}),
        (write_directory, {"video_1.json": json.dumps({"text": "All", "segments": SENTENCES})}),
        (write_directory, {"my_talk.srt": SRT, "notes.txt": ""}),
        (write_directory, {"video_1.SRT": "\ufeff" + SRT.replace("\n", "\r\n")}),
        (write_directory, {"My Talk.en-US.vtt": WEBVTT}),
        (
            write_hdf5,
            {
                "video_1/items": [item["text"] for item in SENTENCES],
                "video_1/spans": [[item["start"], item["end"]] for item in SENTENCES],
            },
        ),
    ],
)
def test_timed_strings_are_aligned_with_the_steps_that_they_overlap(write_file, content):
    transcript = load_input(write_file(content))
    assert transcript.items == ("Tom & Jerry say hi", "42", "À bientôt")
    assert transcript.spans.tolist() == [[0.5, 1.5], [1.2, 1.3], [19.5, 25]]
    assert np.argwhere(transcript.alignment).tolist() == [[1, 0], [2, 0], [2, 1], [39, 2]]
    assert transcript.resample_to_steps()[:3] == ("", "Tom & Jerry say hi", "Tom & Jerry say hi 42")


def test_a_video_without_timed_items_has_the_type_of_the_others():
    items = [{"start": 0, "end": 1, "vector": [2, 4]}, {"start": 0.5, "end": 1, "vector": [4, 8]}]
    path = write_json({"video_1": [], "video_2": items})
    assert load_input(path).items.shape == (0, 2)
    assert load_input(path, "video_2").resample_to_steps()[:3].tolist() == [[2, 4], [3, 6], [0, 0]]
    assert load_input(write_directory({"video_1.srt": ""})).items == ()


@pytest.mark.parametrize(
    ("write_file", "content", "expected_text"),
    [
        (partial(write_json, path="input.csv"), {"video_1": "a"}, "not an input file"),
        (write_json, ["a"], "an object by video"),
        (write_json, {"video_2": "a"}, "no entry is named video_1 or My Talk"),
        (write_json, {"video_1": "a", "My Talk": "b"}, "both video_1 and My Talk"),
        (write_json, {"video_1": ["a"] * 39}, "39 strings.* each of the video's 40 steps"),
        (write_json, {"video_1": ["a", None]}, "item 1 is None"),
        (write_json, {"video_1": [[1], [1, 2]]}, "equally long"),
        (write_json, {"video_1": [{"start": 0, "text": "a"}]}, "item 0 is"),
        (write_json, {"video_1": [{"start": 0, "end": 1, "vector": 3}]}, "items × width"),
        (write_json, {"video_1": [{"start": 2, "end": 1, "text": "a"}]}, "span from 2 to 1"),
        (write_json, {"video_1": [{"start": 500, "end": 900, "text": "a"}]}, "20 seconds"),
        (write_directory, {"video_1.srt": "Only prose"}, "not valid SRT"),
        (write_directory, {"video_1.srt": SRT.replace("00:00:01,300", "1.3")}, "2 readable cues"),
        (write_directory, {"video_1.srt": SRT, "video_1.vtt": WEBVTT}, "both video_1.srt and"),
        (write_hdf5, {"video_1/items": ["a"], "video_1/spans": [0, 1]}, "spans has the shape"),
    ],
)
def test_an_invalid_input_is_refused_with_its_cause(write_file, content, expected_text):
    with pytest.raises(vsbench.InputError, match=expected_text):
        load_input(write_file(content))


def test_iterating_over_a_timed_input_names_the_remedy():
    with pytest.raises(TypeError, match="resample_to_steps"):
        list(load_input(write_json({"video_1": SENTENCES})))


def test_time_spans_need_the_frame_rate():
    generated.edit_array("mine.h5", "video_1", "fps", lambda fps: None)
    with pytest.raises(vsbench.InputError, match="Add the key fps"):
        load_input(write_json({"video_1": SENTENCES}))


@pytest.mark.parametrize(
    ("old", "new"), [("say hi", "say ho"), ("00:00:01,300", "00:00:01,301"), ("say hi", "say hi")]
)
def test_the_digest_covers_each_string_and_time(old, new):
    def compute_digests(content):
        path = write_directory({f"{key}.srt": content for key in KEYS})
        dataset = vsbench.load_dataset("mine", "mine.h5", inputs={"text": path})
        return DatasetSubset(dataset, tuple(dataset)).compute_digests(["text"])

    assert (compute_digests(SRT) == compute_digests(SRT.replace(old, new))) == (old == new)


def test_inputs_for_the_standard_steps_fit_a_file_with_other_steps(data):
    inputs = {"captions": data / "tvsum_captions.json", "text": data / "tvsum_captions.h5"}
    video = vsbench.load_dataset("tvsum", data / "tvsum_clips.h5", inputs=inputs)["video_7"].video
    with h5py.File(inputs["text"]) as file:
        frames, vectors = file["video_7/picks"][()], file["video_7/features"][()]
    indices = [np.abs(frames - pick).argmin() for pick in video.picks]
    captions = json.loads(inputs["captions"].read_text())["video_7"]
    assert len(indices) < len(captions) / 3
    assert list(video.inputs["captions"]) == [captions[index] for index in indices]
    np.testing.assert_array_equal(video.inputs["text"], vectors[indices])


def test_a_method_cannot_change_a_timed_input():
    path = write_json({"video_1": [{"start": 0, "end": 1, "vector": [2]}]})
    example = vsbench.load_dataset("mine", "mine.h5", inputs={"text": path})["video_1"]
    [video] = InputCopier(["text"]).copy_videos([example])
    for name in ("items", "spans", "step_ranges"):
        original, copy = (getattr(owner.inputs["text"], name) for owner in (example.video, video))
        assert not np.shares_memory(original, copy)


@pytest.mark.parametrize("cache_bytes", [0, 10**9])
def test_a_batch_pads_strings_and_timed_items(cache_bytes):
    def make_video(captions, vectors, step_ranges):
        ranges = np.array(step_ranges, int).reshape(-1, 2)
        scenes = vsbench.TimedInput(np.float32(vectors)[:, None], ranges, ranges, len(captions))
        speech = replace(scenes, items=tuple(map(str, vectors)))
        inputs = {"captions": captions, "query": captions[0], "scenes": scenes, "speech": speech}
        return replace(make_noise_example(len(captions), 3).video, inputs=inputs)

    videos = [
        make_video(("ab",), [1, 2], [[0, 0], [0, 0]]),
        make_video(("cd", "e"), [3], [[1, 1]]),
        make_video(("f",), [], []),
    ]
    inputs = BatchLoader(videos, (), torch.device("cpu"), cache_bytes)([0, 1, 2]).inputs
    assert inputs["captions"] == [["ab", ""], ["cd", "e"], ["f", ""]]
    assert inputs["query"] == ["ab", "cd", "f"]
    assert inputs["scenes"].items.tolist() == [[[1], [2]], [[3], [0]], [[0], [0]]]
    assert inputs["speech"].items == [["1", "2"], ["3", ""], ["", ""]]
    for timed in (inputs["scenes"], inputs["speech"]):
        assert timed.mask.tolist() == [[True, True], [True, False], [False, False]]
        assert timed.alignment.tolist() == [[[1, 1], [0, 0]], [[0, 0], [1, 0]], [[0, 0], [0, 0]]]


def test_demo_check_and_profile_generate_captions():
    assert set(vsbench.check_method(ReadsCaptions)["result"]) == {"passed"}
    assert "latency_ms" in set(vsbench.profile(ReadsCaptions, 8, width=4)["metric"])
    scores = vsbench.run(ReadsCaptions, demo=True, targets="tvsum", folds=2)
    assert scores.query("metric == 'kendall' and method == 'ReadsCaptions'")["value"].mean() > 0.3
