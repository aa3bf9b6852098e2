"""Expected values: the published evaluators' code on the standard labels, and Otani et al. 2019."""

from unittest.mock import patch

import pytest

import vsbench
from conftest import get_values
from vsbench.datasets import catalog

# Method, budget, tolerance, then F1 as mean and max on SumMe and on TVSum.
F1_ROWS = [
    ("random", 0.15, 0.3, 18.7, 40.6, 54.5, 76.0),
    ("random-per-frame", 0.15, 0.3, 18.4, 40.2, 56.4, 78.2),
    ("constant", 0.15, 0.006, 17.85, 40.64, 56.58, 79.80),
    ("constant", 0.2, 0.006, 19.13, 41.23, 58.02, 76.63),
    ("human", 0.15, 0.006, 31.07, 54.33, 53.84, 77.54),
    ("oracle", 0.15, 0.06, 35.1, 64.2, 63.6, 89.2),
    ("oracle", 0.2, 0.06, 39.3, 66.0, 64.0, 81.8),
]


@pytest.fixture(scope="module")
def rows(real):
    options = {"datasets": list(real.values()), "tries": 2, "convention": "dsnet"}
    tables = {0.15: vsbench.references(budget=0.15, **options)}
    # The chance rows take most of the time, and have expected values only at 0.15.
    with patch("vsbench.api.references.build_chance_rows", return_value=[]):
        tables[0.2] = vsbench.references(budget=0.2, **options)
    return {
        budget: get_values(vsbench.means(table), "method", "dataset", "metric").sort_index()
        for budget, table in tables.items()
    }


@pytest.mark.parametrize("row", F1_ROWS)
def test_f1_of_the_reference_rows(rows, row):
    method, budget, tolerance, *expected = row
    actual = [
        rows[budget][method, name, f"f1_{rule}"]
        for name in ("summe", "tvsum")
        for rule in ("mean", "max")
    ]
    assert actual == pytest.approx(expected, abs=tolerance)


def test_position_alone_scores_well_on_tvsum_and_not_on_summe(rows):
    position = rows[0.15]["position"]
    assert position["tvsum", "f1"] == pytest.approx(58.9, abs=0.5)
    assert position["tvsum", "kendall"] == pytest.approx(0.089, abs=0.003)
    assert position["summe", "kendall"] == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize(("budget", "summe", "tvsum"), [(0.15, 85.29, 67.0), (0.2, 88.22, 68.3)])
def test_ceilings(rows, budget, summe, tvsum):
    assert rows[budget]["ceiling", "summe", "f1"] == pytest.approx(summe, abs=0.006)
    assert rows[budget]["ceiling", "tvsum", "f1"] == pytest.approx(tvsum, abs=0.5)
    for name in ("summe", "tvsum"):
        catalog_ceiling = catalog.get_entry(name).ceiling[str(budget)]
        assert catalog_ceiling == pytest.approx(rows[budget]["ceiling", name, "f1"], abs=0.006)


@pytest.mark.parametrize(
    ("method", "dataset", "expected", "tolerance"),
    [
        ("human-pairwise", "summe", (0.2115, 0.2115), 1e-4),
        ("human-pairwise", "tvsum", (0.1774, 0.2042), 1e-4),
        ("human-vs-mean", "summe", (0.296, 0.329), 6e-4),
        ("human-vs-mean", "tvsum", (0.314, 0.396), 6e-4),
        ("human", "summe", (0.296, 0.329), 6e-4),
        ("human", "tvsum", (0.1774, 0.2042), 1e-4),
    ],
)
def test_human_rank_correlations(rows, method, dataset, expected, tolerance):
    actual = [rows[0.15][method, dataset, name] for name in ("kendall", "spearman")]
    assert actual == pytest.approx(expected, abs=tolerance)


def test_on_tvsum_the_shot_lengths_and_not_the_shots_make_the_random_score(rows):
    f1 = rows[0.15].xs(("tvsum", "f1"), level=["dataset", "metric"])
    assert f1["random-uniform-shots"] == pytest.approx(15, abs=1.5)
    assert f1["random-shuffled-shots"] > 50


def test_a_claim_is_placed_under_each_rule(cli, data):
    dataset = f"tvsum={data / 'tvsum_i3d.h5'}"
    options = ["--data", data, "--splits", "dsnet", "--budget", "20%", "--claim", "79.92"]
    result = cli(
        "references", "--dataset", dataset, *options, "--convention", "dsnet", "--format", "csv"
    )
    assert "mean rule (its own): a claim of 79.92 is above the ceiling" in result.err
    assert "max rule: a claim of 79.92 is above" in result.err
    best = get_values(result.table, "method", "metric")["random-best-of-300", "f1_max"]
    assert best == pytest.approx(79.9, abs=0.6)
