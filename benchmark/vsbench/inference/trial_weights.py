"""Finding the weights that `vsbench run --keep-weights` saved for a method."""

from collections.abc import Sequence
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.execution.plan import PRETRAINING
from vsbench.execution.reuse import is_current
from vsbench.methods.configured_method import get_traits, hash_code
from vsbench.methods.description import describe_method
from vsbench.methods.loader import Reference
from vsbench.methods.method_source import MethodSource
from vsbench.store.migrations import has_class_identity, is_current_without_manifest
from vsbench.store.revisions import read_revisions, split_revision
from vsbench.store.run_index import read_run_index
from vsbench.store.trials import Store, Trial


def find_newest_weights(reference: Reference, store: Store) -> Path | None:
    """Return the newest weights in `store` of the method `reference`, or None if it has none.

    Raises InputError if it has weights, but all were trained by other code.
    """
    name = get_traits(reference).name
    trials = [
        trial
        for trial in store
        if trial.spec.method == name
        and trial.spec.protocol != PRETRAINING
        and trial.weights_path.exists()
    ]
    # Trials that record only the method's name are used only if there are no others.
    if identified_trials := [trial for trial in trials if has_class_identity(trial.spec)]:
        trials = _filter_current_trials(identified_trials, reference, store)
        if not trials:
            raise InputError(
                f"The saved weights of {name} were trained by other code. Train again with "
                "--dataset, or use them anyway with "
                f"--weights {identified_trials[-1].weights_path}."
            )
    return max(trials, key=lambda trial: trial.result.finished).weights_path if trials else None


def _filter_current_trials(
    trials: Sequence[Trial], reference: Reference, store: Store
) -> list[Trial]:
    """Return the `trials` that the current code of `reference` trained.

    For a registered method only the class must match, so that its weights survive an upgrade.
    """
    source = MethodSource.from_reference(reference)
    description, run_index = describe_method(source, [], demo=False), read_run_index([store])

    def matches_code(trial: Trial) -> bool:
        is_same_class = trial.result.description.home == description.home
        if source.registered_name:
            return is_same_class
        key, _ = split_revision(trial.spec)
        if read_revisions(store, key).manifests:
            return is_current(trial.spec, hash_code(description), source.environment, store)
        return is_same_class and is_current_without_manifest(trial.spec, run_index)

    return list(filter(matches_code, trials))
