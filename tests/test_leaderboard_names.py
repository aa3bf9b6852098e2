"""A name that the leaderboard shows selects its run in the other commands."""

from dataclasses import replace
from pathlib import Path

import pytest

import vsbench
from synthetic_scores import make_run_scores, make_scores
from vsbench.core.run_key import Lineage
from vsbench.results.score_saving import save_scores


def make_method_scores(title, f1, features="a.h5", study="", **options):
    scores = make_run_scores(f"{title}{features}{study}", f1, **options)
    key = make_run_scores(title, f1, **options).run
    return scores.replace_key(
        replace(key, features=features, lineage=Lineage(study=study), version=scores.run.version)
    )


@pytest.fixture(autouse=True)
def score_files():
    """On TVSum, `unet` has variants beside it and on other folds. On SumMe, it has two features."""
    summe = {"task": ("summe", "canonical")}
    scores = [
        *make_scores({}),
        make_method_scores("unet", 60),
        make_method_scores("vasnet", 55),
        make_method_scores("unet", 70, "c.h5", study="features"),
        make_method_scores("unet [depth=1]", 61, study="ablation", splits="2xb"),
        make_method_scores("unet [depth=2]", 62, study="ablation", splits="2xb"),
        *make_scores({}, **summe),
        make_method_scores("unet", 40, **summe),
        make_method_scores("unet", 41, "b.h5", **summe),
        make_method_scores("vasnet", 44, **summe),
    ]
    save_scores(scores, Path("results"))


def test_compare_skips_variants_and_pairs_equal_features(cli):
    result = cli("compare", "vasnet", "unet", "--format", "csv")
    rows = result.table.query("metric == 'difference'")
    assert rows["value"].tolist() == pytest.approx([44 - 40, 55 - 60])
    assert "depth" not in result.err


def test_runs_without_common_features_are_all_paired():
    rows = vsbench.compare("unet", "random", targets="summe").query("metric == 'difference'")
    assert rows["value"].tolist() == pytest.approx([40 - 50, 41 - 50])


def test_a_name_that_matches_two_configs_is_an_error(get_cli_error):
    configs = {"fcsn [depth=1]": 50, "fcsn [depth=2]": 51}
    save_scores(make_scores(configs, floors={}), Path("results"))
    assert "Give one of these names" in get_cli_error("compare", "vasnet", "fcsn")


def test_the_table_and_the_run_list_prefer_the_ranked_run_to_variants():
    rows = vsbench.table(methods="unet", targets="tvsum", metrics="f1").data
    assert rows.query("method == 'unet'")["value"].tolist() == [pytest.approx(60)]
    report = vsbench.show_run("unet", targets="tvsum")
    assert make_method_scores("unet", 60).run.version in " ".join(report.notes)


def test_the_default_table_has_every_ranked_run():
    rows = vsbench.table(metrics="f1").data.query("origin == 'measured'")
    assert set(rows["value"].round(6)) == {60, 55, 40, 41, 44}
