"""Convolutional layers over several concatenated videos, as steps × channels.

With no padding between the videos, BatchNorm and pooling see real steps only, and a convolution
is one matrix product over each step's gathered neighbours.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True)
class Packing:
    """The rows of each video's steps, at one temporal resolution."""

    lengths: Sequence[int]
    device: torch.device

    @cached_property
    def _video_indices(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def _start_rows(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def _step_indices(self) -> np.ndarray:
        return np.arange(len(self._video_indices)) - self._start_rows[self._video_indices]

    @cached_property
    def halved(self) -> "Packing":
        return Packing([-(-length // 2) for length in self.lengths], self.device)

    @cached_property
    def _neighbours(self) -> Tensor:
        """The previous, current and next row of each step; the zero row outside its video."""
        rows, shifts = np.arange(len(self._video_indices))[:, None], np.array([-1, 0, 1])
        steps = self._step_indices[:, None] + shifts
        is_inside = (steps >= 0) & (steps < np.array(self.lengths)[self._video_indices, None])
        return self._to_index_tensor(np.where(is_inside, rows + shifts, len(rows)))

    def gather_windows(self, x: Tensor) -> Tensor:
        return F.pad(x, (0, 0, 0, 1)).index_select(0, self._neighbours).view(len(x), -1)

    def max_pool(self, x: Tensor) -> Tensor:
        half = self.halved
        last = np.array(self.lengths)[half._video_indices] - 1
        start_rows = self._start_rows[half._video_indices]
        left, right = (
            self._select_rows(x, start_rows + np.minimum(step, last))
            for step in (2 * half._step_indices, 2 * half._step_indices + 1)
        )
        return torch.where(left >= right, left, right)

    def trim(self, x: Tensor, coarse: "Packing", factor: int) -> Tensor:
        """Select this resolution's rows from `x`, which has `factor` rows per row of `coarse`."""
        rows = factor * coarse._start_rows[self._video_indices] + self._step_indices
        return self._select_rows(x, rows)

    def pack(self, padded: Tensor) -> Tensor:
        rows = self._video_indices * max(self.lengths) + self._step_indices
        return self._select_rows(padded.flatten(0, 1), rows)

    def pad(self, x: Tensor) -> Tensor:
        return nn.utils.rnn.pad_sequence(list(x.split(list(self.lengths))), batch_first=True)

    def _select_rows(self, x: Tensor, rows: np.ndarray) -> Tensor:
        return x.index_select(0, self._to_index_tensor(rows))

    def _to_index_tensor(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows.ravel()).to(self.device, non_blocking=True)


class StepNorm(nn.BatchNorm1d):
    """A single step has no variance, so it is normalised by the running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > 1:
            return super().forward(x)
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)


class Convolution(nn.Module):
    """A convolution with kernel size 3, and then `following_layers`."""

    def __init__(self, inputs: int, outputs: int, *following_layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3 * inputs, outputs), *following_layers)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        device_type = x.device.type
        if torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type):
            # Cast before gathering, which halves the bytes to copy.
            x = x.to(torch.get_autocast_dtype(device_type))
        return self.layers(packing.gather_windows(x))


class ConvBlock(nn.Module):
    """`depth` times convolution, BatchNorm and ReLU."""

    def __init__(self, inputs: int, outputs: int, depth: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            Convolution(outputs if index else inputs, outputs, StepNorm(outputs), nn.ReLU())
            for index in range(depth)
        )

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        for convolution in self.convolutions:
            x = convolution(x, packing)
        return x


class Upsampling(nn.Module):
    """A transposed convolution whose kernel is as long as its stride."""

    def __init__(self, inputs: int, outputs: int, factor: int) -> None:
        super().__init__()
        self.factor = factor
        self.linear = nn.Linear(inputs, factor * outputs, bias=False)
        # Each output step starts as a copy of its neighbours, to avoid checkerboard artifacts.
        self.linear.weight.data = self.linear.weight.data[:outputs].repeat(factor, 1)

    def forward(self, x: Tensor, coarse: Packing, fine: Packing) -> Tensor:
        return fine.trim(self.linear(x).view(len(x) * self.factor, -1), coarse, self.factor)


def build_projection(inputs: int, outputs: int) -> nn.Sequential:
    """Return a 1×1 convolution with BatchNorm."""
    return nn.Sequential(nn.Linear(inputs, outputs), StepNorm(outputs))
