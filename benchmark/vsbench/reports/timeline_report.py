"""Builds the report of `vsbench timeline`: several runs' predictions for one video."""

import re
from dataclasses import replace
from functools import partial
from operator import attrgetter

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.formatting import format_list
from vsbench.core.scores import RunScores, Scores
from vsbench.options.report_commands import TimelineOptions
from vsbench.reports.figures.canvas import COLUMN_INCHES, PAGE_INCHES
from vsbench.reports.figures.timeline_figures import TimelinePanel, plot_methods_on_video
from vsbench.reports.score_formatting import format_score, format_task_caption, get_metric_heading
from vsbench.reports.score_reports import build_scores_report
from vsbench.reports.table_model import Figure, Report
from vsbench.results.ranking_selection import format_column_title
from vsbench.results.rankings import Ranking
from vsbench.results.run_filter import RunFilter
from vsbench.results.run_matrix import (
    RunMatrix,
    build_default_matrix,
    build_filtered_rankings,
    build_run_matrix,
)
from vsbench.results.run_names import assign_display_names, format_run_notes
from vsbench.results.run_search import find_runs_on_each_task, is_name_candidate
from vsbench.results.run_selection import (
    build_run_filter,
    create_no_runs_error,
    load_named_runs,
    open_collection,
)
from vsbench.results.video_predictions import load_runs_for_video
from vsbench.scoring.reference_rows import FLOOR_ROWS
from vsbench.scoring.score_runs import ScoringConfig, score_runs
from vsbench.scoring.video_timelines import build_run_timelines
from vsbench.statistics.means import compute_means
from vsbench.store.stored_run import StoredRun, load_run

METRICS = ("f1", "kendall")
INCHES_BY_WIDTH = {"page": PAGE_INCHES, "column": COLUMN_INCHES}


def build_timeline_report(video_name: str, options: TimelineOptions) -> tuple[Report, Ranking]:
    """Return the report for the video, with its figure, and the ranking that its runs belong to."""
    scoring = ScoringConfig(options.budget, options.convention, METRICS, references=())
    scoring.validate_names()
    validate_choice(options.width, INCHES_BY_WIDTH, "--width")
    if options.names and len(options.names) != len(options.methods):
        raise InputError("Give one --name for each --method, in the same order.")
    run_filter = build_run_filter(options)
    stored_runs = _find_stored_runs(options, run_filter)
    runs = load_runs_for_video(video_name, stored_runs, options.seed)
    rankings = build_filtered_rankings(score_runs(runs, scoring), run_filter)
    method_names = list(dict.fromkeys(options.methods))
    if method_names:
        matrix = build_run_matrix(rankings, [[name] for name in method_names], options.signatures)
    else:
        matrix = build_default_matrix(rankings, options.signatures)
    ranking = _select_single_ranking(matrix, video_name, len(method_names))
    matrix.log_choices([ranking])

    method_scores = [row.runs[ranking] for row in matrix.rows if ranking in row.runs]
    label_by_scores = {scores: ranking.titles[scores.run] for scores in method_scores}
    for name, label in zip(options.methods, options.names, strict=False):
        named_runs = matrix.list_runs(method_names.index(name), ranking)
        label_by_scores |= assign_display_names(label, named_runs)
    run_by_version = {run.key.version: run for run in runs}
    first_version = method_scores[0].run.version
    [(key, example)] = run_by_version[first_version].examples.items()
    panels = [
        TimelinePanel(
            _format_panel_heading(label, scores),
            build_run_timelines(run_by_version[scores.run.version], scoring)[key],
        )
        for scores, label in label_by_scores.items()
    ]
    [first_run] = [run for run in stored_runs if run.key.version == first_version]
    floors = _score_floors_for_video(key, first_run, scoring)

    title = format_task_caption(
        ranking.dataset, ranking.protocol, ranking.signature, panels[0].timeline.video
    )
    report = build_scores_report(title, [*method_scores, *floors], per_video=True, metrics=METRICS)
    draw = partial(
        plot_methods_on_video,
        title=title,
        example=example,
        panels=panels,
        floors=[f"{floor.run.method}: {_format_means(floor)}" for floor in floors],
        width=INCHES_BY_WIDTH[options.width],
    )
    report.figures.append(Figure(re.sub(r"[^\w-]+", "_", key), f"{title}.", draw))
    return report, ranking


