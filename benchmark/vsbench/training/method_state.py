"""Capturing and restoring a method's attributes, for its selected epoch and for checkpoints.

The state covers objects with a `state_dict`, such as the network, an averaged copy of it or a
scheduler; numbers, strings, arrays, tensors and numpy generators; and containers of these.
"""

from collections import deque
from collections.abc import Iterable
from copy import deepcopy
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from vsbench.training.checkpoint import StateDict
from vsbench.training.recipe import Recipe

type State = tuple[str, Any]
"""One of the kinds below, and a copy of the content."""

STATEFUL, VALUE, ARRAY, GENERATOR, OPAQUE = "stateful", "value", "array", "generator", "opaque"
DICT = "dict"
COLLECTIONS = {cls.__name__: cls for cls in (list, tuple, set, deque)}
HARNESS_ATTRIBUTES = {"validation", "input_shapes", "_training_context", "_history"}


@runtime_checkable
class Stateful(Protocol):
    def state_dict(self) -> StateDict: ...

    def load_state_dict(self, state: StateDict, /) -> object: ...


def capture_attributes(recipe: Recipe) -> State:
    return _capture(_get_attributes(recipe))


def is_complete(memory: object) -> bool:
    """Return whether the state of `memory` covers every object in it."""
    return _can_restore(None, _capture(memory))


def can_restore(recipe: Recipe, state: State) -> bool:
    """Return False if `state` has an object that the method created after training had begun."""
    return _can_restore(_get_attributes(recipe), state)


@torch.no_grad()
def restore_attributes(recipe: Recipe, state: State) -> None:
    attributes = _get_attributes(recipe)
    for name in attributes:
        delattr(recipe, name)
    vars(recipe).update(_restore(attributes, state))


def _get_attributes(recipe: Recipe) -> dict[str, object]:
    return {name: value for name, value in vars(recipe).items() if name not in HARNESS_ATTRIBUTES}


def _capture(value: Any, parents: tuple[int, ...] = ()) -> State:
    """`parents` are the ids of the containers around `value`, which may refer back to one."""
    if value is None or isinstance(value, int | float | str | np.number | np.bool_):
        return VALUE, value
    if isinstance(value, Tensor):
        return VALUE, value.detach().clone()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return ARRAY, torch.from_numpy(value.copy())
    if isinstance(value, np.random.Generator):
        return GENERATOR, value.bit_generator.state
    if id(value) in parents or isinstance(value, type):
        return OPAQUE, None
    parents += (id(value),)
    if isinstance(value, dict):
        return DICT, {key: _capture(item, parents) for key, item in value.items()}
    if type(value) in COLLECTIONS.values():
        return type(value).__name__, [_capture(item, parents) for item in value]
    if isinstance(value, Stateful):
        return STATEFUL, deepcopy(value.state_dict())
    return OPAQUE, None


def _pair_items(current: Any, state: State) -> Iterable[tuple[Any, State]]:
    """Return each item of a container's `state` with its counterpart in `current`, or None."""
    kind, content = state
    if kind == DICT:
        items = current if isinstance(current, dict) else {}
        return [(items.get(key), item) for key, item in content.items()]
    values = list(current) if type(current).__name__ == kind else []
    return zip([*values, *[None] * len(content)], content, strict=False)


def _can_restore(current: Any, state: State) -> bool:
    if state[0] == DICT or state[0] in COLLECTIONS:
        return all(_can_restore(*pair) for pair in _pair_items(current, state))
    return current is not None or state[0] in (VALUE, ARRAY)


def _restore(current: Any, state: State) -> Any:
    """Return the value that `state` describes. It is `current` where others may refer to that."""
    kind, content = state
    if kind == VALUE:
        # An optimizer holds a reference to a tensor that it trains.
        is_trained = isinstance(current, Tensor) and current.requires_grad and current.is_leaf
        return current.copy_(content) if is_trained and isinstance(content, Tensor) else content
    if kind == ARRAY:
        return content.cpu().numpy()
    if kind == DICT or kind in COLLECTIONS:
        items = [_restore(*pair) for pair in _pair_items(current, state)]
        if kind == DICT:
            restored = current if isinstance(current, dict) else {}
            restored.clear()
            for key, item in zip(content, items, strict=True):
                restored[key] = item
            return restored
        if kind == "deque":
            return deque(items, getattr(current, "maxlen", None))
        return COLLECTIONS[kind](items)
    if kind == STATEFUL and current is not None:
        current.load_state_dict(content)
    elif kind == GENERATOR and current is not None:
        current.bit_generator.state = content
    return current
