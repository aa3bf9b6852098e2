"""All knowledge of older stored formats. Readers apply it in memory; no file is converted.

Format 1 differs from format 2 as follows.

- Trials: the method's name is part of the version, and its class is not recorded. Dataset digests
  cover all videos and no named inputs. The signature omits the annotators' scores, and its
  `sources` field includes the features. Marker files take the role of the run index.
- Score files: there are no columns after `value`, so a run has no version, lineage or row count.
  Its rows stay unversioned when a newer run is added to the file.

Before format 3, trials have no evaluation grid, and the `labels` and `sources` of SumMe and TVSum
include `gtsummary`. A newer run on the same files supplies the digests without it.

In score files before format 3, `por` divides by the F1 of random scores per step, not per frame.

A field that a later format added and that has a default needs no migration: `checksums` and
`seconds` in `result.json`, and the input shapes in a weights file.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from vsbench.core.run_key import Lineage, Origin, RunKey
from vsbench.core.scores import RunScores, format_run_columns, iter_frame_runs
from vsbench.core.signature import UNSTATED, Signature, compute_digest, format_splits_field
from vsbench.core.video import get_dataset_name, get_video_key
from vsbench.protocols.signature_fields import compute_sources_field, compute_test_signature
from vsbench.store.trial_spec import TrialSpec

if TYPE_CHECKING:  # the readers import this module
    import pandas as pd

    from vsbench.store.run_index import RunIndex
    from vsbench.store.score_files import ScoreFile
    from vsbench.store.stored_run import StoredRun


class Format1Spec(TrialSpec):
    """The spec of a format 1 trial."""

    name_fields = ()  # only the name distinguishes two classes in one file
    digests_all_videos = True

    @property
    def content_digests(self) -> tuple[str, ...]:
        """Empty, since its digests are not comparable with those in the run index."""
        return ()


def migrate_spec(fields: dict) -> TrialSpec | None:
    """Return the spec for the `fields` of a `spec.json` in an older format, or else None."""
    if fields["format"] != 1:
        return None
    content = {
        name: {"labels": labels, "features": features}
        for name, (labels, features) in fields["content"].items()
    }
    return Format1Spec.from_json(fields | {"content": content, "inputs": []})


def migrate_stored_run(run: "StoredRun") -> "StoredRun":
    """Return `run` with a current signature, computed from the labels in its trials."""
    if not isinstance(run.spec, Format1Spec) or not run.has_all_folds:
        return run
    return replace(run, key=replace(run.key, signature=_compute_trial_signature(run)))


def _compute_trial_signature(run: "StoredRun") -> Signature:
    """Return the current form of the signature of `run`, at the steps of its trials."""
    if not isinstance(run.spec, Format1Spec):
        return run.spec.signature
    specs = [trial.spec for trial in run.fold_trials]
    test_keys = [list(map(get_video_key, spec.test)) for spec in specs]
    signature = run.spec.signature
    test_signature = compute_test_signature(run.load_examples(), test_keys, signature.is_synthetic)
    signature = replace(signature, annotators=test_signature.annotators, copy=test_signature.copy)
    if signature.sources != UNSTATED:
        labels = {name: run.spec.content[name].labels for name in _get_source_datasets(specs)}
        sources = compute_sources_field([spec.train + spec.validation for spec in specs], labels)
        signature = replace(signature, sources=sources)
    return signature


def find_grid_digests(runs: Sequence["StoredRun"]) -> dict[str, str]:
    """Map `labels` and `sources` to their values on each grid of `runs` that changes no score."""
    digests: dict[str, str] = {}
    for run in runs:
        if run.grid and not run.grid.step_rate:
            old, new = _compute_trial_signature(run), run.key.signature
            digests |= {old.labels: new.labels, old.sources: new.sources}
    return digests


def migrate_digests(run: RunKey, digests: Mapping[str, str]) -> RunKey:
    """Return `run` with the `labels` and `sources` that `find_grid_digests` maps them to."""
    labels, sources = run.signature.labels, run.signature.sources
    signature = replace(
        run.signature, labels=digests.get(labels, labels), sources=digests.get(sources, sources)
    )
    return replace(run, signature=signature)


def get_format_priority(run: "StoredRun") -> tuple[int, bool]:
    """Return a sort key: a newer format is greater, then a version that format 1 marks current."""
    spec = run.spec
    if not isinstance(spec, Format1Spec):
        return spec.format, False
    identity = [
        spec.dataset,
        spec.protocol,
        str(spec.signature),
        spec.method,
        str(run.key.settings),
    ]
    marker = run.trials[0].directory.parent / ".current" / compute_digest(identity, 20)
    version = compute_digest([spec.code, spec.config, spec.precision, spec.engine])
    return spec.format, marker.is_file() and marker.read_text() == version


def migrate_index_entry(fields: dict, index_format: int) -> dict:
    """Split a measured run's `token`, which is `KEY+REVISION` in format 1 of the run index."""
    if index_format > 1 or not fields["code"]:
        return fields
    key, _, revision = fields.get("token", "").partition("+")
    return fields | {"token": "", "key": key, "revision": revision}


def migrate_score_table(table: "pd.DataFrame") -> "pd.DataFrame":
    """Return a score file's `table` with an `about` column, which is empty for a damaged run."""
    if "about" in table:
        return table
    # Only a method's rows are counted, so a reference row may have empty or repeated values.
    is_redundant = table["value"].isna() | table.drop(columns="value").duplicated(keep="last")
    table = table[~(is_redundant & (table["origin"] == Origin.REFERENCE))]
    about_cells = np.full(len(table), "", object)
    for scores, row_indices in iter_frame_runs(table):
        if _has_all_rows(scores):
            about_cells[row_indices[0]] = json.dumps({"format": 1, "rows": scores.row_count})
    return table.assign(about=about_cells)


