"""Merging the copies of a run that stores and score files hold."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from vsbench.core.run_key import Lineage, RunKey
from vsbench.core.scores import RunScores, Scores
from vsbench.core.signature import compute_digest
from vsbench.store.migrations import get_version_id
from vsbench.store.score_files import Replacement, ScoreFile
from vsbench.store.stored_run import StoredRun


def get_merge_key(run: RunKey) -> Hashable:
    """Return a key that is equal for all copies of a run's scores at one budget and convention."""
    return (run.version, run.signature) if run.version else replace(run, lineage=Lineage())


def merge_scores(copies: Iterable[RunScores]) -> Scores:
    """Return each run once, with the seeds and metrics of all its copies. The first copy wins."""
    runs: dict[Hashable, RunScores] = {}
    for copy in copies:
        key = get_merge_key(copy.run)
        merged = runs[key].merge_missing(copy) if key in runs else copy
        if merged.run.lineage.study and not copy.run.lineage.study:  # also run outside the study
            lineage = replace(merged.run.lineage, study="")
            merged = merged.replace_key(replace(merged.run, lineage=lineage))
        runs[key] = merged
    return list(runs.values())


def list_file_runs(files: Iterable[ScoreFile]) -> list[StoredRun]:
    """Return a copy for each run in `files`, with an unscored key. Reference rows are omitted."""
    runs = []
    for file in files:
        for index, scores in enumerate(file.scores):
            if not (key := scores.run).is_reference:
                key = replace(key, version=get_version_id(key), signature=key.signature.unscored)
                seeds = set() if index in file.damaged_indices else scores.seeds
                runs.append(StoredRun(key, file_seeds={file.path: seeds}))
    return runs


def merge_runs(copies: Iterable[StoredRun]) -> list[StoredRun]:
    """Return each version once, with its first copy's key and the trials and files of all."""
    runs: dict[str, StoredRun] = {}
    for copy in copies:
        merged = runs.get(copy.id, StoredRun(copy.key))
        file_seeds = dict(merged.file_seeds)
        for path, seeds in copy.file_seeds.items():
            file_seeds[path] = file_seeds.get(path, set()) | seeds
        unfinished_trials = [*merged.unfinished_trials, *copy.unfinished_trials]
        trials = merged.trials or copy.trials
        runs[copy.id] = StoredRun(merged.key, trials, unfinished_trials, file_seeds)
    return list(runs.values())


def merge_replacements(files: Iterable[ScoreFile]) -> dict[str, Replacement]:
    """Return the record with the greatest `generation` among each version's copies."""
    records = (item for file in files for item in file.replacements.items())
    return dict(sorted(records, key=lambda item: item[1]))


def rename_conflicting_versions(file: ScoreFile, new_scores: Scores) -> ScoreFile:
    """Give a new id to each run in `file` whose values contradict its copy in `new_scores`.

    Another store can get other results under the same id, from other hardware or dependencies.
    """
    by_key = {get_merge_key(scores.run): scores for scores in new_scores if scores.run.version}
    renamed, replacements = list(file.scores), dict(file.replacements)
    for index, old in enumerate(file.scores):
        new = by_key.get(get_merge_key(old.run))
        if new and index not in file.damaged_indices and new.has_conflict_with(old):
            values = [column.tolist() for column in old.values.values()]
            version = compute_digest([old.run.version, values], 10)
            renamed[index] = old.replace_key(replace(old.run, version=version))
            if old.run.version in replacements:
                replacements[version] = replacements[old.run.version]
    return replace(file, scores=renamed, replacements=replacements)
