"""Loading, scoring, selecting shots and KTS, through the public functions. Run with `tox -e bench`.

These record times and check results. No time is ever asserted.
"""

import numpy as np
import pytest

import generated
import vsbench

LONG_VIDEO_STEPS = 14_400  # two hours
METRIC_GROUPS = ["f1", "kendall spearman", "map50 map15", "diversity"]
SCORE_KINDS = {
    "random": lambda rng, step_count: rng.random(step_count),
    "constant": lambda rng, step_count: np.full(step_count, 0.5),
    "plateaus": lambda rng, step_count: np.repeat(rng.integers(1, 5, step_count // 100) / 5, 100),
}


@pytest.fixture(scope="module", params=[(25, 100), (250, 1000)], ids=["small", "large"])
def file(request, tmp_path_factory):
    return generated.write_standard_file(
        tmp_path_factory.mktemp("bench") / "data.h5", *request.param
    )


def draw_predictions(dataset, seed=0):
    rng = np.random.default_rng(seed)
    return {key: rng.random(example.video.n_steps) for key, example in dataset.items()}


def time_scoring(benchmark, dataset, metrics):
    predictions = draw_predictions(dataset)
    vsbench.score(predictions, dataset, metrics=metrics)  # fills the dataset's caches
    table = benchmark(vsbench.score, predictions, dataset, metrics=metrics)
    assert len(table) == len(dataset) * len(metrics)


@pytest.mark.parametrize("metrics", METRIC_GROUPS)
def test_scoring(benchmark, file, metrics):
    time_scoring(benchmark, vsbench.load_dataset("mine", file), metrics.split())


@pytest.mark.parametrize("metrics", METRIC_GROUPS)
@pytest.mark.parametrize("file_name", ["tvsum_i3d.h5", "tvsum_clips.h5"])
def test_scoring_tvsum(benchmark, data, file_name, metrics):
    """Only a standard dataset has the check of its copy, and the evaluation grid."""
    time_scoring(benchmark, vsbench.load_dataset("tvsum", data / file_name), metrics.split())


def test_scoring_two_hundred_seeds(benchmark):
    dataset = vsbench.load_dataset("mine", generated.write_standard_file("mine.h5", 50, 470))
    predictions = {f"seed{seed}": draw_predictions(dataset, seed) for seed in range(200)}
    assert len(benchmark(vsbench.score, predictions, dataset, metrics=["f1"])) == 10_000


def test_loading(benchmark, file):
    assert benchmark(vsbench.load_dataset, "mine", file)


@pytest.mark.parametrize("kind", SCORE_KINDS)
def test_keyshots_of_two_hours(benchmark, kind):
    rng, n_frames = np.random.default_rng(0), 15 * LONG_VIDEO_STEPS
    picks = np.arange(0, n_frames, 15)
    edges = np.array([0, *np.sort(rng.choice(picks[1:], 3_599, replace=False)), n_frames])
    video = vsbench.Video("x", "v", n_frames, picks, np.column_stack([edges[:-1], edges[1:] - 1]))
    summary = benchmark(vsbench.keyshots, video, SCORE_KINDS[kind](rng, LONG_VIDEO_STEPS))
    assert 0.149 < summary.mean() <= 0.15


@pytest.mark.parametrize("steps", [300, LONG_VIDEO_STEPS])
def test_kts(benchmark, steps):
    rng = np.random.default_rng(0)
    features = np.repeat(rng.normal(size=(steps // 20, 1024)), 20, axis=0)
    features += 0.3 * rng.normal(size=features.shape)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    starts = benchmark.pedantic(vsbench.segment, (features,), rounds=2, warmup_rounds=1)
    assert len(starts) == steps // 20 - 1
