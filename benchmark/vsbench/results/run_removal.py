"""Removing runs from a results directory."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from vsbench.results.versions import get_run_identity
from vsbench.scoring.reference_rows import FLOOR_NAMES
from vsbench.store.bundles import is_bundle, remove_bundle
from vsbench.store.migrations import migrate_score_files
from vsbench.store.prediction_sets import find_unused_prediction_sets
from vsbench.store.revisions import remove_revisions
from vsbench.store.run_index import update_run_index
from vsbench.store.score_files import ScoreFile, read_score_file, write_score_file
from vsbench.store.stored_run import StoredRun, group_trials_into_runs
from vsbench.store.trials import Store, open_store


def find_replaced_versions(run: StoredRun, runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Return the versions among `runs` that could become current if only `run` were removed."""
    versions = [other for other in runs if get_run_identity(other.key) == get_run_identity(run.key)]
    current = [
        version
        for version in versions
        if not version.is_replaced and bool(version.seed_count) == bool(run.seed_count)
    ]
    if current != [run]:  # the replaced versions may belong to another current run
        return []
    return [
        version
        for version in versions
        if version.is_replaced and (run.seed_count or not version.seed_count)
    ]


def find_unused_candidates(
    removed: Sequence[StoredRun], runs: Sequence[StoredRun], candidates: Sequence[StoredRun]
) -> list[StoredRun]:
    """Return the `candidates` that, of the tuned `runs`, only `removed` ones were selected from."""
    removed_ids = {run.id for run in removed}
    ids = {version for run in removed for version in run.candidate_ids}
    ids -= {version for run in runs if run.id not in removed_ids for version in run.candidate_ids}
    return [candidate for candidate in candidates if candidate.id in ids]


def remove_runs(runs: Sequence[StoredRun], results_directory: Path) -> None:
    """Remove the score rows, predictions, trials, bundles and run index entries of `runs`."""
    store = open_store(results_directory)
    _remove_score_rows(runs, store)
    for prediction_set in find_unused_prediction_sets(store, {run.id for run in runs}):
        prediction_set.remove()
    _remove_trials(runs, store)
    for path in filter(is_bundle, {path for run in runs for path in run.file_seeds}):
        remove_bundle(path)
    with update_run_index(store) as run_index:
        for run in runs:
            run_index.entries.pop(run.id, None)


def _remove_score_rows(runs: Sequence[StoredRun], store: Store) -> None:
    """Rewrite the files that have `runs`. A file that has only floors left is deleted."""
    removed_ids, store_runs = {run.id for run in runs}, group_trials_into_runs(store)
    with ExitStack() as locks:
        updated_files = []
        for path in sorted({path for run in runs for path in run.file_seeds if path.is_file()}):
            locks.enter_context(store.create_lock(path.name))
            file = read_score_file(path)
            [migrated] = migrate_score_files([file], store_runs)
            pairs = zip(file.scores, migrated.scores, strict=True)
            retained = [scores for scores, copy in pairs if copy.run.version not in removed_ids]
            file.check_intact(retained.__contains__)
            updated_files.append(ScoreFile.from_scores(path, retained, file.replacements))
        for file in updated_files:  # after all checks, so that a damaged file changes nothing
            keys = [scores.run for scores in file.scores]
            if all(key.is_reference and key.method in FLOOR_NAMES for key in keys):
                file.path.unlink()
            else:
                write_score_file(file)


def _remove_trials(runs: Sequence[StoredRun], store: Store) -> None:
    """Remove the trials of `runs`, and the pretraining trials that no other run starts from."""
    removed_ids = {run.id for run in runs}
    trials = [trial for run in runs for trial in (*run.trials, *run.unfinished_trials)]
    pretraining_ids = {trial.spec.starts_from for trial in trials} - {
        trial.spec.starts_from
        for trial in (*store, *store.list_unfinished_trials())
        if trial.spec.version not in removed_ids
    }
    trials += [trial for trial in store if trial.directory.name in pretraining_ids]
    specs = [trial.spec for trial in trials]
    for trial in trials:
        store.remove_trial(trial)
    remove_revisions(store, specs)
