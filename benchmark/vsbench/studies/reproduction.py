"""Plans and runs the experiments of a paper, and merges their reports."""

from collections.abc import Mapping
from dataclasses import replace

from vsbench.core.errors import MissingData
from vsbench.core.formatting import format_list
from vsbench.core.settings import format_settings
from vsbench.datasets import catalog
from vsbench.datasets.dataset import DatasetFiles
from vsbench.datasets.locate import open_cached_dataset, resolve_dataset_files
from vsbench.datasets.overview import compute_overview
from vsbench.methods.configured_method import configure_methods
from vsbench.options.commands import ReproduceOptions
from vsbench.protocols.fold_builder import get_protocol
from vsbench.reports.costs import build_profile_report
from vsbench.reports.listings import build_datasets_report
from vsbench.reports.table_model import Report, ReportRecord, build_record_table
from vsbench.statistics.hypothesis_tests import t_test_from_summary
from vsbench.studies.analysis import GridAnalysis
from vsbench.studies.paper_file import Paper, PaperItem, add_published_table
from vsbench.studies.study_file import RunSettings
from vsbench.studies.study_runner import (
    build_study_dry_run_report,
    create_analyses,
    merge_reports,
    run_analyses,
)

RECORD_COLUMNS = (
    *("study", "method", "case", "dataset", "protocol", "signature", "notes", "ci95"),
    *("published", "metric", "value"),
)


