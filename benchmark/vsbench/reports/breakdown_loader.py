"""Finds the runs, the baseline and the video groups that `vsbench analyze` requests."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product

from vsbench.core.errors import InputError, MissingData, validate_choice
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.core.scores import RunScores
from vsbench.metrics.definitions import LABEL_ONLY_METRICS
from vsbench.options.report_commands import AnalyzeOptions
from vsbench.reports.breakdown import Breakdown
from vsbench.results.collection import ResultCollection
from vsbench.results.ranking_selection import format_column_title
from vsbench.results.rankings import Ranking
from vsbench.results.run_matrix import (
    build_default_matrix,
    build_filtered_rankings,
    build_run_matrix,
)
from vsbench.results.run_names import assign_display_names, format_dataset_title
from vsbench.results.run_search import pair_by_features
from vsbench.results.run_selection import (
    build_run_filter,
    collect_named_scores,
    create_no_runs_error,
    open_collection,
)
from vsbench.results.video_groups import GROUPINGS, VideoGroups, group_by_video
from vsbench.results.video_metadata import VideoMetadata, load_video_metadata
from vsbench.scoring.reference_rows import FLOOR_NAMES, STANDARD_ROW_NAMES, STANDARD_ROWS
from vsbench.scoring.score_runs import ScoringConfig
from vsbench.statistics.differences import compute_video_mean, split_scores
from vsbench.statistics.means import compute_averages, compute_means

DEFAULT_METRICS = ("kendall", "f1")
"""The first that all runs have is used. Binary summaries have no τ."""
RunsByName = dict[str, list[RunScores]]
"""The runs that each name matches. Those of one name differ only in features."""


def load_breakdowns(run_names: Sequence[str], options: AnalyzeOptions) -> list[Breakdown]:
    """Return a breakdown for each task and metric. Warn about those that lack data."""
    if not run_names:
        raise InputError("Name at least one run, as `vsbench runs list` shows it.")
    if options.names and len(options.names) != len(run_names):
        raise InputError("Give one --name for each run, in the same order.")
    for metric in options.metrics:
        validate_choice(metric, LABEL_ONLY_METRICS, "metric")
    names = list(dict.fromkeys([*run_names, *filter(None, [options.baseline])]))
    collection = open_collection(options)
    breakdowns, errors = [], []
    for ranking, runs in _find_runs(collection, names, options).items():
        videos = load_video_metadata(
            ranking, [*collection.all_versions, *collection.bundles.scorable_runs]
        )
        subsets = _split_by_baseline(runs, run_names, options.baseline)
        metrics = dict.fromkeys(options.metrics or [_select_default_metric(runs)])
        for metric, (index, subset) in product(metrics, enumerate(subsets, 1)):
            try:
                breakdown = _build_breakdown(ranking, subset, run_names, metric, videos, options)
                breakdowns.append(replace(breakdown, number=index) if subsets[1:] else breakdown)
            except MissingData as error:
                errors.append(str(error))
    if not breakdowns:
        raise InputError(" ".join(dict.fromkeys(errors)))
    for message in dict.fromkeys(errors):
        log.warning("%s", message)
    return breakdowns


def _find_runs(
    collection: ResultCollection, names: Sequence[str], options: AnalyzeOptions
) -> dict[Ranking, RunsByName]:
    """Return the rankings to analyze, each with its runs for `names`."""
    references = [row for row in STANDARD_ROWS if row.name in (*FLOOR_NAMES, *names)]
    # With the default metrics, a run is found even if it has none of the requested ones.
    metrics = list(dict.fromkeys([*options.metrics, *DEFAULT_METRICS]))
    scoring = ScoringConfig(options.budget, options.convention, metrics, references)
    scoring.validate_names()
    run_filter = build_run_filter(options)
    rankings = build_filtered_rankings(
        collect_named_scores(collection, names, scoring, run_filter), run_filter
    )
    if not rankings:
        raise create_no_runs_error(options)
    method_names = [name for name in names if name not in STANDARD_ROW_NAMES]
    matrix = build_run_matrix(rankings, [[name] for name in method_names], options.signatures)
    runs_by_ranking = {}
    for ranking in matrix.rankings or build_default_matrix(rankings, options.signatures).rankings:
        runs = {scores.run.method: [scores] for scores in (*ranking.references, *ranking.floors)}
        runs |= {name: matrix.list_runs(index, ranking) for index, name in enumerate(method_names)}
        runs_by_ranking[ranking] = {name: runs[name] for name in names if runs.get(name)}
    selected = _select_rankings(runs_by_ranking, names, options)
    matrix.log_choices(selected)
    return {ranking: runs_by_ranking[ranking] for ranking in selected}


def _split_by_baseline(
    runs: RunsByName, run_names: Sequence[str], baseline_name: str | None
) -> list[RunsByName]:
    """Return a subset of `runs` for each run of `baseline_name`, paired by `pair_by_features`."""
    if not baseline_name or len(runs[baseline_name]) == 1:
        return [runs]
    baselines, subsets = runs[baseline_name], []
    pairs = {
        name: pair_by_features(runs[name], baselines) for name in run_names if name != baseline_name
    }
    for baseline in baselines:
        subset = {
            name: [first for first, second in name_pairs if second is baseline]
            for name, name_pairs in pairs.items()
        }
        if not pairs or any(subset.values()):
            subsets.append(subset | {baseline_name: [baseline]})
    return subsets


def _select_rankings(
    runs_by_ranking: Mapping[Ranking, RunsByName], names: Sequence[str], options: AnalyzeOptions
) -> list[Ranking]:
    """Return the rankings that have all `names`. Without --protocol, each dataset's first one."""
    complete = [ranking for ranking, runs in runs_by_ranking.items() if len(runs) == len(names)]
    missing = "; ".join(
        f"{format_column_title(ranking)} has no "
        + format_list(name for name in names if name not in runs)
        for ranking, runs in runs_by_ranking.items()
        if ranking not in complete
    )
    if not complete:
        raise InputError(f"No dataset and protocol has all of these runs: {missing}.")
    if options.protocols:
        selected = complete
    else:
        first_by_dataset = {ranking.dataset: ranking for ranking in reversed(complete)}
        selected = [ranking for ranking in complete if ranking in first_by_dataset.values()]
    if omitted := [ranking for ranking in complete if ranking not in selected]:
        log.info(
            "These runs are also on %s: choose with --protocol.",
            format_list(map(format_column_title, omitted)),
        )
    if missing:
        log.warning("Not analyzed: %s.", missing)
    return selected


