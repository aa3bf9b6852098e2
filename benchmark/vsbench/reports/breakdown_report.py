"""Builds the report of `vsbench analyze` from its breakdowns."""

from collections.abc import Iterator, Sequence
from math import isnan

from vsbench.core.scores import RunScores
from vsbench.reports.breakdown import Breakdown
from vsbench.reports.breakdown_tables import build_group_tables, build_pairwise_table
from vsbench.reports.figures.breakdown_figures import build_group_figure, build_pairwise_figure
from vsbench.reports.table_model import Report, ReportRecord
from vsbench.results.run_names import format_run_notes
from vsbench.statistics.differences import Difference
from vsbench.statistics.significance import DEFAULT_TEST


def build_breakdown_report(breakdowns: Sequence[Breakdown]) -> Report:
    is_synthetic = any(breakdown.ranking.signature.is_synthetic for breakdown in breakdowns)
    report = Report("Analysis", [], synthetic=is_synthetic)
    for breakdown in breakdowns:
        report.records += _iter_records(breakdown)
        report.tables += build_group_tables(breakdown)
        report.figures.append(build_group_figure(breakdown))
        if breakdown.pairwise:
            report.tables.append(build_pairwise_table(breakdown))
            report.figures.append(build_pairwise_figure(breakdown))
    return report


def _iter_records(breakdown: Breakdown) -> Iterator[ReportRecord]:
    ranking, baseline = breakdown.ranking, breakdown.baseline
    notes = {scores: format_run_notes(scores) for scores in breakdown.runs}

    def build_records(
        first: RunScores, second: RunScores, difference: Difference, by: str, group: str = ""
    ) -> list[ReportRecord]:
        identity: ReportRecord = {
            "method": breakdown.names[first],
            "versus": breakdown.names[second],
            "dataset": ranking.dataset,
            "protocol": ranking.protocol,
            "signature": signature,
            "notes": notes[first],
            "test": DEFAULT_TEST,
            "on": breakdown.metric,
            "by": by,
            "group": group,
            "title": breakdown.videos[group].title if by == "video" else "",
        }
        statistics = _collect_statistics(difference)
        return [identity | {"metric": name, "value": value} for name, value in statistics.items()]

    signature = str(ranking.signature)
    for group, differences in breakdown.by_group.items():
        for scores, difference in differences.items():
            yield from build_records(scores, baseline, difference, breakdown.grouping, group)
    for scores, difference in breakdown.overall.items():
        yield from build_records(scores, baseline, difference, "all")
    for (first, second), difference in breakdown.pairwise.items():
        yield from build_records(first, second, difference, "pair")


def _collect_statistics(difference: Difference) -> dict[str, float]:
    """Return the values of the `metric` column. Those of a test are omitted for one video."""
    statistics = {
        "score": float(difference.first_scores.mean()),
        "versus_score": float(difference.second_scores.mean()),
        **vars(difference.outcome),
        "p_holm": difference.p_holm,
        "wins": difference.win_count,
        "losses": difference.loss_count,
    }
    return {name: value for name, value in statistics.items() if not isnan(value)}
