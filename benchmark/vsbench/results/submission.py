"""Turning stored runs into bundles, with one file of reference rows for each task."""

import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import numpy as np

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.fold import Fold
from vsbench.core.formatting import format_list
from vsbench.core.loaded_run import LoadedRun
from vsbench.core.progress import log
from vsbench.core.run_details import RunDetails
from vsbench.core.run_key import RunKey
from vsbench.core.scores import RunScores, Scores
from vsbench.core.settings import Settings
from vsbench.core.signature import UNSTATED, compute_digest
from vsbench.datasets.standard_steps import count_frames_per_step, is_on_grid
from vsbench.metrics.definitions import LABEL_ONLY_METRICS
from vsbench.options.bundle_commands import SubmitOptions
from vsbench.results.collection import ResultCollection
from vsbench.results.run_details import (
    add_implied_disclosures,
    build_run_details,
    redact_directories,
)
from vsbench.results.run_search import find_runs_on_each_task, find_single_run
from vsbench.results.run_selection import build_run_filter
from vsbench.results.verification import validate_bundle
from vsbench.results.versions import get_run_identity
from vsbench.scoring.reference_rows import STANDARD_ROW_NAMES, STANDARD_ROWS
from vsbench.scoring.score_runs import ScoringConfig, score_runs
from vsbench.store.bundles import (
    BUNDLES_DIRECTORY,
    Bundle,
    BundledPrediction,
    BundleFiles,
    InvalidBundle,
    find_bundles,
    is_bundle,
    parse_bundle,
    read_bundle,
    serialize_bundle,
    write_bundle,
)
from vsbench.store.score_files import ScoreFile, get_result_path, write_score_file
from vsbench.store.stored_run import StoredRun, load_run

MAX_NAME_LENGTH = 60


@dataclass(frozen=True)
class Submission:
    bundle: Bundle
    files: BundleFiles
    reference_file: ScoreFile


def submit_runs(names: Sequence[str], options: SubmitOptions) -> list[Submission]:
    """Write a bundle for each run that `names` select. If one is invalid, none is written."""
    paths = options.sources or [options.results_directory]
    with_bundles = ResultCollection.from_paths(paths, options)
    collection = replace(with_bundles, bundle_paths=())
    runs = _select_runs(names, collection, with_bundles, options)
    descriptions = _assign_feature_descriptions(options.features, runs, collection.stored_runs)
    directory = options.output or options.results_directory / BUNDLES_DIRECTORY
    loaded_runs = [_load_on_grid(run, collection) for run in runs]
    scoring = ScoringConfig(options.budget, options.convention, LABEL_ONLY_METRICS, STANDARD_ROWS)
    all_scores = score_runs(loaded_runs, scoring)
    scores_by_version = {scores.run.version: scores for scores in all_scores}
    existing_paths = _index_existing_bundles(directory)
    submissions: dict[Path, Submission] = {}
    for run, loaded in zip(runs, loaded_runs, strict=True):
        if (scores := scores_by_version.get(run.id)) is None:
            raise InputError(f"{run.key.title} has no scores at this budget. Change --budget.")
        key = _redact_key(scores.run)
        path = existing_paths.get(get_run_identity(key)) or get_result_path(
            directory, _format_bundle_name(key), key.signature.is_synthetic
        )
        if path in submissions:
            raise InputError(
                f"{submissions[path].bundle.key.version} and {run.id} are two versions of "
                f"{key.title}. Submit one of them by its id."
            )
        previous = _read_previous_bundle(path, scores, options.force)
        details = build_run_details(scores, run.trials, collection.run_index)
        disclosures = [*details.disclosures, *(options.disclosures or previous.disclosures)]
        details = replace(
            details,
            features_description=descriptions.get(key.feature_name, previous.features_description),
            disclosures=tuple(dict.fromkeys(disclosures)),
            command=options.command or details.command or previous.command,
        )
        details = add_implied_disclosures(details, key)
        files = _serialize_run(replace(scores, run=key, details=details), run, loaded)
        reference_file = _build_reference_file(scores.run, all_scores, directory)
        submissions[path] = Submission(_parse_new_bundle(path, files, key), files, reference_file)
    for path, submission in submissions.items():
        write_bundle(path, submission.files)
    reference_files = (submission.reference_file for submission in submissions.values())
    for file in {file.path: file for file in reference_files}.values():
        write_score_file(file)
    return list(submissions.values())


