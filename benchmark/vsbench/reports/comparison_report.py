"""The table of `vsbench compare`."""

from collections.abc import Sequence

from vsbench.metrics.definitions import METRICS
from vsbench.reports.score_formatting import (
    describe_model_limits,
    format_score,
    format_task_caption,
    get_metric_heading,
)
from vsbench.reports.table_model import Cell, Report, ReportRecord, RowGroup, Table
from vsbench.results.rankings import Ranking
from vsbench.results.run_comparison import Comparison
from vsbench.results.run_names import describe_ranking_runs
from vsbench.statistics.significance import PER_VIDEO_TESTS, SIGNIFICANCE_LEVEL, is_significant

TEST_DESCRIPTIONS = {
    "mixed-t": "Paired t-test over the videos and the trained models.",
    "paired-t": "Paired t-test over videos, with seeds and repeats averaged first.",
    "wilcoxon": "Wilcoxon's signed-rank test over videos; the interval is Student's.",
    "permutation": "Paired permutation test over videos; the interval is Student's.",
    "corrected": "Nadeau and Bengio's corrected t-test over the folds' own means.",
    "two-sample": "Pooled two-sample t-test, which ignores that the videos are paired.",
}
HEADER = ["A", "B", "On", "A − B", "95% interval", "Effect size", "Statistic", "p", "p (Holm)", "n"]
STATISTIC_FORMATS = {
    "effect_size": ".2f",
    "statistic": ".3f",
    "p": ".3g",
    "p_holm": ".3g",
    "n": ".0f",
}


def build_comparison_report(comparisons: Sequence[Comparison]) -> Report:
    by_ranking: dict[Ranking | None, list[Comparison]] = {}
    for comparison in comparisons:
        by_ranking.setdefault(comparison.ranking, []).append(comparison)
    tables = [_build_table(ranking, group) for ranking, group in by_ranking.items()]
    records = [record for comparison in comparisons for record in _build_records(comparison)]
    synthetic = any(ranking and ranking.signature.is_synthetic for ranking in by_ranking)
    return Report("Comparison", records, tables, synthetic=synthetic)


def _get_statistics(comparison: Comparison) -> dict[str, float]:
    return vars(comparison.outcome) | {"p_holm": comparison.p_holm}


def _build_records(comparison: Comparison) -> list[ReportRecord]:
    identity: ReportRecord = {"method": comparison.first, "versus": comparison.second}
    if ranking := comparison.ranking:
        identity |= {"dataset": ranking.dataset, "protocol": ranking.protocol}
        identity |= {"signature": str(ranking.signature), "test": comparison.test}
        identity |= {"notes": "; ".join(comparison.notes)}
    identity |= {"test": comparison.test, "on": comparison.metric}
    return [
        identity | {"metric": name, "value": value}
        for name, value in _get_statistics(comparison).items()
    ]


def _build_table(ranking: Ranking | None, comparisons: Sequence[Comparison]) -> Table:
    title, notes = "From summary figures", [TEST_DESCRIPTIONS[comparisons[0].test]]
    if ranking:
        runs = [scores for comparison in comparisons for scores in comparison.runs]
        keys = [scores.run for scores in runs]
        is_described = any(run.context.feature_set for run in keys)
        title = format_task_caption(
            ranking.dataset,
            ranking.protocol,
            ranking.signature,
            describe_ranking_runs(runs) if is_described else "",
        )
        if comparisons[0].test in PER_VIDEO_TESTS:
            notes[0] += " The result is conditional on the trained models."
        else:
            notes += describe_model_limits(runs)
        run_notes = dict.fromkeys(note for comparison in comparisons for note in comparison.notes)
        run_caveats = " ".join(f"{note}." for note in run_notes)
        notes += filter(None, [_describe_mean_differences(comparisons), run_caveats])
        notes.append(f"Signature: {ranking.signature}")
    rows = [[*_build_row(comparison), _format_conclusion(comparison)] for comparison in comparisons]
    return Table(title, [*HEADER, f"At {SIGNIFICANCE_LEVEL:.0%}"], [RowGroup(rows)], notes)


def _format_conclusion(comparison: Comparison) -> str:
    if is_significant(comparison.p_holm):
        return "A is higher" if comparison.outcome.difference > 0 else "B is higher"
    return "not significant"


def _describe_mean_differences(comparisons: Sequence[Comparison]) -> str:
    """Return a note if the differences of the tables' means are not the tested differences."""
    table_differences, tested_differences = [], []
    for comparison in comparisons:
        metric = comparison.metric
        table_differences.append(format_score(metric, comparison.difference_of_means).text)
        tested_differences.append(format_score(metric, comparison.outcome.difference).text)
    if table_differences == tested_differences:
        return ""
    return (
        "Here each video counts once. Tables average by fold, and these folds overlap or differ "
        f"in size, so there the differences are {', '.join(table_differences)}."
    )


def _build_row(comparison: Comparison) -> list[Cell | str]:
    statistics, is_metric = _get_statistics(comparison), comparison.metric in METRICS
    format_metric = comparison.metric if is_metric else "f1"
    low, high = (format_score(format_metric, statistics[end]).text for end in ("ci_low", "ci_high"))
    return [
        comparison.first,
        comparison.second,
        get_metric_heading(format_metric) if is_metric else comparison.metric.capitalize(),
        format_score(format_metric, statistics["difference"]),
        f"{low} to {high}",
        *(
            Cell(format(statistics[name], format_spec), value=statistics[name])
            for name, format_spec in STATISTIC_FORMATS.items()
        ),
    ]
