"""Running one trial. A failure is recorded and returned, so that the other trials continue."""

import gc
import json
import platform
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version

import numpy as np
from filelock import Timeout
from threadpoolctl import threadpool_limits

from vsbench.core.arrays import Array
from vsbench.core.formatting import get_first_line
from vsbench.core.method import Method, Runtime, TrainingContext, get_input_shapes
from vsbench.core.signature import compute_digest
from vsbench.core.video import Example
from vsbench.datasets.dataset import STANDARD_FEATURES, Dataset
from vsbench.datasets.locate import open_cached_dataset
from vsbench.execution.method_inputs import create_input_copier
from vsbench.execution.plan import Job
from vsbench.execution.reuse import record_dependencies, validate_revision
from vsbench.execution.task import load_examples
from vsbench.execution.training_logger import TrialProgress, open_training_logger
from vsbench.execution.zero_shot import ZeroShotPredictor
from vsbench.methods.configured_method import ConfiguredMethod, LoadedMethod
from vsbench.methods.seeding import seed_generators
from vsbench.metrics.prediction_checks import validate_method_scores
from vsbench.options.groups import LAST, TEST_PEAK, VALIDATION
from vsbench.protocols.selection_rules import SelectionRule
from vsbench.store.dataset_subset import DatasetSubset
from vsbench.store.trial_spec import TrialResult
from vsbench.store.trials import CHECKPOINT, FAILURE, PROGRESS, WEIGHTS
from vsbench.store.weights import Provenance, Weights, extract_verified_weights, load_weights
from vsbench.summary.keyshots import keyshots

BUSY = "another command is running it"
PRELOADED_VIDEOS = 300  # the features of a larger dataset are streamed


@contextmanager
def _collect_garbage_afterwards() -> Iterator[None]:
    """Free the reference cycles made in the block, such as an optimizer with its hooks.

    Python collects by the number of objects, not their size, so networks would pile up from trial
    to trial. Older objects are frozen meanwhile, which spares a search through all of torch's.
    """
    gc.freeze()
    try:
        yield
    finally:
        gc.collect()
        gc.unfreeze()


def run_trial(
    job: Job,
    device: str,
    threads: int | None,
    wait: bool = True,
    report: Callable[[TrialProgress], None] | None = None,
) -> str | None:
    """Run and store the trial of `job`. Return the reason if it is not stored afterwards."""
    # A user's method has a separate process, whose exit frees its memory.
    with _collect_garbage_afterwards() if job.method.source.is_built_in else nullcontext():
        return _try_trial(job, device, threads, wait, report)


def _try_trial(
    job: Job,
    device: str,
    threads: int | None,
    wait: bool,
    report: Callable[[TrialProgress], None] | None,
) -> str | None:
    write_work_file = partial(job.store.write_work_file, job.spec)

    def write_progress(progress: TrialProgress) -> None:
        write_work_file(PROGRESS, json.dumps(vars(progress)))

    try:
        # What a method prints must not end up in the table on stdout.
        with job.store.create_trial_lock(job.spec, wait), redirect_stdout(sys.stderr):
            if not job.is_stored:
                job.store.begin_trial(job.spec, job.description)
                with limit_threads(threads, job.method):
                    _run_and_store(job, device, report or write_progress)
    except Timeout:
        return BUSY
    except (Exception, SystemExit) as error:
        reason = f"{type(error).__name__}: {get_first_line(error)}"
        write_work_file(FAILURE, f"{reason}\n\n{traceback.format_exc()}")
        return reason
    return None


def build_provenance(method: ConfiguredMethod, datasets: Sequence[Dataset]) -> Provenance:
    first = datasets[0]
    extractor = next((dataset.extractor for dataset in datasets if dataset.extractor), None)
    if first.feature_name == STANDARD_FEATURES:
        extractor = {"backbone": "googlenet"}
    synthetic = any(dataset.synthetic for dataset in datasets)
    return Provenance(
        method.name, method.config, first.width, first.feature_name, extractor, synthetic
    )


def preload_trial(job: Job) -> None:
    """Load the libraries, data, hashes and compiled loops of the trial, but not its method."""
    datasets = _open_planned_datasets(job)
    examples = load_examples([*job.spec.train, *job.spec.validation, *job.spec.test], datasets)
    needs_features = job.method.needs_features_with(job.spec.inputs)
    for example in examples[:PRELOADED_VIDEOS] if needs_features else ():
        example.video.features  # noqa: B018 - fills the dataset's cache
    _list_versions()
    if job.method.traits.uses_device:
        for module in ("vsbench.training.torch_method", "torch._dynamo"):
            import_module(module)
    seed_generators(0)  # torch's first seeding reads source files
    job.method.validate_unchanged()
    first, scores = examples[0], np.ones(examples[0].video.n_steps, np.float32)
    keyshots(first.video, scores)
    SelectionRule(VALIDATION, "kendall").compute_mean_criterion([first], [scores])
    validate_revision(job)  # hashes the manifest's files once for all forked trials


def _run_and_store(job: Job, device: str, report: Callable[[TrialProgress], None]) -> None:
    spec, datasets = job.spec, _open_planned_datasets(job)
    seed_fields = [spec.seed] if job.prediction_sets else [spec.seed, spec.fold]
    runtime = Runtime(int(compute_digest(seed_fields), 16), device, spec.precision, spec.engine)
    with record_dependencies(job, runtime.seed) as loaded:
        if job.prediction_sets:
            store_trial = _test_zero_shot(job, loaded, runtime, datasets, report)
        else:
            if not job.method.source.is_built_in:  # for any module state that it sets up
                loaded.create().prepare()
            store_trial = _train_and_test(job, loaded.start(runtime), datasets, report)
    store_trial()


