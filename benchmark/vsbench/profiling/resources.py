"""The time and memory of one inference."""

import time
import weakref
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

WARM_UP_RUNS = 3
MIN_RUNS, MAX_RUNS, TARGET_SECONDS = 5, 200, 0.7

Inference = Callable[[], object]


def measure_latencies_ms(infer: Inference, device: torch.device) -> np.ndarray:
    for _ in range(WARM_UP_RUNS):
        infer()
    timer = _measure_with_cuda_events if device.type == "cuda" else _measure_with_clock
    times: list[float] = []
    while len(times) < MIN_RUNS or (len(times) < MAX_RUNS and sum(times) < 1000 * TARGET_SECONDS):
        times.append(timer(infer))
    return np.array(times)


def _measure_with_clock(infer: Inference) -> float:
    start = time.perf_counter()
    infer()
    return 1000 * (time.perf_counter() - start)


def _measure_with_cuda_events(infer: Inference) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.synchronize()
    start.record()
    infer()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


def measure_working_bytes(infer: Inference, device: torch.device) -> int:
    """Return the peak bytes that torch allocates during `infer`, beyond those allocated before."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        baseline_bytes = torch.cuda.memory_allocated(device)
        infer()
        return torch.cuda.max_memory_allocated(device) - baseline_bytes
    with _AllocationTracker() as allocations:
        infer()
    return allocations.peak_bytes


class _AllocationTracker(TorchDispatchMode):
    """Tracks each new tensor's memory until it is freed, but not kernels' scratch space."""

    allocated_bytes = peak_bytes = 0

    def __torch_dispatch__(
        self,
        func: Callable[..., object],
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        result = func(*args, **(kwargs or {}))
        input_storages = _collect_storages((args, kwargs))
        for address, storage in _collect_storages(result).items():
            if address not in input_storages:
                self._add_bytes(storage.nbytes())
                weakref.finalize(storage, self._add_bytes, -storage.nbytes())
        return result

    def _add_bytes(self, byte_count: int) -> None:
        self.allocated_bytes += byte_count
        self.peak_bytes = max(self.peak_bytes, self.allocated_bytes)


def _collect_storages(values: object) -> dict[int, torch.UntypedStorage]:
    tensors = (leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor))
    return {leaf.untyped_storage().data_ptr(): leaf.untyped_storage() for leaf in tensors}
