"""Saves external predictions in the store, and their scores once a seed has all its folds."""

from collections.abc import Iterable
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.progress import log
from vsbench.datasets.dataset import Dataset
from vsbench.predictions.model_ids import get_job_array_id
from vsbench.predictions.supplied_run import SuppliedRun
from vsbench.results.score_saving import save_scores
from vsbench.scoring.reference_rows import STANDARD_ROW_NAMES
from vsbench.scoring.score_runs import ScoringConfig, score_runs
from vsbench.store.external_trials import store_external_trials
from vsbench.store.grid_files import save_grid
from vsbench.store.stored_run import group_trials_into_runs, load_run
from vsbench.store.trial_spec import TrialSpec
from vsbench.store.trials import Store, Trial, open_store


def reject_reserved_name(name: str) -> None:
    if name in STANDARD_ROW_NAMES:
        raise InputError(f"{name} is the name of a reference row. Choose another.")


def save_supplied_run(
    supplied: SuppliedRun, scoring: ScoringConfig, results_directory: Path, model_id: str | None
) -> None:
    store, model_id = open_store(results_directory), model_id or get_job_array_id()
    save_grid(store, supplied.grid)
    [spec, *_] = store_external_trials(
        store, supplied.external_trials, supplied.description, (), model_id
    )
    trials = [trial for trial in store if trial.spec.version == spec.version]
    if not save_complete_seeds(trials, scoring, results_directory):
        hint = "" if model_id else " To save them one at a time, give each the same --model-id."
        log.info(
            "Saved as %s. It is a run once its other folds are saved too.%s", spec.method, hint
        )
    _warn_duplicate_names(spec, store)


def _warn_duplicate_names(spec: TrialSpec, store: Store) -> None:
    """Warn of other runs with this name: adding --splits or --select makes a separate run."""
    for run in group_trials_into_runs(store):
        other = run.spec
        has_same_name = other.method == spec.method and other.protocol == spec.protocol
        is_separate = (other.origin, other.signature) != (spec.origin, spec.signature)
        if has_same_name and is_separate and not other.signature.find_differences(spec.signature):
            log.warning(
                "Another run on these videos is also called %s. `vsbench runs remove %s` removes "
                "that one.",
                spec.method,
                run.key.version,
            )


def save_complete_seeds(
    trials: Iterable[Trial],
    scoring: ScoringConfig,
    results_directory: Path,
    datasets: Iterable[Dataset] = (),
) -> bool:
    """Save the scores of the seeds with all folds among `trials`, and return whether any has."""
    [stored_run] = group_trials_into_runs(trials)
    if (complete_run := stored_run.drop_incomplete_seeds()) is None:
        return False
    scores = score_runs([load_run(complete_run, datasets)], scoring)
    [score_file] = save_scores(scores, results_directory)
    name, store_directory = stored_run.key.method, open_store(results_directory).root
    log.info("Saved %s in %s, and its scores in %s.", name, store_directory, score_file)
    return True
