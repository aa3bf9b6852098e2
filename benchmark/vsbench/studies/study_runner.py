"""Running the parts of a study together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vsbench.core.errors import MissingData
from vsbench.core.limits import MAX_TRIALS, check_limit
from vsbench.execution.missing_data import NO_DATA
from vsbench.execution.plan import PlannedRun
from vsbench.execution.scheduler import execute_plans, list_planned_trials
from vsbench.options.commands import RunOptions, StudyOptions
from vsbench.protocols.fold_builder import get_protocol
from vsbench.reports.table_model import (
    Report,
    ReportRecord,
    build_dry_run_report,
    build_record_table,
)
from vsbench.studies.analysis import GridAnalysis
from vsbench.studies.budget_analysis import BudgetAnalysis
from vsbench.studies.contrast_analyses import (
    SelectionAnalysis,
    SynergyAnalysis,
)
from vsbench.studies.features_analysis import FeaturesAnalysis
from vsbench.studies.sensitivity_analysis import SensitivityAnalysis
from vsbench.studies.study_file import StudyPart
from vsbench.studies.training_analysis import TrainingAnalysis
from vsbench.studies.tuning_analysis import TuningAnalysis

ANALYSES = {
    "table": GridAnalysis,
    "training": TrainingAnalysis,
    "synergy": SynergyAnalysis,
    "budget": BudgetAnalysis,
    "sensitivity": SensitivityAnalysis,
    "features": FeaturesAnalysis,
    "tuning": TuningAnalysis,
    "selection": SelectionAnalysis,
}


@dataclass(frozen=True)
class StudyResult:
    reports: list[Report]
    """One for each analysis."""
    failure: str | None
    """A message, if trials failed."""


def create_analyses(
    parts: Sequence[StudyPart], keywords: Mapping[str, object]
) -> list[GridAnalysis]:
    """Plan the analysis of each of `parts`. The option `keywords` override a part's settings."""
    options = [StudyOptions.from_keywords(part.settings.apply_keywords(keywords)) for part in parts]
    # Planning time grows with the trial count, so the limit is checked first.
    check_limit(sum(map(_count_minimum_trials, parts, options)), MAX_TRIALS, "trials", "This study")
    return [
        ANALYSES[part.analysis](part, part_options)
        for part, part_options in zip(parts, options, strict=True)
    ]


def _count_minimum_trials(part: StudyPart, options: RunOptions) -> int:
    protocol = get_protocol(options.protocol)
    generates_folds = protocol.trains_on_target and not options.splits
    folds = (options.folds or protocol.folds) if generates_folds else 1
    return part.config_count * options.seeds * folds


def build_study_dry_run_report(
    analyses: Sequence[GridAnalysis], notes: Sequence[str] = ()
) -> Report:
    searches = [analysis.part for analysis in analyses if analysis.part.search == "optuna"]
    search_notes = [
        f"{part.title}: this is the first of {part.rounds} rounds." for part in searches
    ]
    return build_dry_run_report(list_planned_trials(_list_plans(analyses)), [*notes, *search_notes])


def build_missing_data_report(titles: Sequence[str], error: MissingData) -> Report:
    """Return the dry run of the experiments `titles`, whose trials cannot be planned."""
    records: list[ReportRecord] = [{"experiment": title, "state": NO_DATA} for title in titles]
    title = "Experiments that need data"
    return Report(title, records, [build_record_table(title, records)], notes=[str(error)])


def run_analyses(analyses: Sequence[GridAnalysis], options: RunOptions) -> StudyResult:
    failures = []

    def execute(plans: Sequence[PlannedRun]) -> None:
        failures.append(execute_plans(plans, options) if plans else None)

    execute(_list_plans(analyses))  # all at once, so that workers and clusters stay busy
    for analysis in analyses:
        analysis.run_search(execute)
    reports = [analysis.build_report() for analysis in analyses]
    for analysis in analyses:
        analysis.save_scores(options.results_directory)
    return StudyResult(reports, next(filter(None, failures), None))


def merge_reports(title: str, reports: Sequence[Report]) -> Report:
    merged = Report(title, [], synthetic=any(report.synthetic for report in reports))
    name_counts: Counter[str] = Counter()
    for report in reports:
        merged.records += report.records
        merged.tables += report.tables
        merged.notes += report.notes
        for figure in report.figures:
            name_counts[figure.name] += 1
            suffix = f"-{name_counts[figure.name]}" if name_counts[figure.name] > 1 else ""
            merged.figures.append(replace(figure, name=figure.name + suffix))
    return merged


def _list_plans(analyses: Sequence[GridAnalysis]) -> list[PlannedRun]:
    return [case.plan for analysis in analyses for case in analysis.cases]
