"""Mixed precision: networks compute in bf16, except where that would degrade the result."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map_only

from vsbench.training.hardware import has_native_bf16

MAX_HEAD_OUTPUTS = 4  # a layer with no more outputs than this gives scores, not features
# All but cuDNN's. torch prefers that one on Hopper, where it builds a plan for each new length.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@contextmanager
def enter_precision(precision: str, device: torch.device) -> Iterator[None]:
    with ExitStack() as stack:
        if precision == "bf16":
            stack.enter_context(torch.autocast(device.type, torch.bfloat16, cache_enabled=False))
            if device.type == "cuda":
                stack.enter_context(sdpa_kernel(ATTENTION_KERNELS))
        yield


def prepare_for_bf16(network: nn.Module, device: torch.device) -> None:
    """Make the layers that need float32 compute in it, and let LSTMs run in emulated bf16."""
    for layer in network.modules():
        if _needs_float32(layer, device):
            layer.forward = partial(_call_in_float32, layer.forward, device.type)
        elif isinstance(layer, nn.LSTM) and device.type == "cpu" and not has_native_bf16("cpu"):
            layer.register_forward_pre_hook(_cast_lstm_input)


def _cast_lstm_input(layer: nn.Module, args: tuple[object, ...]) -> tuple[object, ...]:
    """Cast the input to bf16 before autocast does.

    torch selects oneDNN's LSTM for any float32 input, and that kernel fails on a CPU without bf16.
    """
    if args and isinstance(args[0], Tensor) and torch.is_autocast_enabled("cpu"):
        return args[0].bfloat16(), *args[1:]
    return args


def _needs_float32(layer: nn.Module, device: torch.device) -> bool:
    if isinstance(layer, nn.Linear | nn.Conv1d):
        # bf16 has 128 values between 0.5 and 1: scores in it would be full of false ties.
        return len(layer.weight) <= MAX_HEAD_OUTPUTS
    # Under any autocast cuDNN's recurrent layers use fp16, where small gradients round to zero.
    return isinstance(layer, nn.RNNBase) and device.type == "cuda"


def _call_in_float32(
    forward: Callable[..., object], device_type: str, *args: object, **kwargs: object
) -> object:
    args, kwargs = tree_map_only(Tensor, _to_float32, (args, kwargs))
    with torch.autocast(device_type, enabled=False):
        return forward(*args, **kwargs)


def _to_float32(values: Tensor) -> Tensor:
    return values.float() if values.is_floating_point() else values
