"""The leaderboard as one web page that needs no network.

Every number and test result is computed here and embedded as JSON. The
scripts in `templates/` only filter, sort and display them.
"""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from math import isnan

from vsbench.core.formatting import format_count
from vsbench.core.scores import RunScores
from vsbench.datasets import catalog
from vsbench.io.text_files import load_definitions
from vsbench.reports import costs
from vsbench.reports.leaderboard import Leaderboard, get_display_rank, get_display_seed_count
from vsbench.reports.leaderboard_labels import (
    format_feature_names,
    format_row_label,
    format_row_notes,
    format_row_suffix,
    get_feature_name,
    get_ranking_id,
    list_feature_names,
)
from vsbench.reports.leaderboard_overviews import Overview, build_overviews
from vsbench.reports.published_tables import build_published_tables
from vsbench.reports.ranking_conditions import (
    PROTOCOL_MEANINGS,
    REFERENCE_MEANINGS,
    describe_feature_files,
    describe_metric,
    list_conditions,
)
from vsbench.reports.renderers.templating import get_template_environment
from vsbench.reports.score_formatting import (
    GROUP_TITLES,
    describe_model_limits,
    format_score,
    get_group_title,
    get_metric_heading,
    list_metric_headings,
)
from vsbench.reports.verdicts import format_headline, format_verdict, list_leader_disclosures
from vsbench.reports.web.comparison_data import (
    MAX_COMPARED_METHODS,
    compare_rows,
    format_compare_options,
)
from vsbench.reports.web.row_details import list_detail_entries
from vsbench.reports.web.timeline_data import (
    TIMELINE_ENCODING,
    EncodedTimelines,
    serialize_lanes,
    serialize_videos,
)
from vsbench.results.rankings import Ranking
from vsbench.results.run_names import format_dataset_title
from vsbench.scoring.score_runs import is_reference_row
from vsbench.statistics.means import compute_means

JsonObject = dict[str, object]
DECIMAL_PLACES = 5


def render_leaderboard_page(board: Leaderboard, timelines: EncodedTimelines) -> str:
    """Return the HTML of `board`. The page opens on its first ranking."""
    rankings, published = board.rankings, build_published_tables()
    rows = {ranking: ranking.sort_runs(board.get_ranking_metric(ranking)) for ranking in rankings}
    overviews = build_overviews(board.columns, rankings[1:], board.metrics[0])
    datasets = [ranking.dataset for ranking in board.every_ranking]
    datasets += [table.tags["dataset"] for table in published]
    protocols = [*load_definitions("protocols"), *(ranking.protocol for ranking in rankings)]
    data = {
        "metric": board.metrics[0],
        "datasets": [[name, catalog.get_entry(name).title] for name in dict.fromkeys(datasets)],
        "protocols": [[name, PROTOCOL_MEANINGS.get(name, "")] for name in dict.fromkeys(protocols)],
        "costs": [[name, costs.COSTS[name].heading] for name in costs.LEADERBOARD_COSTS],
        "groups": GROUP_TITLES,
        "rankings": [
            _serialize_ranking(board, ranking, rows[ranking], timelines) for ranking in rankings
        ],
        "columns": [rankings.index(ranking) for ranking in board.columns],
        "overviews": [
            _serialize_overview(overview, rows)
            for overview in overviews
            if len(overview.rankings) > 1
        ],
        "variantsNote": board.variants_note,
        "maxComparedMethods": MAX_COMPARED_METHODS,
        "timelineEncoding": TIMELINE_ENCODING,
    }
    template = get_template_environment("vsbench.reports.web").get_template("leaderboard.html")
    return template.render(board=board, data=data, published=published)


def _serialize_overview(overview: Overview, rows: Mapping[Ranking, list[RunScores]]) -> JsonObject:
    """Return `overview` with indices into `rows`: a ranking per column, and a run per cell."""
    return {
        "features": overview.features,
        "columns": [list(rows).index(ranking) for ranking in overview.rankings],
        "rows": [
            {
                "title": row.name,
                "group": get_group_title(row.first_scores.run),
                "cells": [
                    rows[ranking].index(row.runs[ranking]) if ranking in row.runs else None
                    for ranking in overview.rankings
                ],
            }
            for row in overview.rows
        ],
    }


