"""The bundles among a command's sources, each verified when its scores are first used."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from vsbench.core.formatting import format_count
from vsbench.core.progress import log
from vsbench.core.run_key import RunKey
from vsbench.results.label_sources import Examples, LabelSources
from vsbench.results.verification import find_version_conflicts, open_bundle, verify_bundles
from vsbench.store.bundled_trials import build_bundled_run
from vsbench.store.bundles import Bundle, InvalidBundle
from vsbench.store.score_files import ScoreFile
from vsbench.store.stored_run import StoredRun


@dataclass(frozen=True, eq=False)
class BundleSet:
    paths: Sequence[Path]
    labels: LabelSources
    _checked: set[Bundle] = field(default_factory=set, init=False)

    @cached_property
    def bundles(self) -> list[Bundle]:
        bundles = list(map(open_bundle, self.paths))
        for error in find_version_conflicts(bundles):
            raise error
        return bundles

    @cached_property
    def by_version(self) -> dict[str, Bundle]:
        return {bundle.key.version: bundle for bundle in reversed(self.bundles)}

    @cached_property
    def score_files(self) -> list[ScoreFile]:
        """The stated scores of each bundle. Call `require_valid` before showing them."""
        return [ScoreFile(bundle.path, [bundle.scores]) for bundle in self.bundles]

    @cached_property
    def scorable_runs(self) -> list[StoredRun]:
        """The runs whose labels are available."""
        return [
            build_bundled_run(bundle, examples)
            for bundle in self.by_version.values()
            if (examples := self.find_examples(bundle))
        ]

    def find_examples(self, bundle: Bundle) -> Examples:
        return self.labels.find_examples(bundle.key, sorted(bundle.scores.videos))

    def require_valid(self, is_included: Callable[[RunKey], bool]) -> None:
        """Raise InvalidBundle if an included bundle fails the checks that its labels allow."""
        bundles = [
            bundle
            for bundle in self.bundles
            if is_included(bundle.key) and bundle not in self._checked
        ]
        for result in verify_bundles(bundles, self.labels):
            if result.failure:
                raise InvalidBundle(result.path, result.failure)
        self._checked.update(bundles)

    def explain_missing_labels(self, bundles: Iterable[Bundle]) -> dict[str, int]:
        """Return each cause for missing labels among `bundles`, with its number of bundles."""
        counts: dict[str, int] = {}
        for bundle in bundles:
            if not self.find_examples(bundle):
                cause = self.labels.explain_missing_labels(bundle.key, sorted(bundle.scores.videos))
                counts[cause] = counts.get(cause, 0) + 1
        return counts

    def warn_missing_labels(self, bundles: Iterable[Bundle], consequence: str) -> None:
        for cause, count in self.explain_missing_labels(bundles).items():
            log.warning("%s (%s): %s.", consequence, format_count(count, "bundle"), cause)
