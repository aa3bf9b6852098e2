"""An LSTM with a CPU kernel for one long sequence.

torch's kernel computes the weight gradient at every step, which takes most of its time. Here
only the recurrence runs step by step; everything else is one matrix product over the sequence.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench import kernel
from vsbench_baselines.layers.cpu_kernels import CpuKernelLayer


class BidirectionalLstm(CpuKernelLayer, nn.LSTM):
    """One layer. The CPU kernel handles a single unpacked sequence with no initial state."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(width, hidden, batch_first=True, bidirectional=True)

    def forward(self, x: Any, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        is_supported = isinstance(x, Tensor) and x.is_cpu and x.ndim == 3 and len(x) == 1
        if not (self.uses_cpu_kernel and is_supported and hx is None):
            return super().forward(x, hx)
        directions: Any = self.all_weights
        gates = [F.linear(x[0], w_input).float() + b1 + b2 for w_input, _, b1, b2 in directions]
        recurrent = torch.stack([weights[1] for weights in directions])
        hidden, last_cells = _Recurrence.apply(torch.stack(_reverse_backward(*gates)), recurrent)
        return torch.cat(_reverse_backward(*hidden), dim=1)[None], (hidden[:, -1:], last_cells)


def _reverse_backward(forward: Tensor, backward: Tensor) -> list[Tensor]:
    """Return both directions, with `backward` reversed in time."""
    return [forward, backward.flip(0)]


class _Recurrence(torch.autograd.Function):
    """`inputs` is directions × steps × (input, forget, cell and output gates)."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        gates = inputs.detach().clone()
        hidden, cells = gates.new_zeros(2, len(gates), gates.shape[1] + 1, weights.shape[2])
        _run_per_direction(_run_forward_pass, gates, weights.detach(), hidden, cells)
        ctx.save_for_backward(gates, weights, hidden, cells)
        return hidden[:, 1:].clone(), cells[:, -1:].clone()

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor, d_cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, weights, hidden, cells = ctx.saved_tensors
        d_gates, transposed = torch.empty_like(gates), weights.detach().mT.contiguous()
        d_outputs = d_hidden.contiguous(), d_cell[:, 0].clone()
        _run_per_direction(_run_backward_pass, gates, transposed, cells, *d_outputs, d_gates)
        return d_gates, d_gates.mT @ hidden[:, :-1]


def _run_per_direction(function: Callable[..., None], *tensors: Tensor) -> None:
    with ThreadPoolExecutor(min(torch.get_num_threads(), 2)) as pool:
        list(pool.map(function, *(tensor.numpy() for tensor in tensors)))


@kernel(fastmath={"reassoc", "contract"})
def _add_product(result: np.ndarray, matrix: np.ndarray, vector: np.ndarray) -> None:
    for row in range(len(result)):
        total = np.float32(0)
        for column in range(len(vector)):
            total += matrix[row, column] * vector[column]
        result[row] += total


@kernel(error_model="numpy")
def _compute_tanh(value: np.float32) -> np.float32:
    """Compute tanh from exp, which the C library computes several times faster."""
    return np.float32(2) / (np.float32(1) + np.exp(np.float32(-2) * value)) - np.float32(1)


@kernel(error_model="numpy")
def _run_forward_pass(
    gates: np.ndarray, weights: np.ndarray, hidden: np.ndarray, cells: np.ndarray
) -> None:
    """Fill `hidden` and `cells`, and replace the inputs in `gates` by their activations."""
    n, one = hidden.shape[1], np.float32(1)
    for step in range(len(gates)):
        g = gates[step]
        _add_product(g, weights, hidden[step])
        for k in range(n):
            for index in (k, n + k, 3 * n + k):
                g[index] = one / (one + np.exp(-g[index]))
            g[2 * n + k] = _compute_tanh(g[2 * n + k])
            cells[step + 1, k] = g[n + k] * cells[step, k] + g[k] * g[2 * n + k]
            hidden[step + 1, k] = g[3 * n + k] * _compute_tanh(cells[step + 1, k])


@kernel(error_model="numpy")
def _run_backward_pass(
    gates: np.ndarray,
    transposed: np.ndarray,
    cells: np.ndarray,
    d_hidden: np.ndarray,
    d_cell: np.ndarray,
    d_gates: np.ndarray,
) -> None:
    n = len(d_cell)
    for step in range(len(gates) - 1, -1, -1):
        g, d, d_out = gates[step], d_gates[step], d_hidden[step].copy()
        if step + 1 < len(gates):
            _add_product(d_out, transposed, d_gates[step + 1])
        for k in range(n):
            input_gate, forget_gate = g[k], g[n + k]
            cell_gate, output_gate = g[2 * n + k], g[3 * n + k]
            cell_tanh = _compute_tanh(cells[step + 1, k])
            d_state = d_cell[k] + d_out[k] * output_gate * (1 - cell_tanh * cell_tanh)
            d[k] = d_state * cell_gate * input_gate * (1 - input_gate)
            d[n + k] = d_state * cells[step, k] * forget_gate * (1 - forget_gate)
            d[2 * n + k] = d_state * input_gate * (1 - cell_gate * cell_gate)
            d[3 * n + k] = d_out[k] * cell_tanh * output_gate * (1 - output_gate)
            d_cell[k] = d_state * forget_gate
