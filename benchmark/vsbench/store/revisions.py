"""The dependency manifests of stored runs.

Runs with one key can differ in what they read. Each set of dependencies is a *revision* of the
key, with trials of its own, and `--force` starts one too. A trial's spec names its revision.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list, get_first_line
from vsbench.core.signature import compute_digest
from vsbench.io.atomic import write_text
from vsbench.methods.dependency_manifest import OUTPUT, Environment, Manifest, format_entry
from vsbench.store.trial_spec import TrialSpec
from vsbench.store.trials import Store

FORMAT = 1


@dataclass
class Revisions:
    """Of one key."""

    manifests: dict[str, Manifest] = field(default_factory=dict)
    """By revision: what all of its trials read. The first revision's name is empty."""
    discarded: list[str] = field(default_factory=list)
    """The revisions that `--force` has replaced."""
    key_hashes: dict[str, str] = field(default_factory=dict)
    """The parts of the key, to tell the user which of them a later run has changed."""
    directories: list[str] = field(default_factory=list)
    """The last command's working and method directories, relative to the store."""

    def select(self, environment: Environment, force: bool) -> tuple[str, Manifest]:
        """Return the newest revision that holds; or a new one, with the entries that changed."""
        changes: Manifest = {}
        for name in [] if force else reversed(self.manifests):
            if name not in self.discarded:
                if not (changed := environment.find_changes(self.manifests[name])):
                    return name, {}
                changes = changes or changed
        return compute_digest([list(self.manifests), changes]) if self.manifests else "", changes

    def register(self, revision: str, is_forced: bool) -> None:
        """Add `revision` if it is new. If `is_forced`, it replaces all the others."""
        if is_forced:
            self.discarded = [name for name in self.manifests if name != revision]
        self.manifests.setdefault(revision, {})

    def add_manifest(self, revision: str, manifest: Manifest) -> None:
        """Add a trial's `manifest`, unless the revision's other trials read other content."""
        combined = self.manifests.setdefault(revision, {})
        conflicts = find_conflicts(combined, manifest)
        if conflicts:
            raise create_conflict_error(conflicts)
        combined |= {e: v for e, v in manifest.items() if combined.get(e) != OUTPUT}

    def get_environment(self, store: Store) -> Environment:
        working, method = (Path(os.path.normpath(store.root / name)) for name in self.directories)
        return Environment(working, method)

    def set_environment(self, store: Store, environment: Environment) -> None:
        directories = environment.working_directory, environment.method_directory
        self.directories = [os.path.relpath(directory, store.root) for directory in directories]


def find_conflicts(first: Manifest, second: Manifest) -> list[str]:
    shared = first.keys() & second.keys()
    return sorted(
        e for e in shared if first[e] != second[e] and OUTPUT not in (first[e], second[e])
    )


def format_entries(entries: Mapping[str, str] | list[str]) -> str:
    return format_list(dict.fromkeys(map(format_entry, entries)), 3)


def create_conflict_error(entries: Mapping[str, str] | list[str]) -> InputError:
    return InputError(f"The {format_entries(entries)} changed after the run read it.")


def read_revisions(store: Store, key: str) -> Revisions:
    file = _get_file(store, key)
    try:
        fields = json.loads(file.read_bytes())
        if fields.pop("format") <= FORMAT:
            return Revisions(**fields)
    except (FileNotFoundError, NotADirectoryError):
        return Revisions()
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} is damaged ({get_first_line(error)}). It holds no results: delete it, and its "
            "run is trained again."
        ) from None
    raise InputError(f"{file} was written by a newer vsbench. Upgrade to read it.")


@contextmanager
def update_revisions(store: Store, key: str) -> Iterator[Revisions]:
    with store.create_lock(key):
        revisions = read_revisions(store, key)
        before = asdict(revisions)
        yield revisions
        if (after := asdict(revisions)) != before:
            write_text(_get_file(store, key), json.dumps({"format": FORMAT} | after, indent=1))


def remove_revisions(store: Store, specs: Iterable[TrialSpec]) -> None:
    """Forget the manifests of the removed trials of `specs`, unless a trial still needs them."""
    remaining = {trial.spec.version for trial in (*store, *store.list_unfinished_trials())}
    for key, name in {split_revision(spec) for spec in specs if spec.version not in remaining}:
        remove_revision(store, key, name)


def remove_revision(store: Store, key: str, name: str) -> None:
    with update_revisions(store, key) as revisions:
        revisions.manifests.pop(name, None)
        revisions.discarded = [other for other in revisions.discarded if other != name]
    if not revisions.manifests:
        _get_file(store, key).unlink(missing_ok=True)


def split_revision(spec: TrialSpec) -> tuple[str, str]:
    """Return the key of the run of `spec`, and the name of its revision."""
    code, _, revision = spec.code.partition("+")
    return replace(spec, code=code).version, revision


def _get_file(store: Store, key: str) -> Path:
    return store.root / "dependencies" / f"{key}.json"
