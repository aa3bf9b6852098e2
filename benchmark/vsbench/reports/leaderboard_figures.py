"""Selecting the rankings that the leaderboard's figures plot."""

from vsbench.reports.figures.ranking_figures import (
    RankingPanel,
    build_cost_figures,
    build_panel_figure,
)
from vsbench.reports.leaderboard import Leaderboard, format_column_heading, format_ranking_title
from vsbench.reports.score_formatting import mark_synthetic
from vsbench.reports.table_model import Figure
from vsbench.results.rankings import Ranking

MAX_CHARTED_METHODS, MAX_PANELS_PER_DATASET = 40, 3


def build_leaderboard_figures(board: Leaderboard) -> list[Figure]:
    """Return a chart of each dataset under its main protocol, and one ranking's costs."""
    main, metric = board.rankings[0], board.get_ranking_metric(board.rankings[0])
    if not main.get_standings(metric) or not main.contenders:
        return []
    detailed = board.detailed_rankings
    columns = [
        [
            _build_panel(board, ranking, metric)
            for ranking in board.columns
            if (ranking.dataset, ranking.protocol) == (first.dataset, first.protocol)
            and ranking.contenders
            and ranking.get_standings(metric)
        ][:MAX_PANELS_PER_DATASET]
        for first in detailed
    ]
    profiled = max(detailed, key=lambda ranking: len(board.get_costs(ranking).values))
    costs = board.get_costs(profiled)
    return [
        build_panel_figure(list(filter(None, columns)), metric, board.version_note),
        *build_cost_figures(
            profiled.select_best(MAX_CHARTED_METHODS, metric),
            metric,
            costs.values,
            mark_synthetic(format_column_heading(board, profiled), board.synthetic),
            "cost-1",
            f"{costs.note} {board.version_note}",
        ),
    ]


def _build_panel(board: Leaderboard, ranking: Ranking, metric: str) -> RankingPanel:
    title = format_ranking_title(board, ranking)
    if len(ranking.methods) > MAX_CHARTED_METHODS:
        title += f", the best {MAX_CHARTED_METHODS} of {len(ranking.methods)}"
    return RankingPanel(ranking.select_best(MAX_CHARTED_METHODS, metric), title)
