"""A network's input: one video, or several padded with zeros to the longest.

Every batch owns its tensors, so a method may change them in place.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vsbench.core.arrays import Array
from vsbench.core.named_inputs import TimedInput
from vsbench.core.video import Video

Targets = Mapping[str, Array]


class TimedBatch(NamedTuple):
    """One `TimedInput` of each video, padded to the largest item count."""

    items: Any
    """Videos × items × width, padded with zeros, or a list of strings for each video, with ""."""
    mask: Tensor
    """Videos × items, true for real items."""
    alignment: Tensor
    """Videos × steps × items, true where a real step overlaps a real item."""


@dataclass(frozen=True, eq=False)
class Batch:
    videos: Sequence[Video]
    features: Tensor
    """Videos × steps × width, float32, zero past each video's end."""
    targets: Mapping[str, Tensor] = field(default_factory=dict)
    """The method's `targets`, stacked and padded like the features. Empty when predicting."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """The method's other inputs, in the order of their names. Vectors are a tensor, padded like the
    features, or videos × width if a video has one. Strings are lists in those shapes, padded with
    "". A `TimedInput` becomes a `TimedBatch`."""

    @cached_property
    def lengths(self) -> list[int]:
        return [video.n_steps for video in self.videos]

    @cached_property
    def mask(self) -> Tensor | None:
        """Videos × steps, true for real steps. None if nothing is padded."""
        if min(self.lengths) == max(self.lengths):
            return None
        return self.tensor(np.arange(max(self.lengths)) < np.array(self.lengths)[:, None])

    @cached_property
    def shots(self) -> Tensor:
        """Videos × steps: the shot of each step."""
        return _stack_arrays([video.step_shots for video in self.videos], self.features.device)

    @property
    def nbytes(self) -> int:
        values = [self.features, *self.targets.values()]
        for value in self.inputs.values():
            values += value if isinstance(value, TimedBatch) else [value]
        return sum(value.nbytes for value in values if isinstance(value, Tensor))

    def tensor(self, values: Array) -> Tensor:
        """Return a copy of `values` on the batch's device."""
        return _to_device(np.array(values), self.features.device)

    def mean(self, values: Tensor) -> Tensor:
        """Average videos × steps `values` over each video's unpadded steps, then over videos."""
        if self.mask is None:
            return values.mean()
        return (torch.where(self.mask, values, 0).sum(dim=1) / self.mask.sum(dim=1)).mean()


def collate(videos: Sequence[Video], targets: Sequence[Targets], device: torch.device) -> Batch:
    """Return a batch of `videos`. `targets` has an item for each video, or is empty."""
    target_names = list(targets[0]) if targets else []
    input_names = sorted(videos[0].inputs)
    return Batch(
        list(map(_copy_video, videos)),
        _stack_arrays([video.features for video in videos], device),
        {
            name: _stack_arrays([target[name] for target in targets], device)
            for name in target_names
        },
        {
            name: _collate_input([video.inputs[name] for video in videos], device)
            for name in input_names
        },
    )


def group_by_length(lengths: Mapping[int, int], max_steps: int) -> list[list[int]]:
    """Group videos of similar length, each group within `max_steps` once it is padded."""
    groups: list[list[int]] = []
    for index in sorted(lengths, key=lambda index: lengths[index]):
        if groups and (len(groups[-1]) + 1) * lengths[index] <= max_steps:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


