"""Intervals and tests cover the trained models as well as the videos. All scores are synthetic."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import vsbench
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import RunScores, VideoTest
from vsbench.core.signature import Signature
from vsbench.statistics.means import compute_means
from vsbench.statistics.significance import (
    DEFAULT_TEST,
    find_runs_above_floors,
    run_hypothesis_test,
)

PAIR_COUNT, VIDEO_COUNT = 1000, 50
DISJOINT_FOLDS = np.arange(VIDEO_COUNT).reshape(5, 10)
OVERLAPPING_FOLDS = np.array([np.random.default_rng(i).permutation(50)[:10] for i in range(5)])
ONE_FOLD, TWO_FOLDS = DISJOINT_FOLDS.reshape(1, -1), DISJOINT_FOLDS.reshape(2, -1)
THREE_FOLDS = np.arange(48).reshape(3, 16)


@cache
def list_video_tests(seed_count, folds):
    return [
        VideoTest(seed, number, str(video))
        for seed in range(seed_count)
        for number, videos in enumerate(folds)
        for video in videos
    ]


def make_run(values, folds=DISJOINT_FOLDS, origin=Origin.MEASURED):
    """Return a run whose F1 is `values`, an array of seeds × folds × videos."""
    key = RunKey("method", origin, "x", "canonical", Signature(selection="last"))
    tests = list_video_tests(len(values), tuple(map(tuple, folds.tolist())))
    return RunScores(key, tests, {"f1": values.ravel()}, np.zeros(values.size, bool))


def simulate_rejection_rates(seed_counts, model_sd, folds=DISJOINT_FOLDS, difference=0):
    """Return the shares of `PAIR_COUNT` pairs that the default test and `paired-t` reject at 5%."""
    rng, p_values = np.random.default_rng(0), []
    for _ in range(PAIR_COUNT):
        difficulty, runs = rng.normal(55, 10, VIDEO_COUNT), []
        for seed_count, offset in zip(seed_counts, (difference, 0), strict=True):
            by_video = difficulty + offset + rng.normal(0, 3, VIDEO_COUNT)
            by_model = rng.normal(0, model_sd, (seed_count, len(folds), 1))
            residuals = rng.normal(0, 3, (seed_count, *folds.shape))
            runs.append(make_run(by_video[folds] + by_model + residuals, folds))
        p_values.append(
            [run_hypothesis_test(*runs, "f1", test).p for test in (DEFAULT_TEST, "paired-t")]
        )
    return (np.array(p_values) < 0.05).mean(axis=0)


@pytest.mark.parametrize(
    ("seed_counts", "model_sd", "folds"),
    [
        ((1, 1), 0, DISJOINT_FOLDS),
        ((3, 3), 0, DISJOINT_FOLDS),
        ((1, 1), 3, DISJOINT_FOLDS),
        ((3, 3), 3, DISJOINT_FOLDS),
        ((1, 3), 3, OVERLAPPING_FOLDS),
        ((3, 3), 3, ONE_FOLD),
        ((2, 2), 3, ONE_FOLD),
        ((1, 1), 3, TWO_FOLDS),
        ((1, 1), 3, THREE_FOLDS),
    ],
)
def test_equal_methods_differ_in_at_most_7_percent_of_pairs(seed_counts, model_sd, folds):
    default_rate, paired_rate = simulate_rejection_rates(seed_counts, model_sd, folds)
    assert 0.02 <= default_rate <= 0.07
    assert (paired_rate > 0.12) == (model_sd > 0)


@pytest.mark.parametrize(("seed_count", "difference", "ratio"), [(1, 2.5, 0.72), (3, 2, 0.96)])
def test_the_power_without_seed_noise(seed_count, difference, ratio):
    rates = simulate_rejection_rates((seed_count, seed_count), 0, difference=difference)
    default_power, paired_power = rates
    assert paired_power == pytest.approx(0.8, abs=0.05)
    assert default_power >= ratio * paired_power


def test_with_one_seed_large_model_noise_gives_the_t_test_over_folds():
    rng = np.random.default_rng(0)
    first, second = rng.normal(0, 1, (2, 1, 5, 10)) + rng.normal(0, 5, (2, 1, 5, 1))
    expected = stats.ttest_rel(first.mean(axis=(0, 2)), second.mean(axis=(0, 2)))
    actual = run_hypothesis_test(make_run(first), make_run(second), "f1", DEFAULT_TEST)
    assert (actual.p, actual.ci_low, actual.ci_high) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


def test_two_folds_that_agree_by_chance_are_bounded_by_the_t_test_over_folds():
    residuals = np.tile(np.linspace(-5, 5, 25), (1, 2, 1))
    fold_means = np.array([2.7, 3.3])
    first = make_run(residuals + fold_means[:, None], TWO_FOLDS)
    second = make_run(np.zeros((1, 2, 25)), TWO_FOLDS)
    expected = stats.ttest_1samp(fold_means, 0)
    actual = run_hypothesis_test(first, second, "f1", DEFAULT_TEST)
    assert (actual.p, actual.ci_low, actual.ci_high) == pytest.approx(
        (expected.pvalue / 1.3, *expected.confidence_interval(1 - 0.065))
    )
    assert run_hypothesis_test(first, second, "f1", "paired-t").p < 1e-6


def test_seeds_that_only_shift_the_scores_give_the_interval_over_seeds():
    seed_means = np.array([54.5, 49.3, 47.8])
    run = make_run(np.broadcast_to(seed_means[:, None, None], (3, 1, 50)), ONE_FOLD)
    expected = stats.ttest_1samp(seed_means, 0).confidence_interval()
    assert compute_means(run)["f1"].ci95 == pytest.approx((expected.high - expected.low) / 2)


@pytest.mark.parametrize(
    ("seed_count", "folds", "origin"),
    [
        (3, DISJOINT_FOLDS, Origin.MEASURED),
        (1, ONE_FOLD, Origin.MEASURED),
        (1, DISJOINT_FOLDS, Origin.REFERENCE),
    ],
    ids=["identical seeds", "one trained model", "reference row"],
)
def test_without_model_variance_the_interval_is_over_videos(seed_count, folds, origin):
    by_video = np.arange(50.0)
    run = make_run(np.tile(by_video[folds], (seed_count, 1, 1)), folds, origin)
    expected = stats.ttest_1samp(by_video, 0).confidence_interval()
    assert compute_means(run)["f1"].ci95 == pytest.approx((expected.high - expected.low) / 2)


def test_one_outlying_model_does_not_beat_a_floor():
    values = np.random.default_rng(0).normal(0, 1, (3, 1, 50))
    values[0] += 10
    run, floor = (
        make_run(values, ONE_FOLD),
        make_run(np.zeros((1, 1, 50)), ONE_FOLD, Origin.REFERENCE),
    )
    assert run_hypothesis_test(run, floor, "f1", "paired-t").p < 1e-10
    assert find_runs_above_floors([run], [floor], "f1") == set()


def test_a_result_from_one_trained_model_is_called_conditional(cli):
    note = "has one trained model, so the result is conditional on it"
    demo = ["--demo", "--target", "summe"]
    assert note in " ".join(
        cli("run", "--method", "ridge", "--protocol", "transfer", *demo).out.split()
    )
    for command in (["compare", "ridge"], ["table"], ["leaderboard"]):
        assert note in " ".join(cli(*command, "--demo").out.split())
    vsbench.run("ridge", demo=True, targets="summe")
    assert "conditional" not in cli("compare", "ridge", "--demo", "--protocol", "canonical").out


def test_table_prints_the_standard_deviation_over_seeds(cli, get_cli_error, tmp_path):
    scores = vsbench.run("random", seeds=3, demo=True, targets="summe")
    by_seed = scores.query("method == 'random' and metric == 'f1'").groupby("seed")["value"].mean()
    expected = f"{by_seed.mean():.2f} ± {by_seed.std():.2f}"
    table = ["table", "--demo", "--method", "random", "--metric", "f1"]
    output = cli(*table, "--spread", "seeds").out
    assert expected in output
    assert "standard deviation over seeds" in " ".join(output.split())
    records = cli(*table, "--format", "csv").table.query("method == 'random'")
    assert float(records["sd_seeds"].iloc[0]) == pytest.approx(by_seed.std())
    assert cli(*table, "--spread", "interval").out == cli(*table, "--intervals").out
    file = tmp_path / "seeds.toml"
    file.write_text('spread = "seeds"')
    assert expected in cli(*table, str(file)).out
    assert expected not in cli(*table, str(file), "--intervals").out
    assert "seeds" in get_cli_error(*table, "--spread", "sd")
