"""The base class of all analyses: it plans trials, scores them and builds a report."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import nan
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.limits import MAX_TRIALS, check_limit
from vsbench.core.run_key import RunKey
from vsbench.core.scores import RunScores, Scores
from vsbench.core.settings import format_settings
from vsbench.execution.plan import PlannedRun, Planner, create_planners
from vsbench.methods.configured_method import ConfiguredMethod, configure_grid, get_traits
from vsbench.metrics.definitions import LABEL_ONLY_METRICS
from vsbench.options.commands import RunOptions
from vsbench.reports.emphasis import CellStyle, Emphasis
from vsbench.reports.score_formatting import (
    describe_data,
    describe_intervals,
    describe_sample_size,
    format_task_caption,
    select_distinct_metrics,
)
from vsbench.reports.table_builder import (
    NAME_COLUMN,
    NOTES_COLUMN,
    ScoreRow,
    TableColumn,
    build_factor_columns,
    build_metric_columns,
    build_score_table,
    group_by_origin,
)
from vsbench.reports.table_model import Report
from vsbench.results.rankings import Ranking
from vsbench.results.run_names import format_run_notes
from vsbench.results.score_saving import save_scores
from vsbench.scoring.score_runs import ScoringConfig, score_runs
from vsbench.statistics.means import compute_means
from vsbench.store.stored_run import StoredRun, load_run
from vsbench.studies.study_file import Factors, StudyPart

EMPHASIZED_STYLE = CellStyle(Emphasis.BEST_AND_SECOND, spread="interval")
PLAIN_STYLE = CellStyle(spread="interval")


@dataclass(frozen=True, eq=False)
class StudyCase:
    """One point of a study's grid, on one target."""

    factors: Factors
    plan: PlannedRun

    @property
    def name(self) -> str:
        return format_settings(self.factors)

    def format_figure_name(self, suffix: str) -> str:
        run = self.plan.key
        return re.sub(r"[^\w-]+", "_", f"{run.method}-{run.dataset}-{run.protocol}-{suffix}")


@dataclass(frozen=True)
class CaseScores:
    """The scores of some cases on one target."""

    cases: Mapping[StudyCase, RunScores]
    floors: Scores

    @property
    def first(self) -> RunScores:
        return next(iter(self.cases.values()))

    @property
    def runs(self) -> Scores:
        return [*self.cases.values(), *self.floors]

    @property
    def signature_comments(self) -> list[str]:
        """The cases' signatures, as the `comments` of a table."""
        signatures = dict.fromkeys(scores.run.signature for scores in self.cases.values())
        return [f"Signature: {signature}" for signature in signatures]


