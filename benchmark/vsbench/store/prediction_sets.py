"""The predictions of zero-shot methods, stored by video so that trials share them.

A *prediction set* holds those of one method config on one dataset. Like a run, it has a key and
revisions (see `revisions.py`). Each prediction is a file, named by a digest of the video's content.
"""

import json
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.signature import compute_digest
from vsbench.io.atomic import write_text
from vsbench.methods.dependency_manifest import Environment, Manifest
from vsbench.store.revisions import read_revisions, remove_revision, update_revisions
from vsbench.store.trial_spec import TrialSpec
from vsbench.store.trials import CORRUPTION_ERRORS, Store

FORMAT = 1
DIRECTORY = "predictions"
FIRST_REVISION = "first"
"""The directory name of the revision whose name is empty."""


@dataclass(frozen=True)
class PredictionSet:
    store: Store
    key: str
    revision: str

    @property
    def directory(self) -> Path:
        return self.store.root / DIRECTORY / self.key / (self.revision or FIRST_REVISION)

    def count_predictions(self) -> int:
        return len(list(self.directory.glob("*.json")))

    def has_seeded_predictions(self) -> bool:
        return any(self.directory.glob("*-seed*.json"))

    def create_lock(self, video_digest: str) -> FileLock:
        """Return the lock that a process holds while it looks up, makes and stores a prediction."""
        return self.store.create_lock(compute_digest([self.key, self.revision, video_digest], 20))

    def load_prediction(self, video_digest: str, seed: int) -> Array | None:
        """Return the video's prediction for all seeds, or else that for `seed`, or else None."""
        paths = (self._get_path(video_digest, None), self._get_path(video_digest, seed))
        return next(map(_read_prediction, filter(Path.exists, paths)), None)

    def save_prediction(
        self, video_id: str, video_digest: str, seed: int | None, scores: Array
    ) -> None:
        """Store `scores` for `seed`, or for all seeds if that is None."""
        values = scores.tolist()
        fields = {"format": FORMAT, "video": video_id, "checksum": compute_digest(values, 64)}
        write_text(self._get_path(video_digest, seed), json.dumps(fields | {"scores": values}))

    def read_manifest(self) -> Manifest:
        return read_revisions(self.store, self.key).manifests.get(self.revision, {})

    def discard_other_revisions(self) -> None:
        with update_revisions(self.store, self.key) as revisions:
            revisions.register(self.revision, is_forced=True)

    def add_run(self, version: str) -> None:
        """Record that the run `version` uses this set."""
        marker = self.directory / "runs" / version
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()

    def list_run_ids(self) -> set[str]:
        return {marker.name for marker in self.directory.glob("runs/*")}

    def remove(self) -> None:
        shutil.rmtree(self.directory)  # first, so that no prediction outlives its manifest
        remove_revision(self.store, self.key, self.revision)

    def _get_path(self, video_digest: str, seed: int | None) -> Path:
        return self.directory / f"{video_digest}{'' if seed is None else f'-seed{seed}'}.json"


def select_prediction_set(
    store: Store, spec: TrialSpec, dataset: str, environment: Environment, force: bool
) -> PredictionSet:
    """Return the newest set that the trial `spec` may reuse for `dataset`, or else a new one."""
    method = [spec.code_hash, spec.config, spec.inputs, spec.precision, spec.engine]
    key = compute_digest([method, dataset, spec.signature.is_synthetic], 20)
    # Listed before the manifests are read, since a manifest is written before its predictions.
    stored = [
        prediction_set.revision
        for prediction_set in _list_prediction_sets(store, key)
        if prediction_set.count_predictions()
    ]
    revisions = read_revisions(store, key)
    for name in stored:
        if name not in revisions.manifests:  # it was copied without its manifest
            revisions.manifests[name] = {}
            revisions.discarded.append(name)
    return PredictionSet(store, key, revisions.select(environment, force)[0])


def find_unused_prediction_sets(store: Store, removed_ids: Collection[str]) -> list[PredictionSet]:
    """Return the sets that only the runs `removed_ids` use, among the runs in `store`."""
    used = [
        prediction_set
        for prediction_set in _list_prediction_sets(store)
        if not prediction_set.list_run_ids().isdisjoint(removed_ids)
    ]
    trials = (*store, *store.list_unfinished_trials()) if used else ()
    remaining_ids = {trial.spec.version for trial in trials} - set(removed_ids)
    return [
        prediction_set
        for prediction_set in used
        if prediction_set.list_run_ids().isdisjoint(remaining_ids)
    ]


def _list_prediction_sets(store: Store, key: str = "*") -> list[PredictionSet]:
    return [
        PredictionSet(store, path.parent.name, path.name.removeprefix(FIRST_REVISION))
        for path in sorted((store.root / DIRECTORY).glob(f"{key}/*/"))
    ]


def _read_prediction(path: Path) -> Array:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] <= FORMAT:
            if compute_digest(fields["scores"], 64) != fields["checksum"]:
                raise ValueError("it was modified after it was stored")
            return np.array(fields["scores"], np.float32)
    except CORRUPTION_ERRORS as error:
        raise InputError(
            f"{path} is damaged ({get_first_line(error)}). Delete it, and the next run will "
            "predict that video again."
        ) from None
    raise InputError(f"{path} was written by a newer vsbench. Upgrade to read it.")
