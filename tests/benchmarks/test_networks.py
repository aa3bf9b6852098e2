"""Training each network through `vsbench.run`, on a small and a large synthetic input.

Run with `tox -e bench`. These record times and check results. No time is ever asserted.
"""

import shutil
from functools import partial
from importlib.metadata import entry_points

import h5py
import numpy as np
import pytest

import generated
import vsbench

METHODS = entry_points(group="vsbench.methods")


@pytest.mark.parametrize("steps", [80, 500], ids=["small", "large"])
@pytest.mark.parametrize("engine", ["plain", "tuned"])
@pytest.mark.parametrize("name", sorted(METHODS.names))
def test_training(benchmark, name, engine, steps):
    """Time `vsbench.run` for two folds of two epochs, each with two training videos."""
    method_class = METHODS[name].load()
    if not issubclass(method_class, vsbench.TorchMethod):
        pytest.skip("the method has no network")
    with h5py.File(generated.write_standard_file("mine.h5", 4, steps, width=1024), "r+") as file:
        file.attrs["synthetic"] = True  # such a dataset generates the inputs that a method declares
    options = {"datasets": "mine=mine.h5", "folds": 2, "select": "last", "epochs": 2}
    options |= {"device": "cpu", "engine": engine, "overrides": method_class.untrained}
    options |= {"precision": "fp32" if engine == "plain" else "auto"}
    clear_results = partial(shutil.rmtree, "results", ignore_errors=True)
    scores = benchmark.pedantic(
        lambda: vsbench.run(name, **options), setup=clear_results, rounds=2, warmup_rounds=1
    )
    assert np.isfinite(scores["value"]).all()
