"""Every study in `reports/` follows from the scores in `results/`, with no training."""

import pandas as pd
import pytest
from scipy import stats

import vsbench
from conftest import get_values
from test_committed_reports import (
    FILES,
    REPORTS,
    STUDY_SCORES,
    assert_report_is_committed,
    read_committed_runs,
    read_runs,
    read_scores,
)
from vsbench.scoring.reference_rows import FLOOR_ROWS
from vsbench.studies import study_runner
from vsbench.studies.analysis import CaseScores, GridAnalysis
from vsbench.studies.budget_analysis import BudgetAnalysis

# By report: the study and its options, as docs/results.md gives them.
STUDIES = {
    "budget": ("budget", {}),
    "selection": ("selection", {}),
    "synergy-savs-net": ("synergy", {"methods": "savs-net"}),
    "ablation-hybridhit-unet": ("ablation", {"methods": "hybridhit-unet", "folds": 2}),
    "synergy-hybridhit-unet": ("synergy", {"methods": "hybridhit-unet", "folds": 2}),
}


def get_row_key(run):
    return run.method, str(run.settings), run.inputs, run.pretrain, run.signature.unscored


def load_committed_case_scores(analysis, cases):
    """Return the committed scores of `cases`. Studies use only the first seed."""
    runs = read_committed_runs()
    by_row = {get_row_key(scores.run): scores for scores in runs}
    scores_by_case = {case: select_first_seed(by_row[get_row_key(case.plan.key)]) for case in cases}
    signature = scores_by_case[cases[0]].run.signature
    references = {
        scores.run.method: scores
        for scores in runs
        if scores.run.is_reference and scores.run.signature == signature
    }
    return CaseScores(scores_by_case, [references[floor.name] for floor in FLOOR_ROWS])


def select_first_seed(scores):
    return scores.select_tests([index for index, test in enumerate(scores.tests) if test.seed == 0])


def iter_committed_sweep(analysis, budgets):
    runs = read_runs(STUDY_SCORES / "sweep.csv.gz")
    runs.sort(key=lambda scores: scores.run.is_reference)
    yield {
        budget: [scores for scores in runs if scores.run.signature.budget == budget]
        for budget in budgets
    }


def rebuild_report(report, data, monkeypatch):
    """Run the study of `report` on the committed scores instead of a store."""
    monkeypatch.setattr(study_runner, "execute_plans", lambda plans, options: None)
    monkeypatch.setattr(GridAnalysis, "group_finished_cases", lambda analysis: [analysis.cases])
    monkeypatch.setattr(GridAnalysis, "score_cases", load_committed_case_scores)
    monkeypatch.setattr(BudgetAnalysis, "plan_cases", lambda analysis: [])
    monkeypatch.setattr(BudgetAnalysis, "score_at_budgets", iter_committed_sweep)
    study, options = STUDIES[report]
    vsbench.study(study, datasets=f"tvsum={data / 'tvsum_clips.h5'}", report=report, **options)


@pytest.mark.parametrize("report", STUDIES)
def test_the_report_is_rebuilt(report, data, monkeypatch):
    rebuild_report(report, data, monkeypatch)
    assert_report_is_committed(f"study-{report}")


def test_the_highlights_table_is_rebuilt():
    vsbench.table(STUDY_SCORES / "highlights.toml")
    assert_report_is_committed("table-highlights")


def test_every_committed_table_has_a_test_that_rebuilds_it():
    tables = {path.stem for path in REPORTS.glob("*.csv") if not path.name.startswith("demo-")}
    assert tables == {
        "leaderboard",
        "profile",
        "table-highlights",
        *(f"study-{report}" for report in STUDIES),
    }


def test_the_budget_studys_means():
    keys = ["method", "signature", "metric"]
    rebuilt = get_values(vsbench.means(read_scores(STUDY_SCORES / "sweep.csv.gz")), *keys)
    assert get_values(pd.read_csv(REPORTS / "study-budget.csv"), *keys).to_dict() == pytest.approx(
        rebuilt.to_dict()
    )


def test_savs_nets_synergy_has_scipys_intervals():
    scores = pd.concat(read_scores(file) for file in FILES if file.name.startswith("canonical"))
    scores = scores.query("method == 'savs-net' and seed == 0 and pretrain == ''")
    by_config = get_values(scores, "config", "metric", "fold", "video").sort_index()
    full, base = by_config[""], by_config["attention=false fusion=false"]
    attention, fusion = by_config["fusion=false"] - base, by_config["attention=false"] - base
    by_video = {
        "base": base,
        "attention alone": attention,
        "fusion alone": fusion,
        "additive prediction": base + attention + fusion,
        "full model": full,
        "interaction": full - base - attention - fusion,
    }
    reported = pd.read_csv(REPORTS / "study-synergy-savs-net.csv")
    assert set(reported["case"]) == set(by_video)
    for row in reported.itertuples():
        video_scores = by_video[row.case][row.metric]
        # For equal, disjoint folds, the larger standard error is the one with the models' variance.
        video_sem = stats.sem(video_scores)
        sem = max(video_sem, stats.sem(video_scores.groupby("fold").mean()))
        model_weight = min(1, 2 * (1 - (video_sem / sem) ** 2))
        degrees_of_freedom = 1 / ((1 - model_weight) / 49 + model_weight / 4)
        fold_sem = stats.sem(video_scores.groupby("fold").mean())
        half_width = max(
            sem * stats.t.isf(0.05 / 2, degrees_of_freedom), fold_sem * stats.t.isf(0.065 / 2, 4)
        )
        assert (row.value, row.ci95) == pytest.approx((video_scores.mean(), half_width))
