"""Choosing the method and the weights that `summarize` uses."""

from collections.abc import Sequence
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.progress import log
from vsbench.datasets.locate import open_datasets
from vsbench.execution import shipped_weights
from vsbench.execution.task import require_matching_features
from vsbench.execution.trial_runner import build_provenance
from vsbench.inference.dataset_training import DatasetTraining
from vsbench.inference.deployment import Deployment
from vsbench.inference.trial_weights import find_newest_weights
from vsbench.methods.configured_method import configure_method, configure_methods, get_traits
from vsbench.methods.loader import Reference, get_entry_points
from vsbench.options.video_commands import SummarizeOptions
from vsbench.store.trials import open_store
from vsbench.store.weights import Provenance, load_weights
from vsbench.training.hardware import resolve_runtime


def resolve_deployment(reference: Reference | None, options: SummarizeOptions) -> Deployment:
    """Return the method `reference` with the first weights that apply.

    The order is `--weights`, training on `--dataset`, none for a method without `fit`, the newest
    that a run saved, and the shipped weights. If `reference` is None, the method is that of
    `--weights`, or else that of the shipped weights, and those of runs are not considered.
    """
    is_method_named = reference is not None
    if reference is None:
        reference = _get_default_method(options.weights)
    traits = get_traits(reference)
    _reject_extra_inputs(traits.name, traits.inputs)
    if options.weights is None and (options.datasets or options.data):
        return _deploy_with_training(reference, options)
    if options.weights is None and not traits.has_fit:
        method = configure_method(reference, options.overrides)
        provenance = Provenance(traits.name, method.config, None, "", None, synthetic=False)
        return Deployment(method, provenance, options)
    if options.overrides or options.epochs:
        raise InputError(
            "--set and --epochs apply only to training on --dataset. Saved weights use the config "
            "that they were trained with."
        )
    weights_path = options.weights
    if weights_path is None and is_method_named:
        weights_path = _find_trial_weights(reference, options)
    if weights_path is None:
        weights_path = shipped_weights.FILE
        log.info("Using vsbench's %s weights, trained on %s.", traits.name, shipped_weights.CREDIT)
    return _deploy_with_weights(reference, weights_path, options)


def _get_default_method(weights_path: Path | None) -> str:
    if weights_path is None:
        return shipped_weights.METHOD
    name = load_weights(weights_path).provenance.method
    if name not in get_entry_points():
        raise InputError(
            f"{weights_path} holds weights of {name}, which is not an installed method. Pass its "
            "class with --method FILE.py:Class."
        )
    return name


def _find_trial_weights(reference: Reference, options: SummarizeOptions) -> Path | None:
    """Return the newest weights that a run saved. Only the shipped method may have none."""
    store, name = open_store(options.results_directory), get_traits(reference).name
    weights_path = find_newest_weights(reference, store)
    if weights_path:
        log.info("Using the newest saved weights: %s.", weights_path)
    elif name != shipped_weights.METHOD:
        raise InputError(
            f"{store.root} holds no weights of {name}. Train on a whole dataset with --dataset "
            "NAME=FILE, save weights with `vsbench run --keep-weights`, or pass --weights FILE."
        )
    return weights_path


def _deploy_with_weights(
    reference: Reference, weights_path: Path, options: SummarizeOptions
) -> Deployment:
    traits, provenance = get_traits(reference), load_weights(weights_path).provenance
    if provenance.method != traits.name:
        raise InputError(
            f"{weights_path} holds weights of {provenance.method}, not of {traits.name}."
        )
    _reject_extra_inputs(f"{traits.name}, as trained in {weights_path},", list(provenance.inputs))
    method = configure_method(reference, provenance.config | traits.untrained)
    return Deployment(method, provenance, options, weights_path)


def _deploy_with_training(reference: Reference, options: SummarizeOptions) -> Deployment:
    [method] = configure_methods([reference], options.overrides, options.epochs, demo=False)
    datasets = open_datasets(options, ["summe", "tvsum"])
    if method.traits.needs_features:
        require_matching_features(datasets, method.name)
    if input_names := sorted({file.name for dataset in datasets for file in dataset.files.inputs}):
        log.info(
            "Training without %s: summarize extracts only visual features.",
            format_list(input_names),
        )
    provenance = build_provenance(method, datasets)
    precision = resolve_runtime(method.traits.uses_device, options).precision
    store = open_store(options.results_directory)
    training = DatasetTraining.from_datasets(method, datasets, precision, store)
    return Deployment(method, provenance, options, training.weights_path, training)


def _reject_extra_inputs(method_description: str, input_names: Sequence[str]) -> None:
    if input_names:
        raise InputError(
            f"{method_description} reads {format_list(input_names)}, and summarize extracts only "
            "visual features. Use a method and weights that need no other input."
        )
