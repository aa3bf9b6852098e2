"""Storing predictions that were made outside vsbench, and so have no code hash.

They may arrive fold by fold, even from several processes. A different model id, or different
predictions for a stored fold, start a new version of the run, so that two models never share a
mean. A version's token is `DIGEST@MODEL_ID`, or only `DIGEST` if its model id is unknown.
"""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.progress import log
from vsbench.core.signature import compute_digest
from vsbench.core.video import Example
from vsbench.store.fingerprints import DataFingerprint
from vsbench.store.run_index import update_run_index
from vsbench.store.trial_spec import RunDescription, TrialResult, TrialSpec, build_run_key
from vsbench.store.trials import Store


@dataclass(frozen=True)
class ExternalTrial:
    spec: TrialSpec
    """Its `code` is empty, and is set when the trial is stored."""
    predictions: Mapping[str, Array]
    examples: Sequence[Example]


def store_external_trials(
    store: Store,
    trials: Sequence[ExternalTrial],
    description: RunDescription,
    files: Sequence[DataFingerprint],
    model_id: str,
    preceding_trials: Iterable[ExternalTrial] = (),
) -> list[TrialSpec]:
    """Store `trials` in the latest version with `model_id`, or in a new one if they conflict.

    `model_id` is empty if unknown. `preceding_trials` are stored trials of the same model, which a
    new version also gets. Returns the specs as stored.
    """
    name = trials[0].spec.method
    slot = compute_digest([name, trials[0].spec.version], 16)
    with update_run_index(store) as run_index:
        tokens = [entry.token for entry in run_index.entries.values() if entry.slot == slot]
        token = next((token for token in reversed(tokens) if _get_model_id(token) == model_id), "")
        if not token or any(_has_conflict(store, trial, token) for trial in trials):
            if tokens:
                _log_new_version(name, model_id, _get_model_id(token or tokens[-1]))
            trials = [*preceding_trials, *trials]
            token = _hash_predictions(slot + token, trials) + (model_id and f"@{model_id}")
        elif not model_id:
            _reject_unrelated_trials(store, trials, token)
        specs = [replace(trial.spec, code=token) for trial in trials]
        for spec, trial in zip(specs, trials, strict=True):
            with store.create_trial_lock(spec):
                store.add_trial(
                    spec, TrialResult(description, time.time()), trial.predictions, trial.examples
                )
        run_index.record_run(build_run_key(spec, description, 0), files, slot=slot, token=token)
    return specs


def _get_model_id(token: str) -> str:
    return token.partition("@")[2]


def _log_new_version(name: str, model_id: str, stored_model_id: str) -> None:
    log.warning(
        "%s, so this starts a new version of it. That replaces the old one once a seed has all "
        "its folds.",
        f"These are other scores than {name} has stored"
        if model_id == stored_model_id
        else f"The model id is {model_id or 'unknown'} and that of the stored {name} is "
        f"{stored_model_id or 'unknown'}",
    )


def _reject_unrelated_trials(store: Store, trials: Sequence[ExternalTrial], token: str) -> None:
    """Raise unless version `token` has one of `trials`, which shows that the model is the same."""
    if not any(store.has_trial(replace(trial.spec, code=token)) for trial in trials):
        raise InputError(
            f"{trials[0].spec.method} has other folds or seeds from an earlier command, which may "
            "be another model's. Save all of a model's files in one command, or each of them with "
            "the same --model-id."
        )


def _has_conflict(store: Store, trial: ExternalTrial, token: str) -> bool:
    spec = replace(trial.spec, code=token)
    if not store.has_trial(spec):
        return False
    stored = store.get_trial(spec).load_predictions()
    return not all(np.array_equal(stored[key], values) for key, values in trial.predictions.items())


def _hash_predictions(previous: str, trials: Sequence[ExternalTrial]) -> str:
    hasher = hashlib.sha256(previous.encode())
    for trial in trials:
        for key, values in sorted(trial.predictions.items()):
            hasher.update(key.encode() + values.tobytes())
    return hasher.hexdigest()[:16]
