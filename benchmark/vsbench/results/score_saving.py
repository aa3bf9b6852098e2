"""Adding scores to score files. A run's other versions are kept, and recorded as replaced."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_count
from vsbench.core.progress import log
from vsbench.core.run_key import RunKey
from vsbench.core.scores import RunScores, Scores
from vsbench.core.signature import compute_digest
from vsbench.results.merging import (
    get_merge_key,
    list_file_runs,
    merge_replacements,
    merge_runs,
    merge_scores,
    rename_conflicting_versions,
)
from vsbench.results.versions import (
    annotate_versions,
    find_successors,
    get_run_identity,
    select_current_versions,
)
from vsbench.store.run_index import RunIndex, read_run_index
from vsbench.store.score_files import (
    DEMO_PREFIX,
    SCORE_FILE_PATTERN,
    Replacement,
    Replacements,
    ScoreFile,
    get_result_path,
    is_score_file,
    list_csv_files,
    read_score_file,
    resolve_score_path,
    write_score_file,
)
from vsbench.store.stored_run import StoredRun, group_trials_into_runs
from vsbench.store.trials import Store, open_store


def save_scores(scores: Scores, results_directory: Path) -> list[Path]:
    """Add `scores` to one file for each signature, and return the files' paths."""
    by_path: dict[Path, Scores] = defaultdict(list)
    for run_scores in scores:
        run = run_scores.run
        name = f"{run.protocol}-{run.dataset}-{compute_digest(str(run.signature))}.csv"
        path = get_result_path(results_directory, name, run.signature.is_synthetic)
        by_path[path].append(run_scores)
    return [add_to_score_file(path, file_scores) for path, file_scores in by_path.items()]


def add_to_score_file(path: Path, scores: Scores) -> Path:
    """Add `scores` to `path`, keeping its other runs, versions, seeds and metrics."""
    store, path = open_store(path.parent), resolve_score_path(path)
    with store.create_lock(path.name):
        original = read_score_file(path) if path.exists() else ScoreFile(path)
        file = rename_conflicting_versions(original, scores)
        file.check_intact(lambda damaged: not _is_repaired(damaged, scores))
        related_files = [file, *_read_related_files(path, scores)]
        new_runs = list_file_runs([ScoreFile(path, scores)])
        old_runs = [run for run in list_file_runs(related_files) if run.seed_count]
        run_index, old_records = read_run_index([store]), merge_replacements(related_files)
        records = _record_replacements(new_runs, old_runs, run_index, old_records)
        updated = ScoreFile.from_scores(path, _merge_into_file(file, scores, run_index), records)
        if not updated.is_equal_to(original):
            write_score_file(updated)
    unchanged_ids = {run.id for run in old_runs if records.get(run.id) == old_records.get(run.id)}
    if promoted := [run for run in new_runs if run.id not in unchanged_ids]:
        _log_replacements(promoted, old_runs, store, run_index, old_records)
    return path


def _is_repaired(damaged: RunScores, scores: Scores) -> bool:
    """Return whether `scores` has all the seeds and metrics of `damaged`."""
    return any(
        get_merge_key(new.run) == get_merge_key(damaged.run)
        and new.seeds >= damaged.seeds
        and new.values.keys() >= damaged.values.keys()
        for new in scores
    )


def _read_related_files(path: Path, scores: Scores) -> list[ScoreFile]:
    """Read the other files in the directory of `path` that can hold versions of `scores`' runs."""
    is_demo = path.name.startswith(DEMO_PREFIX)
    tasks = {f"{run_scores.run.protocol}-{run_scores.run.dataset}-" for run_scores in scores}
    prefixes = tuple(get_result_path(path.parent, task, is_demo).name for task in tasks)
    files = []
    for sibling in sorted(set(list_csv_files(path.parent)) - {path}):
        name = sibling.name
        is_other_task = SCORE_FILE_PATTERN.fullmatch(name) and not name.startswith(prefixes)
        if name.startswith(DEMO_PREFIX) == is_demo and not is_other_task:
            with suppress(InputError, OSError):  # the commands that show that file report it
                if is_score_file(sibling):
                    files.append(read_score_file(sibling))
    return files


def _merge_into_file(file: ScoreFile, scores: Scores, run_index: RunIndex) -> Scores:
    """Return the runs of `file` in their order, then the new ones, all under their latest names."""
    merged = merge_scores([*scores, *file.intact_scores])
    order = {get_merge_key(run_scores.run): index for index, run_scores in enumerate(file.scores)}
    merged.sort(key=lambda run_scores: order.get(get_merge_key(run_scores.run), len(order)))
    annotated = annotate_versions([run_scores.run for run_scores in merged], run_index)
    return [run_scores.replace_key(annotated[run_scores.run]) for run_scores in merged]


def _record_replacements(
    new_runs: Sequence[StoredRun],
    old_runs: Sequence[StoredRun],
    run_index: RunIndex,
    old_records: Replacements,
) -> dict[str, Replacement]:
    """Return `old_records` with a new record for each of `new_runs` that became current."""
    records = dict(old_records)
    new_ids = {run.id for run in new_runs}
    for versions in _group_by_identity(merge_runs([*new_runs, *old_runs]), run_index):
        if new_ids.isdisjoint(key.version for key in versions):
            continue
        current = select_current_versions(versions, run_index, old_records)
        replaced = [key for key in versions if key not in current]
        generation = 1 + max(
            old_records.get(key.version, Replacement()).generation for key in versions
        )
        for key in (key for key in current if key.version in new_ids):
            is_recorded = all(key.version in find_successors(old, old_records) for old in replaced)
            if find_successors(key, old_records) or not is_recorded:
                replaced_ids = tuple(sorted(old.version for old in replaced))
                records[key.version] = Replacement(generation, replaced_ids)
    return records


def _log_replacements(
    promoted: Sequence[StoredRun],
    old_runs: Sequence[StoredRun],
    store: Store,
    run_index: RunIndex,
    old_records: Replacements,
) -> None:
    """Log each version that a `promoted` run replaces, if it has more seeds or is not in `store`.

    `promoted` are the saved runs that were not the current version before.
    """
    store_runs: list[StoredRun] = []
    with suppress(InputError):  # another run's damaged trial must not fail this command
        store_runs = [run for run in group_trials_into_runs(store) if run.complete_seeds]
    runs = {run.id: run for run in merge_runs([*promoted, *old_runs, *store_runs])}
    promoted_ids = {run.id for run in promoted}
    for versions in _group_by_identity(list(runs.values()), run_index):
        current = select_current_versions(versions, run_index, old_records)
        new = next((runs[key.version] for key in current if key.version in promoted_ids), None)
        if new is None:
            continue
        others = [key for key in versions if key.version not in promoted_ids]
        for key in select_current_versions(others, run_index, old_records):
            old = runs[key.version]
            if key not in current and (old.seed_count > new.seed_count or not old.trials):
                log.warning(
                    "%s (%s) replaces version %s (%s%s) in tables. That version is kept: pass its "
                    "id to `vsbench compare` or `vsbench table --method`.",
                    new.key.title,
                    format_count(new.seed_count, "seed"),
                    old.id,
                    format_count(old.seed_count, "seed"),
                    "" if old.trials else ", only in a score file",
                )


def _group_by_identity(runs: Sequence[StoredRun], run_index: RunIndex) -> list[list[RunKey]]:
    groups: dict[Hashable, list[RunKey]] = defaultdict(list)
    for key, annotated in annotate_versions([run.key for run in runs], run_index).items():
        groups[get_run_identity(annotated)].append(key)
    return list(groups.values())
