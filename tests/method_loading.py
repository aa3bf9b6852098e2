"""Loading a method in the test's own process."""

from vsbench.datasets.synthetic_inputs import add_synthetic_inputs, get_synthetic_shapes
from vsbench.methods.configured_method import load_in_process


def load_method(reference, overrides, demo=False):
    with load_in_process(reference, overrides, demo) as method:
        return method


def create_with_input_shapes(loaded_method, runtime=None):
    """Return a new instance that expects its declared inputs, as `add_inputs` generates them."""
    method = loaded_method.create(runtime)
    method.input_shapes = get_synthetic_shapes(loaded_method.cls, width=8)
    return method


def add_inputs(method, examples):
    """Return `examples` with synthetic values for the `input_shapes` of `method`."""
    return [add_synthetic_inputs(example, method.input_shapes) for example in examples]


def get_class(reference):
    return load_method(reference, {}).cls
