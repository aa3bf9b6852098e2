"""`vsbench leaderboard`"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from vsbench.api.argument_types import DatasetsArg
from vsbench.core.errors import InputError, validate_choice
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.io.atomic import write_text
from vsbench.metrics.definitions import HEADLINE_METRICS, LABEL_ONLY_METRICS
from vsbench.options.commands import LeaderboardOptions
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg, to_list
from vsbench.reports.leaderboard import Leaderboard
from vsbench.reports.leaderboard_report import build_leaderboard_report, build_terminal_tables
from vsbench.reports.renderers.formats import write_report
from vsbench.reports.table_model import Report
from vsbench.reports.web.page import render_leaderboard_page
from vsbench.reports.web.timeline_loader import load_page_timelines
from vsbench.results.collection import ResultCollection
from vsbench.results.rankings import Ranking, build_rankings, exclude_variants
from vsbench.results.run_selection import build_run_filter
from vsbench.scoring.reference_rows import STANDARD_ROWS
from vsbench.scoring.score_runs import ScoringConfig
from vsbench.store.profiles import read_profiles

DEFAULT_METRIC = "kendall"  # F1 barely distinguishes a method from a constant


@bind_options(LeaderboardOptions)
def leaderboard(
    sources: OneOrMany[PathArg] | None = None,
    *,
    data: PathArg | None = None,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocols: OneOrMany[str] | None = None,
    demo: bool = False,
    budget: float | str = 0.15,
    convention: str | None = None,
    out: PathArg = ".",
    metrics: OneOrMany[str] | None = None,
    all_tables: bool = False,
    variants: bool = False,
) -> Report:
    """Rank the runs in `sources`, write the tables and web page to `reports/`, and return them.

    `sources` are stores, bundles or score files, by default `results/`. Synthetic runs are ranked
    only with `demo`, and the variants of studies only with `variants`, unless there are no others.
    """
    options = LeaderboardOptions.from_arguments(locals())
    return _write_leaderboard(sources, options)[1]


def build_terminal_leaderboard(sources: OneOrMany[PathArg] | None, **keywords: Any) -> Report:
    """Like `leaderboard`, but omit the tables that would fill the terminal."""
    options = LeaderboardOptions.from_keywords(keywords)
    board, report = _write_leaderboard(sources, options)
    return report if options.all_tables else replace(report, tables=build_terminal_tables(board))


def _write_leaderboard(
    sources: OneOrMany[PathArg] | None, options: LeaderboardOptions
) -> tuple[Leaderboard, Report]:
    requested_metrics = [
        validate_choice(name, LABEL_ONLY_METRICS, "metric") for name in options.metrics
    ]
    metrics = list(dict.fromkeys([*(requested_metrics or [DEFAULT_METRIC, "f1"]), DEFAULT_METRIC]))
    paths = [Path(source) for source in to_list(sources)] or [options.results_directory]
    scoring = ScoringConfig(
        options.budget, options.convention, [*HEADLINE_METRICS, *metrics], STANDARD_ROWS
    )
    collection = ResultCollection.from_paths(paths, options)
    run_filter = build_run_filter(options)
    scores = collection.collect_scores(scoring, lambda run: run in run_filter)
    rankings = _select_rankings(build_rankings(collection.describe_runs(scores)), options)
    if not rankings:
        filters = format_list([*run_filter.datasets, *run_filter.protocols])
        runs = f"runs on {filters}" if filters else "runs"
        raise InputError(
            f"{format_list(paths)} holds no finished {runs} at a budget of {options.budget:g}. "
            "Create some with `vsbench run`, or with `vsbench score --save NAME`."
        )

    board = Leaderboard(rankings, metrics, read_profiles(collection.directories))
    report = build_leaderboard_report(board, options.all_tables)
    write_report(report, options.reports_directory, "leaderboard")
    page = render_leaderboard_page(board, load_page_timelines(board, collection, scoring))
    report.files.append(write_text(report.files[-1].with_suffix(".html"), page))
    log.info("Wrote %s.", format_list(report.files[::-1], 4))
    return board, report


def _select_rankings(rankings: list[Ranking], options: LeaderboardOptions) -> list[Ranking]:
    use_synthetic = options.demo or all(ranking.signature.is_synthetic for ranking in rankings)
    selected = [ranking for ranking in rankings if ranking.signature.is_synthetic == use_synthetic]
    if len(selected) < len(rankings) and not use_synthetic:
        log.warning("Runs on synthetic data are left out; --demo shows them.")
    without_variants = exclude_variants(selected)
    if options.variants or not any(ranking.methods for ranking in without_variants):
        return selected
    return without_variants