class Reproduction:
    """The planned items of `paper`. `keywords` are options that override the paper's settings."""

    def __init__(self, paper: Paper, keywords: Mapping[str, object]) -> None:
        self.paper = paper
        user_options = ReproduceOptions.from_keywords(keywords)
        demo_settings = paper.demo if user_options.demo else RunSettings()
        if user_options.splits:
            demo_settings = demo_settings.model_copy(update={"folds": None})
        self._keywords = demo_settings.apply_keywords(keywords)
        self.options = ReproduceOptions.from_keywords(paper.settings.apply_keywords(self._keywords))
        self._files = resolve_dataset_files(
            replace(self.options, targets=()), catalog.list_dataset_names()
        )
        self._skip_notes = [
            f"Skipped, {item.name}: {item.reason}" for item in paper.items if item.reason
        ]
        self._analyses_by_item: dict[str, list[GridAnalysis]] = {}
        for item in paper.items:
            if item.kind in ("study", "run"):
                try:
                    self._analyses_by_item[item.name] = self._plan_item(item)
                except MissingData as error:
                    self._skip_notes.append(f"Skipped, {item.name}: {error}")

    @property
    def _analyses(self) -> list[GridAnalysis]:
        return [analysis for group in self._analyses_by_item.values() for analysis in group]

    @property
    def _primary_files(self) -> list[DatasetFiles]:
        """The first files of each dataset name. Only the features study uses further ones."""
        files_by_name: dict[str, DatasetFiles] = {}
        for files in self._files:
            files_by_name.setdefault(files.name, files)
        return list(files_by_name.values())

    def list_trials(self) -> Report:
        """Return the report of a dry run."""
        return build_study_dry_run_report(self._analyses, self._skip_notes)

    def run(self) -> tuple[Report, str | None]:
        """Run all items. Return the merged report, and an error message if trials failed."""
        result = run_analyses(self._analyses, self.options)
        report_by_analysis = dict(zip(self._analyses, result.reports, strict=True))
        reports = []
        for item in self.paper.items:
            analyses = self._analyses_by_item.get(item.name, [])
            item_reports = [report_by_analysis[analysis] for analysis in analyses]
            for report in item_reports or self._build_untrained_reports(item):
                add_published_table(report, self.paper, item)
                reports.append(report)
        merged = merge_reports(f"Reproduction of {self.paper.title}", reports)
        merged.records = [
            {column: record.get(column) for column in RECORD_COLUMNS} for record in merged.records
        ]
        merged.notes = [*self._describe_differences(), *self._skip_notes]
        return merged, result.failure

    def _plan_item(self, item: PaperItem) -> list[GridAnalysis]:
        """Plan `item` on the available datasets. Raise MissingData if it has none."""
        available = [files.name for files in self._files]
        has_fixed_split = any(catalog.get_entry(name).fixed_split for name in item.targets)
        requested = item.targets if has_fixed_split else self.options.targets or item.targets
        targets = [name for name in requested if name in available]
        missing = [name for name in requested if name not in available]
        if not targets:
            raise MissingData(f"There is no data for {format_list(missing)}.")
        self._skip_notes += [
            f"Skipped, {item.name} on {name}: there is no data for it." for name in missing
        ]
        keywords = {**self._keywords, "targets": targets}
        if has_fixed_split:
            keywords |= {"folds": None, "splits": None}
        if keywords.get("datasets"):
            protocol = get_protocol(item.protocol)
            training_names = protocol.datasets if protocol.trains_on_others else ()
            used_names = (*targets, *training_names, keywords.get("pretrain"))
            candidates = self._files if item.study == "features" else self._primary_files
            keywords["datasets"] = [files for files in candidates if files.name in used_names]
        return create_analyses(item.load_parts(self.paper), keywords)

    def _build_untrained_reports(self, item: PaperItem) -> list[Report]:
        """Return the report of an item that needs no training, or none for other items."""
        if item.kind == "datasets":
            report = self._build_datasets_report()
        elif item.kind == "profile":
            report = self._build_profile_report(item)
        elif item.kind == "t-test":
            report = _build_t_test_report(item)
        else:
            return []
        report.tables = [
            replace(table, title=f"{item.name}. {table.title}") for table in report.tables
        ]
        for record in report.records:
            record["study"] = item.name
        return [report]

    def _build_datasets_report(self) -> Report:
        datasets = map(open_cached_dataset, self._primary_files)
        report = build_datasets_report([compute_overview(dataset) for dataset in datasets])
        for record in report.records:
            record |= {"method": "", "case": "", "notes": record["copy"]}
        return report

    def _build_profile_report(self, item: PaperItem) -> Report:
        from vsbench.execution.profiler import DEFAULT_WIDTH, profile_methods  # imports torch

        options = self.options
        methods = configure_methods([self.paper.method], options.overrides, None, options.demo)
        report = build_profile_report(profile_methods(methods, item.frames, DEFAULT_WIDTH, options))
        data_notes = ["synthetic"] if options.demo else []
        for record in report.records:
            notes = format_list([record["device"], record["precision"], *data_notes])
            record |= {"dataset": "", "case": f"frames={record['frames']}", "notes": notes}
        return report

    def _describe_differences(self) -> list[str]:
        """Return notes on how the data, features and schedule differ from the paper's."""
        paper, options = self.paper, self.options
        datasets = [open_cached_dataset(files) for files in self._primary_files]
        data = format_list(f"{dataset.name} ({len(dataset)} videos)" for dataset in datasets)
        if any(dataset.synthetic for dataset in datasets):
            data = f"SYNTHETIC, so no measured value says anything about the paper: {data}"
        features = format_list(
            dict.fromkeys(dataset.feature_name or "none" for dataset in datasets)
        )
        epochs = options.epochs or options.overrides.get("epochs", paper.epochs)
        schedule = [
            f"at most {epochs} epochs",
            f"selection by {options.select}",
        ]
        if options.overrides:
            schedule.append(format_settings(options.overrides))
        if options.demo:
            schedule.append("with small demo configs")
        schedule.append(f"budget {options.budget:g}")
        return [
            f"Data: {data}.",
            f"Features: {features}. The paper's: {paper.features}.",
            f"Schedule: {', '.join(schedule)}. The paper's: {paper.epochs} epochs.",
            *paper.differences,
        ]


def _build_t_test_report(item: PaperItem) -> Report:
    title = "The two-sample t-test, from the paper's own summary figures"
    rows: list[ReportRecord] = []
    records: list[ReportRecord] = []
    for test in item.tests:
        first, second = ((mean, test.sd, test.videos) for mean in test.means)
        test_result = t_test_from_summary(first, second)
        t, identity = test_result.statistic, {"method": "", "case": "", "dataset": test.dataset}
        rows.append(
            {
                "Dataset": test.dataset,
                "Published t": test.published,
                "Recomputed t": t,
                "p": test_result.p,
            }
        )
        records.append(
            {**identity, "notes": title, "published": test.published, "metric": "t", "value": t}
        )
    return Report(title, records, [build_record_table(title, rows)])
