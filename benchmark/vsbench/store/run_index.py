"""The run index: which runs were requested, in order, and which files they were read from.

Trials alone cannot identify the current version: after an edit is undone, it is not the newest.
The files' fingerprints also reveal an edit that has not been run yet.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.run_key import RunKey
from vsbench.core.settings import Settings
from vsbench.io.atomic import write_text
from vsbench.methods.code_hash import SourceFile
from vsbench.methods.dependency_manifest import ABSENT, FILE, SOURCE, Manifest
from vsbench.store.fingerprints import DataFingerprint, SourceFingerprint
from vsbench.store.migrations import migrate_index_entry
from vsbench.store.revisions import find_conflicts, read_revisions
from vsbench.store.trials import Store

FORMAT = 2


@dataclass(frozen=True)
class RunIndexEntry:
    """A run's version, as the last command that requested it saw it. Fields are stored keys."""

    method: str
    home: str
    code: str
    label: str
    """The label of its settings."""
    config: str
    """A digest of its whole config."""
    features: str
    synthetic: bool
    study: str
    files: Mapping[str, str]
    """The digest of each dataset file and input that it read, by `PartFingerprint.id`."""
    slot: str = ""
    """A digest of its name and task, which all its versions share."""
    token: str = ""
    """For external predictions, the `code` in their trials' specs."""
    key: str = ""
    revision: str = ""
    """With `key`, it names the version's dependency manifest."""
    search: str = ""
    """For a tuned run, the config keys that its search varied."""
    is_candidate: bool = False
    """Whether only searches have requested it, so that its test scores are not shown."""


@dataclass
class RunIndex:
    entries: dict[str, RunIndexEntry] = field(default_factory=dict)
    """By version id, the most recent last."""
    sources: dict[str, list[SourceFingerprint]] = field(default_factory=dict)
    """By code hash. The first file defines the method's class."""
    data: dict[str, DataFingerprint] = field(default_factory=dict)
    stores: Sequence[Store] = ()

    def record_run(
        self,
        run: RunKey,
        data: Sequence[DataFingerprint],
        sources: Sequence[SourceFile] = (),
        *,
        slot: str = "",
        token: str = "",
        key: str = "",
        revision: str = "",
        is_candidate: bool = False,
    ) -> None:
        self.data |= {fingerprint.id: fingerprint for fingerprint in data}
        if sources:
            self.sources[run.lineage.code] = list(map(SourceFingerprint.from_source_file, sources))
        lineage = run.lineage
        for version, entry in self.entries.items():
            if entry.code and entry.code == lineage.code:  # the class may be renamed or moved
                self.entries[version] = replace(entry, method=run.method, home=lineage.home)
        latest = RunIndexEntry(
            method=run.method,
            home=lineage.home,
            code=lineage.code,
            label=str(run.settings),
            config=lineage.config,
            features=run.feature_name,
            synthetic=run.signature.is_synthetic,
            study=lineage.study,
            files={part.id: part.digest for dataset in data for part in dataset.parts.values()},
            slot=slot,
            token=token,
            key=key,
            revision=revision,
            search=lineage.search,
            is_candidate=is_candidate,
        )
        self.add_entry(run.version, latest)

    def add_entry(self, version: str, entry: RunIndexEntry) -> None:
        """Add `entry` as the most recent.

        A run that was once requested outside a study, or outside a search, stays outside.
        """
        previous = self.entries.pop(version, entry)
        self.entries[version] = replace(
            entry,
            study=entry.study if previous.study else "",
            is_candidate=entry.is_candidate and previous.is_candidate,
        )

    def apply_current_names(self, run: RunKey) -> RunKey:
        """Return `run` with the names and study that it had when it was last requested."""
        if (entry := self.entries.get(run.version)) is None:
            return run
        lineage = replace(run.lineage, home=entry.home, study=entry.study)
        return replace(
            run.replace_features(entry.features, run.step_rate),
            method=entry.method,
            settings=Settings.from_label(entry.label),
            lineage=lineage,
        )

    @cached_property
    def edited_code(self) -> set[str]:
        """The code hashes whose source files have been modified."""
        return {
            code for code, files in self.sources.items() if any(file.is_modified for file in files)
        }

    @cached_property
    def replaced_data(self) -> set[str]:
        """The recorded data digests that no file has any longer."""
        recorded = [item for entry in self.entries.values() for item in entry.files.items()]
        current = dict(recorded)
        for fingerprint in self.data.values():
            current |= fingerprint.compute_current_digests()
        return {digest for _, digest in recorded} - set(current.values())

    @cached_property
    def stale_versions(self) -> set[str]:
        """The versions with a changed dependency.

        A file is compared with its current content, any other with later runs of the same code.
        """
        stale, latest = set[str](), dict[str, Manifest]()
        for version, entry in reversed(self.entries.items()):
            for store in self.stores if entry.code in self.sources else ():
                revisions = read_revisions(store, entry.key)
                if manifest := revisions.manifests.get(entry.revision):
                    files = {
                        name: value
                        for name, value in manifest.items()
                        if name.startswith((FILE, SOURCE))
                    }
                    others = {name: value for name, value in manifest.items() if name not in files}
                    changes = revisions.get_environment(store).find_changes(files)
                    conflicts = find_conflicts(others, latest.get(entry.code, {}))
                    if set(changes.values()) - {ABSENT} or conflicts:
                        stale.add(version)
                    latest[entry.code] = others | latest.get(entry.code, {})
        return stale

    def get_source_path(self, code: str) -> Path | None:
        """Return the file that defined the class with the hash `code`, if it is recorded."""
        return self.sources[code][0].path if code in self.sources else None

    def get_last_key(self, slot: str) -> str:
        keys = (entry.key for entry in reversed(self.entries.values()) if entry.slot == slot)
        return next(keys, "")