class GridAnalysis:
    """One part of a study. It reports a table of its cases on each target."""

    def __init__(self, part: StudyPart, options: RunOptions) -> None:
        self.part, self.options = part, options
        self.scores: Scores = []
        """The scores behind the report, which `save_scores` writes."""
        self.cases = self.plan_cases()

    @property
    def title(self) -> str:
        names = dict.fromkeys(case.plan.jobs[0].spec.method for case in self.cases)
        return f"{self.part.title}: {format_list(names)}" if names else self.part.title

    def plan_cases(self) -> list[StudyCase]:
        return self.plan_grid(create_planners(self.options))

    def run_search(self, execute: Callable[[Sequence[PlannedRun]], None]) -> None:
        """Plan and `execute` the trials that depend on earlier results. A grid has none."""

    def fill_report(self, report: Report) -> None:
        for cases in self.group_finished_cases():
            self.add_table(report, self.score_cases(cases))

    def save_scores(self, results_directory: Path) -> None:
        save_scores(self.scores, results_directory)

    def build_report(self) -> Report:
        report = Report(self.title, [])
        self.fill_report(report)
        return report

    def configure_method(self, factors: Factors) -> ConfiguredMethod:
        return self.configure_cases([factors])[0]

    def configure_cases(self, grid: Sequence[Factors]) -> list[ConfiguredMethod]:
        part, options = self.part, self.options
        if part.method is None:
            raise InputError(f"The study {part.title!r} names no method. Add one with --method.")
        fixed_keys = {*options.overrides, *(["epochs"] if options.epochs else [])}
        if conflicts := sorted(fixed_keys & {key for factors in grid for key in factors}):
            keys = format_list(conflicts)
            raise InputError(f"The study {part.title!r} varies {keys}, so it cannot be set too.")
        demo_keys = get_traits(part.method).demo_keys if options.demo else []
        base = {key: value for key, value in part.set.items() if key not in demo_keys}
        override_sets = [{**base, **options.overrides, **factors} for factors in grid]
        return configure_grid(part.method, override_sets, options.epochs, options.demo)

    def plan_case(self, planner: Planner, factors: Factors, method: ConfiguredMethod) -> StudyCase:
        """Plan a run of `method`, marked as a variant if the study changes its config."""
        plan = planner.plan_run(method)
        if any(key in method.changes for key in (*factors, *self.part.set)):
            plan = replace(plan, study=self.part.title)
        return StudyCase(factors, plan)

    def plan_grid(self, planners: Sequence[Planner], **shared_factors: object) -> list[StudyCase]:
        """Plan the grid with each of `planners`. `shared_factors` only label the cases."""
        fold_count = sum(len(planner.task.folds) for planner in planners)
        trial_count = self.part.config_count * self.options.seeds * fold_count
        check_limit(trial_count, MAX_TRIALS, "trials", self.part.title)
        grid = self.part.expand_grid()
        methods = self.configure_cases(grid)
        return [
            self.plan_case(planner, {**shared_factors, **factors}, method)
            for planner in planners
            for factors, method in zip(grid, methods, strict=True)
        ]

    def group_finished_cases(self) -> list[list[StudyCase]]:
        """Return the cases whose trials are all stored, grouped by target."""
        cases_by_target: dict[str, list[StudyCase]] = {}
        for case in self.cases:
            if case.plan.find_stored_run():
                cases_by_target.setdefault(case.plan.task.target.name, []).append(case)
        return list(cases_by_target.values())

    def score_cases(self, cases: Sequence[StudyCase]) -> CaseScores:
        return self.score_stored_runs(
            {case: stored for case in cases if (stored := case.plan.find_stored_run())}
        )

    def score_stored_runs(self, stored_runs: Mapping[StudyCase, StoredRun]) -> CaseScores:
        runs = [load_run(stored, [case.plan.task.target]) for case, stored in stored_runs.items()]
        scores = score_runs(runs, ScoringConfig.from_options(self.options))
        self.scores += scores
        signature = scores[0].run.signature
        floors = [floor for floor in scores[len(runs) :] if floor.run.signature == signature]
        return CaseScores(dict(zip(stored_runs, scores, strict=False)), floors)

    def add_record(
        self,
        report: Report,
        run: RunKey,
        case_name: str,
        metric: str,
        value: float,
        ci95: float = nan,
        notes: str | None = None,
    ) -> None:
        """Add a row to the CSV and JSON of `report`. Default `notes` only flag synthetic data."""
        report.synthetic |= run.signature.is_synthetic
        if notes is None:
            notes = "synthetic" if run.signature.is_synthetic else ""
        report.records.append(
            {
                "study": self.part.title,
                "method": run.method,
                "case": case_name,
                "dataset": run.dataset,
                "protocol": run.protocol,
                "signature": str(run.signature),
                "notes": notes,
                "ci95": ci95,
                "metric": metric,
                "value": value,
            }
        )

    def add_mean_records(self, report: Report, scores: RunScores, case_name: str) -> None:
        notes = format_run_notes(scores)
        for metric, mean in compute_means(scores).items():
            if metric in self.part.metrics:
                self.add_record(report, scores.run, case_name, metric, mean.value, mean.ci95, notes)

    def format_table_title(self, run: RunKey) -> str:
        return f"{self.title}. {format_task_caption(run.dataset, run.protocol, run.signature)}"

    def list_notes(self, case_scores: CaseScores) -> list[str]:
        changes = self.configure_method({}).changes
        shared = {key: value for key, value in changes.items() if key not in self.part.keys}
        summary = f"{describe_sample_size(case_scores.runs)} {describe_intervals(case_scores.runs)}"
        if shared:
            summary += f" In all rows: {format_settings(shared)}."
        return [summary, *describe_data([scores.run for scores in case_scores.cases.values()])]

    def add_table(self, report: Report, case_scores: CaseScores) -> None:
        """Add the table of `case_scores` and their records to `report`."""
        ranking = Ranking.from_scores(case_scores.runs)
        rows = [
            ScoreRow(scores.run.method, {ranking: scores}, levels=case.factors)
            for case, scores in case_scores.cases.items()
        ]
        rows += [
            ScoreRow(floor.run.method, {ranking: floor}, style=PLAIN_STYLE)
            for floor in case_scores.floors
        ]
        factor_headings = {key: key for case in case_scores.cases for key in case.factors}
        metrics = select_distinct_metrics(case_scores.runs, self.part.metrics)
        columns: list[TableColumn] = [
            NAME_COLUMN,
            *build_factor_columns(factor_headings, missing_text=""),
            *build_metric_columns(ranking, metrics, _get_cell_style),
            NOTES_COLUMN,
        ]
        title = self.format_table_title(case_scores.first.run)
        notes = [EMPHASIZED_STYLE.emphasis.value, *self.list_notes(case_scores)]
        table = build_score_table(title, group_by_origin(rows), columns, notes)
        report.tables.append(replace(table, comments=case_scores.signature_comments))
        for row in rows:
            self.add_mean_records(report, row.first_scores, format_settings(row.levels or {}))


def _get_cell_style(metric: str) -> CellStyle:
    """Return no emphasis for diversity and similarity, where higher is not necessarily better."""
    return EMPHASIZED_STYLE if metric in LABEL_ONLY_METRICS else PLAIN_STYLE
