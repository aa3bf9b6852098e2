"""Verifying bundles and their reference rows. It cannot show how the predictions were made."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list, get_first_line
from vsbench.core.loaded_run import LoadedRun
from vsbench.core.run_key import Origin, RunKey
from vsbench.core.scores import SCORE_TOLERANCE, RunScores
from vsbench.core.signature import REAL, SYNTHETIC, UNSTATED, format_splits_field
from vsbench.core.video import get_dataset_name
from vsbench.datasets import catalog
from vsbench.datasets.standard_copy import PART_DESCRIPTIONS, compute_copy_field
from vsbench.metrics.definitions import HEADLINE_METRICS, LABEL_ONLY_METRICS
from vsbench.options.parsers import parse_budget, parse_run_name
from vsbench.protocols.fold_builder import get_protocol
from vsbench.results.label_sources import LabelSources
from vsbench.scoring.reference_rows import STANDARD_ROW_NAMES, STANDARD_ROWS
from vsbench.scoring.score_runs import ScoringConfig, score_by_run, score_runs
from vsbench.store.bundled_trials import build_bundled_run
from vsbench.store.bundles import Bundle, InvalidBundle, describe_test, read_bundle
from vsbench.store.score_files import read_score_file
from vsbench.store.stored_run import load_run
from vsbench.summary.conventions import get_convention


@dataclass(frozen=True)
class VerificationResult:
    """The outcome for a bundle or a file of reference rows. Without a cause, it is verified."""

    path: Path
    run: RunKey | None = None
    failure: str = ""
    missing_labels: str = ""
    """Why the scores could not be recomputed."""


def open_bundle(path: Path) -> Bundle:
    """Read the bundle `path`, and run the checks that need neither labels nor predictions."""
    bundle = read_bundle(path)
    validate_bundle(bundle)
    return bundle


def validate_bundle(bundle: Bundle) -> None:
    """Raise InvalidBundle if the key, folds or scores of `bundle` contradict each other."""
    with _translate_errors(bundle.path):
        _validate_key(bundle.key)
        _validate_test_keys(bundle.key, bundle.test_keys)
        _validate_run(bundle.scores)
        _validate_training_videos(bundle)


def verify_paths(
    bundle_paths: Sequence[Path], reference_paths: Sequence[Path], labels: LabelSources
) -> list[VerificationResult]:
    """Return a result for each path, in order."""
    results, bundles = {}, []
    for path in bundle_paths:
        try:
            bundles.append(open_bundle(path))
        except InvalidBundle as error:
            results[path] = VerificationResult(path, failure=error.cause)
    results |= {result.path: result for result in verify_bundles(bundles, labels)}
    for conflict in find_version_conflicts(bundles):
        results[conflict.path] = replace(results[conflict.path], failure=conflict.cause)
    return [
        *(results[path] for path in bundle_paths),
        *(_verify_reference_file(path, labels) for path in reference_paths),
    ]


def find_version_conflicts(bundles: Sequence[Bundle]) -> Iterator[InvalidBundle]:
    """Yield an error for each bundle that has the id of an earlier one, but other results."""
    first_by_version: dict[str, Bundle] = {}
    for bundle in bundles:
        first = first_by_version.setdefault(bundle.key.version, bundle)
        if first.key.signature.unscored != bundle.key.signature.unscored or (
            first.scores.tests != bundle.scores.tests
            or first.prediction_sums != bundle.prediction_sums
        ):
            cause = f"{first.path} has the same version id, but other seeds or predictions"
            yield InvalidBundle(bundle.path, cause)


def verify_bundles(bundles: Sequence[Bundle], labels: LabelSources) -> list[VerificationResult]:
    """Recompute the scores of `bundles`, which `validate_bundle` has accepted."""
    results = {bundle: VerificationResult(bundle.path, bundle.key) for bundle in bundles}
    batches: dict[ScoringConfig, dict[Bundle, LoadedRun]] = defaultdict(dict)
    get_copy_field = cache(compute_copy_field)  # most bundles share their labels
    for bundle in bundles:
        key, video_keys = bundle.key, sorted(bundle.scores.videos)
        examples = labels.find_examples(key, video_keys)
        try:
            with _translate_errors(bundle.path):
                _compare_prediction_sums(bundle)
                if examples:
                    _validate_copy_field(key, get_copy_field(key.dataset, tuple(examples.values())))
                    run = load_run(build_bundled_run(bundle, examples))
                    batches[_build_scoring(key)][bundle] = run
        except InvalidBundle as error:
            results[bundle] = replace(results[bundle], failure=error.cause)
            continue
        if not examples:
            cause = labels.explain_missing_labels(key, video_keys)
            results[bundle] = replace(results[bundle], missing_labels=cause)
    for scoring, runs in batches.items():
        computed, _ = score_by_run(list(runs.values()), scoring)  # far faster than one at a time
        for bundle, run in runs.items():
            failure = _find_difference(bundle.scores, computed.get(run))
            results[bundle] = replace(results[bundle], failure=failure)
    return list(results.values())


def _verify_reference_file(path: Path, labels: LabelSources) -> VerificationResult:
    """Recompute the reference rows in the score file `path`, which `submit` wrote."""
    try:
        with _translate_errors(path):
            file = read_score_file(path)
            file.check_intact()
            first = max(file.scores, key=lambda scores: len(scores.tests))
            key = replace(first.run, method="reference rows")
            if any(replace(row.run, method=key.method) != key for row in file.scores):
                raise InputError("its rows belong to several tasks")
            if not key.is_reference:
                raise InputError("it holds a method's run")
            _validate_key(key)
            _validate_test_keys(key, first.folds)
    except InvalidBundle as error:
        return VerificationResult(path, failure=error.cause)
    if not (examples := labels.find_examples(key, first.videos)):
        cause = labels.explain_missing_labels(key, sorted(first.videos))
        return VerificationResult(path, key, missing_labels=cause)
    run = LoadedRun(replace(key, signature=key.signature.unscored), examples, first.folds)
    rows = score_runs([run], replace(_build_scoring(key), references=STANDARD_ROWS))
    computed = {row.run.method: row.drop_unstored() for row in rows}
    stored_names = [row.run.method for row in file.scores]
    if sorted(stored_names) != sorted(computed):
        return VerificationResult(path, key, f"its rows must be {format_list(computed)}")
    failures = (
        f"{row.run.method}: {difference}"
        for row in file.scores
        if (difference := _find_difference(row, computed[row.run.method]))
    )
    return VerificationResult(path, key, next(failures, ""))


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidBundle:
        raise
    except InputError as error:
        raise InvalidBundle(path, get_first_line(error).rstrip(".")) from None


def _build_scoring(run: RunKey) -> ScoringConfig:
    budget = parse_budget(run.signature.budget, "the budget")
    return ScoringConfig(budget, run.signature.convention, LABEL_ONLY_METRICS, references=())


def _validate_key(run: RunKey) -> None:
    """Check the fields that decide which ranking `run` joins. An unstated one matches any."""
    signature = run.signature
    get_protocol(run.protocol)
    _build_scoring(run)
    is_valid_by_field = {
        "method": parse_run_name(run.method, "the method") == run.method,
        "dataset": catalog.normalize_dataset_name(run.dataset) == run.dataset,
        "convention": get_convention(signature.convention).name == signature.convention,
        "data": signature.data in (REAL, SYNTHETIC),
        "labels": signature.labels != UNSTATED,
        "copy": set(signature.nonstandard_parts) <= PART_DESCRIPTIONS.keys(),
    }
    if run.origin in (Origin.MEASURED, Origin.OWN_LOOP):
        for name in ("splits", "sources", "selection"):
            is_valid_by_field[name] = getattr(signature, name) != UNSTATED
    if invalid := [name for name, is_valid in is_valid_by_field.items() if not is_valid]:
        raise InputError(f"the run's {invalid[0]} field is missing or invalid")


def _validate_test_keys(run: RunKey, test_keys: Mapping[int, Sequence[str]]) -> None:
    folds = list(test_keys.values())
    if any(not keys or len(set(keys)) < len(keys) for keys in folds):
        raise InputError("a fold has no test videos, or has one twice")
    splits = run.signature.splits
    if splits != format_splits_field(folds) and not (splits == UNSTATED and len(folds) == 1):
        raise InputError(f"the folds' test videos are not those of the signature's splits:{splits}")


def _validate_run(scores: RunScores) -> None:
    run = scores.run
    if run.is_reference or run.method in STANDARD_ROW_NAMES:
        raise InputError("its name or origin is that of a reference row")
    if run.part:
        raise InputError(f"the run covers only {run.part}")
    if not re.fullmatch("[0-9a-f]{10}", run.version):
        raise InputError("the run's version field is missing or invalid")
    for name, column in scores.values.items():
        if name not in LABEL_ONLY_METRICS:
            raise InputError(f"the metric {name!r} is unknown")
        # `por` is undefined in a fold where random scores have an F1 of 0.
        is_invalid = np.isinf(column) if name == "por" else ~np.isfinite(column)
        if is_invalid.any():
            test = scores.tests[int(is_invalid.argmax())]
            raise InputError(f"{describe_test(test)} has no {name}")


def _validate_training_videos(bundle: Bundle) -> None:
    run, folds = bundle.key, bundle.folds
    for number, fold in folds.items():
        if set(map(get_dataset_name, fold.test)) != {run.dataset}:
            raise InputError(f"fold {number} has a test video that is not in {run.dataset}")
        if leaked_ids := set(fold.test).intersection(fold.non_test):
            raise InputError(
                f"fold {number} trains or validates on its test video {min(leaked_ids)}"
            )
    sources = {get_dataset_name(video_id) for fold in folds.values() for video_id in fold.non_test}
    if sources != set(run.signature.source_datasets):
        raise InputError("the folds' training datasets are not those of the signature's sources")
    protocol = get_protocol(run.protocol)
    expected = protocol.trains_on_target, protocol.trains_on_others
    if sources and (run.dataset in sources, bool(sources - {run.dataset})) != expected:
        raise InputError(f"the {run.protocol} protocol does not train on {format_list(sources)}")
    mean_count = sum(len(fold.non_test) for fold in folds.values()) / len(folds)
    if run.lineage.train_videos != mean_count:  # tests of significance use it
        raise InputError(f"the lineage's train_videos is not the folds' mean, {mean_count:g}")


def _validate_copy_field(run: RunKey, expected_copy: str) -> None:
    signature = run.signature
    expected_parts = set(replace(signature, copy=expected_copy).nonstandard_parts)
    if not signature.is_synthetic and not expected_parts <= set(signature.nonstandard_parts):
        raise InputError(f"the signature must state copy:{expected_copy} for these labels")


def _compare_prediction_sums(bundle: Bundle) -> None:
    pairs = zip(bundle.predictions.items(), bundle.prediction_sums, strict=True)
    for (test, prediction), stated_sum in pairs:
        if prediction.compute_sum() != stated_sum:
            raise InputError(f"the prediction for {describe_test(test)} is not the one scored")


def _find_difference(stated: RunScores, computed: RunScores | None) -> str:
    """Describe the first value of `stated` that `computed` contradicts, or return ""."""
    if computed is None:
        return "its summaries exceed the budget"
    if stated.tests != computed.tests:
        return "its videos are not the folds' test videos"
    # A metric that a later release adds is not required.
    required = computed.values.keys() & set(HEADLINE_METRICS)
    if names := sorted(required - stated.values.keys()):
        return f"it has no {format_list(names)}"
    for name, column in stated.values.items():
        if name not in computed.values:
            return f"its {name} cannot be computed from its predictions and labels"
        expected = computed.values[name]
        is_equal = np.isclose(column, expected, rtol=0, atol=SCORE_TOLERANCE, equal_nan=True)
        if not is_equal.all():
            index = int(is_equal.argmin())
            return (
                f"the {name} of {describe_test(stated.tests[index])} is {column[index]:.12g}, and "
                f"recomputing it gives {expected[index]:.12g}"
            )
    if (differs := stated.constant != computed.constant).any():
        return f"the flag of {describe_test(stated.tests[differs.argmax()])} is wrong"
    return ""
