"""numba's disk cache never serves machine code from before an edit."""

import importlib
import sys
from pathlib import Path

import pytest
from numba.core.dispatcher import Dispatcher

IMPORTS = "import os, numba, numpy as np\nfrom vsbench import kernel\n"
FACTORY = """
def make_kernel(factor):
    @kernel()
    def scale(x):
        return x * factor
    return scale
scale = make_kernel({})
"""
# The helper module with {} for the factor, the kernel's expression, and whether it is cached.
CASES = {
    "kernel": ("@kernel()\ndef scale(x): return x * {}", "scale(x)", True),
    "module attribute": ("@kernel()\ndef scale(x): return x * {}", "helper.scale(x)", True),
    "indirect kernel": (
        "from constants import inner\n@kernel()\ndef scale(x): return inner(x)",
        "scale(x)",
        True,
    ),
    "indirect constant": (
        "import constants\n@kernel()\ndef scale(x): return x * constants.FACTOR",
        "scale(x)",
        True,
    ),
    "default argument": (
        "from constants import FACTOR\n@kernel()\ndef scale(x, factor=FACTOR): return x * factor",
        "scale(x)",
        True,
    ),
    "closure": ("from constants import FACTOR" + FACTORY.format("FACTOR"), "scale(x)", True),
    "constant": ("FACTOR = {}", "x * FACTOR", True),
    "nested function": ("FACTOR = {}", "(lambda y: y * helper.FACTOR)(x)", True),
    "array": ("TABLE = np.ones(2000); TABLE[1000] = {}", "x * TABLE[1000]", True),
    "tuple": ("FACTORS = (1, {})", "x * FACTORS[1]", True),
    "environment variable": ("FACTOR = int(os.environ['FACTOR'])", "x * FACTOR", True),
    "njit": ("@numba.njit\ndef scale(x): return x * {}", "scale(x)", False),
    "vectorize": ("@numba.vectorize\ndef scale(x): return x * {}", "scale(x)", False),
    "register_jitable": (
        "@numba.extending.register_jitable\ndef scale(x): return x * {}",
        "scale(x)",
        False,
    ),
}
MODULES = ("model", "helper", "constants")


@pytest.fixture
def import_model(tmp_path, monkeypatch):
    """Return a function that imports `model` afresh, as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_modules():
        for name in MODULES:
            sys.modules.pop(name, None)

    def import_model():
        unload_modules()
        importlib.invalidate_caches()
        return importlib.import_module("model")

    unload_modules()
    yield import_model
    unload_modules()


def write_modules(case, factor):
    helper, expression, _ = CASES[case]
    constants = f"FACTOR = {factor}\n@kernel()\ndef inner(x): return x * {factor}"
    model = f"import helper\nfrom helper import *\n@kernel()\ndef compute(x): return {expression}"
    for name, source in zip(MODULES, [model, helper.format(factor), constants], strict=True):
        path, text = Path(f"{name}.py"), IMPORTS + source
        if not path.exists() or path.read_text() != text:
            path.write_text(text)


@pytest.mark.parametrize("case", CASES)
def test_a_changed_dependency_is_recompiled_and_an_unchanged_one_is_not(
    case, import_model, monkeypatch
):
    for factor, is_unchanged in [(2, False), (30, False), (30, True)]:
        monkeypatch.setenv("FACTOR", str(factor))
        write_modules(case, factor)
        compute = import_model().compute
        assert compute(7) == 7 * factor
        assert bool(compute.stats.cache_hits) == (is_unchanged and CASES[case][2])


def test_an_edit_between_import_and_first_call_does_not_poison_the_cache(import_model):
    write_modules("kernel", 2)
    model = import_model()
    write_modules("kernel", 30)
    assert model.compute(7) == 14
    assert import_model().compute(7) == 210


def test_a_constant_assigned_after_a_helper_was_compiled_does_not_poison_the_cache(import_model):
    write_modules("indirect constant", 2)
    model = import_model()
    assert model.scale(7) == 14
    model.constants.FACTOR = 30
    assert model.compute(7) == 14  # numba froze the value in `scale`
    Path("constants.py").write_text("FACTOR = 30")
    assert import_model().compute(7) == 210


@pytest.mark.parametrize(
    "module",
    [
        "vsbench.metrics.overlap",
        "vsbench.metrics.prediction_checks",
        "vsbench.metrics.rank_correlation",
        "vsbench.summary.ceiling",
        "vsbench.summary.keyshots",
        "vsbench.summary.knapsack",
        "vsbench.summary.kts",
        "vsbench.summary.shot_means",
        "vsbench_baselines.dsnet.base",
        "vsbench_baselines.layers.dropout",
        "vsbench_baselines.layers.lstm",
    ],
)
def test_the_built_in_kernels_are_cacheable(module):
    members = vars(importlib.import_module(module)).values()
    kernels = [member for member in members if isinstance(member, Dispatcher)]
    assert kernels
    for kernel in kernels:
        kernel._cache.load_overload((), kernel.targetctx)
        assert kernel._cache._enabled, kernel