def _select_runs(
    names: Sequence[str],
    collection: ResultCollection,
    with_bundles: ResultCollection,
    options: SubmitOptions,
) -> list[StoredRun]:
    """Return the runs of `collection` that `names` match.

    `with_bundles` is read only if a name matches none, so an invalid bundle can be replaced.
    """
    if bool(names) == options.all_runs:
        raise InputError("Name the runs to submit, or pass --all. `vsbench runs list` shows them.")
    run_filter = build_run_filter(options)
    candidates = [*collection.stored_runs, *collection.find_replaced_runs(names)]
    runs = [run for run in candidates if run.key in run_filter]
    if options.all_runs:
        runs = [
            run for run in runs if not run.key.part and run.key.method not in STANDARD_ROW_NAMES
        ]
        if not runs:
            raise InputError("The store has no complete run to submit: see `vsbench runs list`.")
        real_runs = [run for run in runs if not run.key.signature.is_synthetic]
        return real_runs or runs
    selected: dict[str, StoredRun] = {}
    for name in names:
        if not (matches := find_runs_on_each_task(name, runs)):
            # The name may contain a feature set, which only bundles define.
            listed_runs = [run for run in with_bundles.list_runs() if run.key in run_filter]
            ids = {run.id for run in find_runs_on_each_task(name, listed_runs)}
            if not (matches := [run for run in runs if run.id in ids]):
                _reject_run_without_predictions(name, listed_runs)
        selected |= {run.id: run for run in matches}
    return list(selected.values())


def _reject_run_without_predictions(name: str, runs: Sequence[StoredRun]) -> NoReturn:
    [run, *_] = find_runs_on_each_task(name, runs) or [find_single_run(name, runs)]
    if bundle_paths := list(filter(is_bundle, run.file_seeds)):
        raise InputError(
            f"The store has no run {name!r} to submit. {bundle_paths[0]} is already its bundle."
        )
    if run.file_seeds:
        cause = f"Only its scores are in {format_list(run.file_seeds)}"
    else:
        cause = "None of its seeds has all its folds"
    raise InputError(
        f"A bundle needs the predictions of {run.key.title}. {cause}. Repeat the command that made "
        "it, or pass its store with --source."
    )


def _assign_feature_descriptions(
    texts: Sequence[str], runs: Sequence[StoredRun], all_runs: Sequence[StoredRun]
) -> Mapping[str, str]:
    """Return the descriptions in `texts`, each `NAME=TEXT` or `TEXT`, by the features' name."""
    names = {run.key.feature_name for run in runs}
    all_names = sorted({run.key.feature_name for run in (*runs, *all_runs)} - {""})
    descriptions = {}
    for text in texts:
        name, equals, description = text.partition("=")
        if equals and (name in all_names or " " not in name):
            descriptions[validate_choice(name, all_names, "features")] = description.strip()
        elif len(names) > 1:
            raise InputError(
                f"These runs have different features ({format_list(sorted(names - {''}))}). "
                "Describe each with --features NAME=TEXT."
            )
        else:
            descriptions[min(names)] = text
    return descriptions


def _load_on_grid(run: StoredRun, collection: ResultCollection) -> LoadedRun:
    """Load `run` on the evaluation grid, which needs its datasets if the store has no grid."""
    loaded = load_run(run)
    if run.grid or run.key.signature.is_synthetic or _is_on_grid(loaded):
        return loaded
    names = dict.fromkeys([run.key.dataset, *run.key.signature.source_datasets])
    loaded = load_run(
        run, [data for name in names for data in collection.labels.iter_datasets(name, False)]
    )
    if not _is_on_grid(loaded) and "steps" not in loaded.key.signature.nonstandard_parts:
        raise InputError(
            f"The trials of {run.key.title} do not hold the labels of the evaluation grid. Pass "
            f"the run's datasets, as in --dataset {run.key.dataset}={run.key.features or 'FILE'}."
        )
    return loaded