def _serialize_ranking(
    board: Leaderboard, ranking: Ranking, rows: Sequence[RunScores], timelines: EncodedTimelines
) -> JsonObject:
    signature, run_costs = ranking.signature, board.get_costs(ranking)
    metrics = [name for name in board.list_column_metrics(ranking) if ranking.get_standings(name)]
    headings = list_metric_headings(ranking.dataset, metrics)
    comparisons = compare_rows(rows, metrics)
    dataset_title = format_dataset_title(ranking.dataset, signature)
    notes = [
        *describe_feature_files(ranking.methods),
        *describe_model_limits(ranking.methods),
        run_costs.note,
        f"Signature: {signature}",
    ]
    return {
        "id": get_ranking_id(ranking),
        "dataset": ranking.dataset,
        "datasetTitle": dataset_title,
        "protocol": ranking.protocol,
        "title": f"{dataset_title}, {ranking.protocol}",
        "qualifiers": board.qualifiers[ranking],
        "features": list_feature_names(ranking.methods),
        "optionLabel": _format_ranking_option(board, ranking),
        "compareOptions": format_compare_options(ranking),
        "videoCount": len(ranking.methods[0].videos),
        "conditions": list(map(asdict, list_conditions(ranking))),
        "metrics": [
            {
                "name": name,
                "heading": heading,
                "shortHeading": get_metric_heading(name),
                "description": describe_metric(name, ranking.dataset),
                "headline": format_headline(ranking, name),
                "verdict": format_verdict(ranking, name),
                "disclosures": list_leader_disclosures(ranking, name),
                "tested": not ranking.list_missing_floors(name),
                "comparisons": comparisons[name],
            }
            for name, heading in zip(metrics, headings, strict=True)
        ],
        "rows": [
            _serialize_row(board, ranking, scores)
            | {
                "scores": {
                    metric: _serialize_score(ranking, scores, metric)
                    for metric in metrics
                    if metric in compute_means(scores)
                },
                "costs": _serialize_costs(run_costs.values.get(scores.run, {})),
                "lanes": serialize_lanes(scores.run, timelines),
            }
            for scores in rows
        ],
        "videos": serialize_videos(ranking, timelines),
        "notes": list(filter(None, notes)),
    }


def _format_ranking_option(board: Leaderboard, ranking: Ranking) -> str:
    """Return a label that distinguishes `ranking` from the others on its dataset and protocol."""
    methods = ranking.contenders or ranking.methods
    count = format_count(len(methods), "method") if len(methods) > 1 else methods[0].run.method
    parts = [count, *board.qualifiers[ranking], format_feature_names(methods)]
    return " · ".join(dict.fromkeys(filter(None, parts)))


def _serialize_row(board: Leaderboard, ranking: Ranking, scores: RunScores) -> JsonObject:
    run, title = scores.run, ranking.titles[scores.run]
    is_reference = is_reference_row(run)
    description = REFERENCE_MEANINGS.get(run.method, "") if is_reference else ""
    return {
        "title": title,
        "argument": shlex.quote(title),
        "name": run.method,
        "label": format_row_label(ranking, scores),
        "features": get_feature_name(scores),
        "description": description,
        "details": _list_row_details(ranking, scores, description),
        "notes": "" if is_reference else format_row_notes(ranking, scores),
        "entries": [] if is_reference else list_detail_entries(scores, title, board.profiles),
        "group": get_group_title(run),
        "floor": scores in ranking.floors,
        "reference": is_reference,
    }


def _list_row_details(ranking: Ranking, scores: RunScores, description: str) -> list[str]:
    """Return the texts after the method's name. What its title shows is not repeated."""
    run, qualifiers = scores.run, ranking.qualifiers[scores.run]
    details = [format_row_suffix(ranking, scores).strip(), description]
    if run.inputs and "inputs" not in qualifiers:
        details.append(f"inputs: {run.inputs}")
    if run.pretrain and "pretrain" not in qualifiers:
        details.append(f"pretraining: {run.pretrain}")
    if seed_count := get_display_seed_count(ranking, scores):
        details.append(format_count(seed_count, "seed"))
    return list(filter(None, details))


def _serialize_costs(values: Mapping[str, float]) -> JsonObject:
    return {
        name: {
            "value": values[name],
            "text": costs.format_cost(name, values[name]).text,
            "compactText": costs.format_compact_cost(name, values[name]),
        }
        for name in costs.LEADERBOARD_COSTS
        if name in values
    }


def _serialize_score(ranking: Ranking, scores: RunScores, metric: str) -> JsonObject:
    mean = compute_means(scores)[metric]
    standing = ranking.get_standing(scores.run, metric)
    half_width = mean.ci95
    return {
        "value": round(mean.value, DECIMAL_PLACES) + 0.0,  # never −0
        "text": format_score(metric, mean.value).text,
        "halfWidth": 0 if isnan(half_width) else round(half_width, DECIMAL_PLACES),
        "spread": "" if isnan(half_width) else f"± {format_score(metric, half_width).text}",
        "rank": get_display_rank(ranking, scores.run, metric),
        "beats": standing.beats_floors,
        "top": standing.top,
    }
