"""The `no-features` floor. Expected values: hand calculations and explicit least squares."""

import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy.stats import rankdata

import vsbench
from conftest import get_values
from vsbench.core.video import Example, Video
from vsbench.scoring import no_features
from vsbench.scoring.no_features import predict_leave_one_out
from vsbench.summary.keyshots import build_shots_from_starts


def make_examples(video_count):
    """Return videos of 60 steps whose importance is the shot length plus noise."""
    rng, examples = np.random.default_rng(0), {}
    for key in (f"video_{index}" for index in range(video_count)):
        starts = 15 * np.sort(rng.choice(np.arange(1, 60), 7, replace=False))
        video = Video("mine", key, 900, np.arange(0, 900, 15), build_shots_from_starts(starts, 900))
        examples[key] = Example(video, get_shot_lengths(video) / 900 + 0.05 * rng.random(60))
    return examples


def get_shot_lengths(video):
    return (np.diff(video.shots).ravel() + 1)[video.step_shots]


def predict_scores(examples):
    return dict(predict_leave_one_out(examples))


@pytest.mark.parametrize("video_count", [1, 2, 3, 6, 30])
def test_a_videos_labels_do_not_affect_its_scores(video_count):
    examples = make_examples(video_count)
    expected = predict_scores(examples)
    for key, example in list(examples.items())[:6]:
        inverted = examples | {key: replace(example, gtscore=-example.gtscore)}
        assert predict_scores(inverted)[key] == pytest.approx(expected[key], abs=1e-6)


def test_the_scores_are_those_of_least_squares_on_the_other_videos(monkeypatch):
    monkeypatch.setattr(no_features, "PENALTIES", (0.25,))
    examples = make_examples(4)
    designs = [no_features._build_design_matrix(example.video) for example in examples.values()]
    targets = [(rankdata(example.gtscore) - 0.5) / 60 - 0.5 for example in examples.values()]
    weights = np.linalg.lstsq(
        np.vstack([np.vstack(designs[1:]) / 60**0.5, 0.5 * np.eye(no_features.COLUMN_COUNT)]),
        np.append(np.concatenate(targets[1:]) / 60**0.5, 0.5 * no_features.PRIOR_WEIGHTS),
    )[0]
    expected = 1 / (1 + np.exp(-4 * designs[0] @ weights))
    assert predict_scores(examples)["video_0"] == pytest.approx(expected, abs=1e-6)


def test_the_order_of_the_videos_does_not_affect_the_scores():
    examples = make_examples(30)
    np.testing.assert_equal(
        predict_scores(dict(reversed(examples.items()))), predict_scores(examples)
    )


def test_a_single_video_ranks_shorter_shots_higher():
    examples = make_examples(1)
    expected = rankdata(-get_shot_lengths(examples["video_0"].video))
    assert rankdata(predict_scores(examples)["video_0"]).tolist() == expected.tolist()


@pytest.mark.parametrize("label", ["user_scores", "user_summary"])
def test_annotations_replace_a_missing_gtscore(label):
    binary, annotated = {}, {}
    for key, example in make_examples(5).items():
        selected = example.gtscore > np.median(example.gtscore)
        binary[key] = replace(example, gtscore=selected.astype(np.float32))
        annotation = np.repeat(selected, 15 if label == "user_summary" else 1)
        annotated[key] = Example(example.video, **{label: annotation[None]})
    np.testing.assert_equal(predict_scores(annotated), predict_scores(binary))


def test_videos_without_shots_labels_or_a_second_step_get_positive_scores():
    examples = make_examples(3)
    video = examples["video_0"].video
    examples["no shots"] = Example(replace(video, shots=np.empty((0, 2), int)), np.ones(60))
    examples["no labels"] = Example(video)
    examples["one step"] = Example(Video("mine", "a", 1, np.zeros(1), np.zeros((1, 2))), np.ones(1))
    scores = predict_scores(examples)
    assert scores.keys() == examples.keys()
    assert all((values > 0).all() for values in scores.values())


@pytest.mark.parametrize(
    ("name", "file", "min_tau"),
    [("summe", "summe_labels.h5", 0.17), ("tvsum", "tvsum_clips.h5", 0.10)],
)
def test_ridge_plus_on_noise_features_does_not_beat_the_floors(data, name, file, min_tau):
    shutil.copyfile(data / file, "noise.h5")
    shutil.copyfile(data / "ydata-tvsum50.mat", "ydata-tvsum50.mat")
    rng = np.random.default_rng(0)
    with h5py.File("noise.h5", "r+") as dataset:
        for group in dataset.values():
            group.pop("features", None)
            group["features"] = rng.standard_normal((len(group["picks"]), 16), np.float32)
    per_video = vsbench.run("ridge-plus", datasets=f"{name}=noise.h5")
    taus = get_values(vsbench.means(per_video).query("metric == 'kendall'"), "method")
    assert min(taus["no-features"], taus["ridge-plus"]) >= min_tau
    assert "On τ and F1, no method beats all four floors" in vsbench.render(
        vsbench.leaderboard(), "markdown"
    )
