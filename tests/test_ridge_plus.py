import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import kendalltau, rankdata

import vsbench
from conftest import get_values
from vsbench.core.method import TrainingContext
from vsbench_baselines.ridge_plus.method import RidgePlus
from vsbench_baselines.ridge_plus.regression import RegressionSums, compute_topic_weights
from vsbench_baselines.ridge_plus.smoothing import Smoothing
from vsbench_baselines.ridge_plus.streams import compute_side_values, estimate_step_seconds

WIDTH = 8


def make_example(features, gtscore, step_frames=15, **inputs):
    steps, stored = len(features), features.astype(np.float32)
    n_frames = steps * step_frames
    video = vsbench.Video(
        "made",
        "video",
        n_frames,
        picks=np.arange(steps) * step_frames,
        shots=np.array([[0, n_frames - 1]]),
        read_features=lambda: stored,
        inputs={name: values.astype(np.float32) for name, values in inputs.items()},
    )
    return vsbench.Example(video, np.asarray(gtscore, np.float32))


def make_linear_examples(count, steps=40, width=WIDTH, seed=0):
    """Return examples whose importance is the first feature plus noise."""
    random = np.random.default_rng(seed)
    features = random.random((count, steps, width))
    return [make_example(x, 0.8 * x[:, 0] + 0.2 * random.random(steps)) for x in features]


def fit_method(examples, **config):
    method = RidgePlus(RidgePlus.Config(**config))
    method.fit(examples)
    return method


def compute_mean_tau(method, examples):
    return np.mean([kendalltau(method.predict(e.video), e.gtscore).statistic for e in examples])


def test_without_focus_it_is_least_squares_in_which_each_video_weighs_the_same():
    random, sums = np.random.default_rng(0), RegressionSums.create_empty(5, topics=2)
    rows, targets = [], []
    for steps, topic in [(10, 0), (30, 1), (70, 1)]:
        x, y = random.normal(size=(steps, 5)), random.normal(size=steps)
        sums.add_video(x, y, topic)
        rows.append(x / steps**0.5)
        targets.append(y / steps**0.5)
    x, y = np.vstack(rows), np.concatenate(targets)
    penalty = (0.1 * (x**2).sum()) ** 0.5 * np.eye(5)
    expected = np.linalg.lstsq(np.vstack([x, penalty]), np.pad(y, (0, 5)))[0]
    topic_weights = compute_topic_weights(np.array([0.9, -0.4]), sums.sizes, focus=0)
    assert topic_weights @ sums.solve(0.1) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("subject_source", ["features", "title"])
def test_it_learns_opposite_rules_for_two_subjects(subject_source):
    """No single linear map can: the rules cancel."""
    random, examples = np.random.default_rng(0), []
    for sign in [1, -1] * 15:
        features = random.normal(size=(40, WIDTH))
        gtscore = rankdata(sign * features[:, 0]) / 40
        if subject_source == "features":
            examples.append(make_example(features + 3 * sign * np.eye(WIDTH)[1], gtscore))
        else:
            examples.append(make_example(features + 3, gtscore, title=np.array([1.0, sign])))
    assert compute_mean_tau(fit_method(examples[:20]), examples[20:]) > 0.7
    assert abs(compute_mean_tau(fit_method(examples[:20], topics=1), examples[20:])) < 0.2


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_it_finds_the_one_input_that_matters_at_any_scale(scale):
    random, examples = np.random.default_rng(0), []
    for _ in range(20):
        loudness, noise = random.random((40, 1)), random.normal(size=(40, 30))
        features = random.normal(size=(40, WIDTH))
        examples.append(make_example(features, loudness[:, 0], audio=scale * loudness, flow=noise))
    assert compute_mean_tau(fit_method(examples[:15]), examples[15:]) > 0.9


def test_it_learns_position_where_the_features_say_nothing():
    random = np.random.default_rng(0)
    lengths = random.integers(30, 90, size=12)
    examples = [make_example(random.normal(size=(n, WIDTH)), np.linspace(1, 0, n)) for n in lengths]
    assert compute_mean_tau(fit_method(examples[:8]), examples[8:]) > 0.9


def test_it_smooths_over_time_only_where_that_helps():
    random, slow = np.random.default_rng(0), []
    for phase in random.random(15):
        gtscore = 0.5 + 0.5 * np.sin(np.arange(200) / 10 + 2 * np.pi * phase)
        slow.append(make_example(gtscore[:, None] + random.normal(size=(200, 2)), gtscore))
    assert fit_method(slow).smoothing.seconds >= 1
    assert fit_method(make_linear_examples(15)).smoothing.seconds == 0


