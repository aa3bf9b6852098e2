"""Resolving which version of each run is current.

A run is outdated if its code or data has been edited since. A newer version replaces it in tables;
if there is none, it stays and is flagged. The run index orders the versions that this store ran.
The score files' replacement records order all others.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from vsbench.core.run_key import OutdatedReason, RunKey
from vsbench.store.migrations import fill_missing_homes, get_distinguishing_code, get_version_id
from vsbench.store.run_index import RunIndex
from vsbench.store.score_files import Replacement, Replacements


def select_current_versions(
    runs: Sequence[RunKey], run_index: RunIndex, replacements: Replacements
) -> dict[RunKey, RunKey]:
    """Map each of `runs` that tables show to its key as `annotate_versions` returns it.

    If neither `run_index` nor `replacements` orders two versions, the earlier in `runs` is newer.
    """
    annotated = annotate_versions(runs, run_index)
    recency = {version: index for index, version in enumerate(run_index.entries)}
    successors = {
        run: set() if run.version in recency else find_successors(run, replacements)
        for run in annotated
    }
    by_identity: dict[Hashable, list[RunKey]] = defaultdict(list)
    for run in sorted(annotated, key=lambda run: -recency.get(run.version, -1)):
        by_identity[get_run_identity(annotated[run])].append(run)
    selected: set[RunKey] = set()
    for versions in by_identity.values():
        version_ids = set(map(get_version_id, versions))
        unreplaced = [run for run in versions if version_ids.isdisjoint(successors[run])]
        current = [run for run in unreplaced if not annotated[run].outdated] or unreplaced[:1]
        selected.update({_get_provenance_key(run): run for run in reversed(current)}.values())
    for run in selected:
        if successors[run] and not annotated[run].outdated:
            annotated[run] = replace(annotated[run], outdated=OutdatedReason.OLDER_VERSION)
    return {run: key for run, key in annotated.items() if run in selected}


def annotate_versions(runs: Sequence[RunKey], run_index: RunIndex) -> dict[RunKey, RunKey]:
    """Map each of `runs` to a key with its latest names in `run_index` and its `outdated` flag."""
    renamed = fill_missing_homes([run_index.apply_current_names(run) for run in runs])
    return dict(zip(runs, _flag_outdated(renamed, run_index), strict=True))


def find_successors(run: RunKey, replacements: Replacements) -> set[str]:
    """Return the ids of the versions that replace `run` according to `replacements`."""
    version_id = get_version_id(run)
    generation = replacements.get(version_id, Replacement()).generation
    return {
        successor_id
        for successor_id, record in replacements.items()
        if version_id in record.replaces and record.generation > generation
    }


def get_run_identity(run: RunKey) -> Hashable:
    """Return a key that all versions of `run` share, across edits to code and dataset files."""
    signature = replace(run.signature, labels="", annotators="", copy="", features="", sources="")
    return (
        (run.lineage.home or run.method, run.settings, run.origin, run.part),
        (run.dataset, run.protocol, signature, run.signature.sources.rpartition("-")[0]),
        (run.feature_name, run.inputs, run.pretrain, run.lineage.search),
    )


def _get_provenance_key(run: RunKey) -> Hashable:
    """Return what distinguishes current runs of one identity, such as same-named files' classes."""
    return run.signature, run.lineage.content, get_distinguishing_code(run.lineage)


def _flag_outdated(runs: Sequence[RunKey], run_index: RunIndex) -> list[RunKey]:
    entries = [entry for entry in run_index.entries.values() if entry.code]
    unedited = [entry for entry in entries if entry.code not in run_index.edited_code]
    latest_codes = {entry.home: entry.code for entry in (*entries, *unedited)}
    # `method.py:Model` is a different class in each working directory.
    latest_codes_by_path = {
        (entry.home, run_index.get_source_path(entry.code)): entry.code for entry in unedited
    }
    config_digests = {
        (entry.code, entry.label, entry.search, entry.synthetic): entry.config for entry in entries
    }
    indexed_codes = {entry.code for entry in entries}
    local_runs = [run for run in runs if run.version in run_index.entries]
    local_codes = {(run.lineage.code, run.signature.is_synthetic) for run in local_runs}

    def has_older_code(run: RunKey) -> bool:
        home, code, is_synthetic = run.lineage.home, run.lineage.code, run.signature.is_synthetic
        if code in run_index.edited_code or run.version in run_index.stale_versions:
            return True
        config = config_digests.get(
            (code, str(run.settings), run.lineage.search, is_synthetic), run.lineage.config
        )
        if run.version in run_index.entries and config != run.lineage.config:
            return True  # a file that the config names has changed, such as a checkpoint
        if path := run_index.get_source_path(code):
            return latest_codes_by_path.get((home, path), code) != code
        # Code from another store is older only if `runs` also has this store's code of that class.
        latest = latest_codes.get(home, code)
        return latest != code and (code in indexed_codes or (latest, is_synthetic) in local_codes)

    def get_outdated_reason(run: RunKey) -> OutdatedReason | None:
        if has_older_code(run):
            return OutdatedReason.OLDER_CODE
        if run_index.replaced_data.intersection(run.lineage.content):
            return OutdatedReason.OLDER_DATA
        return None

    return [replace(run, outdated=get_outdated_reason(run)) for run in runs]
