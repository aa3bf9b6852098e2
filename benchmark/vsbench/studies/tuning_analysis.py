"""A hyperparameter search that uses only validation scores.

One fold's validation videos are other folds' test videos. So each fold selects its own best config,
and only those configs are scored on the test videos, as one tuned run.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, isfinite, nan
from statistics import fmean
from typing import TYPE_CHECKING

from vsbench.core.errors import InputError
from vsbench.core.run_key import RunKey
from vsbench.execution.plan import Job, PlannedRun, Planner, create_planners
from vsbench.methods.configured_method import ConfiguredMethod
from vsbench.options.groups import VALIDATION
from vsbench.reports.score_formatting import format_score, get_metric_heading
from vsbench.reports.table_model import Cell, Report, RowGroup, Table
from vsbench.store.stored_run import StoredRun
from vsbench.store.trial_spec import Search
from vsbench.store.tuned_runs import TUNED_SETTING, store_tuned_run
from vsbench.studies.analysis import GridAnalysis, StudyCase
from vsbench.studies.study_file import Factors, SearchRange

if TYPE_CHECKING:
    import optuna

DEFAULT_CONFIG_NAME = "defaults"
CandidateJobs = Mapping[str, Mapping[int, Sequence[Job]]]
"""The job of each seed, by config and fold."""
ValidationScores = Mapping[str, Mapping[int, float]]
"""Validation scores by config and fold. A fold has none for an untried or failed config."""


@dataclass(frozen=True)
class _FoldSearch:
    """The Optuna study of one fold. Separate studies keep its test labels out of its proposals."""

    planner: Planner
    fold: int
    study: "optuna.Study"


@dataclass(frozen=True)
class _Proposal:
    search: _FoldSearch
    trial: "optuna.Trial"
    case: StudyCase


class TuningAnalysis(GridAnalysis):
    def plan_cases(self) -> list[StudyCase]:
        if self.options.select != VALIDATION:
            raise InputError("Tuning ranks on validation videos, so it needs --select validation.")
        if not self.part.keys:
            raise InputError(f"{self.part.title}: tuning needs config keys in `vary` or `cases`.")
        self._planners = create_planners(self.options)
        if self.part.search == "grid":
            return self.plan_grid(self._planners)
        self._proposals = [
            self._plan_proposal(_FoldSearch(planner, fold, _create_optuna_study()))
            for planner in self._planners
            for fold in range(1, len(planner.task.folds) + 1)
        ]
        return [proposal.case for proposal in self._proposals]

    def run_search(self, execute: Callable[[Sequence[PlannedRun]], None]) -> None:
        for _ in range(self.part.rounds - 1 if self.part.search == "optuna" else 0):
            for proposal in self._proposals:
                proposal.search.study.tell(
                    proposal.trial, _compute_validation_score(proposal.case.plan.jobs)
                )
            self._proposals = [self._plan_proposal(proposal.search) for proposal in self._proposals]
            self.cases += [proposal.case for proposal in self._proposals]
            execute([proposal.case.plan for proposal in self._proposals])

    def _plan_proposal(self, search: _FoldSearch) -> _Proposal:
        trial = search.study.ask()
        factors = {key: _sample_value(trial, key, space) for key, space in self.part.vary.items()}
        plan = self.plan_case(search.planner, factors, self.configure_method(factors)).plan
        jobs = [job for job in plan.jobs if job.spec.fold == search.fold]
        return _Proposal(search, trial, StudyCase(factors, replace(plan, jobs=jobs)))

    def plan_case(self, planner: Planner, factors: Factors, method: ConfiguredMethod) -> StudyCase:
        if method.traits.trains_on_validation:
            raise InputError(
                f"{method.name} trains on the validation videos, so they cannot rank its configs. "
                "Use `vsbench run`, or tune another method."
            )
        plan = replace(planner.plan_run(method), study=self.part.title, is_candidate=True)
        return StudyCase(factors, plan)

    def fill_report(self, report: Report) -> None:
        for planner in self._planners:
            cases = [case for case in self.cases if case.plan.task is planner.task]
            jobs = _group_jobs(cases)
            validation_scores = {
                name: {
                    fold: score
                    for fold, fold_jobs in jobs_by_fold.items()
                    if isfinite(score := _compute_validation_score(fold_jobs))
                }
                for name, jobs_by_fold in jobs.items()
            }
            best_configs = _select_best_configs(validation_scores)
            if len(best_configs) == len(planner.task.folds):
                run = _store_best_configs(cases, jobs, best_configs)
                case_scores = self.score_stored_runs({StudyCase(TUNED_SETTING, cases[0].plan): run})
                criterion = str(planner.task.selection.criterion)
                self._add_validation_table(
                    report, validation_scores, case_scores.first.run, criterion
                )
                self.add_table(report, case_scores)

    def _add_validation_table(
        self, report: Report, scores: ValidationScores, run: RunKey, criterion: str
    ) -> None:
        best_configs = _select_best_configs(scores)
        means = {
            name: fmean(by_fold.values())
            for name, by_fold in scores.items()
            if len(by_fold) == len(best_configs)
        }

        def get_sort_key(name: str) -> tuple[float, float]:
            return means.get(name, -inf), max(scores[name].values(), default=-inf)

        rows: list[list[Cell | str]] = []
        for name in sorted(scores, key=get_sort_key, reverse=True):
            fold_cells = [
                replace(format_score(criterion, scores[name].get(fold, nan)), bold=name == best)
                for fold, best in best_configs.items()
            ]
            rows.append([name, format_score(criterion, means.get(name, nan)), *fold_cells])
            if name in means:
                self.add_record(report, run, name, f"validation_{criterion}", means[name])
        header = ["Config", f"Validation {get_metric_heading(criterion)}"]
        header += [f"Fold {fold}" for fold in best_configs]
        note = (
            "Ranked on validation videos only. Bold: each fold's best config, which the next table "
            f'tests as the run "{run.title}".'
        )
        report.tables.append(Table(self.format_table_title(run), header, [RowGroup(rows)], [note]))


def _group_jobs(cases: Sequence[StudyCase]) -> CandidateJobs:
    jobs: dict[str, dict[int, list[Job]]] = {}
    for case in cases:
        for fold in {job.spec.fold for job in case.plan.jobs}:
            fold_jobs = [job for job in case.plan.jobs if job.spec.fold == fold]
            jobs.setdefault(case.name or DEFAULT_CONFIG_NAME, {})[fold] = fold_jobs
    return jobs


def _store_best_configs(
    cases: Sequence[StudyCase], jobs: CandidateJobs, best_configs: Mapping[int, str]
) -> StoredRun:
    """Store the trials of each fold's config in `best_configs` as a tuned run."""
    versions = {
        (name, fold): fold_jobs[0].spec.version
        for name, jobs_by_fold in jobs.items()
        for fold, fold_jobs in jobs_by_fold.items()
    }
    distinct_trials = {(version, fold) for (_, fold), version in versions.items()}
    search = Search(
        keys=_list_varied_keys(cases),
        candidates={version: name for (name, _), version in versions.items()},
        best=[versions[name, fold] for fold, name in best_configs.items()],
        size=max(Counter(fold for _, fold in distinct_trials).values()),
    )
    best_jobs = [job for fold, name in best_configs.items() for job in jobs[name][fold]]
    store, sources = best_jobs[0].store, best_jobs[0].method.user_sources
    best_trials = [store.get_trial(job.spec) for job in best_jobs]
    plan = cases[0].plan
    return store_tuned_run(store, search, best_trials, plan.key, plan.files, sources)


