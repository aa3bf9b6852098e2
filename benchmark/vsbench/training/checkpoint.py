"""The state of a running trial, so that a long one resumes after its last saved epoch.

A state is like torch's `state_dict`s: containers of tensors and plain values, nested to any
depth. The tensors go into a safetensors file and the rest into its metadata, so nothing is pickled.
"""

import json
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from vsbench.core.progress import log
from vsbench.io.atomic import write_atomically

MIN_INTERVAL_SECONDS = 30.0
MAX_SAVE_TIME_FRACTION = 0.03  # of the training time
METADATA_KEY = "state-3"  # includes the format version: other versions are not read

StateDict = dict[str, Any]


class _UnserializableError(Exception):
    pass


class Checkpoint:
    def __init__(self, path: Path | None, device: torch.device) -> None:
        """Use the file at `path`. If it is None, nothing is saved or loaded."""
        self.path, self.device = path, device
        self._due_at = time.monotonic() + MIN_INTERVAL_SECONDS

    @property
    def is_due(self) -> bool:
        return self.path is not None and time.monotonic() >= self._due_at

    def save(self, state: StateDict) -> None:
        assert self.path
        start = time.monotonic()
        tensors: dict[str, Tensor] = {}
        try:
            description = self._serialize(state, tensors)
        except _UnserializableError as error:
            self.disable(f"its training state holds a {error}")
            return
        with write_atomically(self.path) as temporary_path:
            save_file(tensors, temporary_path, metadata={METADATA_KEY: json.dumps(description)})
        now = time.monotonic()
        self._due_at = now + max(MIN_INTERVAL_SECONDS, (now - start) / MAX_SAVE_TIME_FRACTION)

    def load(self) -> StateDict | None:
        """Return None if there is no readable checkpoint. Restarting gives the same result."""
        if self.path is None or not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                return self._deserialize(json.loads((file.metadata() or {})[METADATA_KEY]), file)
        except (SafetensorError, KeyError):
            return None

    def disable(self, reason: str) -> None:
        """Stop saving, since resuming from an incomplete state would change the result."""
        log.info("If this trial is interrupted it will start over, because %s.", reason)
        self.path = None

    def _serialize(self, value: object, tensors: dict[str, Tensor]) -> object:
        """Return `value` as JSON values. Its tensors are added to `tensors` and named by key."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Tensor):
            name = str(len(tensors))
            tensors[name] = value.detach().to("cpu", copy=True).contiguous()
            # Fused optimizers pair moments with weights by memory offset, so a
            # channels-last tensor must be restored as channels-last.
            strides = torch.empty_like(value, device="meta").stride()
            on_device = value.device.type == self.device.type
            return {"kind": "tensor", "name": name, "strides": strides, "on_device": on_device}
        if isinstance(value, Mapping):
            kind = "counter" if isinstance(value, Counter) else "dict"
            items = list(value.items())
        elif isinstance(value, list | tuple):
            kind = "list" if isinstance(value, list) else "tuple"
            items = list(value)
        else:
            raise _UnserializableError(type(value).__name__)
        return {"kind": kind, "items": [self._serialize(item, tensors) for item in items]}

    def _deserialize(self, description: object, file: safe_open) -> Any:
        if not isinstance(description, dict):
            return description
        if description["kind"] == "tensor":
            stored = file.get_tensor(description["name"])
            device = self.device if description["on_device"] else torch.device("cpu")
            tensor = stored.new_empty_strided(stored.shape, description["strides"], device=device)
            return tensor.copy_(stored)
        items = [self._deserialize(item, file) for item in description["items"]]
        if description["kind"] == "counter":
            return Counter(dict(items))
        return {"dict": dict, "list": list, "tuple": tuple}[description["kind"]](items)
