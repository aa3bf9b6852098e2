import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import vsbench
from conftest import get_values
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import RunScores, VideoTest
from vsbench.core.signature import Signature
from vsbench.results.run_comparison import compare_runs
from vsbench.statistics import hypothesis_tests, significance

A, B = np.random.default_rng(0).normal([[0.6], [0]], 1, (2, 12))
DEMO = {"demo": True, "targets": "summe"}


def test_the_tests_equal_scipys():
    paired, actual = stats.ttest_rel(A, B), hypothesis_tests.run_paired_t_test(A, B)
    expected = (
        paired.statistic,
        paired.pvalue,
        *paired.confidence_interval(),
        paired.statistic / 12**0.5,
    )
    assert (
        actual.statistic,
        actual.p,
        actual.ci_low,
        actual.ci_high,
        actual.effect_size,
    ) == pytest.approx(expected)
    assert hypothesis_tests.run_wilcoxon_test(A, B).p == pytest.approx(stats.wilcoxon(A, B).pvalue)
    assert hypothesis_tests.run_two_sample_t_test(A, B).p == pytest.approx(
        stats.ttest_ind(A, B).pvalue
    )
    signs = np.array(np.meshgrid(*[[-1, 1]] * 12)).reshape(12, -1).T
    exact = (np.abs(signs @ (A - B)) >= abs(sum(A - B)) - 1e-12).mean()
    assert hypothesis_tests.run_permutation_test(A, B).p == pytest.approx(exact)


def test_the_corrected_test_inflates_the_variance():
    t = stats.ttest_rel(A[:5], B[:5]).statistic * np.sqrt(0.2 / (0.2 + 0.25))
    actual = hypothesis_tests.run_corrected_t_test(A[:5], B[:5], 0.25)
    assert (actual.statistic, actual.p) == pytest.approx((t, 2 * stats.t.sf(abs(t), 4)))


@pytest.mark.parametrize("test", significance.PER_VIDEO_TESTS.values())
def test_identical_scores_do_not_differ(test):
    assert test(A, A).p == 1


def test_holm_equals_statsmodels():
    p = np.array([0.04, 0.001, 0.3, 0.04, 0.012, 0.9])
    assert significance.adjust_p_values(p) == pytest.approx(multipletests(p, method="holm")[1])


@pytest.mark.parametrize(
    ("first", "second", "t"),
    [("61.5,0.608,50", "61,0.608,50", 4.112), ("51.8,0.608,25", "51.1,0.608,25", 4.07)],
)
def test_savs_nets_t_test_from_its_summary_figures(cli, first, second, t):
    table = cli("compare", "--summary", first, "--summary", second, "--format", "csv").table
    assert get_values(table, "metric")["statistic"] == pytest.approx(t, abs=0.001)


def test_hybridhits_synergy_from_its_table_2():
    table = {(vit, "ga", head): 51.17 for vit in (False, True) for head in ("mlp", "hier")}
    table |= {(True, "unet", "hier"): 65.02, (False, "unet", "hier"): 54.99}
    table |= {(True, "unet", "mlp"): 64.54, (False, "unet", "mlp"): 54.36}
    actual = vsbench.synergy(table, base=(False, "ga", "mlp"), full=(True, "unet", "hier"))
    assert [*actual.gains, actual.additive, actual.interaction] == pytest.approx(
        [0, 3.19, 0, 54.36, 10.66]
    )


def test_the_default_test_keeps_its_level_with_overlapping_splits_and_seeds():
    """The two methods have the same expected score, and independent per-video effects."""
    random, rejected = np.random.default_rng(0), []
    folds = [random.choice(50, 10, replace=False) for _ in range(5)]
    tests = [VideoTest(s, f, str(video)) for s, f in np.ndindex(3, 5) for video in folds[f]]
    videos = [int(test.video) for test in tests]
    for _ in range(600):
        difficulty, scores = random.normal(55, 10, 50), []
        for method in "ab":
            run = RunKey(method, Origin.MEASURED, "x", "canonical", Signature(selection="last"))
            f1 = (difficulty + random.normal(0, 4, 50))[videos] + random.normal(0, 2, len(tests))
            scores.append(RunScores(run, tests, {"f1": f1}, np.zeros(len(tests), bool)))
        [comparison] = compare_runs(scores, ["a", "b"], ["f1"], significance.DEFAULT_TEST)
        rejected.append(comparison.outcome.p < 0.05)
    assert 0.03 <= np.mean(rejected) <= 0.07


