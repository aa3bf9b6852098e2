import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist
from statsmodels.stats.inter_rater import cohens_kappa

import vsbench
from conftest import get_values
from test_summary import SEEDS, make_random_video
from vsbench.core.scoring_rules import ScoringRules
from vsbench.metrics import highlights, rank_correlation
from vsbench.metrics.definitions import F1_METRICS
from vsbench.metrics.diversity import compute_mean_cosine
from vsbench.metrics.evaluator import Evaluator
from vsbench.scoring.reference_rows import score_ceiling
from vsbench.summary.conventions import CONVENTIONS

PUBLISHED_EVALUATORS = [
    ("f1_dsnet", "f1", {"convention": "dsnet"}),
    ("f1_dsnet", "f1", {"convention": "vasnet"}),
    ("f1_dsnet_budget20", "f1", {"budget": "20%", "convention": "dsnet"}),
    ("f1_pglsum", "f1", {}),
    ("f1_pglsum", "f1", {"convention": "dr-dsn"}),
    ("f1_pglsum", "f1", {"convention": "csta"}),
    ("f1_authors", "f1", {"convention": "pgl-sum"}),
    ("kendall_csta", "kendall", {"convention": "csta"}),
    ("spearman_csta", "spearman", {"convention": "csta"}),
]


def score_with_expected(data, real, name, metric, **options):
    predictions = json.loads((data / f"predictions/{name}_scores.json").read_text())
    expected = pd.read_csv(data / f"expected/{name}_scores.csv", index_col="video")
    return get_values(
        vsbench.score(predictions, real[name], metrics=[metric], **options), "video"
    ), expected


@pytest.mark.parametrize("name", ["summe", "tvsum"])
@pytest.mark.parametrize(("column", "metric", "options"), PUBLISHED_EVALUATORS)
def test_every_video_scores_as_the_published_evaluator_scores_it(
    data, real, name, column, metric, options
):
    actual, expected = score_with_expected(data, real, name, metric, **options)
    assert actual.to_dict() == pytest.approx(expected[column].to_dict(), abs=1e-4)


def test_similarity_is_what_dsnet_prints_as_diversity(data, real):
    actual, expected = score_with_expected(data, real, "tvsum", "similarity", convention="dsnet")
    assert actual.to_dict() == pytest.approx(
        expected["similarity_dsnet_inception"].to_dict(), abs=1e-4
    )


@pytest.mark.parametrize("name", ["summe", "tvsum"])
@pytest.mark.parametrize(("metric", "share"), [("map50", 0.5), ("map15", 0.15)])
def test_map_differs_only_where_gtscore_ties_at_the_cut(data, real, name, metric, share):
    actual, expected = score_with_expected(data, real, name, metric, convention="mr-hisum")
    differing = actual.index[(actual - expected[f"{metric}_mrhisum"])[actual.index].abs() > 1e-4]
    assert len(differing) < len(actual) / 2
    for key in differing:
        clips = np.sort(highlights.compute_clip_means(real[name][key].gtscore))[::-1]
        cut = int(share * len(clips))
        assert clips[cut - 1] == pytest.approx(clips[cut], abs=1e-6), key


@given(SEEDS, st.integers(2, 150), st.integers(2, 200), st.integers(2, 200))
def test_rank_correlations_equal_scipys_with_ties(seed, size, levels, reference_levels):
    rng = np.random.default_rng(seed)
    scores, references = (
        rng.integers(levels, size=size),
        rng.integers(reference_levels, size=(3, size)),
    )
    varied = [reference for reference in references if np.ptp(reference) and np.ptp(scores)]
    expected = [
        sum(correlate(scores, reference).statistic for reference in varied) / 3
        for correlate in (stats.kendalltau, stats.spearmanr)
    ]
    actual = rank_correlation.compute_correlations(
        scores[None], rank_correlation.rank_references(references)
    )
    assert [*actual.kendall, *actual.spearman] == pytest.approx(expected, abs=1e-9)


def test_average_precision_by_hand():
    gtscore, scores = (
        np.repeat([0.9, 0.1, 0.8, 0.2], 5)[:18],
        np.repeat([0.7, 0.9, 0.3, 0.3], 5)[:18],
    )
    actual = highlights.compute_average_precision(
        highlights.compute_clip_means(scores),
        highlights.select_top_clips(gtscore, 0.5, CONVENTIONS["mr-hisum"]),
    )
    assert actual == pytest.approx((1 / 2 + 2 / 4) / 2)  # the tied clips come in together


def test_mean_cosine_equals_the_mean_over_pairs():
    features = np.random.default_rng(0).normal(1, 1, (30, 7))
    assert compute_mean_cosine(features) == pytest.approx(1 - pdist(features, "cosine").mean())


@pytest.mark.parametrize("rule", ["mean", "max"])
def test_agreement_equals_independent_formulas(rule):
    rng = np.random.default_rng(1)
    summary, *references = rng.random((4, 333)) < 0.3
    example = vsbench.Example(make_random_video(rng, 333), user_summary=np.array(references))
    rows = pd.DataFrame(
        {
            "precision": 100 * reference[summary].mean(),
            "recall": 100 * summary[reference].mean(),
            "kappa": cohens_kappa(pd.crosstab(summary, reference).to_numpy()).kappa,
            "pearson": stats.pearsonr(1.0 * summary, 1.0 * reference).statistic,
        }
        for reference in references
    )
    rows["f1"] = stats.hmean(rows[["precision", "recall"]], axis=1)
    expected = rows.mean() if rule == "mean" else rows.loc[rows["f1"].idxmax()]
    actual = Evaluator.from_rules(ScoringRules(rule), 0.15, metrics=rows.columns)(example, summary)
    assert actual == pytest.approx(expected.to_dict())


@given(SEEDS, st.floats(0.1, 0.6))
def test_no_choice_of_shots_beats_the_ceiling_and_one_reaches_it_under_the_max_rule(seed, budget):
    rng = np.random.default_rng(seed)
    video = make_random_video(rng, 100)
    video = vsbench.Video("x", "v", 100, video.picks, video.shots[:7])
    example = vsbench.Example(video, user_summary=rng.random((3, 100)) < rng.random((3, 1)) / 2)
    evaluator, best = Evaluator.from_rules(ScoringRules(), budget, metrics=F1_METRICS), np.zeros(3)
    for choice in itertools.product([0, 1], repeat=len(video.shots)):
        summary = np.zeros(100, bool)
        for first, last in itertools.compress(video.shots, choice):
            summary[first : last + 1] = True
        if summary.sum() <= int(100 * budget):
            best = np.maximum(best, list(evaluator(example, summary).values()))
    bound = score_ceiling(evaluator, example)
    assert best[1] <= bound["f1_mean"] + 1e-9
    assert best[2] == pytest.approx(bound["f1_max"])
