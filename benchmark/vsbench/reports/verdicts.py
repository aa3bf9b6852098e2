"""Sentences that summarize a ranking. They name only runs that beat all four floors."""

from collections import Counter
from collections.abc import Sequence

from vsbench.core.formatting import format_list
from vsbench.core.scores import RunScores
from vsbench.reports.leaderboard_labels import format_row_label, list_disclosures
from vsbench.reports.score_formatting import get_metric_heading
from vsbench.results.rankings import Ranking

MAX_LISTED_NAMES = 12


def format_verdict(ranking: Ranking, *metrics: str) -> str:
    """Return which methods beat the floors. `metrics` with equal results share a sentence."""
    headings_by_finding: dict[str, list[str]] = {}
    for metric in metrics:
        finding = _describe_floor_tests(ranking, metric)
        headings_by_finding.setdefault(finding, []).append(get_metric_heading(metric))
    return " ".join(
        f"On {' and '.join(names)}, {text}." for text, names in headings_by_finding.items()
    )


def _describe_floor_tests(ranking: Ranking, metric: str) -> str:
    if missing := ranking.list_missing_floors(metric):
        missing_floors = f"{format_list(missing)} {'floor' if len(missing) == 1 else 'floors'}"
        return (
            f"no method was tested against the floors: these scores lack the {missing_floors}, "
            "which `vsbench references --save` adds"
        )
    winners = _list_display_names(ranking, _list_runs_above_floors(ranking, metric))
    if not winners:
        return "no method beats all four floors"
    verb = "beats" if len(winners) == 1 else "beat"
    tested = set(ranking.get_standings(metric)) - {scores.run for scores in ranking.floors}
    if len(tested) == 1:
        return f"{winners[0]} beats all four floors"
    names = format_list(winners, MAX_LISTED_NAMES)
    return f"{len(winners)} of {len(tested)} methods {verb} all four floors: {names}"


def format_headline(ranking: Ranking, metric: str) -> str:
    """Return which method is best on `metric`, if the significance tests determine one."""
    standings, on_metric = ranking.get_standings(metric), f"on {get_metric_heading(metric)}"
    winners = _list_runs_above_floors(ranking, metric)
    tied_best = [scores for scores in winners if standings[scores.run].top]
    if ranking.list_missing_floors(metric):
        return f"No winner can be named {on_metric}"
    if not winners:
        return f"No winner {on_metric}"
    if sum(standing.rank is not None for standing in standings.values()) < 2:
        return f"No other method to rank against {on_metric}"
    if not tied_best or standings[tied_best[0].run].rank != 1:
        return f"No clear winner {on_metric}"
    first, *others = _list_display_names(ranking, tied_best)
    if others:
        return f"{first} leads {on_metric}, with no significant gap to {format_list(others, 4)}"
    return f"{first} leads {on_metric}"


def list_leader_disclosures(ranking: Ranking, metric: str) -> list[str]:
    """Return the disclosures of the runs that are ranked first on `metric`, or tied with it."""
    leaders = [
        scores
        for scores in ranking.sort_runs(metric)
        if (standing := ranking.get_standing(scores.run, metric)).top or standing.rank == 1
    ]
    return list_disclosures(ranking, leaders)


def _list_runs_above_floors(ranking: Ranking, metric: str) -> list[RunScores]:
    return [
        scores
        for scores in ranking.sort_runs(metric)
        if ranking.get_standing(scores.run, metric).beats_floors
    ]


def _list_display_names(ranking: Ranking, runs: Sequence[RunScores]) -> list[str]:
    """Return each run's method name, or its full label if another row has that method."""
    row_counts = Counter(scores.run.method for scores in ranking.runs)
    return [
        scores.run.method
        if row_counts[scores.run.method] == 1
        else format_row_label(ranking, scores)
        for scores in runs
    ]
