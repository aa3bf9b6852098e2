"""Storing a search's result as a run: for each fold, a copy of its best candidate's trials.

The copies have a version of their own and name the search, so every reader treats them as it does
any other run, and they do not depend on the candidates' trials.
"""

import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from vsbench.core.run_key import RunKey
from vsbench.core.settings import Settings
from vsbench.methods.code_hash import SourceFile
from vsbench.store.fingerprints import DataFingerprint
from vsbench.store.revisions import read_revisions, split_revision, update_revisions
from vsbench.store.run_index import update_run_index
from vsbench.store.stored_run import StoredRun, group_trials_into_runs
from vsbench.store.trial_spec import SEARCH_FORMAT, Search, TrialSpec
from vsbench.store.trials import Store, Trial

TUNED_SETTING = {"tuned": "per-fold"}
TUNED_VALUE = "tuned"
"""The value of each searched key in a tuned run's config."""


def store_tuned_run(
    store: Store,
    search: Search,
    best_trials: Sequence[Trial],
    planned_key: RunKey,
    files: Sequence[DataFingerprint],
    sources: Sequence[SourceFile],
) -> StoredRun:
    """Store `best_trials`, which `search` selected, as one run, and make it the current version.

    `planned_key` is a candidate's. It has the current names, which a stored trial may predate.
    """
    copies = [_copy_trial(store, trial, search) for trial in best_trials]
    [run] = group_trials_into_runs(copies)
    _copy_manifests(store, [trial.spec for trial in best_trials], run.id)
    lineage = replace(run.key.lineage, home=planned_key.lineage.home)
    key = replace(
        run.key, method=planned_key.method, features=planned_key.features, lineage=lineage
    )
    with update_run_index(store) as run_index:
        run_index.record_run(key, files, sources, key=run.id)
        return replace(run, key=run_index.apply_current_names(run.key))


def _copy_trial(store: Store, trial: Trial, search: Search) -> Trial:
    spec = replace(
        trial.spec,
        code=trial.spec.code_hash,
        config=trial.spec.config | dict.fromkeys(search.keys, TUNED_VALUE),
        starts_from="",
        search=search,
        format=SEARCH_FORMAT,
    )
    has_weights = trial.weights_path.exists()
    if not store.has_trial(spec, has_weights):
        description = trial.result.description
        shared = {
            key: value for key, value in description.settings.items() if key not in search.keys
        }
        description = replace(description, settings=Settings.from_values(shared | TUNED_SETTING))
        with store.create_trial_lock(spec):
            store.add_trial(
                spec,
                replace(trial.result, description=description, finished=time.time()),
                trial.load_predictions(),
                list(trial.load_examples().values()),
                trial.load_history(),
                partial(shutil.copyfile, trial.weights_path) if has_weights else None,
            )
    return store.get_trial(spec)


def _copy_manifests(store: Store, specs: Sequence[TrialSpec], key: str) -> None:
    """Give the run `key` the union of the manifests of `specs`, so that it becomes outdated too."""
    with update_revisions(store, key) as tuned:
        for source_key, name in sorted(set(map(split_revision, specs))):
            source = read_revisions(store, source_key)
            tuned.add_manifest("", source.manifests.get(name, {}))
            tuned.directories = source.directories
