"""An in-memory cache of values computed from an object, such as a `Video` or an `Example`."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, cast
from weakref import WeakKeyDictionary


def cache_per_object[Function: Callable[..., object]](compute: Function) -> Function:
    """Cache `compute(owner, *arguments)` until `owner` is garbage-collected."""
    values_by_owner: WeakKeyDictionary[Any, dict[Hashable, object]] = WeakKeyDictionary()

    @wraps(compute)
    def get_value(owner: object, *arguments: Hashable) -> object:
        try:
            return values_by_owner[owner][arguments]
        except KeyError:
            pass
        value = values_by_owner.setdefault(owner, {})[arguments] = compute(owner, *arguments)
        return value

    return cast(Function, get_value)
