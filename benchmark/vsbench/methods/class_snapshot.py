"""Sending a class object to a worker, and hashing the state that its source files do not show.

An importable class is imported there again, and gets the caller's values of plain attributes and
globals. A class from a script, a notebook or a function is pickled with all that it refers to.
"""

import argparse
import copyreg
import dis
import functools
import hashlib
import io
import linecache
import marshal
import pickle
import secrets
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path, PurePath
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np

from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.method import Method
from vsbench.core.signature import compute_digest
from vsbench.methods.libraries import HARNESS, find_package, get_package, is_library
from vsbench.methods.loader import format_home, get_module_file, is_importable
from vsbench.methods.syntax import DISPLAY_ATTRIBUTES

SCALARS = (type(None), bool, int, float, complex, str, bytes, PurePath)
PLAIN_CLASSES = (PurePath, np.ndarray, np.number)
LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
CACHED_FUNCTION = type(functools.cache(len))
PROCESS_TOKEN = secrets.token_hex(8)


@dataclass(frozen=True)
class ClassSnapshot:
    pickled_class: bytes
    pickled_values: Mapping[tuple[str, str, str], bytes]
    """Plain values by module, class (empty for a global) and name."""
    value_hashes: Mapping[tuple[str, str, str], str]
    hashes: dict[str, str]
    """Of the state that is pickled with the class, if there is any."""
    home: str
    modules: frozenset[str]
    """The modules that the pickled state refers to."""
    script: Path | None
    cell_sources: Mapping[str, Any]
    """The `linecache` entries of a notebook's cells, for tracebacks."""
    uses_torch: bool
    """Whether a module that defines the class or one of its bases has `torch` or `nn` as a name."""

    def restore_values(self, modules: Iterable[str]) -> dict[str, str]:
        """Assign the caller's values where `modules` have others, and return their hashes."""
        assigned = {}
        for (module, owner, name), value_hash in self.value_hashes.items():
            if module in modules:
                target: object = import_module(module)
                target = getattr(target, owner, None) if owner else target
                if target and StateHasher().hash(vars(target).get(name, ...)) != value_hash:
                    setattr(target, name, pickle.loads(self.pickled_values[module, owner, name]))
                    assigned[".".join(filter(None, [module, owner, name]))] = value_hash
        return assigned


def create_snapshot(cls: type) -> ClassSnapshot:
    hasher, values = StateHasher(), dict(_list_plain_values(cls))
    hashes, name = {"class state": hasher.hash(cls)}, cls.__qualname__
    if get_module_file(cls.__module__) is None:
        hashes["Python process"] = PROCESS_TOKEN
    if not is_importable(cls):  # only its name tells it from the others that a function makes
        name += f"[{vars(cls).get('name', cls.__name__)}]"
    is_from_script = any(base.__module__ == "__main__" for base in cls.__mro__)
    base_modules = [sys.modules.get(base.__module__) for base in cls.__mro__]
    return ClassSnapshot(
        _dump_pickle(cls, cls),
        {key: _dump_pickle(value, cls) for key, value in values.items()},
        {key: StateHasher().hash(value) for key, value in values.items()},
        {} if _is_pickled_by_name(cls) else hashes,
        format_home(cls.__module__, name),
        frozenset(hasher.modules),
        get_module_file("__main__") if is_from_script else None,
        {name: entry for name, entry in list(linecache.cache.items()) if entry[1:2] == (None,)},
        any(not {"torch", "nn"}.isdisjoint(dir(module)) for module in base_modules),
    )


@dataclass
class StateHasher:
    """Hashes a value as it is pickled, but equally in every process."""

    modules: set[str] = field(default_factory=set)
    _hashes: dict[int, tuple[object, str]] = field(default_factory=dict)

    def hash(self, value: object) -> str:
        if isinstance(value, SCALARS):
            return hashlib.sha256(
                value if type(value) is bytes else ascii(value).encode()
            ).hexdigest()
        if id(value) not in self._hashes:  # the entry keeps `value` alive, and thus its id unique
            self._hashes[id(value)] = value, "cycle"
            parts = [self.hash(part) for part in self._list_parts(value)]
            self._hashes[id(value)] = value, compute_digest([type(value).__name__, parts], 32)
        return self._hashes[id(value)][1]

    def _list_parts(self, value: Any) -> Iterable[object]:
        if type(value) in (list, tuple):
            return value
        if isinstance(value, set | frozenset):
            return sorted(map(self.hash, value))
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, type | FunctionType) and _is_pickled_by_name(value):
            self.modules.add(value.__module__)
            return [value.__module__, value.__qualname__]
        if isinstance(value, type):
            omitted = DISPLAY_ATTRIBUTES if issubclass(value, Method) else ()
            attributes = [
                item for item in vars(value).items() if _is_state(*item) and item[0] not in omitted
            ]
            return [value.__qualname__, value.__bases__, *attributes]
        if isinstance(value, FunctionType):
            return self._list_function_parts(value)
        if isinstance(value, property | functools.cached_property):
            return [getattr(value, name, None) for name in ("fget", "fset", "func")]
        if "__wrapped__" in dir(value):  # classmethod, functools.cache, kernel
            return [value.__wrapped__]
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            flat = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
            return [str(value.dtype), tuple(value.shape), flat.numpy()]
        try:
            reducer = copyreg.dispatch_table.get(type(value), lambda _: value.__reduce_ex__(4))
            reduced = _reduce_specially(value) or reducer(value)
        except Exception:  # any library's object may raise anything
            return [PROCESS_TOKEN, id(value)]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _list_function_parts(self, function: FunctionType) -> list[object]:
        instructions = list(_list_instructions(function.__code__))
        names = [name for operation, name in instructions if operation == "LOAD_GLOBAL"]
        self.modules |= {name for operation, name in instructions if operation == "IMPORT_NAME"}
        referenced = [function.__globals__.get(name) for name in names if name != "__file__"]
        closure = [cell.cell_contents for cell in function.__closure__ or () if _is_bound(cell)]
        return [instructions, referenced, closure, function.__defaults__, function.__kwdefaults__]