def _test_zero_shot(
    job: Job,
    loaded: LoadedMethod,
    runtime: Runtime,
    datasets: Mapping[str, Dataset],
    report: Callable[[TrialProgress], None],
) -> Callable[[], None]:
    """Return a function that adds the finished trial to the store."""
    spec, selection = job.spec, job.spec.selection or SelectionRule(LAST)
    is_validated = selection.rule == VALIDATION and not loaded.cls.trains_on_validation
    test = load_examples(spec.test, datasets)
    validation = load_examples(spec.validation if is_validated else (), datasets)
    copier = create_input_copier(loaded.cls, spec.inputs, list(datasets.values()))
    videos = copier.copy_videos([*test, *validation])
    input_shapes = get_input_shapes(videos[0])
    predictor = ZeroShotPredictor(job, loaded, runtime, input_shapes)
    predictions = predictor.predict_videos(videos, lambda fraction: report(TrialProgress(fraction)))

    environment = _describe_environment(loaded.cls, runtime)
    result = TrialResult(job.description, time.time(), environment=environment, seconds=0)
    if validation:
        score = selection.compute_mean_criterion(validation, predictions[len(test) :])
        result = replace(result, validation_score=score)
    write_weights = None
    if job.keep_weights:  # not verified, which would predict videos again: nothing was learned
        provenance = build_provenance(job.method, list(datasets.values()))
        state = predictor.method.state()
        write_weights = Weights(state, replace(provenance, inputs=input_shapes)).save
    by_key = {example.video.key: scores for example, scores in zip(test, predictions, strict=False)}
    return partial(job.store.add_trial, spec, result, by_key, test, (), write_weights)


def _train_and_test(
    job: Job,
    method: Method,
    datasets: Mapping[str, Dataset],
    report: Callable[[TrialProgress], None],
) -> Callable[[], None]:
    """Return a function that adds the finished trial to the store."""
    spec, selection = job.spec, job.spec.selection or SelectionRule(LAST)
    train, validation, test = (
        load_examples(ids, datasets) for ids in (spec.train, spec.validation, spec.test)
    )
    # The method gets copies. The originals are used to score it, and are stored.
    copier = create_input_copier(type(method), spec.inputs, list(datasets.values()))
    selection_examples = {VALIDATION: validation, TEST_PEAK: test, LAST: []}[selection.rule]
    validation_examples = validation if selection.rule == VALIDATION else []

    def rate_predictions(predictions: Sequence[object]) -> float:
        return selection.compute_mean_criterion(
            selection_examples, _validate_predictions(predictions, selection_examples)
        )

    with open_training_logger(job, report) as logger:
        context = TrainingContext(
            videos=copier.copy_videos(selection_examples),
            judge=rate_predictions,
            validation=copier.copy_examples(validation_examples),
            checkpoint=job.store.get_work_directory(spec) / CHECKPOINT,
            report=logger.report_progress,
            report_epoch=logger.log_epoch,
            start_from=_load_pretrained_state(job),
        )
        start = time.perf_counter()
        history = method.train(copier.copy_examples(train), context)
        seconds = time.perf_counter() - start

    predictions = (
        _validate_predictions(method.predict_many(copier.copy_videos(test)), test) if test else []
    )
    result = TrialResult(
        job.description,
        time.time(),
        history.chosen,
        environment=_describe_environment(type(method), method.runtime),
        seconds=seconds,
    )
    if validation_examples and history.chosen:
        result = replace(result, validation_score=history.epochs[history.chosen - 1]["rating"])
    elif validation_examples and not method.trains_on_validation:
        result = replace(
            result,
            validation_score=rate_predictions(
                method.predict_many(copier.copy_videos(validation_examples))
            ),
        )
    write_weights = None
    if job.keep_weights:
        provenance = build_provenance(job.method, list(datasets.values()))
        write_weights = extract_verified_weights(
            method, provenance, copier.copy_videos(test or validation_examples)
        ).save
    by_key = {example.video.key: scores for example, scores in zip(test, predictions, strict=True)}
    return partial(job.store.add_trial, spec, result, by_key, test, history.epochs, write_weights)


def _validate_predictions(
    predictions: Sequence[object], examples: Sequence[Example]
) -> list[Array]:
    pairs = zip(predictions, examples, strict=True)
    return [validate_method_scores(scores, example.video) for scores, example in pairs]


def _load_pretrained_state(job: Job) -> Mapping[str, Array] | None:
    if not job.spec.starts_from:
        return None
    return load_weights(job.store.root / job.spec.starts_from / WEIGHTS).state


def _open_planned_datasets(job: Job) -> dict[str, Dataset]:
    """Open the job's datasets, and fail if their content differs from the planned digests."""
    datasets = {}
    for files, keys in job.videos.items():
        dataset = datasets[files.name] = open_cached_dataset(files)
        if (
            DatasetSubset(dataset, keys).compute_digests(job.spec.inputs)
            != job.spec.content[files.name]
        ):
            raise RuntimeError("A dataset file changed after the trial was planned.")
    return datasets


@contextmanager
def limit_threads(count: int | None, method: ConfiguredMethod) -> Iterator[None]:
    with ExitStack() as stack:
        if count and method.traits.uses_device:
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        if count:
            stack.enter_context(threadpool_limits(count))
        yield


def _describe_environment(method: type[Method], runtime: Runtime) -> dict[str, str]:
    environment = {"python": platform.python_version(), "system": platform.platform()}
    environment |= _list_versions()
    if method.uses_device:
        from vsbench.training.hardware import describe_device

        environment |= describe_device(runtime.device)
    return environment


@cache
def _list_versions() -> dict[str, str]:
    return {name: version(name) for name in ("vsbench", "numpy", "scipy", "numba")}
