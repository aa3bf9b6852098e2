"""Deriving each run's `RunContext` from the stores and bundles that a command reads."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from vsbench.core.run_key import RunContext, RunKey
from vsbench.core.signature import UNSTATED
from vsbench.store.bundles import Bundle


@dataclass(frozen=True)
class RunContextIndex:
    store_versions: Collection[str]
    bundles: Sequence[Bundle]

    def add_context(self, run: RunKey) -> RunKey:
        """Return `run` with its context. Without a bundle, it uses those on the same features."""
        if run.is_reference:
            return run
        own_bundles = self._bundles_by_version.get(run.version, [])
        related = self._bundles_by_features.get(_get_features_key(run), [])
        feature_sets = (bundle.scores.details.feature_set for bundle in (*own_bundles, *related))
        is_in_store = run.version in self.store_versions
        context = RunContext(
            feature_set=next(filter(None, feature_sets), ""),
            is_in_store=is_in_store,
            is_scores_only=not (is_in_store or own_bundles),
        )
        return replace(run, context=context)

    @cached_property
    def _bundles_by_version(self) -> dict[str, list[Bundle]]:
        return {bundle.key.version: [bundle] for bundle in reversed(self.bundles)}

    @cached_property
    def _bundles_by_features(self) -> dict[tuple[str, str] | None, list[Bundle]]:
        bundles: dict[tuple[str, str] | None, list[Bundle]] = {}
        for bundle in self.bundles:
            if key := _get_features_key(bundle.key):
                bundles.setdefault(key, []).append(bundle)
        return bundles


def _get_features_key(run: RunKey) -> tuple[str, str] | None:
    """Return the dataset and the features' digest, or None if `run` read no known features."""
    has_features = run.feature_name and run.signature.features != UNSTATED
    return (run.dataset, run.signature.features) if has_features else None
