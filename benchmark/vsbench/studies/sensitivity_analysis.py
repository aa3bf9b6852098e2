"""Scores against the value of one numeric config key."""

from functools import partial
from typing import cast

from vsbench.core.errors import InputError
from vsbench.reports.figures import plots
from vsbench.reports.score_formatting import get_metric_heading
from vsbench.reports.table_model import Figure, Report
from vsbench.statistics.means import compute_means
from vsbench.studies.analysis import CaseScores, GridAnalysis, StudyCase

MIN_LOG_SCALE_RATIO = 20


class SensitivityAnalysis(GridAnalysis):
    def plan_cases(self) -> list[StudyCase]:
        levels = [level for factors in self.part.expand_grid() for level in factors.values()]
        if len(self.part.keys) != 1 or not all(type(level) in (int, float) for level in levels):
            raise InputError(
                f"{self.part.title}: sensitivity needs one key in [vary], with numbers."
            )
        return super().plan_cases()

    def fill_report(self, report: Report) -> None:
        for cases in self.group_finished_cases():
            case_scores = self.score_cases(cases)
            self.add_table(report, case_scores)
            report.figures.append(self._build_figure(case_scores))

    def _build_figure(self, case_scores: CaseScores) -> Figure:
        [key] = self.part.keys
        runs_at_levels = [
            (cast(float, case.factors[key]), scores) for case, scores in case_scores.cases.items()
        ]
        levels = [level for level, _ in runs_at_levels]
        low, high = min(levels), max(levels)
        runs_at_levels += [(level, floor) for floor in case_scores.floors for level in (low, high)]
        points = [
            plots.Point(
                scores.run.method,
                level,
                mean.value,
                get_metric_heading(metric),
                mean.ci95,
                scores.run.is_reference,
            )
            for level, scores in runs_at_levels
            for metric, mean in compute_means(scores).items()
            if metric in ("f1", "kendall")
        ]
        log_axes = "x" if low > 0 and high / low >= MIN_LOG_SCALE_RATIO else ""
        title = self.format_table_title(case_scores.first.run)
        draw = partial(plots.plot_curves, title=title, points=points, x_label=key, log=log_axes)
        name = next(iter(case_scores.cases)).format_figure_name(key)
        return Figure(name, f"{title}. Bands: 95% intervals over videos and trained models.", draw)
