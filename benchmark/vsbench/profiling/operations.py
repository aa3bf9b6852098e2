"""Counting a forward pass's operations, at two per multiply-accumulate."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line

# fvcore also leaves out element-wise operations, as every counter does. These are the costly ones.
COSTLY_OPERATORS = (
    "attention",
    "lstm",
    "gru",
    "rnn",
    "transformer",
    "addmm",
    "bmm",
    "conv",
    "matmul",
)


class FvcoreCount(NamedTuple):
    flops: int
    """Twice fvcore's count, as papers report it."""
    missed: list[str]
    """The costly operators that it does not count."""


def count_flops(forward: Callable[[], object]) -> int:
    """Count the FLOPs of `forward`, including attention and recurrent layers."""
    with _disable_fused_kernels(), torch.no_grad(), FlopCounterMode(display=False) as counter:
        forward()
    return counter.get_total_flops()


def load_fvcore_counter() -> type:
    """Return fvcore's `FlopCountAnalysis`, or raise `InputError` if it cannot be imported.

    Importing `fvcore.nn` passes two loss functions to `torch.jit.script`, which torch 2.16 lacks.
    The counter uses neither, so they stay uncompiled.
    """
    try:
        with patch.object(torch.jit, "script", lambda function: function, create=True):
            from fvcore.nn import FlopCountAnalysis
    except Exception as error:
        raise InputError(
            f"Cannot import fvcore's FLOP counter with torch {torch.__version__} "
            f"({get_first_line(error)}). Reinstall it with `pip install --force-reinstall fvcore`."
        ) from error
    return FlopCountAnalysis


def count_with_fvcore(
    counter: type, network: nn.Module, wrap: Callable[[Tensor], object], x: Tensor
) -> FvcoreCount:
    """Count the FLOPs of `network(wrap(x))` with the `counter` from `load_fvcore_counter`."""
    logging.getLogger("fvcore").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        analysis = counter(_TensorInputAdapter(network, wrap), x)
        total, missed = analysis.total(), analysis.unsupported_ops()
    names = sorted(name.removeprefix("aten::") for name in missed)
    costly_names = [name for name in names if any(word in name for word in COSTLY_OPERATORS)]
    return FvcoreCount(2 * int(total), costly_names)


class _TensorInputAdapter(nn.Module):
    """Gives `network` a tensor argument, since fvcore's tracing accepts only tensors."""

    def __init__(self, network: nn.Module, wrap: Callable[[Tensor], object]) -> None:
        super().__init__()
        self.network, self.wrap = network, wrap

    def forward(self, x: Tensor) -> object:
        return self.network(self.wrap(x))


@contextmanager
def _disable_fused_kernels() -> Iterator[None]:
    """Disable fused kernels, which hide their matrix products from the counter."""
    fast_path, mkldnn = torch.backends.mha.get_fastpath_enabled(), torch.backends.mkldnn.enabled
    torch.backends.mha.set_fastpath_enabled(False)
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)
        torch.backends.mkldnn.enabled = mkldnn
