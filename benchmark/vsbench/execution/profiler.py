"""Profiles configured methods on the selected device, at several video lengths."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from vsbench.core.limits import check_limit
from vsbench.core.method import InputShape, get_input_shapes
from vsbench.core.progress import track_progress
from vsbench.core.settings import Settings
from vsbench.core.signature import REAL, SYNTHETIC
from vsbench.datasets.dataset import Dataset
from vsbench.execution.trial_runner import limit_threads
from vsbench.methods.configured_method import ConfiguredMethod
from vsbench.options.groups import EngineOptions
from vsbench.profiling.measure import measure_costs
from vsbench.store.profiles import Profile, ProfileConditions
from vsbench.training.hardware import describe_device, resolve_runtime

DEFAULT_LENGTHS, DEFAULT_WIDTH = (64, 293, 1294), 1024
MAX_LENGTH, MAX_WIDTH = 20_000, 2**14


def select_typical_lengths(datasets: Sequence[Dataset]) -> tuple[int, ...]:
    """Return the step counts of each dataset's shortest, median and longest video."""
    lengths: set[int] = set()
    for dataset in datasets:
        step_counts = [example.video.n_steps for example in dataset.load_examples(dataset).values()]
        lengths |= {min(step_counts), int(median(step_counts)), max(step_counts)}
    return tuple(sorted(lengths))


def profile_methods(
    methods: Sequence[ConfiguredMethod],
    lengths: Sequence[int],
    width: int,
    options: EngineOptions,
    dataset: Dataset | None = None,
) -> list[Profile]:
    """Return a profile for each of `methods` at each of `lengths`, in steps.

    `width` is the feature width. `dataset`, if any, determines the shapes of further inputs.
    """
    check_limit(width, MAX_WIDTH, "values", "--width")
    check_limit(max(lengths), MAX_LENGTH, "values", "--frames")
    lengths, data_kind = list(dict.fromkeys(lengths)), SYNTHETIC if options.demo else REAL
    profiles: list[Profile] = []
    with track_progress("Profiling", len(methods) * len(lengths)) as update_progress:
        for method in methods:
            runtime = resolve_runtime(method.traits.uses_device, options)
            engine_settings = {} if runtime.engine == "tuned" else {"engine": runtime.engine}
            inputs = _get_dataset_input_shapes(method, dataset) if dataset else {}
            input_settings = {"inputs": "+".join(inputs)} if inputs else {}
            config = Settings.from_values(method.changes | engine_settings | input_settings)
            with limit_threads(options.threads, method), method.load() as loaded_method:
                hardware = describe_device(runtime.device)
                for length, costs in zip(
                    lengths,
                    measure_costs(loaded_method, runtime, width, lengths, inputs),
                    strict=True,
                ):
                    conditions = ProfileConditions(
                        method.name,
                        config,
                        data_kind,
                        width,
                        length,
                        hardware["device"],
                        runtime.precision,
                    )
                    values = {name: float(value) for name, value in costs.values.items()}
                    profiles.append(
                        Profile(conditions, hardware["torch"], costs.fvcore_missed, values)
                    )
                    update_progress(len(profiles))
    return profiles


def _get_dataset_input_shapes(method: ConfiguredMethod, dataset: Dataset) -> dict[str, InputShape]:
    """Return the shapes of the inputs that `method` would read from `dataset`."""
    input_names = method.select_inputs(dataset)
    video = next(iter(dataset.values())).video
    inputs = {name: video.inputs[name] for name in input_names if name in video.inputs}
    return get_input_shapes(replace(video, inputs=inputs))
