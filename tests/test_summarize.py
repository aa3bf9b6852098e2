"""`summarize` by default: the shipped weights, clip selection, and what a method receives."""

import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import generated
import vsbench
from conftest import ROOT, require_pretrained_weights
from outside_methods import Listens
from test_video import decode_video
from vsbench.execution import shipped_weights
from vsbench.inference.deployment_resolver import resolve_deployment
from vsbench.inference.raw_video import read_raw_video
from vsbench.options.video_commands import SummarizeOptions
from vsbench.store.weights import load_weights
from vsbench.video.clip_selection import select_clips


@pytest.fixture
def no_backbone(monkeypatch):
    monkeypatch.setattr(
        "vsbench.video.extract.load_backbone", lambda *args: pytest.fail("loaded a backbone")
    )


def make_single_shot_video(times, every=5):
    frames = len(times) - 1
    picks, shots = np.arange(0, frames, every), np.array([[0, frames - 1]])
    return vsbench.Video("", "v", frames, picks, shots)


@pytest.mark.parametrize(
    ("peaks", "budget", "clips"),
    [
        ({8: 9, 9: 9, 10: 8, 30: 7, 31: 7}, 0.125, [[40, 54], [150, 159]]),
        ({8: 9, 9: 9, 7: 5, 30: 4, 31: 4}, 0.06, [[38, 49]]),  # the rest joins a clip
        ({20: 9, 21: 1}, 0.05, [[100, 109]]),  # a lone step is widened to a second
        ({38: 9, 39: 9}, 0.05, [[190, 199]]),
        ({12: 9}, 0.015, [[60, 62]]),
        ({}, 0.15, [[0, 29]]),
        ({3: 1}, 1, [[0, 199]]),
    ],
)
def test_clip_selection_within_a_single_shot(peaks, budget, clips):
    times, scores = np.arange(201) / 10, np.zeros(40)
    scores[list(peaks)] = list(peaks.values())
    assert select_clips(make_single_shot_video(times), times, scores, budget).tolist() == clips


@given(st.integers(0, 999), st.integers(30, 400), st.integers(1, 30), st.floats(0.1, 1))
def test_the_budget_is_filled_to_within_a_frame_at_any_frame_rate(seed, frames, every, budget):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.uniform(0.02, 0.06, frames + 1))
    video = make_single_shot_video(times, every)
    clips = select_clips(video, times, random.random(video.n_steps), budget)
    seconds, budget_seconds = times[clips[:, 1] + 1] - times[clips[:, 0]], budget * np.ptp(times)
    assert budget_seconds - 0.06 < seconds.sum() <= budget_seconds + 1e-5
    assert seconds.min() > min(1, budget_seconds) - 0.06


class GreyMatcher(vsbench.Method):
    """Zero-shot: it prefers the frames whose grey level is the last word of the title."""

    needs_features = False

    def predict(self, video):
        print("looking")
        greys = np.array([image[0, 0, 0] for _, image in decode_video(video.path)[0]], float)
        return 1 / (1 + np.abs(greys[video.picks] - int(video.title.split()[-1])))


@pytest.mark.usefixtures("no_backbone")
def test_a_zero_shot_method_gets_the_title_and_the_file(cli):
    def summarize_to_spans(video, *extra_options):
        options = ["--method", "test_summarize:GreyMatcher", "--budget", "12.5%", "--format", "csv"]
        table = cli(
            "summarize", video, "--output", "s.mp4", "--force", *options, *extra_options
        ).table
        return table[["start_seconds", "end_seconds"]].to_numpy().tolist()

    video = generated.write_video_file(f"grey_{generated.get_grey_level(3)}.mp4")
    assert summarize_to_spans(video) == [[3, 4]]
    assert summarize_to_spans(video, "--title", f"grey {generated.get_grey_level(6)}") == [[6, 7]]
    assert decode_video("s.mp4")[0][5][1][0, 0, 0] == pytest.approx(
        generated.get_grey_level(6), abs=4
    )


def write_titled_video(path, title, colours):
    """Write a video with the metadata `title`, and one frame for each of `colours`."""
    with av.open(path, "w") as output:
        output.metadata["title"] = title
        stream = output.add_stream("libx264", 10, width=32, height=32)
        for colour in colours:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.tile(colour, (32, 32, 1)))))
        output.mux(stream.encode())


@pytest.mark.usefixtures("no_backbone")
def test_without_features_shots_come_from_colours_and_the_title_from_the_file():
    colours = np.repeat(200 * np.eye(3, dtype=np.uint8), [40, 70, 50], axis=0)
    write_titled_video("a.mkv", "Three colours", colours)
    video = read_raw_video(
        Path("a.mkv"), resolve_deployment("random", SummarizeOptions())
    ).method_input
    assert video.shots.tolist() == [[0, 39], [40, 109], [110, 159]]
    assert (video.title, video.read_features) == ("Three colours", None)
    shots = vsbench.summarize("a.mkv", "constant", "s.mp4", whole_shots=True, budget=0.3)
    assert shots[["first_frame", "last_frame"]].to_numpy().tolist() == [[0, 39]]