def test_durations_mean_the_same_at_half_a_second_and_two_seconds_a_step():
    fine, coarse = (
        make_example(np.ones((steps, 2)), np.zeros(steps), step_frames).video
        for steps, step_frames in [(400, 15), (100, 60)]
    )
    assert (estimate_step_seconds(fine), estimate_step_seconds(coarse)) == (0.5, 2)
    assert (
        estimate_step_seconds(make_example(np.ones((9, 2)), np.zeros(9), step_frames=1).video) == 1
    )
    assert compute_side_values(fine).reshape(100, 4, -1).mean(axis=1) == pytest.approx(
        compute_side_values(coarse), abs=0.03
    )
    for video in (fine, coarse):
        pulse = np.eye(video.n_steps)[video.n_steps // 2]
        spread = Smoothing(seconds=4).apply(pulse, pulse, video)
        seconds = (video.picks - video.n_frames / 2) / 30
        assert (spread @ seconds**2) ** 0.5 == pytest.approx(4, rel=0.01)


def test_its_scores_are_at_the_labels_level_and_have_no_ties():
    examples = make_linear_examples(20)
    method, unseen = fit_method(examples[:15]), examples[15:]
    scores = np.concatenate([method.predict(example.video) for example in unseen])
    assert np.abs(scores - np.concatenate([example.gtscore for example in unseen])).mean() < 0.08
    extreme = make_example(3 * unseen[0].video.features, unseen[0].gtscore).video
    assert method.predict(extreme).min() > 0
    assert len(set(method.predict(extreme))) == extreme.n_steps


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize(
    "example",
    [
        make_example(np.ones((1, 1)), [0.5]),
        make_example(np.zeros((6, 3)), np.linspace(0, 1, 6)),
        make_example(np.eye(4), np.zeros(4)),
    ],
    ids=["one step of one feature", "features of zeros", "labels of zeros"],
)
def test_degenerate_training_sets_give_finite_scores(example, count):
    with np.errstate(divide="raise", invalid="raise"):
        scores = fit_method([example] * count).predict(example.video)
    assert scores.shape == (example.video.n_steps,)
    assert ((scores >= 0) & (scores <= 1)).all()


def test_it_also_learns_from_the_validation_videos():
    examples, method = make_linear_examples(12), RidgePlus()
    method.train(examples[:8], TrainingContext(validation=examples[8:]))
    video = make_linear_examples(1, seed=1)[0].video
    assert np.array_equal(method.predict(video), fit_method(examples).predict(video))


def test_of_many_videos_it_reads_only_a_sample():
    read_indices, examples = set(), make_linear_examples(100, steps=10)

    def make_tracked_example(index):
        example = examples[index % 100]

        def read_features():
            read_indices.add(index)
            return example.video.features

        return replace(example, video=replace(example.video, read_features=read_features))

    method = fit_method(
        [make_tracked_example(index) for index in range(30_000)], videos=60, topics=10
    )
    assert len(read_indices) == 60
    assert max(read_indices) > 15_000
    assert compute_mean_tau(method, make_linear_examples(5, seed=1)) > 0.6


def test_its_state_has_a_bounded_size_and_holds_no_step():
    examples = make_linear_examples(60, width=64)
    state = fit_method(examples, topics=20).state()
    assert sum(array.size for array in state.values()) < 3 * 20 * 64
    rows = np.vstack([array for array in state.values() if array.shape[-1:] == (64,)])
    steps = np.vstack([array.video.features for array in examples])
    assert np.corrcoef(rows, steps)[: len(rows), len(rows) :].max() < 0.8


def test_it_beats_ridge_on_tvsum(data):
    datasets = f"tvsum={data / 'tvsum_clips.h5'}"
    scores = vsbench.run(["ridge-plus", "ridge"], datasets=datasets, threads=1)
    tau = get_values(vsbench.means(scores), "metric", "method")["kendall"]
    assert tau["ridge-plus"] >= 0.215 > tau["ridge"]


def test_it_needs_no_torch():
    code = "import sys, vsbench_baselines.ridge_plus.method; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_it_is_not_tuned_on_the_validation_videos_that_it_trains_on():
    Path("study.toml").write_text(
        'method = "ridge-plus"\nanalysis = "tuning"\n[vary]\ntopics = [2, 4]\n'
    )
    with pytest.raises(vsbench.InputError, match="trains on the validation videos"):
        vsbench.study("study.toml", demo=True, targets="tvsum", folds=2)
    assert not list(Path().glob("results/**/predictions.*"))
