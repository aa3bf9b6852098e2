"""The tables of `vsbench analyze`. Its figures use the same labels and cells."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isnan

from vsbench.core.formatting import format_count
from vsbench.core.scores import RunScores
from vsbench.reports.breakdown import Breakdown
from vsbench.reports.paper_notes import format_run_footnote
from vsbench.reports.renderers.latex_escaping import is_latex_key
from vsbench.reports.score_formatting import (
    PROVENANCE_KEYS,
    describe_model_limits,
    describe_provenance,
    format_score,
    format_task_caption,
    get_metric_heading,
)
from vsbench.reports.table_model import MISSING_CELL, Cell, ColumnGroup, RowGroup, Table
from vsbench.statistics.differences import Difference, compute_video_mean
from vsbench.statistics.significance import SIGNIFICANCE_LEVEL
from vsbench.statistics.standard_error import count_trained_models

MAX_DETAILED_RUNS = 2
"""With more runs, each has only its column of differences."""
MAX_HEADING_CHARACTERS = 40
"""If the run names are longer in total, numbers replace them in column headings."""
MAX_LABEL_CHARACTERS = 45
MAX_TABLE_ROWS = 25
"""What fits on a page with the notes. More videos get one table for each end of their order."""
SMALL_GROUP_VIDEOS = 10
SIGNIFICANCE_MARK = "*"
TVSUM_CREDIT = "Titles and categories: TVSum (Song et al., CVPR 2015)."


def build_group_tables(breakdown: Breakdown) -> list[Table]:
    """Return the differences from the baseline. The last table has the notes and the total."""
    runs, is_by_video = breakdown.analyzed_runs, breakdown.grouping == "video"
    headings = _list_run_columns(breakdown)
    header = ["Video" if is_by_video else breakdown.grouping.capitalize()]
    header += [*["Videos"] * (not is_by_video), get_metric_heading(breakdown.metric)]
    column_groups = [ColumnGroup("Baseline", len(header) - 1, 1)]
    run_headings = _build_run_headings(breakdown)
    if len(runs) > MAX_DETAILED_RUNS:
        column_groups.append(ColumnGroup("Δ", len(header), len(runs)))
        header += [run_headings[scores] for scores in runs]
    else:
        for scores in runs:
            column_groups.append(ColumnGroup(run_headings[scores], len(header), len(headings)))
            header += headings
    tables: list[Table] = []
    for detail, groups in select_displayed_groups(breakdown).items():
        rows = [
            _build_group_row(
                breakdown, format_group_label(breakdown, name), breakdown.by_group[name]
            )
            for name in groups
        ]
        title = format_group_caption(breakdown, detail)
        label = _format_latex_label(breakdown, f"-{len(tables) + 1}" if tables else "")
        tables.append(
            Table(title, header, [RowGroup(rows)], column_groups=[column_groups], label=label)
        )
    total = RowGroup([_build_group_row(breakdown, "All videos", breakdown.overall)])
    tables[-1] = replace(
        tables[-1],
        row_groups=[*tables[-1].row_groups, total],
        notes=[*describe_group_tests(breakdown), *_describe_runs(breakdown, run_headings)],
        comments=[f"Signature: {breakdown.ranking.signature}"],
    )
    return tables


def build_pairwise_table(breakdown: Breakdown) -> Table:
    runs, metric = breakdown.runs, breakdown.metric
    names = list_numbered_names(breakdown)
    cells = build_pairwise_cells(breakdown, with_intervals=len(runs) <= MAX_DETAILED_RUNS)
    rows: list[list[Cell | str]] = [
        [truncate_text(name), format_score(metric, compute_video_mean(scores, metric)), *row]
        for scores, name, row in zip(runs, names, cells, strict=True)
    ]
    notes = [describe_pairwise_tests(breakdown), *describe_model_limits(runs)]
    if truncated_names := [name for name in names if truncate_text(name) != name]:
        notes.append(f"Runs: {'; '.join(truncated_names)}.")
    return Table(
        format_pairwise_caption(breakdown),
        ["Run", get_metric_heading(metric), *map(format_run_number, range(len(runs)))],
        [RowGroup(rows)],
        [*notes, *_list_caveats(breakdown, runs)],
        column_groups=[[ColumnGroup("Δ", 2, len(runs))]],
        label=_format_latex_label(breakdown, "-pairwise"),
    )


def build_pairwise_cells(breakdown: Breakdown, with_intervals: bool = False) -> list[list[Cell]]:
    """Return the antisymmetric matrix of each row's run minus each column's."""
    cells, runs = {}, breakdown.runs
    for (first, second), difference in breakdown.pairwise.items():
        for key, sign in (((first, second), 1), ((second, first), -1)):
            cells[key] = format_difference(breakdown.metric, difference, with_intervals, sign)
    return [[cells.get((row, column), MISSING_CELL) for column in runs] for row in runs]


def format_difference(
    metric: str, difference: Difference, with_interval: bool = False, sign: int = 1
) -> Cell:
    """Return `difference` times `sign`, marked if it is significant."""
    outcome = difference.outcome
    cell = format_score(metric, sign * outcome.difference, signed=True)
    if with_interval and not isnan(outcome.ci_high):
        cell = replace(
            cell, interval=format_score(metric, outcome.ci_high - outcome.difference).text
        )
    return replace(cell, mark=SIGNIFICANCE_MARK if difference.is_significant else "")


def select_displayed_groups(breakdown: Breakdown) -> dict[str, list[str]]:
    """Return the groups of each table, by the phrase that its caption gains."""
    groups = list(breakdown.by_group)
    if len(groups) <= MAX_TABLE_ROWS:
        return {"": groups}
    middle = (len(groups) + 1) // 2
    highest, lowest = groups[:middle][:MAX_TABLE_ROWS], groups[middle:][-MAX_TABLE_ROWS:]
    return {
        f"the {len(highest)} highest of {len(groups)}": highest,
        f"the {len(lowest)} lowest of {len(groups)}": lowest,
    }


def format_group_label(breakdown: Breakdown, group: str) -> str:
    title = breakdown.videos[group].title if breakdown.grouping == "video" else ""
    return f"{group}: {truncate_text(title)}" if title not in ("", group) else group


def truncate_text(text: str) -> str:
    first_line, *other_lines = textwrap.wrap(text, MAX_LABEL_CHARACTERS) or [""]
    return first_line + "…" * bool(other_lines)


def format_run_number(index: int) -> str:
    return f"({index + 1})"


def list_numbered_names(breakdown: Breakdown) -> list[str]:
    return [
        f"{format_run_number(index)} {breakdown.names[scores]}"
        for index, scores in enumerate(breakdown.runs)
    ]


def _build_run_headings(breakdown: Breakdown) -> dict[RunScores, str]:
    """Return the column heading of each analyzed run: its name, or else its number."""
    names = {scores: breakdown.names[scores] for scores in breakdown.analyzed_runs}
    if sum(map(len, names.values())) <= MAX_HEADING_CHARACTERS:
        return names
    return {scores: format_run_number(breakdown.runs.index(scores)) for scores in names}


def format_group_caption(breakdown: Breakdown, detail: str = "") -> str:
    subject = f"{get_metric_heading(breakdown.metric)} by {breakdown.grouping}"
    return _format_caption(
        breakdown, f"{subject} against {breakdown.names[breakdown.baseline]}", detail
    )


def format_pairwise_caption(breakdown: Breakdown) -> str:
    return _format_caption(
        breakdown, f"pairwise differences in {get_metric_heading(breakdown.metric)}"
    )


def describe_group_tests(breakdown: Breakdown) -> list[str]:
    """Return notes on the baseline, the tests and what they can show."""
    baseline = breakdown.names[breakdown.baseline]
    if breakdown.is_default_baseline:
        baseline += ", the floor with the highest mean"
    notes = [f"Δ is the run minus {baseline}. Each video counts once."]
    if breakdown.grouping == "video":
        notes.append("Single videos are not tested, and the extremes are partly noise.")
        return [*notes, _describe_significance(len(breakdown.overall), "runs")]
    differences = [item for row in breakdown.by_group.values() for item in row.values()]
    test_count = sum(not isnan(item.p_holm) for item in differences)
    notes.append(_describe_significance(test_count, "tests of groups"))
    if (size := min(map(len, breakdown.groups.values()))) < SMALL_GROUP_VIDEOS:
        notes.append(
            f"A group of {format_count(size, 'video')} supports little: an unmarked difference is "
            "not evidence of equality, and differences between groups may be noise."
        )
    return notes


def describe_pairwise_tests(breakdown: Breakdown) -> str:
    significance = _describe_significance(len(breakdown.pairwise), "pairs")
    return f"Δ is the row minus the column. Each video counts once. {significance}"


def _describe_significance(test_count: int, family: str) -> str:
    correction = f", with Holm's correction over {test_count} {family}" if test_count > 1 else ""
    return (
        f"{SIGNIFICANCE_MARK}: significant at {SIGNIFICANCE_LEVEL:.0%} in a paired t-test over the "
        f"videos and the trained models{correction}."
    )


def _describe_runs(breakdown: Breakdown, headings: Mapping[RunScores, str]) -> list[str]:
    """Return the key to numbered `headings`, and the conditions and caveats of the runs."""
    names, runs = breakdown.names, list(breakdown.names)
    notes = []
    if len(headings) <= MAX_DETAILED_RUNS:
        wins = "" if breakdown.grouping == "video" else " Wins: videos with Δ above 0."
        notes.append(f"± is half the uncorrected 95% interval.{wins}")
    if key := [f"{text} {names[run]}" for run, text in headings.items() if text != names[run]]:
        notes.append(f"Runs: {'; '.join(key)}.")
    notes += [*describe_model_limits(runs), *_list_caveats(breakdown, runs)]
    if breakdown.grouping != "length" and _has_tvsum_metadata(breakdown):
        notes.append(TVSUM_CREDIT)
    return notes


def _list_caveats(breakdown: Breakdown, runs: Sequence[RunScores]) -> list[str]:
    """Return the footnotes of `runs`, and their features, inputs and pretraining if they differ."""
    methods = [scores for scores in runs if count_trained_models(scores)]
    keys = [scores.run for scores in methods]
    caveats = []
    for scores in methods:
        provenance = zip(PROVENANCE_KEYS, describe_provenance(scores.run, keys), strict=True)
        notes = [f"{key} {text}" for key, text in provenance if text not in ("", "visual")]
        if notes := [*notes, *filter(None, [format_run_footnote(scores, breakdown.ranking)])]:
            caveats.append(f"{breakdown.names[scores]}: {'; '.join(notes)}.")
    return caveats


def _has_tvsum_metadata(breakdown: Breakdown) -> bool:
    has_categories = any(video.category for video in breakdown.videos.values())
    return has_categories and not breakdown.ranking.signature.is_synthetic


def _format_latex_label(breakdown: Breakdown, suffix: str) -> str:
    label = f"tab:analysis-{breakdown.grouping}-{breakdown.slug}{suffix}"
    return label if is_latex_key(label) else ""


def _format_caption(breakdown: Breakdown, *details: str) -> str:
    ranking = breakdown.ranking
    return format_task_caption(ranking.dataset, ranking.protocol, ranking.signature, *details)


def _list_run_columns(breakdown: Breakdown) -> list[str]:
    """Return the headings of each run's columns in a detailed table."""
    headings = [get_metric_heading(breakdown.metric), "Δ"]
    return headings if breakdown.grouping == "video" else [*headings, "p (Holm)", "Wins"]


def _build_group_row(
    breakdown: Breakdown, label: str, differences: Mapping[RunScores, Difference]
) -> Sequence[Cell | str]:
    metric, is_by_video = breakdown.metric, breakdown.grouping == "video"
    baseline_scores = next(iter(differences.values())).second_scores
    row: list[Cell | str] = [label]
    if not is_by_video:
        row.append(Cell(str(len(baseline_scores)), len(baseline_scores)))
    row.append(format_score(metric, baseline_scores.mean()))
    if len(differences) > MAX_DETAILED_RUNS:
        return [*row, *(format_difference(metric, item) for item in differences.values())]
    for difference in differences.values():
        row.append(format_score(metric, difference.first_scores.mean()))
        row.append(format_difference(metric, difference, with_interval=True))
        if not is_by_video:
            p_holm = difference.p_holm
            row.append(MISSING_CELL if isnan(p_holm) else Cell(f"{p_holm:.2g}", p_holm))
            row.append(Cell(str(difference.win_count), difference.win_count))
    return row