@pytest.mark.usefixtures("no_backbone")
def test_a_title_that_is_not_utf8_loses_only_those_bytes():
    write_titled_video("a.mkv", "Caf? au lait", np.zeros((20, 3), np.uint8))
    source = Path("take:1.mkv")  # FFmpeg would take "take" for a protocol
    source.write_bytes(Path("a.mkv").read_bytes().replace(b"Caf?", "Café".encode("latin-1")))
    video = read_raw_video(source, resolve_deployment("random", SummarizeOptions())).method_input
    assert video.title == "Caf au lait"


@pytest.mark.usefixtures("no_backbone")
def test_invalid_options_are_rejected_before_any_extraction():
    video = generated.write_video_file("a.mp4", seconds=1)
    with pytest.raises(vsbench.InputError, match="output="):
        vsbench.summarize(video, "s.mp4")
    with pytest.raises(vsbench.InputError, match="features of inceptionv3, not of resnet50"):
        vsbench.summarize(video, output="s.mp4", backbone="resnet50")
    with pytest.raises(vsbench.InputError, match="Listens reads audio"):
        vsbench.summarize(video, Listens, "s.mp4")

    generated.write_standard_file("mine.h5")
    datasets = f"mine=mine.h5,flow={generated.write_standard_file('flow.h5', seed=1)}"
    vsbench.run("ridge-plus", datasets=datasets, folds=2, keep_weights=True)
    with pytest.raises(vsbench.InputError, match="reads flow"):
        vsbench.summarize(video, "ridge-plus", "s.mp4")
    assert resolve_deployment(None, SummarizeOptions()).weights_path == shipped_weights.FILE
    assert not Path("s.mp4").exists()


def test_the_shipped_weights_serve_ridge_plus_whatever_its_code_digest(monkeypatch):
    monkeypatch.setattr("vsbench_baselines.ridge_plus.method.RidgePlus.version", 99)
    features = np.random.default_rng(0).random((40, shipped_weights.WIDTH), np.float32)
    video = replace(make_single_shot_video(np.arange(201) / 10), read_features=lambda: features)
    for method, options in (
        (None, {}),
        ("ridge-plus", {}),
        (None, {"weights": shipped_weights.FILE}),
    ):
        deployment = resolve_deployment(method, SummarizeOptions.from_keywords(options))
        assert deployment.weights_path == shipped_weights.FILE
        assert np.ptp(deployment.predict(video)) > 0


def test_the_shipped_weights_credit_tvsum_and_hold_no_features(real):
    weights = load_weights(shipped_weights.FILE)
    assert "TVSum (Song et al." in weights.provenance.features
    [(name, vector)] = [(n, v) for n, v in weights.state.items() if v.size > 20 and v.any()]
    assert (name, vector.shape) == ("weights/features", (1, 2048))
    for example in real["tvsum"].values():
        assert np.abs(example.video.features @ vector[0]).max() < 0.3 * np.linalg.norm(vector)


def test_the_documented_command_retrains_the_shipped_weights(data):
    [command] = re.findall(r"^python (-m .+)", (ROOT / "docs/videos.md").read_text(), re.MULTILINE)
    Path("tvsum_inception.h5").symlink_to(data / "tvsum_inception.h5")
    words = shlex.split(command)
    subprocess.run([sys.executable, *words], check=True)
    remade, shipped = load_weights(Path(words[-1])), load_weights(shipped_weights.FILE)
    assert (ROOT / words[-1]).samefile(shipped_weights.FILE)
    assert remade.provenance == shipped.provenance
    assert remade.state.keys() == shipped.state.keys()
    for name, values in shipped.state.items():
        assert np.allclose(remade.state[name], values, 0, 1e-3 * np.abs(values).max()), name


def test_a_trained_method_receives_the_same_frame_indices_at_any_frame_rate():
    require_pretrained_weights("inception_v3.tv_in1k")
    for fps in (2, 50):
        source = Path(generated.write_video_file(f"{fps}.mp4", times=np.arange(2 * fps) / fps))
        raw_video = read_raw_video(source, resolve_deployment(None, SummarizeOptions()))
        assert raw_video.video.picks.tolist() == [step * fps // 2 for step in range(4)]
        assert raw_video.method_input.picks.tolist() == [0, 15, 30, 45]
        assert raw_video.method_input.n_frames == pytest.approx(60, abs=9)


def test_default_features_of_jumps_match_those_of_the_training_extractor(cli, data, monkeypatch):
    require_pretrained_weights("inception_v3.tv_in1k")
    raw_videos = []
    monkeypatch.setattr(
        "vsbench.api.summarize.read_raw_video",
        lambda *args: raw_videos.append(read_raw_video(*args)) or raw_videos[0],
    )
    assert "TVSum" in cli("summarize", data / "videos/Jumps.webm", "--output", "s.mp4").err
    frames, seconds, audio = decode_video("s.mp4")
    assert len(frames) == int(0.15 * 950)
    assert len(audio) / 48000 == pytest.approx(seconds, abs=0.1)

    # That file was made by the extractor of the TVSum file that the weights were trained on.
    reference = vsbench.load_dataset("summe", data / "summe6_inception.h5")["video_12"].video
    _, steps, reference_steps = np.intersect1d(
        raw_videos[0].video.picks, reference.picks, True, True
    )
    cosines = (raw_videos[0].video.features[steps] * reference.features[reference_steps]).sum(
        axis=1
    )
    assert len(cosines) > 10
    assert cosines.mean() > 0.98  # ImageNet's mean and deviation would give 0.96, and a crop 0.81