def _select_default_metric(runs: RunsByName) -> str:
    preferred, fallback = DEFAULT_METRICS
    has_preferred = all(preferred in compute_means(scores) for scores in chain(*runs.values()))
    return preferred if has_preferred else fallback


def _build_breakdown(
    ranking: Ranking,
    runs_by_name: RunsByName,
    run_names: Sequence[str],
    metric: str,
    videos: Mapping[str, VideoMetadata],
    options: AnalyzeOptions,
) -> Breakdown:
    task = format_column_title(ranking)
    if unscored := [
        name
        for name, matches in runs_by_name.items()
        if any(metric not in compute_means(scores) for scores in matches)
    ]:
        raise MissingData(f"On {task}, there is no {metric} for {format_list(unscored)}.")
    runs = list(dict.fromkeys(scores for name in run_names for scores in runs_by_name[name]))
    runs.sort(key=lambda scores: -compute_video_mean(scores, metric))
    if options.baseline:
        [baseline] = runs_by_name[options.baseline]
    else:
        baseline = _find_highest_floor(ranking, metric, excluded=runs)
    if runs == [baseline]:
        raise InputError(f"{run_names[0]} and --baseline {options.baseline} are the same run.")

    names = {scores: ranking.titles[scores.run] for scores in (*runs, baseline)}
    for name, display_name in zip(run_names, options.names, strict=False):
        names |= assign_display_names(display_name, runs_by_name[name])
    scored_videos = [compute_averages(scores)[metric].by_video for scores in names]
    videos = {key: videos[key] for key in videos if all(key in keys for keys in scored_videos)}
    subsets = {
        scores: split_scores(scores.select_metrics([metric]), {"all": videos})["all"]
        for scores in names
    }
    return Breakdown(
        ranking,
        metric,
        [subsets[scores] for scores in runs],
        subsets[baseline],
        not options.baseline,
        {subsets[scores]: name for scores, name in names.items()},
        videos,
        *_group_videos(ranking, videos, options.by),
    )


def _find_highest_floor(ranking: Ranking, metric: str, excluded: Sequence[RunScores]) -> RunScores:
    """Return the floor with the highest mean on `metric`, other than those in `excluded`."""
    task = format_column_title(ranking)
    if missing := ranking.list_missing_floors(metric):
        raise MissingData(
            f"On {task}, these scores lack the {metric} of the floors {format_list(missing)}. Add "
            "them with `vsbench references --save`, or name a --baseline."
        )
    floors = [scores for scores in ranking.floors if scores not in excluded]
    if not floors:
        raise InputError("All floors are among the runs, so name one as --baseline.")
    return max(floors, key=lambda scores: compute_video_mean(scores, metric))


def _group_videos(
    ranking: Ranking, videos: Mapping[str, VideoMetadata], grouping: str | None
) -> tuple[str, VideoGroups]:
    """Return `grouping` and its groups. If it is None, use the first that `videos` support."""
    if grouping is None:
        for name in ("category", "length"):
            with suppress(MissingData):
                return name, GROUPINGS[name](videos)
        return "video", group_by_video(videos)
    try:
        return grouping, GROUPINGS[grouping](videos)
    except MissingData as error:
        dataset = format_dataset_title(ranking.dataset, ranking.signature)
        raise MissingData(f"Cannot analyze {dataset} by {grouping}: {error}") from None
