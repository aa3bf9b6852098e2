"""A bundle as a `StoredRun`, so that whatever reads a store's predictions also reads a bundle's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from vsbench.core.arrays import Array
from vsbench.core.scores import VideoTest
from vsbench.core.video import Example
from vsbench.store.bundles import Bundle, InvalidBundle, describe_test
from vsbench.store.stored_run import StoredRun
from vsbench.store.trial_spec import TrialResult, TrialSpec
from vsbench.store.trials import Trial


@dataclass(frozen=True)
class BundledTrial(Trial):
    """One fold and seed of a bundle. Its `spec` lacks some fields, so it has no valid id."""

    bundle: Bundle
    seed: int
    fold: int
    examples: Mapping[str, Example] = field(compare=False)
    """The labels of the bundle's test videos at the standard steps. Empty if unavailable."""

    @cached_property
    def spec(self) -> TrialSpec:
        key, details = self.bundle.key, self.bundle.scores.details
        return TrialSpec(
            key.method,
            details.code_hash,
            details.config,
            key.protocol,
            key.dataset,
            key.signature.unscored,
            folds=len(self.bundle.folds),
            fold=self.fold,
            seed=self.seed,
            content=dict(self.bundle.content),
            origin=key.origin,
            **vars(self.bundle.folds[self.fold]),
        )

    @cached_property
    def result(self) -> TrialResult:
        return TrialResult()

    def load_history(self) -> list[dict[str, float]]:
        return []

    def load_predictions(self) -> dict[str, Array]:
        keys = self.bundle.folds[self.fold].test_keys
        return {key: self._load_prediction(VideoTest(self.seed, self.fold, key)) for key in keys}

    def load_examples(self) -> Mapping[str, Example]:
        return {key: self.examples[key] for key in self.bundle.folds[self.fold].test_keys}

    def _load_prediction(self, test: VideoTest) -> Array:
        prediction = self.bundle.predictions[test].expand()
        if example := self.examples.get(test.video):
            video = example.video
            lengths = [video.n_frames, *([] if prediction.dtype == bool else [video.n_steps])]
            if len(prediction) not in lengths:
                raise InvalidBundle(
                    self.directory,
                    f"the prediction for {describe_test(test)} has {len(prediction)} values, not "
                    + " or ".join(map(str, lengths)),
                )
        return prediction


def build_bundled_run(bundle: Bundle, examples: Mapping[str, Example]) -> StoredRun:
    """Return the run in `bundle`. It can be scored only if `examples` has its labels."""
    trials = [
        BundledTrial(bundle.path, bundle, seed, fold, examples)
        for seed in sorted(bundle.scores.seeds)
        for fold in bundle.folds
    ]
    return StoredRun(replace(bundle.key, signature=bundle.key.signature.unscored), trials)
