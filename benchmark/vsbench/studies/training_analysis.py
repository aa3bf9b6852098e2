"""The scores of each case, with its loss curves and the timelines of some videos."""

from functools import partial

from vsbench.reports.figures import plots
from vsbench.reports.figures.timeline_figures import plot_timelines
from vsbench.reports.table_model import Figure, Report
from vsbench.scoring.score_runs import ScoringConfig
from vsbench.scoring.video_timelines import build_run_timelines
from vsbench.store.stored_run import StoredRun, load_run
from vsbench.studies.analysis import GridAnalysis, StudyCase

TIMELINE_COUNT = 3
LOSS_LABELS = {"train_loss": "training", "validation_loss": "validation"}


class TrainingAnalysis(GridAnalysis):
    def fill_report(self, report: Report) -> None:
        for cases in self.group_finished_cases():
            case_scores = self.score_cases(cases)
            self.add_table(report, case_scores)
            for number, case in enumerate(cases, 1):
                title = f"{self.format_table_title(case_scores.first.run)} {case.name}".strip()
                suffix = f"-{number}" if len(cases) > 1 else ""
                if run := case.plan.find_stored_run():
                    report.figures += self._build_figures(case, run, title, suffix)

    def _build_figures(
        self, case: StudyCase, run: StoredRun, title: str, suffix: str
    ) -> list[Figure]:
        figures = []
        loss_points = [
            plots.Point(label, row["epoch"], row[name], "Loss")
            for trial in run.trials
            for row in trial.load_history()
            for name, label in LOSS_LABELS.items()
            if name in row
        ]
        if loss_points:
            draw = partial(
                plots.plot_curves, title=title, points=loss_points, x_label="Epoch", markers=False
            )
            caption = f"{title}. Mean and standard deviation over folds."
            figures.append(Figure(case.format_figure_name(f"loss{suffix}"), caption, draw))
        timelines = build_run_timelines(
            load_run(run), ScoringConfig.from_options(self.options), TIMELINE_COUNT
        )
        draw = partial(plot_timelines, title=title, videos=list(timelines.values()))
        return [*figures, Figure(case.format_figure_name(f"timelines{suffix}"), f"{title}.", draw)]
