"""Inner loops that numba compiles, with the machine code cached on disk where that is safe.

numba copies helper functions and the values of globals into a function's machine code, but
invalidates its cache only when the function's own file changes. Here the name of the cache file
holds a digest of those helpers and values too.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any, Literal, cast

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile

from vsbench.core.signature import compute_digest

# numba implements these modules' functions itself.
NUMBA_MODULES = {"builtins", "cmath", "math", "numba", "numpy", "operator", "_operator", "random"}


def kernel[Function: Callable[..., object]](
    *, fastmath: bool | set[str] = False, error_model: Literal["python", "numpy"] = "python"
) -> Callable[[Function], Function]:
    """Return a decorator: numba's `njit` with these options, without the GIL, and with a cache.

    Each process compiles the function again if it calls a helper that is not a kernel, or if
    neither its directory nor the user's cache is writable. NUMBA_CACHE_DIR names another directory.
    """
    flags = fastmath if isinstance(fastmath, bool) else sorted(fastmath)

    def decorate(function: Function) -> Function:
        dispatcher: Any = njit(function, nogil=True, fastmath=fastmath, error_model=error_model)
        with suppress(RuntimeError):  # numba found no writable directory
            dispatcher._cache = _KernelCache(function, [flags, error_model])
        return cast(Function, dispatcher)

    return decorate


class _UncacheableError(Exception):
    """A kernel depends on something whose changes cannot be detected."""


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., object], options: object) -> None:
        super().__init__(function)
        # Read at import, since the file may be edited before the first call.
        self._source_stamp = self._impl.locator.get_source_stamp()
        self._options = options
        self._first_description: object = None

    def load_overload(self, signature: object, target_context: object) -> object:
        """Select the cache file. numba calls this before each compilation and `save_overload`."""
        caches, descriptions = [self], []
        try:
            for cache in caches:
                callees: list[_KernelCache] = []
                description = cache._describe_kernel(callees)
                caches += [callee for callee in callees if callee not in caches]
                descriptions.append([description, list(map(caches.index, callees))])
        except _UncacheableError:
            self.disable()
        name = f"{self._impl.filename_base}-{compute_digest([np.__version__, descriptions], 16)}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._source_stamp)
        return super().load_overload(signature, target_context)

    def _describe_kernel(self, callees: list["_KernelCache"]) -> object:
        """Return this kernel's source, options and constants as JSON values, and fill `callees`."""
        function = self._py_func
        names = _collect_names(function.__code__)
        values = [
            tuple((name, function.__globals__.get(name)) for name in sorted(names)),
            tuple(cell.cell_contents for cell in function.__closure__ or ()),
            function.__defaults__,
        ]
        constants = [_describe_value(value, names, callees) for value in values]
        description = [repr(self._source_stamp), self._options, constants]
        self._first_description = self._first_description or description
        if description != self._first_description:  # code in memory may hold the earlier values
            raise _UncacheableError
        return description


def _collect_names(code: CodeType) -> set[str]:
    """Return the global and attribute names in `code`, and its strings, which `getattr` takes."""
    nested = (_collect_names(value) for value in code.co_consts if isinstance(value, CodeType))
    strings = (value for value in code.co_consts if isinstance(value, str))
    return {*code.co_names, *strings}.union(*nested)


def _describe_value(value: Any, names: set[str], caches: list[_KernelCache]) -> object:
    """Return `value` as a JSON value; of a module, the attributes in `names`.

    A kernel is described by its index in `caches`, to which it is appended if it is new.
    """
    if value is None or isinstance(value, int | float | complex | str | bytes | np.dtype):
        return repr(value)
    if isinstance(value, np.ndarray | np.generic):
        return [repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, tuple):
        items = [_describe_value(item, names, caches) for item in value]
        return [getattr(value, "_fields", None), items]
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in NUMBA_MODULES:
            return value.__name__
        present = (name for name in sorted(names) if hasattr(value, name))
        return {n: _describe_value(getattr(value, n), names - {n}, caches) for n in present}
    if isinstance(cache := getattr(value, "_cache", None), _KernelCache):
        if cache not in caches:
            caches.append(cache)
        return [value.__qualname__, value.__code__.co_firstlineno, caches.index(cache)]
    module, name = getattr(value, "__module__", None) or "", getattr(value, "__name__", "")
    if module.partition(".")[0] in NUMBA_MODULES and getattr(sys.modules[module], name, 0) is value:
        return f"{module}.{name}"
    raise _UncacheableError