class BatchLoader:
    """Builds batches of `videos` from their indices.

    Up to `cache_bytes` of videos stay resident on the device. A batch is a copy of them, made on
    the device, so the cached tensors are never returned.
    """

    def __init__(
        self,
        videos: Sequence[Video],
        targets: Sequence[Targets],
        device: torch.device,
        cache_bytes: int,
    ) -> None:
        self.videos, self.targets, self.device = videos, targets, device
        self.free_bytes = cache_bytes
        self.resident: dict[int, Batch] = {}

    def __call__(self, indices: Sequence[int]) -> Batch:
        if not self.free_bytes and not self.resident:
            return self._collate(indices)
        return _merge_batches([self._load_video(index) for index in indices])

    def _load_video(self, index: int) -> Batch:
        if index in self.resident:
            return self.resident[index]
        batch = self._collate([index])
        if batch.nbytes <= self.free_bytes:
            self.resident[index] = batch
            self.free_bytes -= batch.nbytes
        return batch

    def _collate(self, indices: Sequence[int]) -> Batch:
        targets = [self.targets[index] for index in indices] if self.targets else []
        return collate([self.videos[index] for index in indices], targets, self.device)


def _merge_batches(singles: Sequence[Batch]) -> Batch:
    """Return a new batch from the one-video batches in `singles`, without leaving the device."""
    batch = Batch(
        [_copy_video(single.videos[0]) for single in singles],
        _pad_tensors([single.features for single in singles]),
        {
            name: _pad_tensors([single.targets[name] for single in singles])
            for name in singles[0].targets
        },
        {
            name: _merge_input([single.inputs[name] for single in singles])
            for name in singles[0].inputs
        },
    )
    # Fill the cached property now, since a CUDA graph cannot copy the shots from the host.
    vars(batch)["shots"] = _pad_tensors([single.shots for single in singles])
    return batch


def _collate_input(values: Sequence[Any], device: torch.device) -> Any:
    """Return the batch form of one input's `values`, which has an item for each video."""
    first = values[0]
    if isinstance(first, TimedInput):
        item_counts = np.array([len(value.items) for value in values])
        alignment = np.zeros(
            (len(values), max(value.n_steps for value in values), item_counts.max()), bool
        )
        for row, value in zip(alignment, values, strict=True):
            row[: value.n_steps, : len(value.items)] = value.alignment
        return TimedBatch(
            _collate_input([value.items for value in values], device),
            _to_device(np.arange(item_counts.max()) < item_counts[:, None], device),
            _to_device(alignment, device),
        )
    return _stack_arrays(values, device) if isinstance(first, np.ndarray) else _pad_strings(values)


def _merge_input(singles: Sequence[Any]) -> Any:
    """Return the batch form of one input, from its form in each of several one-video batches."""
    if isinstance(singles[0], TimedBatch):
        items, masks, alignments = zip(*singles, strict=True)
        item_count = max(mask.shape[1] for mask in masks)
        padded = [F.pad(values, (0, item_count - values.shape[2])) for values in alignments]
        return TimedBatch(_merge_input(items), _pad_tensors(masks), _pad_tensors(padded))
    if isinstance(singles[0], Tensor):
        return _pad_tensors(singles)
    return _pad_strings([single[0] for single in singles])


def _pad_strings(rows: Sequence[Sequence[str]]) -> list[Any]:
    """Return `rows` as lists of one length. Rows that are single strings stay as they are."""
    if isinstance(rows[0], str):
        return list(rows)
    length = max(map(len, rows))
    return [[*row, *[""] * (length - len(row))] for row in rows]


def _copy_video(video: Video) -> Video:
    return replace(video, picks=video.picks.copy(), shots=video.shots.copy())


def _pad_tensors(singles: Sequence[Tensor]) -> Tensor:
    if len(singles) == 1:
        return singles[0].clone()
    return torch.nn.utils.rnn.pad_sequence([single[0] for single in singles], batch_first=True)


def _stack_arrays(arrays: Sequence[Array], device: torch.device) -> Tensor:
    first = arrays[0]
    dtype = np.float32 if first.dtype.kind == "f" else first.dtype
    stacked = np.zeros((len(arrays), max(map(len, arrays)), *first.shape[1:]), dtype)
    for row, values in zip(stacked, arrays, strict=True):
        row[: len(values)] = values
    return _to_device(stacked, device)


def _to_device(values: Array, device: torch.device) -> Tensor:
    return torch.from_numpy(values).to(device, non_blocking=True)
