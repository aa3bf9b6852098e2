"""Deciding whether stored trials are reused, and recording what new ones depend on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from vsbench.core.formatting import format_list
from vsbench.core.signature import compute_digest
from vsbench.methods.configured_method import ConfiguredMethod, LoadedMethod
from vsbench.methods.dependency_manifest import FILE, Environment, format_entry
from vsbench.methods.dependency_recorder import read_journal
from vsbench.methods.seeding import seed_generators
from vsbench.store.revisions import (
    create_conflict_error,
    format_entries,
    read_revisions,
    split_revision,
    update_revisions,
)
from vsbench.store.trial_spec import TrialSpec
from vsbench.store.trials import CHECKPOINT, JOURNAL, Store

if TYPE_CHECKING:
    from vsbench.execution.plan import Job


@dataclass(frozen=True)
class Revision:
    """The revision that a run's trials are stored under."""

    key: str = ""
    name: str = ""
    changes: str = ""
    """If it is new: the dependencies that differ from the previous revision's."""
    is_forced: bool = False

    def apply(self, spec: TrialSpec) -> TrialSpec:
        return replace(spec, code=f"{spec.code}+{self.name}") if self.name else spec


def select_revision(
    specs: list[TrialSpec], method: ConfiguredMethod, store: Store, force: bool
) -> Revision:
    """Select the revision for `specs`, the trials of one run."""
    key = specs[0].version
    revisions = read_revisions(store, key)
    needs_manifest = force or not method.source.is_built_in
    if not revisions.manifests and needs_manifest and any(map(store.has_trial, specs)):
        revisions.manifests[""], force = {}, True  # the trials were copied without their manifest
    name, changes = revisions.select(method.source.environment, force)
    return Revision(key, name, format_entries(changes), force)


def is_current(spec: TrialSpec, code_hash: str, environment: Environment, store: Store) -> bool:
    """Return whether the trial of `spec` has `code_hash`, and its manifest still holds."""
    key, revision = split_revision(spec)
    manifest = read_revisions(store, key).manifests.get(revision, {})
    return spec.code.startswith(code_hash) and not environment.find_changes(manifest)


def register_revision(job: "Job") -> None:
    """Add the job's revision to the store, before any of its trials runs."""
    with update_revisions(job.store, job.revision.key) as revisions:
        revisions.register(job.revision.name, job.revision.is_forced)
        revisions.key_hashes = hash_key_parts(job)
        revisions.set_environment(job.store, job.method.source.environment)


def hash_key_parts(job: "Job") -> dict[str, str]:
    """Return a hash of each part of the job's key, by the name that messages use for it."""
    spec, method = job.spec, job.method
    environment = method.source.environment
    files = {
        file.module: format_entry(f"{FILE}:{environment.format_path(file.path)}")
        for file in method.user_sources
    }
    parts = {files.get(name, name): value for name, value in method.code_hashes.items()}
    parts |= {
        f"dataset {name}": compute_digest(content.compute_part_digests())
        for name, content in spec.content.items()
    }
    parts |= {f"config key {key}": compute_digest(value) for key, value in spec.config.items()}
    return parts | {"precision": spec.precision, "pretraining": spec.starts_from}


def explain_retraining(job: "Job", previous_key: str, pretraining: "Job | None") -> str:
    """Return what has changed since the run was last stored under `previous_key`, if anything."""
    changes = job.revision.changes or (pretraining.revision.changes if pretraining else "")
    if changes or job.revision.is_forced or previous_key in ("", job.revision.key):
        return changes
    previous, current = read_revisions(job.store, previous_key).key_hashes, hash_key_parts(job)
    names = [name for name in current | previous if previous.get(name) != current.get(name)]
    return format_list(names, 3) if previous else ""


def validate_revision(job: "Job") -> None:
    """Raise InputError if a dependency that the run's stored trials read has changed."""
    manifest = read_revisions(job.store, job.revision.key).manifests.get(job.revision.name, {})
    if changes := job.method.source.environment.find_changes(manifest):
        raise create_conflict_error(changes)


@contextmanager
def record_dependencies(job: "Job", seed: int) -> Iterator[LoadedMethod]:
    """Load the job's method, and add what it reads in the block to its revision's manifest."""
    work_directory, environment = (
        job.store.get_work_directory(job.spec),
        job.method.source.environment,
    )
    journal = work_directory / JOURNAL
    validate_revision(job)
    if journal.exists() and environment.find_changes(read_journal(journal)):
        (work_directory / CHECKPOINT).unlink(missing_ok=True)
        journal.unlink()
    seed_generators(seed)  # for what the method draws as it is imported
    with job.method.load(journal, job.store.root) as loaded:
        yield loaded
    if journal.exists():
        with update_revisions(job.store, job.revision.key) as revisions:
            revisions.add_manifest(job.revision.name, read_journal(journal, environment))
