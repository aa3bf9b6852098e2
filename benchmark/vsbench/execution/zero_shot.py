"""Predicting with a method that has no `fit`: once for each video, through the store."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.method import InputShape, Method, Runtime
from vsbench.core.signature import compute_digest
from vsbench.core.video import Video
from vsbench.datasets.content_digests import hash_video
from vsbench.execution.plan import Job
from vsbench.methods.configured_method import LoadedMethod
from vsbench.methods.dependency_manifest import Manifest
from vsbench.methods.dependency_recorder import read_journal
from vsbench.methods.seeding import have_generators_advanced, seed_generators
from vsbench.metrics.prediction_checks import validate_method_scores
from vsbench.store.prediction_sets import PredictionSet
from vsbench.store.revisions import create_conflict_error, update_revisions
from vsbench.store.trials import JOURNAL


class _ObservedRuntime(Runtime):
    """Records whether its seed was read, also by `vars`, a copy or pickling."""

    __slots__ = ("is_seed_read",)

    def __getattribute__(self, name: str) -> Any:
        if name in ("seed", "__dict__", "__reduce_ex__"):
            object.__setattr__(self, "is_seed_read", True)
        return super().__getattribute__(name)


class ZeroShotPredictor:
    """The predictions of one trial, in a process whose generators `runtime.seed` has seeded."""

    def __init__(
        self, job: Job, loaded: LoadedMethod, runtime: Runtime, input_shapes: dict[str, InputShape]
    ) -> None:
        self._job, self._loaded, self._runtime = job, loaded, runtime
        self._observed_runtimes: list[Runtime] = []
        self._input_shapes = input_shapes
        self._environment = job.method.source.environment
        self._generator_seed, self._has_drawn = runtime.seed, False
        self._added_entries: dict[PredictionSet, set[str]] = {}

    @cached_property
    def method(self) -> Method:
        """Created on first use, so that a trial whose predictions are stored loads no model."""
        self._loaded.create().prepare()
        method = self._loaded.create(self._start_runtime(self._runtime.seed))
        if getattr(method.fit, "__func__", None) is not Method.fit:
            raise InputError(
                f"{self._loaded.name} assigns `fit` as it runs. Define it in the class."
            )
        method.input_shapes = self._input_shapes
        return method

    def predict_videos(
        self, videos: Sequence[Video], report_progress: Callable[[float], None]
    ) -> list[Array]:
        """Return the predictions for `videos`, and add their dependencies to the run's manifest."""
        job, predictions = self._job, []
        for prediction_set in job.prediction_sets.values():
            prediction_set.add_run(job.spec.version)
            self._validate_manifest(prediction_set.read_manifest())
        for video in videos:
            predictions.append(self._load_or_predict(video))
            report_progress(len(predictions) / len(videos))
        # Read again, since other processes may have stored some of the predictions.
        manifests = list(map(PredictionSet.read_manifest, job.prediction_sets.values()))
        with update_revisions(job.store, job.revision.key) as revisions:
            for manifest in manifests:
                self._validate_manifest(manifest)
                revisions.add_manifest(job.revision.name, manifest)
        return predictions

    def _load_or_predict(self, video: Video) -> Array:
        prediction_set, digest = self._job.prediction_sets[video.dataset], hash_video(video)
        video_id, seed = video.id, self._job.spec.seed
        with prediction_set.create_lock(digest):
            scores = prediction_set.load_prediction(digest, seed)
            if scores is None:
                method = self.method
                method.runtime = self._start_runtime(int(compute_digest([seed, video_id]), 16))
                [prediction] = method.predict_many([video])
                scores = validate_method_scores(prediction, video)
                self._save_manifest(prediction_set)
                stored_seed = seed if self._depends_on_seed() else None
                prediction_set.save_prediction(video_id, digest, stored_seed, scores)
        return scores

    def _start_runtime(self, seed: int) -> Runtime:
        """Seed the global generators with `seed`, and return an observed runtime that has it."""
        self._has_drawn |= have_generators_advanced(self._generator_seed)
        self._generator_seed = seed
        seed_generators(seed)
        self._observed_runtimes.append(_ObservedRuntime(**vars(replace(self._runtime, seed=seed))))
        return self._observed_runtimes[-1]

    def _depends_on_seed(self) -> bool:
        """Unless the method declares it: whether it has used a seed since its import began."""
        if (declared := self._job.method.traits.stochastic) is not None:
            return declared
        has_drawn = self._has_drawn or have_generators_advanced(self._generator_seed)
        return has_drawn or any(
            hasattr(runtime, "is_seed_read") for runtime in self._observed_runtimes
        )

    def _save_manifest(self, prediction_set: PredictionSet) -> None:
        """Add all that the trial has read so far, since the method may keep any of it in memory."""
        job = self._job
        journal = job.store.get_work_directory(job.spec) / JOURNAL  # a built-in method has none
        manifest = read_journal(journal, self._environment) if journal.exists() else {}
        self._validate_manifest(manifest)  # or the prediction may be of either content
        with update_revisions(job.store, prediction_set.key) as revisions:
            stored = revisions.manifests.setdefault(prediction_set.revision, {})
            added = self._added_entries.setdefault(prediction_set, set())
            for entry in added - manifest.keys():  # the journal has since found it to be an output
                stored.pop(entry, None)
            added |= manifest.keys() - stored.keys()
            revisions.add_manifest(prediction_set.revision, manifest)

    def _validate_manifest(self, manifest: Manifest) -> None:
        if changes := self._environment.find_changes(manifest):
            raise create_conflict_error(changes)