def _find_stored_runs(options: TimelineOptions, run_filter: RunFilter) -> list[StoredRun]:
    """Return the runs with stored predictions that may match `options.methods`."""
    collection, names = open_collection(options), options.methods
    candidates = [*collection.stored_runs, *collection.find_replaced_runs(names)]
    runs = [run for run in candidates if run.key in run_filter]
    scorable_ids = {run.id for run in collection.all_versions}
    unscorable = [
        bundle
        for bundle in collection.bundles.bundles
        if bundle.key in run_filter
        and bundle.key.version not in scorable_ids
        and (not names or is_name_candidate(bundle.key, names))
    ]
    if not runs and (causes := collection.bundles.explain_missing_labels(unscorable)):
        raise InputError(f"A bundle's timeline needs the labels, but {min(causes)}.")
    collection.bundles.warn_missing_labels(unscorable, "Left out, as a timeline needs the labels")
    if file_only_runs := collection.find_file_only_runs(names):
        run = file_only_runs[0]
        raise InputError(
            f"A timeline needs predictions, and the store has none of version {run.key.version} "
            f"of {run.key.title}. {min(run.file_seeds)} holds only its scores."
        )
    if collection.score_paths and not collection.all_versions and not collection.bundle_paths:
        raise InputError("A timeline needs the predictions in results/runs. Score files hold none.")
    for name in names:
        if not find_runs_on_each_task(name, runs):
            listed_runs = [run for run in collection.list_runs() if run.key in run_filter]
            for run in find_runs_on_each_task(name, listed_runs):
                if run.key.context.is_scores_only:
                    raise InputError(
                        f"A timeline needs predictions, and {min(run.file_seeds)} holds only the "
                        f"scores of {name}."
                    )
    if not runs:
        raise create_no_runs_error(options)
    return load_named_runs(
        names,
        lambda is_candidate: [run for run in runs if is_candidate(run.key)],
        attrgetter("key"),
    )


def _select_single_ranking(matrix: RunMatrix, video_name: str, name_count: int) -> Ranking:
    """Return the first ranking, canonical by default, with a run for each requested name."""
    datasets = list(dict.fromkeys(ranking.dataset for ranking in matrix.rankings))
    if len(datasets) > 1:
        raise InputError(
            f"{format_list(datasets)} each have a {video_name}. Choose one with --target."
        )
    for ranking in matrix.rankings:
        if all(matrix.list_runs(index, ranking) for index in range(name_count)):
            return ranking
    tasks = format_list(map(format_column_title, matrix.rankings))
    raise InputError(f"No one protocol has runs of all these methods: they are on {tasks}.")


def _score_floors_for_video(key: str, run: StoredRun, scoring: ScoringConfig) -> Scores:
    """Return the floors' scores on the video `key`.

    All test videos of `run` are scored, because `position` learns from the other ones.
    """
    run_without_trials = replace(load_run(run), trials=())
    floors = score_runs([run_without_trials], replace(scoring, references=FLOOR_ROWS))
    return [
        floor.select_tests([[test.video for test in floor.tests].index(key)]) for floor in floors
    ]


def _format_means(scores: RunScores) -> str:
    return ", ".join(
        f"{get_metric_heading(metric)} {format_score(metric, mean.value).text}"
        for metric, mean in compute_means(scores).items()
    )


def _format_panel_heading(name: str, scores: RunScores) -> str:
    notes = format_run_notes(scores)
    return f"{name}: {_format_means(scores)}" + (f" ({notes})" if notes else "")