def test_stored_runs_compare_over_videos_with_holms_correction():
    scores = vsbench.run(["ridge", "random"], seeds=2, **DEMO).query("metric == 'f1'")
    videos = scores.pivot_table("value", "video", "method")
    p = [stats.ttest_rel(videos["ridge"], videos[other]).pvalue for other in ("random", "constant")]
    actual = get_values(
        vsbench.compare("ridge", "random", "constant", test="paired-t"), "metric", "versus"
    ).sort_index()
    assert actual["p_holm"][["random", "constant"]].tolist() == pytest.approx(
        multipletests(p, method="holm")[1]
    )
    folds = scores.pivot_table("value", "fold", "method")
    corrected = get_values(vsbench.compare("ridge", "random", test="corrected"), "metric")[
        "statistic"
    ]
    assert corrected == pytest.approx(
        stats.ttest_rel(folds["ridge"], folds["random"]).statistic * 2 / 3
    )


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"select": "last"}, "selection"),
        ({"folds": 3}, "splits"),
        ({"protocol": "transfer"}, "protocol"),
    ],
)
def test_runs_with_other_signatures_are_refused_by_field(get_cli_error, options, field):
    vsbench.run("ridge", **DEMO)
    vsbench.run("vslstm", epochs=1, **DEMO, **options)
    assert f"differ in {field} (" in get_cli_error("compare", "ridge", "vslstm")


def test_an_ambiguous_or_unknown_name_gets_the_choices(cli, get_cli_error):
    for penalty in (1, 2):
        vsbench.run("ridge", overrides={"penalty": penalty}, **DEMO)
    assert "'ridge [penalty=1.0]'" in get_cli_error("compare", "ridge", "random")
    assert "Did you mean" in get_cli_error("compare", "ridge [penalty=3.0]", "random")
    assert "ridge [penalty=2.0]" in cli("compare", "ridge[penalty=1.0]", "ridge [penalty=2.0]").out


def test_files_and_saved_predictions_compare_on_the_same_videos_only(cli, get_cli_error, demo):
    oracle = {key: example.gtscore.tolist() for key, example in demo["summe"].items()}
    Path("oracle.json").write_text(json.dumps(oracle))
    Path("flipped.json").write_text(
        json.dumps({key: scores[::-1] for key, scores in oracle.items()})
    )
    Path("some.json").write_text(json.dumps(dict(list(oracle.items())[:4])))
    data = ["--demo", "--dataset", "summe", "--metric", "kendall"]
    assert (
        get_values(
            cli("compare", "oracle.json", "flipped.json", *data, "--format", "csv").table, "metric"
        )["p"]
        < 1e-6
    )
    assert "differ in labels" in get_cli_error("compare", "oracle.json", "some.json", *data)
    vsbench.run("ridge", **DEMO)
    cli("score", "oracle.json", *data, "--save", "mine")
    assert "mine: synthetic; supplied from outside" in cli("compare", "mine", "ridge").out


def test_the_corrected_test_takes_each_of_the_overlapping_folds_own_mean(data):
    task = {"datasets": f"tvsum={data / 'tvsum_i3d.h5'}", "splits": data / "splits/dsnet_tvsum.yml"}
    scores = vsbench.run("ridge", **task).query("metric == 'kendall'")
    folds = scores.pivot_table("value", "fold", "method")
    expected = stats.ttest_rel(folds["ridge"], folds["random"]).statistic * np.sqrt(0.2 / 0.45)
    tested = vsbench.compare("ridge", "random", test="corrected", metrics="kendall")
    assert get_values(tested, "metric")["statistic"] == pytest.approx(expected)
    assert expected == pytest.approx(8.03, abs=0.01)