def read_run_index(stores: Iterable[Store]) -> RunIndex:
    """Merge the run indexes of `stores`. The first store's entries count as the most recent."""
    run_index = RunIndex(stores=list(stores))
    for store_index in map(_read_index_file, reversed(run_index.stores)):
        for version, entry in store_index.entries.items():
            run_index.add_entry(version, entry)
        run_index.sources |= store_index.sources
        run_index.data |= store_index.data
    return run_index


@contextmanager
def update_run_index(store: Store) -> Iterator[RunIndex]:
    with store.create_lock("ledger"):
        run_index = _read_index_file(store)
        before = _serialize_index(run_index, store)
        yield run_index
        if (after := _serialize_index(run_index, store)) != before:
            write_text(_get_index_path(store), after)


def _get_index_path(store: Store) -> Path:
    return store.root / ".current" / "ledger.json"


def _serialize_index(run_index: RunIndex, store: Store) -> str:
    base = store.root.resolve()
    fields = {
        "format": FORMAT,
        "uses": {version: vars(entry) for version, entry in run_index.entries.items()},
        "sources": {
            code: [file.to_json(base) for file in files]
            for code, files in run_index.sources.items()
        },
        "data": [fingerprint.to_json(base) for fingerprint in run_index.data.values()],
    }
    return json.dumps(fields)


def _read_index_file(store: Store) -> RunIndex:
    file, base = _get_index_path(store), store.root.resolve()
    try:
        fields = json.loads(file.read_bytes())
        if fields["format"] <= FORMAT:
            data = [DataFingerprint.from_json(record, base) for record in fields.get("data", ())]
            return RunIndex(
                entries={
                    version: RunIndexEntry(**migrate_index_entry(entry, fields["format"]))
                    for version, entry in fields["uses"].items()
                },
                sources={
                    code: [SourceFingerprint.from_json(record, base) for record in records]
                    for code, records in fields.get("sources", {}).items()
                },
                data={fingerprint.id: fingerprint for fingerprint in data},
            )
    except (FileNotFoundError, NotADirectoryError):
        return RunIndex()
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{file} is damaged ({get_first_line(error)}). It holds no results: delete it, and "
            "repeat the commands of the runs that are current."
        ) from None
    raise InputError(f"{file} was written by a newer vsbench. Upgrade to read it.")
