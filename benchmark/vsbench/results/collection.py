"""The runs of stores, bundles and score files, merged, each in its current version."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_count, format_list
from vsbench.core.loaded_run import LoadedRun
from vsbench.core.progress import log
from vsbench.core.run_details import Verification
from vsbench.core.run_key import OutdatedReason, RunKey
from vsbench.core.scores import RunScores, Scores
from vsbench.datasets.dataset import Dataset
from vsbench.options.groups import DataOptions, LabelOptions
from vsbench.results.bundle_set import BundleSet
from vsbench.results.label_sources import LabelSources
from vsbench.results.merging import (
    get_merge_key,
    list_file_runs,
    merge_replacements,
    merge_runs,
    merge_scores,
    rename_conflicting_versions,
)
from vsbench.results.run_context import RunContextIndex
from vsbench.results.run_details import add_implied_disclosures, build_run_details
from vsbench.results.run_search import is_version_named
from vsbench.results.versions import annotate_versions, find_successors, select_current_versions
from vsbench.scoring.score_runs import ScoringConfig, score_runs
from vsbench.store.bundles import find_bundles, find_reference_files, is_bundle
from vsbench.store.migrations import migrate_score_files
from vsbench.store.run_index import RunIndex, read_run_index
from vsbench.store.score_files import (
    Replacements,
    ScoreFile,
    is_score_file,
    list_score_files,
    read_score_file,
)
from vsbench.store.stored_run import StoredRun, group_trials_into_runs, load_run
from vsbench.store.trial_spec import build_run_key
from vsbench.store.trials import Store, open_store
from vsbench.summary.conventions import get_convention

RunPredicate = Callable[[RunKey], bool]


@dataclass(frozen=True)
class ResultCollection:
    """The sources of results that a command reads. Each is read on first use."""

    stores: Sequence[Store]
    score_paths: Sequence[Path]
    directories: Sequence[Path]
    """The results directories, which may hold a profile."""
    bundle_paths: Sequence[Path] = ()
    label_options: LabelOptions | DataOptions = field(default_factory=LabelOptions)

    @classmethod
    def from_paths(
        cls, paths: Sequence[Path], label_options: LabelOptions | DataOptions | None = None
    ) -> "ResultCollection":
        """Open `paths`: score files, bundles, stores, results directories or their parents."""
        stores, score_paths, directories, bundle_paths = [], [], [], []
        for path in paths:
            if not path.exists():
                raise _create_missing_path_error(path)
            if path.is_file() and not is_bundle(path.parent):
                if not path.name.lower().endswith((".csv", ".csv.gz")) and not is_score_file(path):
                    raise InputError(f"{path} is neither a store nor a score file from results/.")
                score_paths.append(path)
                directories.append(path.parent)
                continue
            root = path.parent if path.is_file() else path
            directory = root / "results" if (root / "results").is_dir() else root
            stores.append(Store(directory / "runs" if (directory / "runs").is_dir() else directory))
            score_paths += list_score_files(directory)
            for parent in dict.fromkeys([directory, root]):
                score_paths += find_reference_files(parent)
                bundle_paths += find_bundles(parent)
            directories.append(directory.parent if directory.name == "runs" else directory)
        score_paths, bundle_paths = (
            list(dict.fromkeys(items)) for items in (score_paths, bundle_paths)
        )
        return cls(stores, score_paths, directories, bundle_paths, label_options or LabelOptions())

    @classmethod
    def from_results_directory(cls, directory: Path) -> "ResultCollection":
        """Open exactly the store, score files and bundles that commands write under `directory`."""
        if not directory.is_dir():
            raise _create_missing_path_error(directory)
        score_paths = list_score_files(directory)
        return cls([open_store(directory)], score_paths, [directory], find_bundles(directory))

    @cached_property
    def labels(self) -> LabelSources:
        return LabelSources(self.label_options, lambda: self._store_versions)

    @cached_property
    def bundles(self) -> BundleSet:
        return BundleSet(self.bundle_paths, self.labels)

    @cached_property
    def all_versions(self) -> list[StoredRun]:
        """Every version with a finished trial, even incomplete or replaced, but no candidate."""
        return [run for run in self._trial_groups if run.id not in self._candidate_ids]

    @cached_property
    def stored_runs(self) -> list[StoredRun]:
        """The current version of each run that can be scored, with only its complete seeds.

        It is in a store, or in a bundle whose labels are available.
        """
        current = self._select_current(run.key for run in self._complete_versions)
        return _sort_runs(
            replace(run, key=self._contexts.add_context(current[run.key]))
            for run in self._complete_versions
            if run.key in current
        )

    def list_runs(self) -> list[StoredRun]:
        """Return every version with a trial, a bundle or score rows, but no candidate."""
        unfinished = [run for run in self._unfinished_runs if run.id not in self._candidate_ids]
        runs = merge_runs([*self.all_versions, *unfinished, *list_file_runs(self._all_files)])
        annotated = annotate_versions([run.key for run in runs], self.run_index)
        # A failed version replaces other failed versions, but not one that has results.
        current_of_all = self._select_current(run.key for run in runs)
        current_with_results = self._select_current(run.key for run in runs if run.seed_count)
        return _sort_runs(
            replace(
                run,
                key=self._contexts.add_context(annotated[run.key]),
                is_replaced=run.key
                not in (current_with_results if run.seed_count else current_of_all),
            )
            for run in runs
        )

    def list_candidates(self) -> list[StoredRun]:
        """Return the versions that only searches have requested. They must never be scored."""
        copies = [*self._trial_groups, *self._unfinished_runs]
        return _sort_runs(
            replace(run, is_candidate=True)
            for run in merge_runs(run for run in copies if run.id in self._candidate_ids)
        )

    def find_replaced_runs(self, names: Sequence[str]) -> list[StoredRun]:
        """Return the replaced stored versions whose id is in `names`, flagged as replaced."""
        current_ids = {run.id for run in self.stored_runs}
        return [
            replace(run, key=_flag_replaced(self.run_index.apply_current_names(run.key)))
            for run in self._complete_versions
            if run.id not in current_ids and is_version_named(run.key, names)
        ]

    def find_file_only_runs(self, names: Sequence[str]) -> list[StoredRun]:
        """Return the runs whose id is in `names` and that have scores, but cannot be scored."""
        stored_ids = {run.id for run in self._complete_versions}
        return [
            run
            for run in merge_runs(list_file_runs(self._all_files))
            if run.id not in stored_ids and is_version_named(run.key, names)
        ]

    def collect_scores(
        self,
        scoring: ScoringConfig,
        is_included: RunPredicate = lambda run: True,
        datasets: Sequence[Dataset] = (),
        names: Sequence[str] = (),
    ) -> Scores:
        """Score the stored runs, and add the score files' rows at the same budget and convention.

        Returns the current runs that pass `is_included`, and reference rows. A replaced version is
        returned only if `names` has its id. `datasets` supply features to metrics that need them.
        An included bundle that fails verification raises InputError.
        """
        self.bundles.require_valid(is_included)
        stored = [*self.stored_runs, *self.find_replaced_runs(names)]
        stored = [run for run in stored if is_included(run.key)]
        loaded = [load_run(run, datasets) for run in stored]
        computed = score_runs(loaded, scoring)
        merged = merge_scores([*computed, *self._select_file_scores(scoring, loaded, computed)])
        keys = [scores.run for scores in merged]
        self._require_named_versions(names, keys, scoring)
        selected = {
            run: _flag_replaced(key)
            for run, key in annotate_versions(keys, self.run_index).items()
            if is_version_named(run, names)
        }
        selected |= self._select_current(
            run for run in keys if run.outdated != OutdatedReason.REPLACED
        )
        result = [
            scores.replace_key(self._contexts.add_context(selected[scores.run]))
            for scores in merged
            if scores.run in selected
        ]
        self._warn_incomplete_seeds(result, is_included)
        scored_ids = {key.version for key in keys}
        self.bundles.warn_missing_labels(
            (
                bundle
                for bundle in self.bundles.bundles
                if is_included(bundle.key) and bundle.key.version not in scored_ids
            ),
            "Left out, as scoring with these settings needs the labels",
        )
        return [scores for scores in result if scores.run.is_reference or is_included(scores.run)]

    def describe_runs(self, all_scores: Scores) -> Scores:
        """Return `all_scores`, from `collect_scores`, with each method's status and details."""
        store_runs = {run.id: run for run in self._store_versions}
        described = [
            scores
            if scores.run.is_reference
            else self._describe_run(scores, store_runs.get(scores.run.version))
            for scores in all_scores
        ]
        self.bundles.warn_missing_labels(
            (
                self.bundles.by_version[scores.run.version]
                for scores in described
                if scores.verification == Verification.CONSISTENT
            ),
            "Checked for consistency, but the scores were not recomputed",
        )
        return described

    def _describe_run(self, scores: RunScores, stored: StoredRun | None) -> RunScores:
        bundle = self.bundles.by_version.get(scores.run.version)
        # A store's copy takes precedence in `collect_scores`, and may have other predictions.
        if (
            bundle
            and scores.seeds <= bundle.scores.seeds
            and not (stored and scores.has_conflict_with(bundle.scores))
        ):
            has_labels = self.bundles.find_examples(bundle)
            status = Verification.VERIFIED if has_labels else Verification.CONSISTENT
            details = bundle.scores.details
        else:
            is_stored = stored and scores.seeds <= stored.complete_seeds
            status = Verification.STORED if is_stored else Verification.SCORES_ONLY
            details = build_run_details(scores, stored.trials if stored else (), self.run_index)
            if bundle:
                details = replace(
                    details,
                    features_description=bundle.scores.details.features_description,
                    disclosures=bundle.scores.details.disclosures,
                )
        details = add_implied_disclosures(details, scores.run)
        return replace(scores, verification=status, details=details)

    @cached_property
    def _contexts(self) -> RunContextIndex:
        store_versions = {run.id for run in (*self._trial_groups, *self._unfinished_runs)}
        return RunContextIndex(store_versions, self.bundles.bundles)

    @cached_property
    def _trial_groups(self) -> list[StoredRun]:
        return group_trials_into_runs(trial for store in self.stores for trial in store)

    @cached_property
    def _unfinished_runs(self) -> list[StoredRun]:
        """A copy of its run for each unfinished trial."""
        return [
            StoredRun(build_run_key(trial.spec, trial.result.description, 0), (), [trial])
            for store in self.stores
            for trial in store.list_unfinished_trials()
        ]

    @cached_property
    def _candidate_ids(self) -> set[str]:
        """The versions that a search tried, except those that another command requested too.

        A version that the run index lacks, as after a copy of only trials, is a candidate if a
        tuned run names it and it changes a searched key.
        """
        entries, settings = (
            self.run_index.entries,
            {run.id: run.key.settings for run in self._trial_groups},
        )
        ids = {
            version
            for run in self._trial_groups
            for version in run.candidate_ids - entries.keys()
            if set(settings.get(version, ())) & set(run.key.lineage.search.split("+"))
        }
        ids |= {version for version, entry in entries.items() if entry.is_candidate}
        files = self._score_files if ids else []
        return ids - {scores.run.version for file in files for scores in file.scores}

    @cached_property
    def run_index(self) -> RunIndex:
        """Includes the store next to each score file, which knows which rows are outdated."""
        sibling_stores = (open_store(path.parent) for path in self.score_paths)
        return read_run_index(dict.fromkeys([*self.stores, *sibling_stores]))

    @cached_property
    def _score_files(self) -> list[ScoreFile]:
        return migrate_score_files(list(map(read_score_file, self.score_paths)), self._trial_groups)

    @cached_property
    def _replacements(self) -> Replacements:
        return merge_replacements(self._score_files)

    @property
    def _all_files(self) -> list[ScoreFile]:
        return [*self.bundles.score_files, *self._score_files]

    @cached_property
    def _complete_versions(self) -> list[StoredRun]:
        """`_store_versions`, then the other versions in bundles whose labels are available."""
        store_ids = {run.id for run in self._store_versions}
        bundled_runs = (run for run in self.bundles.scorable_runs if run.id not in store_ids)
        return [*self._store_versions, *bundled_runs]

    @cached_property
    def _store_versions(self) -> list[StoredRun]:
        """Every version in a store that has a complete seed, without its incomplete seeds."""
        return [complete for run in self.all_versions if (complete := run.drop_incomplete_seeds())]

    def _select_current(self, keys: Iterable[RunKey]) -> dict[RunKey, RunKey]:
        return select_current_versions(list(keys), self.run_index, self._replacements)

    def _select_file_scores(
        self, scoring: ScoringConfig, stored: Sequence[LoadedRun], computed: Scores
    ) -> Scores:
        """Return the files' scores that match `scoring`. A damaged run must be in `computed`."""
        convention = scoring.convention and get_convention(scoring.convention).name
        signatures = {run.key.version: scoring.apply_to_key(run.key).signature for run in stored}
        computed_keys = {get_merge_key(scores.run) for scores in computed}

        def is_replaced_under_other_convention(run: RunKey) -> bool:
            """Versions of different conventions are separate runs, so both would be shown."""
            return run.version not in signatures and any(
                signatures[successor].convention != run.signature.convention
                for successor in find_successors(run, self._replacements) & signatures.keys()
            )

        def matches_scoring(scores: RunScores) -> bool:
            signature = scores.run.signature
            return (
                signature.budget == scoring.budget
                and convention in (None, signature.convention)
                # Excludes the copies of a stored run under other conventions, or at other steps.
                and signatures.get(scores.run.version) in (None, signature)
                and not is_replaced_under_other_convention(scores.run)
            )

        def is_required(scores: RunScores) -> bool:
            return matches_scoring(scores) and get_merge_key(scores.run) not in computed_keys

        matching: Scores = []
        for file in self.bundles.score_files:
            matching += filter(matches_scoring, rename_conflicting_versions(file, computed).scores)
        signatures = {scores.run.version: scores.run.signature for scores in matching} | signatures
        checked = [*matching, *computed]
        for file in self._score_files:
            file.check_intact(is_required)
            matching += filter(
                matches_scoring, rename_conflicting_versions(file, checked).intact_scores
            )
        selected = [scores.select_metrics(scoring.metrics) for scores in matching]
        return [scores for scores in selected if scores.values]

    def _require_named_versions(
        self, names: Sequence[str], scored: Sequence[RunKey], scoring: ScoringConfig
    ) -> None:
        """Raise if an id in `names` is only in score files, and those lack `scoring`'s settings."""
        scored_ids = {run.version for run in scored}
        for run in self.find_file_only_runs(names):
            if run.id in scored_ids or run.id in self.bundles.by_version:
                continue
            keys = (scores.run for file in self._score_files for scores in file.scores)
            signatures = [key.signature for key in keys if key.version == run.id]
            budgets = sorted({signature.budget or 0 for signature in signatures})
            conventions = dict.fromkeys(signature.convention for signature in signatures)
            raise InputError(
                f"Version {run.id} of {run.key.title} is only in score files, at budget "
                f"{format_list((f'{budget:g}' for budget in budgets), 20)} and convention "
                f"{format_list(conventions)}. They have no {format_list(scoring.metrics)} at "
                f"budget {scoring.budget:g} and convention {scoring.convention or 'default'}, and "
                "no predictions to score."
            )

    def _warn_incomplete_seeds(self, result: Scores, is_included: RunPredicate) -> None:
        """Log the trials of included runs that `result` omits, unless a newer version exists."""
        result_seeds = {scores.run.version: scores.seeds for scores in result}
        omitted_counts = {
            run.key: sum(
                trial.spec.seed not in (*run.complete_seeds, *result_seeds.get(run.id, ()))
                for trial in run.trials
            )
            for run in self.all_versions
        }
        if not any(omitted_counts.values()):
            return
        omitted = [
            f"{format_count(omitted_counts[run], 'trial')} of {annotated.title}"
            for run, annotated in self._select_current(omitted_counts).items()
            if omitted_counts[run] and is_included(annotated)
        ]
        if omitted:
            log.warning(
                "Left out, as other folds of their seeds are missing: %s. Finish them, or see "
                "`vsbench runs list`.",
                format_list(omitted),
            )


def _flag_replaced(key: RunKey) -> RunKey:
    return replace(key, outdated=OutdatedReason.REPLACED)


def _sort_runs(runs: Iterable[StoredRun]) -> list[StoredRun]:
    return sorted(runs, key=lambda run: (run.key.dataset, run.key.protocol, run.key.title))


def _create_missing_path_error(path: Path) -> InputError:
    return InputError(f"{path} does not exist. `vsbench run` makes it; --out says where.")