def _list_instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _list_instructions(instruction.argval)
        elif instruction.opname != "NOP":
            yield instruction.opname, instruction.argval


def _is_bound(cell: CellType) -> bool:
    return cell != CellType()


def _reduce_specially(value: Any) -> tuple[object, ...] | None:
    """Return how to rebuild what cloudpickle refuses, or would copy with its state."""
    if isinstance(value, CodeType):  # cloudpickle drops the file name, which tracebacks need
        return marshal.loads, (marshal.dumps(value),)
    if type(value) in LOCKS:
        return LOCKS[type(value)], ()
    if type(value) is CACHED_FUNCTION and not _is_pickled_by_name(value):
        return _cache_function, (value.__wrapped__, value.cache_parameters())
    for module in ("random", "numpy.random"):  # each trial seeds these
        if value is _get_global_generator(module):
            return _get_global_generator, (module,)
    return None


def _cache_function(function: FunctionType, parameters: Mapping[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


@functools.cache
def _get_global_generator(module: str) -> object:
    return import_module(module).random.__self__


def _is_pickled_by_name(value: Any) -> bool:
    if value.__module__ == "builtins":
        return isinstance(value, type)
    return is_importable(value) and _can_import(value.__module__)


def _can_import(module: str) -> bool:
    """Return False for the script, and for a module that was loaded from a path."""
    package = get_package(module)
    if get_module_file(package) is None:
        return package != "__main__"
    return package != "__main__" and find_package(package, sys.path) is not None


def _is_state(name: str, value: object) -> bool:
    """Exclude what Python, `abc`, `enum` and pydantic put on a class."""
    if name.startswith("_") and name.endswith("_"):
        return isinstance(value, FunctionType) and not name.startswith("__annotate")
    return name != "_abc_impl"


def _list_plain_values(cls: type) -> Iterator[tuple[tuple[str, str, str], object]]:
    """Yield the plain globals and class attributes of the loaded modules that are no libraries."""
    bases = [base for base in cls.__mro__ if issubclass(base, Method)]
    method_packages = {get_package(base.__module__) for base in bases}
    for module in list(sys.modules):
        file, package = (
            getattr(sys.modules[module], "__dict__", {}).get("__file__"),
            get_package(module),
        )
        if not isinstance(file, str) or package in (HARNESS, "__main__"):
            continue
        if (is_library(file) and package not in method_packages) or not get_module_file(module):
            continue
        owners = {"": vars(sys.modules[module])}
        for name, value in list(owners[""].items()):
            if isinstance(value, type) and value.__module__ == module:
                owners[name] = dict(vars(value))
        for owner, attributes in owners.items():
            for name, value in attributes.items():
                if _is_state(name, value) and _is_plain(value):
                    yield (module, owner, name), value


def _is_plain(value: object, depth: int = 8) -> bool:
    """Return whether `value` is built of literals, arrays and functions of the caller's script."""
    if type(value) in (list, tuple, set, frozenset, dict, argparse.Namespace, SimpleNamespace):
        items: Any = getattr(value, "__dict__", value)
        items = [*items, *items.values()] if isinstance(items, dict) else items
        return depth > 0 and all(_is_plain(item, depth - 1) for item in items)
    is_script_function = isinstance(value, FunctionType) and value.__module__ == "__main__"
    return is_script_function or type(value) in SCALARS or isinstance(value, PLAIN_CLASSES)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__ != "__main__":
            module = sys.modules.get(value.__module__)
            if module and not _can_import(value.__module__):
                cloudpickle.register_pickle_by_value(module)
        return _reduce_specially(value) or super().reducer_override(value)


def _dump_pickle(value: object, cls: type) -> bytes:
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump(value)
    except Exception as error:
        raise InputError(
            f"{cls.__name__} cannot be sent to the process that runs its trials, since it refers "
            f"to an object that cannot be pickled ({get_first_line(error)}). Create that object in "
            "the method, or move the class to a module."
        ) from None
    return buffer.getvalue()
