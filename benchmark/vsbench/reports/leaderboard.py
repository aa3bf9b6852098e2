"""The rankings that a leaderboard shows, and their titles, which all of its formats share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

from vsbench.core.formatting import format_count, format_list
from vsbench.core.run_key import RunKey
from vsbench.core.scores import RunScores
from vsbench.core.signature import UNSTATED, compute_digest
from vsbench.datasets import catalog
from vsbench.metrics.definitions import HEADLINE_METRICS
from vsbench.options.groups import TEST_PEAK
from vsbench.reports.costs import RunCosts, match_costs
from vsbench.reports.leaderboard_labels import find_ranking_qualifiers, format_feature_names
from vsbench.reports.score_formatting import format_task_caption, select_distinct_metrics
from vsbench.results.rankings import Ranking, select_primary_rankings, sort_by_coverage
from vsbench.results.run_names import format_dataset_title
from vsbench.scoring.score_runs import is_reference_row
from vsbench.store.profiles import Profile


@dataclass(frozen=True)
class Leaderboard:
    """The data that the tables, the figures and the web page are built from."""

    every_ranking: Sequence[Ranking]
    """It includes the rankings that have only excluded variants."""
    metrics: Sequence[str]
    """The metrics that are ranked and tested. The first determines the order of the rows."""
    profiles: Sequence[Profile] = ()

    @cached_property
    def rankings(self) -> list[Ranking]:
        """The rankings that have methods, with the main one first."""
        return sort_by_coverage([ranking for ranking in self.every_ranking if ranking.methods])

    @cached_property
    def detailed_rankings(self) -> list[Ranking]:
        """Each dataset's first ranking, unless it has one method and the main one has more."""
        min_count = min(2, len(self.rankings[0].contenders))
        by_dataset: dict[str, Ranking] = {}
        for ranking in self.rankings:
            if len(ranking.contenders) >= min_count:
                by_dataset.setdefault(ranking.dataset, ranking)
        return list(by_dataset.values())

    @cached_property
    def columns(self) -> list[Ranking]:
        """The rankings of an overview, by dataset and protocol.

        They are the primary one of each dataset and protocol, and any other with several methods.
        Those that have only scores are last.
        """
        primary = select_primary_rankings(self.rankings)
        tasks = [(ranking.dataset, ranking.protocol) for ranking in self.every_ranking]
        return sorted(
            (
                ranking
                for ranking in self.rankings
                if ranking in primary or len(ranking.contenders) > 1
            ),
            key=lambda ranking: (
                ranking.is_scores_only,
                tasks.index((ranking.dataset, ranking.protocol)),
            ),
        )

    @cached_property
    def qualifiers(self) -> dict[Ranking, list[str]]:
        """What distinguishes each ranking from the others on its dataset and protocol."""
        # The columns are qualified only against each other, which keeps their headings short.
        qualifiers = find_ranking_qualifiers(self.rankings)
        return qualifiers | find_ranking_qualifiers(self.columns)

    @cached_property
    def version(self) -> str:
        """A digest of the runs. It changes if one is added, removed, replaced or extended."""
        runs = (scores for ranking in self.rankings for scores in ranking.methods)
        return compute_digest(
            sorted(
                (scores.run.version, str(scores.run.signature), len(scores.tests))
                for scores in runs
            )
        )

    @cached_property
    def date(self) -> str:
        """The date of the newest run, or "" if none has one. Score files record no date."""
        return max(scores.details.date for ranking in self.rankings for scores in ranking.methods)

    @property
    def version_note(self) -> str:
        date = f", results up to {self.date}" if self.date else ""
        return f"Leaderboard version {self.version}{date}, scored by vsbench {version('vsbench')}."

    @property
    def synthetic(self) -> bool:
        return any(ranking.signature.is_synthetic for ranking in self.every_ranking)

    @property
    def variants_note(self) -> str:
        variants = {scores.run for ranking in self.every_ranking for scores in ranking.variants}
        if not variants:
            return ""
        studies = format_list(sorted({run.lineage.study for run in variants}), separator="; ")
        return (
            f"Left out: {format_count(len(variants), 'variant')} from studies ({studies}). "
            "`vsbench leaderboard --variants` ranks them."
        )

    def get_ranking_metric(self, ranking: Ranking) -> str:
        """Return the first of `metrics` that a method has. Saved summaries have only F1."""
        return next(filter(ranking.get_standings, self.metrics), self.metrics[0])

    def list_column_metrics(self, ranking: Ranking) -> list[str]:
        """Return the metrics that get a column in the table of `ranking`."""
        defaults = list(HEADLINE_METRICS)
        if f"f1_{catalog.get_entry(ranking.dataset).rules.f1}" in self.metrics:
            defaults.remove("f1")  # the same values were requested under the rule's name
        return select_distinct_metrics(ranking.runs, [self.metrics[0], *defaults, *self.metrics])

    def get_costs(self, ranking: Ranking) -> RunCosts:
        return match_costs([scores.run for scores in ranking.methods], self.profiles)


def format_ranking_title(board: Leaderboard, ranking: Ranking) -> str:
    signature = ranking.signature
    details = [text for text in board.qualifiers[ranking] if text != TEST_PEAK]
    details.append(format_feature_names(ranking.methods))
    if signature.rule not in (UNSTATED, TEST_PEAK):
        details.append(f"selection: {signature.selection}")
    return format_task_caption(
        ranking.dataset, ranking.protocol, signature, *dict.fromkeys(details)
    )


def format_column_heading(board: Leaderboard, ranking: Ranking, features: str = "") -> str:
    """Return the heading of `ranking` in an overview, without the qualifier `features`."""
    task = f"{format_dataset_title(ranking.dataset, ranking.signature)} {ranking.protocol}"
    qualifiers = ", ".join(text for text in board.qualifiers[ranking] if text != features)
    return f"{task} ({qualifiers})" if qualifiers else task


def get_display_rank(ranking: Ranking, run: RunKey, metric: str) -> int | None:
    """Return the rank of `run`, or None if no other run is ranked: 1 of 1 would suggest a win."""
    standings = ranking.get_standings(metric)
    has_competitors = any(standing.rank for other, standing in standings.items() if other != run)
    return ranking.get_standing(run, metric).rank if has_competitors else None


def get_display_seed_count(ranking: Ranking, scores: RunScores) -> int | None:
    """Return the seed count of a method's `scores` if the contenders of `ranking` differ in it."""
    counts_differ = len(ranking.seed_counts) > 1
    return len(scores.seeds) if counts_differ and not is_reference_row(scores.run) else None
