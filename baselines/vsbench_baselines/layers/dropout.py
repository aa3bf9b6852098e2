"""Dropout whose CPU kernel draws random bits. torch draws a double per value, 25 times slower."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vsbench import kernel
from vsbench_baselines.layers.cpu_kernels import CpuKernelLayer

INTEGER_TYPES = {2: torch.int16, 4: torch.int32}  # by size in bytes


class Dropout(CpuKernelLayer, nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        is_supported = values.is_cpu and values.element_size() in INTEGER_TYPES and 0 < self.p < 1
        if not (self.training and self.uses_cpu_kernel and is_supported):
            return super().forward(values)
        return _MaskFunction.apply(values, _draw_mask(values.numel(), self.p), 1 / (1 - self.p))


def _draw_mask(size: int, p: float) -> np.ndarray:
    """Return `size` bytes, each 0 with probability `p` and otherwise 1."""
    bits = np.random.SFC64(int(torch.randint(2**62, ())))  # torch's seed determines the mask
    if p == 0.5:
        return np.unpackbits(bits.random_raw(-(-size // 64)).view(np.uint8), count=size)
    draws = bits.random_raw(-(-size // 4)).view(np.uint16)[:size]
    return (draws >= min(round(p * 2**16), 2**16 - 1)).view(np.uint8)


class _MaskFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, mask: np.ndarray, scale: float) -> Tensor:
        ctx.mask, ctx.scale = mask, scale
        return _apply_mask(values, mask, scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _apply_mask(gradient, ctx.mask, ctx.scale), None, None


def _apply_mask(values: Tensor, mask: np.ndarray, scale: float) -> Tensor:
    scaled = (values.detach() * scale).contiguous()
    _clear_masked_words(scaled.view(INTEGER_TYPES[scaled.element_size()]).numpy().ravel(), mask)
    return scaled


@kernel()
def _clear_masked_words(words: np.ndarray, mask: np.ndarray) -> None:
    """Zero `words` where `mask` is 0. They are floats viewed as integers, as numpy has no bf16."""
    for index in range(len(words)):
        words[index] = words[index] if mask[index] else 0
