"""Scores against the summary budget, from stored predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from vsbench.core.errors import MissingData
from vsbench.core.progress import log
from vsbench.core.run_key import RunKey
from vsbench.core.scores import RunScores, Scores
from vsbench.core.signature import Signature
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset
from vsbench.datasets.locate import list_requested_dataset_names, open_datasets
from vsbench.execution.reuse import is_current
from vsbench.execution.task import create_tasks
from vsbench.options.parsers import parse_budget
from vsbench.reports.emphasis import CellStyle
from vsbench.reports.figures import plots
from vsbench.reports.score_formatting import (
    describe_data,
    describe_sample_size,
    get_metric_heading,
    is_synthetic,
)
from vsbench.reports.table_builder import (
    NAME_COLUMN,
    NOTES_COLUMN,
    MetricColumn,
    ScoreRow,
    TableColumn,
    build_score_table,
    group_by_origin,
)
from vsbench.reports.table_model import Figure, Report
from vsbench.results.collection import ResultCollection
from vsbench.results.rankings import Ranking
from vsbench.results.run_filter import RunFilter
from vsbench.results.run_names import build_unique_titles
from vsbench.results.score_saving import add_to_score_file
from vsbench.scoring.reference_rows import FLOOR_ROWS, ORACLE_ROW
from vsbench.scoring.score_runs import ScoringConfig, score_runs
from vsbench.statistics.means import compute_means
from vsbench.store.score_files import get_result_path
from vsbench.store.stored_run import StoredRun, load_matching_examples, load_run
from vsbench.store.trials import open_store
from vsbench.studies.analysis import GridAnalysis, StudyCase

DEMO_METHOD = "ridge"


class BudgetAnalysis(GridAnalysis):
    """It rescores stored runs. A named method is trained only if its current code has no run."""

    def plan_cases(self) -> list[StudyCase]:
        part, options = self.part, self.options
        run_options = options.explicit_names & {"overrides", "epochs", "seeds", "pretrain", "force"}
        specifies_run = any([part.keys, part.set, part.settings.to_options(), run_options])
        if not (part.method and specifies_run) and self._stored_runs:
            return []
        if part.method is None and not options.demo:
            raise MissingData(
                f"{options.results_directory} holds no such {options.protocol} runs to sweep. "
                "Make some with `vsbench run`, or name a method with --method."
            )
        self.part = part.model_copy(update={"method": part.method or DEMO_METHOD})
        return super().plan_cases()

    @cached_property
    def _datasets(self) -> list[Dataset]:
        try:
            return open_datasets(self.options, catalog.list_dataset_names())
        except MissingData:
            if self.options.datasets:
                raise
            return []

    @cached_property
    def _stored_runs(self) -> list[StoredRun]:
        """The stored runs that match every explicit option."""
        options = self.options
        run_filter = RunFilter(
            options.targets or list_requested_dataset_names(options),
            [options.protocol],
            options.select,
        )
        runs = []
        if options.results_directory.exists():
            collection = ResultCollection.from_paths([options.results_directory], options)
            runs = collection.stored_runs
            scorable_ids = {run.id for run in runs}
            collection.bundles.warn_missing_labels(
                (
                    bundle
                    for bundle in collection.bundles.bundles
                    if bundle.key in run_filter and bundle.key.version not in scorable_ids
                ),
                "Left out, as scoring at other budgets needs the labels",
            )
        runs = [run for run in runs if run.key in run_filter]
        real = [run for run in runs if not run.key.signature.is_synthetic]
        runs = [run for run in runs if run not in real] if options.demo else real or runs
        if runs and options.explicit_names & {"splits", "folds", "select_by"}:
            signatures = {task.target.name: task.scored_signature for task in create_tasks(options)}
            runs = [
                run
                for run in runs
                if run.key.dataset in signatures
                and not run.key.signature.find_differences(signatures[run.key.dataset])
            ]
        return [run for run in runs if self._matches_method(run)] if self.part.method else runs

    def _matches_method(self, run: StoredRun) -> bool:
        """Return whether `run` has the method's current code and defaults, and current data."""
        same_data = not self.options.datasets or any(
            load_matching_examples(dataset, run)
            for dataset in self._datasets
            if dataset.name == run.key.dataset
        )
        method = self.configure_method({})
        # A default can name a file whose content has changed.
        default_keys = method.identity.keys() - {
            *run.key.settings,
            *run.key.lineage.search.split("+"),
        }
        same_defaults = all(
            run.spec.config.get(key) == method.identity[key] for key in default_keys
        )
        store = open_store(self.options.results_directory)
        same_code = is_current(run.spec, method.code, method.source.environment, store)
        return same_code and same_defaults and not run.key.outdated and same_data

    def score_at_budgets(self, budgets: Sequence[float]) -> Iterator[dict[float, Scores]]:
        """Yield, for each signature, the scores of its runs and reference rows by budget."""
        planned = [run for case in self.cases if (run := case.plan.find_stored_run())]
        datasets = [case.plan.task.target for case in self.cases] or self._datasets
        runs_by_signature: dict[Signature, list[StoredRun]] = {}
        for run in planned if self.cases else self._stored_runs:
            runs_by_signature.setdefault(run.key.signature, []).append(run)
        scoring = ScoringConfig(
            1, self.options.convention, self.part.metrics, (*FLOOR_ROWS, ORACLE_ROW)
        )
        for stored_runs in runs_by_signature.values():
            runs = [load_run(stored, dict.fromkeys(datasets)) for stored in stored_runs]
            yield {budget: score_runs(runs, replace(scoring, budget=budget)) for budget in budgets}

    def fill_report(self, report: Report) -> None:
        budgets = sorted(set(map(parse_budget, self.part.budgets)))
        for number, scores_by_budget in enumerate(self.score_at_budgets(budgets), 1):
            self.scores += chain(*scores_by_budget.values())
            rankings = {
                budget: Ranking.from_scores(runs)
                for budget, runs in scores_by_budget.items()
                if runs
            }
            if rankings:
                self._add_sweep(report, rankings, number)
        if "diversity" in self.part.metrics and any(
            "diversity" not in scores.values for scores in self.scores
        ):
            log.warning("Diversity needs the features: name the run's dataset with --dataset.")

    def save_scores(self, results_directory: Path) -> None:
        """Write the scores to `sweep.csv`, since the runs' score files must hold every metric."""
        if self.scores:
            synthetic = is_synthetic(scores.run for scores in self.scores)
            add_to_score_file(
                get_result_path(results_directory, "sweep.csv", synthetic), self.scores
            )

    def _add_sweep(self, report: Report, rankings: Mapping[float, Ranking], number: int) -> None:
        """Add a table per metric, a figure and the records of `rankings`, which are by budget."""
        sweeps: dict[RunKey, dict[Ranking, RunScores]] = {}
        for ranking in rankings.values():
            for scores in ranking.runs:
                signature = replace(scores.run.signature, budget=None)
                sweeps.setdefault(replace(scores.run, signature=signature), {})[ranking] = scores
        first_run, titles = next(iter(sweeps)), build_unique_titles(sweeps)
        rows = [ScoreRow(titles[run], sweep) for run, sweep in sweeps.items()]
        metrics = list(compute_means(rows[0].first_scores))
        title = self.format_table_title(first_run)
        notes = [
            describe_sample_size([row.first_scores for row in rows]),
            *describe_data(list(sweeps)),
        ]
        for metric in metrics:
            columns: list[TableColumn] = [
                replace(NAME_COLUMN, heading=get_metric_heading(metric)),
                *(
                    MetricColumn(f"{100 * budget:g}%", ranking, metric, CellStyle())
                    for budget, ranking in rankings.items()
                ),
                NOTES_COLUMN,
            ]
            table = build_score_table(title, group_by_origin(rows), columns, notes)
            report.tables.append(replace(table, comments=[f"Signature: {first_run.signature}"]))

        budgets = {ranking: budget for budget, ranking in rankings.items()}
        points = [
            plots.Point(
                row.name,
                100 * budgets[ranking],
                mean.value,
                get_metric_heading(metric),
                mean.ci95,
                scores.run.is_reference,
            )
            for metric in metrics
            for row in rows
            for ranking, scores in row.runs.items()
            if (mean := compute_means(scores).get(metric))
        ]
        draw = partial(
            plots.plot_curves, title=title, points=points, x_label="Budget (% of the video)"
        )
        caption = (
            f"{title}. Bands: 95% intervals over videos and trained models. "
            "Grey: the reference rows."
        )
        report.figures.append(Figure(f"{first_run.dataset}-{number}", caption, draw))
        for row in rows:
            for ranking, scores in row.runs.items():
                case_name = f"{scores.run.settings} budget={budgets[ranking]:g}".strip()
                self.add_mean_records(report, scores, case_name)
