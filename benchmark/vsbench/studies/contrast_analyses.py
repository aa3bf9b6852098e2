"""The analyses that report sums and differences of cases: synergy and epoch selection."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.run_key import RunKey
from vsbench.core.settings import format_settings, format_value
from vsbench.execution.plan import create_planners
from vsbench.options.groups import LAST, SELECTION_RULES, TEST_PEAK, VALIDATION
from vsbench.reports.score_formatting import (
    format_score,
    list_metric_headings,
    select_distinct_metrics,
)
from vsbench.reports.table_model import Cell, Report, RowGroup, Table
from vsbench.results.run_names import format_run_notes
from vsbench.statistics.means import compute_means
from vsbench.statistics.standard_error import estimate_standard_error
from vsbench.statistics.synergy import Levels, synergy
from vsbench.studies.analysis import CaseScores, GridAnalysis, StudyCase

MARK_NOTE = "*: the difference's interval excludes 0, with no correction for the others."


@dataclass(frozen=True)
class Contrast:
    name: str
    """The `case` column in CSV and JSON."""
    is_difference: bool = False
    label: str = ""
    """The row name in tables, if it differs from `name`."""

    def format_cell(self, metric: str, value: float, half_width: float) -> Cell:
        cell = format_score(metric, value, half_width, signed=self.is_difference)
        return replace(cell, mark="*") if self.is_difference and abs(value) > half_width else cell


class ContrastAnalysis(GridAnalysis):
    """It reports sums and differences of the cases, each with its 95% interval."""

    def compute_contrasts[Score: (float, Array)](
        self, values: Mapping[StudyCase, Score]
    ) -> dict[Contrast, Score]:
        """Return the contrasts of `values`: each case's mean, or a vector for each case."""
        raise NotImplementedError

    def fill_report(self, report: Report) -> None:
        case_counts = Counter(case.plan.task.target.name for case in self.cases)
        for cases in self.group_finished_cases():
            if len(cases) == case_counts[cases[0].plan.task.target.name]:
                self._add_contrasts(report, self.score_cases(cases))

    def _add_contrasts(self, report: Report, case_scores: CaseScores) -> None:
        run, cases = case_scores.first.run, case_scores.cases
        metrics = select_distinct_metrics(case_scores.runs, self.part.metrics)
        rows: dict[Contrast, list[Cell | str]] = {}
        # Contrasts are linear, so those of the unit vectors are each case's coefficients.
        coefficients = self.compute_contrasts(dict(zip(cases, np.eye(len(cases)), strict=True)))
        for metric in metrics:
            means = self.compute_contrasts(
                {case: compute_means(scores)[metric].value for case, scores in cases.items()}
            )
            for contrast, mean in means.items():
                weights = zip(cases.values(), coefficients[contrast], strict=True)
                half_width = estimate_standard_error(weights, metric).ci95
                row = rows.setdefault(contrast, [contrast.label or contrast.name])
                row.append(contrast.format_cell(metric, mean, half_width))
                self.add_record(report, run, contrast.name, metric, mean, half_width)
        constant_notes = [
            f"{case.name}: {format_run_notes(scores)}."
            for case, scores in cases.items()
            if scores.constant.any()
        ]
        table = Table(
            self.format_table_title(run),
            ["", *list_metric_headings(run.dataset, metrics)],
            [RowGroup(list(rows.values()))],
            [*constant_notes, MARK_NOTE, *self.list_notes(case_scores)],
            comments=case_scores.signature_comments,
        )
        report.tables.append(table)


class SynergyAnalysis(ContrastAnalysis):
    """The base model has each factor's first level, and the full model has its last."""

    def plan_cases(self) -> list[StudyCase]:
        if len(self.part.vary) < 2 or self.part.cases:
            raise InputError(
                f"{self.part.title}: synergy needs two or more keys in [vary], and no cases."
            )
        return super().plan_cases()

    def compute_contrasts[Score: (float, Array)](
        self, values: Mapping[StudyCase, Score]
    ) -> dict[Contrast, Score]:
        # A level can be a list, so its JSON text serves as the hashable key.
        values_by_levels: dict[Levels, Score] = {
            tuple(map(format_value, case.factors.values())): value for case, value in values.items()
        }
        levels = list(values_by_levels)
        result = synergy(values_by_levels, levels[0], levels[-1])
        single_factors = [
            Contrast(f"{key} alone", is_difference=True, label=_format_factor_label(key, level))
            for key, level in self.part.expand_grid()[-1].items()
        ]
        return {
            Contrast("base"): result.base,
            **dict(zip(single_factors, result.gains, strict=True)),
            Contrast("additive prediction"): result.additive,
            Contrast("full model"): result.full,
            Contrast("interaction", is_difference=True): result.interaction,
        }

    def format_table_title(self, run: RunKey) -> str:
        return f"{super().format_table_title(run)}: each factor's gain"

    def list_notes(self, case_scores: CaseScores) -> list[str]:
        grid = self.part.expand_grid()
        note = (
            f"Base: {format_settings(grid[0])}. Full: {format_settings(grid[-1])}. "
            "A factor alone is its gain over the base. The interaction is what the full model has "
            "beyond the sum of those gains."
        )
        return [note, *super().list_notes(case_scores)]


def _format_factor_label(key: str, level: object) -> str:
    """Return the row name of a factor. A bare `key` implies true, so other levels are shown."""
    return f"{key if level is True else format_settings({key: level})} alone"


class SelectionAnalysis(ContrastAnalysis):
    """It reports how much choosing the epoch on the test videos inflates the scores."""

    def plan_cases(self) -> list[StudyCase]:
        if self.part.keys:
            raise InputError(
                f"{self.part.title}: the selection analysis varies only the selection rule."
            )
        cases = []
        for rule in SELECTION_RULES:
            planners = create_planners(replace(self.options, select=rule))
            cases += self.plan_grid(planners, select=rule)
        return cases

    def compute_contrasts[Score: (float, Array)](
        self, values: Mapping[StudyCase, Score]
    ) -> dict[Contrast, Score]:
        by_rule = {case.factors["select"]: value for case, value in values.items()}
        contrasts = {Contrast(rule): by_rule[rule] for rule in SELECTION_RULES}
        for rule in (VALIDATION, LAST):
            gain = Contrast(f"{TEST_PEAK} over {rule}", is_difference=True)
            contrasts[gain] = by_rule[TEST_PEAK] - by_rule[rule]
        return contrasts

    def list_notes(self, case_scores: CaseScores) -> list[str]:
        note = "test-peak chooses its epoch on the test videos. Only validation holds videos out."
        return [note, *super().list_notes(case_scores)]