def _list_varied_keys(cases: Sequence[StudyCase]) -> list[str]:
    """Return the keys that `cases` set, and any that the method's config derives from those."""
    first, *others = (case.plan.jobs[0].spec.config for case in cases)
    derived = {key for key in first if any(config.get(key) != first[key] for config in others)}
    return sorted(derived.union(*(case.factors for case in cases)))


def _select_best_configs(scores: ValidationScores) -> dict[int, str]:
    """Return the name of the config with the highest validation score in each fold."""
    folds = sorted({fold for by_fold in scores.values() for fold in by_fold})
    return {fold: max(scores, key=lambda name: scores[name].get(fold, -inf)) for fold in folds}


def _compute_validation_score(jobs: Sequence[Job]) -> float:
    """Return the mean validation score of `jobs`, or -inf if one of them failed."""
    if not all(job.store.has_trial(job.spec) for job in jobs):
        return -inf
    scores = [job.store.get_trial(job.spec).result.validation_score for job in jobs]
    if None in scores:
        raise InputError(f"{jobs[0].spec.method} has no validation score to rank its configs by.")
    return fmean(score for score in scores if score is not None)


def _create_optuna_study() -> "optuna.Study":
    try:
        import optuna
    except ImportError:
        raise InputError(
            'This search needs Optuna: pip install ".[tuning]" in vsbench\'s source directory.'
        ) from None
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))


def _sample_value(trial: "optuna.Trial", key: str, space: Sequence[object] | SearchRange) -> object:
    try:
        if not isinstance(space, SearchRange):
            return space[trial.suggest_categorical(key, range(len(space)))]
        if isinstance(space.low, int) and isinstance(space.high, int):
            return trial.suggest_int(key, space.low, space.high, log=space.log)
        return float(f"{trial.suggest_float(key, space.low, space.high, log=space.log):.3g}")
    except ValueError as error:
        raise InputError(f"The search cannot vary {key}: {error}") from None
