"""Counts a method's parameters without a dataset, for the method listing."""

import torch

from vsbench.core.formatting import get_first_line
from vsbench.core.method import TrainingContext
from vsbench.core.progress import log
from vsbench.datasets.demo import make_noise_example
from vsbench.datasets.synthetic_inputs import add_synthetic_inputs, get_synthetic_shapes
from vsbench.methods.configured_method import LoadedMethod
from vsbench.profiling.measure import count_parameters
from vsbench.training.torch_method import TorchMethod

FEATURE_WIDTH = 1024


def measure_parameter_count(loaded_method: LoadedMethod) -> int | None:
    """Return the parameter count at FEATURE_WIDTH, or None if the model cannot be built."""
    method = loaded_method.create()
    method.input_shapes = get_synthetic_shapes(loaded_method.cls, FEATURE_WIDTH)
    try:
        if isinstance(method, TorchMethod):
            with torch.device("meta"):
                method.network = method.build(FEATURE_WIDTH)
        else:
            method.train(
                [add_synthetic_inputs(make_noise_example(8, FEATURE_WIDTH), method.input_shapes)],
                TrainingContext(),
            )
    except Exception as error:
        log.warning("The size of %s is unknown: %s", loaded_method.name, get_first_line(error))
        return None
    return count_parameters(method)