def _is_on_grid(run: LoadedRun) -> bool:
    return all(map(is_on_grid, run.examples.values()))


def _redact_key(run: RunKey) -> RunKey:
    return replace(
        run,
        settings=Settings.from_label(redact_directories(str(run.settings))),
        outdated=None,
        lineage=replace(run.lineage, home=redact_directories(run.lineage.home)),
    )


def _index_existing_bundles(directory: Path) -> dict[Hashable, Path]:
    """Return the readable bundles in `directory` by run identity, as their names may differ."""
    paths = {}
    for path in find_bundles(directory):
        with suppress(InvalidBundle):
            paths[get_run_identity(read_bundle(path).key)] = path
    return paths


def _format_bundle_name(run: RunKey) -> str:
    """Return a directory name that all versions of `run` share, and no other run has."""
    method = re.sub(r"[^a-z0-9]+", "-", run.method.lower())[:MAX_NAME_LENGTH].strip("-")
    digest = compute_digest(_format_identity(get_run_identity(run)))
    return "-".join(filter(None, [run.protocol, run.dataset, method, digest]))


def _format_identity(identity: Hashable) -> object:
    return list(map(_format_identity, identity)) if isinstance(identity, tuple) else str(identity)


def _read_previous_bundle(path: Path, scores: RunScores, force: bool) -> RunDetails:
    """Return the details of the bundle that `scores` replace. Without `force`, none is lost."""
    if not is_bundle(path):
        return RunDetails()
    try:
        previous = read_bundle(path).scores
    except InvalidBundle:
        if force:
            return RunDetails()
        raise
    if not force and (
        previous.run.version != scores.run.version
        or not previous.seeds <= scores.seeds
        or scores.has_conflict_with(previous)
    ):
        raise InputError(
            f"{path} has other results or further seeds of {previous.run.title}. Replace it with "
            "--force, or choose another --output."
        )
    return previous.details


def _serialize_run(scores: RunScores, run: StoredRun, loaded: LoadedRun) -> BundleFiles:
    trial_examples = run.load_examples()
    predictions = []
    for trial in loaded.trials:
        for key, values in trial.stored_videos.items():
            is_expanded = len(values) != len(trial.videos[key])
            repeats = count_frames_per_step(trial_examples[key].video) if is_expanded else None
            predictions.append(BundledPrediction(np.asarray(values), repeats))
    specs = (trial.spec for trial in run.fold_trials)
    folds = {spec.fold: Fold(spec.train, spec.validation, spec.test) for spec in specs}
    return serialize_bundle(scores, predictions, folds, run.spec.content)


def _parse_new_bundle(path: Path, files: BundleFiles, run: RunKey) -> Bundle:
    """Return the bundle as a reader gets it, so that no invalid or oversized one is written."""
    try:
        bundle = parse_bundle(path, files)
        validate_bundle(bundle)
        bundle.predictions  # noqa: B018 - checks their size
    except InvalidBundle as error:
        raise InputError(f"{run.title} cannot be submitted: {error.cause}.") from None
    if run.feature_name and not bundle.scores.details.features_description:
        log.warning(
            "The features %s have no description. Add one with --features.", run.feature_name
        )
    return bundle


def _build_reference_file(run: RunKey, all_scores: Scores, directory: Path) -> ScoreFile:
    """Return the reference rows of `run`, under a key that all methods of its task share."""
    signature = replace(run.signature, features=UNSTATED, sources=UNSTATED, selection=UNSTATED)
    rows = [
        scores.replace_key(replace(scores.run, signature=signature, features=""))
        for scores in all_scores
        if scores.run.is_reference
        and (scores.run.dataset, scores.run.protocol) == (run.dataset, run.protocol)
        and scores.run.signature == run.signature
    ]
    name = f"references-{run.protocol}-{run.dataset}-{compute_digest(str(signature))}.csv.gz"
    return ScoreFile.from_scores(get_result_path(directory, name, signature.is_synthetic), rows, {})
