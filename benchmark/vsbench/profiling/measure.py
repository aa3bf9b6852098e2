"""A method's cost at a given length, with untrained weights on random features."""

import tracemalloc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from vsbench.core.formatting import get_first_line
from vsbench.core.method import InputShape, Method, Runtime, TrainingContext
from vsbench.core.named_inputs import count_input_bytes
from vsbench.core.video import Video
from vsbench.datasets.demo import make_noise_example
from vsbench.datasets.synthetic_inputs import add_synthetic_inputs, get_synthetic_shapes
from vsbench.methods.configured_method import LoadedMethod
from vsbench.profiling.operations import count_flops, count_with_fvcore, load_fvcore_counter
from vsbench.profiling.resources import measure_latencies_ms, measure_working_bytes
from vsbench.training.batches import collate
from vsbench.training.cuda_graphs import GraphCache, create_recorder
from vsbench.training.torch_method import TorchMethod

CPU = torch.device("cpu")
TRAINING_VIDEO_COUNT = 40  # as in a TVSum fold; a method's state may grow with this count


class CostMeasurement(NamedTuple):
    values: dict[str, float]
    fvcore_missed: str = ""
    """The costly operators that fvcore's count leaves out."""


def measure_costs(
    loaded_method: LoadedMethod,
    runtime: Runtime,
    width: int,
    lengths: Sequence[int],
    inputs: Mapping[str, InputShape] | None = None,
) -> Iterator[CostMeasurement]:
    """Yield the costs at each of `lengths`, in steps. `inputs` overrides synthetic input shapes."""
    method = loaded_method.create(runtime)
    shapes = dict(
        sorted({**get_synthetic_shapes(loaded_method.cls, width), **(inputs or {})}.items())
    )
    videos = [
        add_synthetic_inputs(make_noise_example(steps, width), shapes).video for steps in lengths
    ]
    if not isinstance(method, TorchMethod):
        examples = [make_noise_example(64, width, seed) for seed in range(TRAINING_VIDEO_COUNT)]
        method.train(
            [add_synthetic_inputs(example, shapes) for example in examples], TrainingContext()
        )
        yield from (CostMeasurement(_measure_plain_method(method, video)) for video in videos)
        return
    # The counters see only stock torch operations.
    unfused_method = type(method)(method.config, Runtime(engine="plain"))
    for instance in (method, unfused_method):
        instance.input_shapes = shapes
        instance.set_up(width)
        instance.network.eval()
    for video in videos:
        operations = _count_operations(unfused_method, video)
        values = {"params": count_parameters(method)} | operations.values
        yield CostMeasurement(values | _measure_network(method, video), operations.fvcore_missed)


def count_parameters(method: Method) -> int:
    if isinstance(method, TorchMethod):
        return sum(parameter.numel() for parameter in method.network.parameters())
    return sum(array.size for array in method.state().values())


def _count_operations(method: TorchMethod, video: Video) -> CostMeasurement:
    batch = collate([video], [], CPU)
    values = {"gflops": count_flops(lambda: method.network(batch)) / 1e9}
    counter = load_fvcore_counter()
    try:
        count = count_with_fvcore(
            counter, method.network, lambda x: replace(batch, features=x), batch.features
        )
    except Exception as error:  # not every network can be traced
        return CostMeasurement(
            values, f"anything, as it cannot trace the network ({get_first_line(error)})"
        )
    return CostMeasurement(values | {"gflops_fvcore": count.flops / 1e9}, ", ".join(count.missed))


@torch.no_grad()
def _measure_network(method: TorchMethod, video: Video) -> dict[str, float]:
    """Measure inference from features on the device to scores."""
    batch = collate([video], [], method.device)
    graphs: GraphCache[object] = GraphCache(create_recorder(method))

    def infer() -> torch.Tensor:
        return method.scores(graphs.run(video.id, lambda: method.forward(batch)), batch)

    speed = _summarize_latencies(measure_latencies_ms(infer, method.device), video)
    resident_bytes = (
        sum(tensor.nbytes for tensor in method.network.state_dict().values()) + batch.nbytes
    )
    working_bytes = measure_working_bytes(lambda: method.forward(batch), method.device)
    return speed | {"peak_memory_mb": (resident_bytes + working_bytes) / 1e6}


def _measure_plain_method(method: Method, video: Video) -> dict[str, float]:
    """Measure size, latency and memory. No FLOP counter supports numpy."""
    speed = _summarize_latencies(measure_latencies_ms(lambda: method.predict(video), CPU), video)
    tracemalloc.start()
    method.predict(video)
    working_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    values = [*method.state().values(), video.features, *video.inputs.values()]
    resident_bytes = sum(map(count_input_bytes, values))
    return {
        "params": count_parameters(method),
        **speed,
        "peak_memory_mb": (resident_bytes + working_bytes) / 1e6,
    }


def _summarize_latencies(latencies_ms: np.ndarray, video: Video) -> dict[str, float]:
    low, median, high = np.percentile(latencies_ms, [25, 50, 75]).tolist()
    return {
        "latency_ms": median,
        "latency_iqr_ms": high - low,
        "videos_per_s": 1000 / median,
        "steps_per_s": 1000 * video.n_steps / median,
    }