def migrate_run_scores(scores: RunScores, file_format: int) -> RunScores:
    """Rename `por` to `por_per_step` before format 3, so that it never merges with today's `por`.

    No command selects that metric, but its rows are kept when the file is rewritten.
    """
    new_names = {"por": "por_per_step"} if file_format < 3 else {}
    values = {new_names.get(name, name): column for name, column in scores.values.items()}
    return replace(scores, values=values)


def get_version_id(run: RunKey) -> str:
    """Return `run.version`, or a digest of the key for a format 1 row, which has no version."""
    if run.version or run.is_reference:
        return run.version
    return compute_digest(format_run_columns(run) | {"signature": str(run.signature.unscored)}, 10)


def migrate_score_files(
    files: Sequence["ScoreFile"], stored_runs: Sequence["StoredRun"]
) -> list["ScoreFile"]:
    """Give each run in `files` a version id, and its current signature if `stored_runs` has it.

    The result is for reading only. Written back, its rows could no longer be matched to a store.
    """
    digests = find_grid_digests(stored_runs)
    return [
        _replace_keys(file, lambda key: migrate_digests(key, digests))
        for file in _migrate_format_1_files(files, stored_runs)
    ]


def _migrate_format_1_files(
    files: Sequence["ScoreFile"], stored_runs: Sequence["StoredRun"]
) -> Sequence["ScoreFile"]:
    keys = (scores.run for file in files for scores in file.scores)
    if all(key.version or key.is_reference for key in keys):
        return files
    current_signatures: dict[Signature, Signature] = {}
    stored_keys: dict[tuple[Signature, str, str], RunKey] = {}
    for run in reversed(stored_runs):
        if run.has_all_folds:
            old_signature = _compute_format_1_signature([trial.spec for trial in run.fold_trials])
            # Not `run.key.signature`: format 1 rows were scored at the steps of their file.
            current_signatures[old_signature] = _compute_trial_signature(run)
            if isinstance(run.spec, Format1Spec):
                stored_keys[old_signature, run.key.protocol, run.key.title] = run.key

    def migrate_key(key: RunKey) -> RunKey:
        if key.version:
            return key
        key, old_signature = replace(key, version=get_version_id(key)), key.signature.unscored
        if old_signature not in current_signatures:
            return key
        budget, convention = key.signature.budget, key.signature.convention
        signature = replace(current_signatures[old_signature], budget=budget, convention=convention)
        if not key.is_reference:
            key = stored_keys.get((old_signature, key.protocol, key.title), key)
        return replace(key, signature=signature)

    return [_replace_keys(file, migrate_key) for file in files]


def _replace_keys(file: "ScoreFile", convert: Callable[[RunKey], RunKey]) -> "ScoreFile":
    return replace(file, scores=[scores.replace_key(convert(scores.run)) for scores in file.scores])


def fill_missing_homes(runs: Sequence[RunKey]) -> list[RunKey]:
    """Give each format 1 run the class of the first of `runs` that has its method name."""
    homes = {run.method: run.lineage.home for run in reversed(runs) if run.lineage.home}
    return [
        replace(run, lineage=replace(run.lineage, home=homes.get(run.method, "")))
        if run.origin == Origin.MEASURED and not run.lineage.home
        else run
        for run in runs
    ]


def get_distinguishing_code(lineage: Lineage) -> str:
    """Return the code hash, or "" for format 1, where different code is always another version."""
    return lineage.code if lineage.content else ""


def has_class_identity(spec: TrialSpec) -> bool:
    """Return whether the trial records its method's class. Format 1 has only the method's name."""
    return not isinstance(spec, Format1Spec)


def is_current_without_manifest(spec: TrialSpec, run_index: "RunIndex") -> bool:
    """Return whether the source files of a trial from vsbench 0.2 are unchanged.

    Such a trial has no dependency manifest, and its code hash follows another rule.
    """
    code = spec.code[:8]
    return code in run_index.sources and code not in run_index.edited_code


def _compute_format_1_signature(fold_specs: Sequence[TrialSpec]) -> Signature:
    """Return the signature that format 1 gives the task of `fold_specs`, which have any format."""
    signature = replace(fold_specs[0].signature, annotators=UNSTATED, copy=UNSTATED)
    if signature.sources == UNSTATED:
        return signature
    names, content = _get_source_datasets(fold_specs), fold_specs[0].content
    videos = [sorted(spec.train + spec.validation) for spec in fold_specs]
    digests = [
        {"labels": content[name].labels, "features": content[name].features} for name in names
    ]
    return replace(signature, sources=f"{'+'.join(names)}-{compute_digest([videos, digests])}")


def _get_source_datasets(fold_specs: Sequence[TrialSpec]) -> list[str]:
    videos = (video for spec in fold_specs for video in spec.train + spec.validation)
    return sorted(set(map(get_dataset_name, videos)))


def _has_all_rows(scores: RunScores) -> bool:
    """Check a format 1 run, which has no row count, against the folds' digest in its signature."""
    folds = list(scores.folds.values())
    if scores.run.signature.splits not in (UNSTATED, format_splits_field(folds)):
        return False
    expected_count = len(scores.seeds) * sum(map(len, folds)) * len(scores.values)
    return scores.run.is_reference or scores.row_count == expected_count
