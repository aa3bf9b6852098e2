"""Importing a method by entry point, `module:Class` or `file.py:Class`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.metadata import EntryPoint, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.formatting import get_first_line
from vsbench.core.method import Method
from vsbench.io.text_files import validate_file
from vsbench.methods.libraries import (
    BASELINES,
    HARNESS,
    find_package,
    get_package,
    is_library,
    list_locations,
)

GROUP = "vsbench.methods"
PAPERS_METHODS = ("hybridhit-unet", "savs-net", "dsnet-af", "dsnet-ab", "ga", "ridge")

Reference = str | type[Method]


@cache
def get_entry_points() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=GROUP)}


def parse_reference(reference: str) -> tuple[str | Path, str]:
    """Return the module name or absolute file path, and the class name, in `reference`."""
    if reference.endswith(".py"):
        raise InputError(f"Name the class in {reference} too: {reference}:Class")
    module, colon, name = reference.rpartition(":")
    if not colon:
        point = get_entry_points()[validate_choice(reference, sorted(get_entry_points()), "method")]
        return point.module, point.attr
    return Path(module).expanduser().absolute() if module.endswith(".py") else module, name


def build_search_path(module: str | Path) -> list[str]:
    """Return the `sys.path` for importing `module`.

    A file's directory follows the libraries, and precedes any other directory with a module of
    the same name as one of its own. For a module name, the working directory comes last.
    """
    entries = [str(Path(entry).absolute()) for entry in sys.path]
    if not isinstance(module, Path):
        return list(dict.fromkeys([*entries, str(Path.cwd())]))
    names = _list_module_names(module.parent)
    conflicting = [
        entry
        for entry in entries
        for name in names
        if not all(map(is_library, list_locations(PathFinder.find_spec(name, [entry]))))
    ]
    preceding = [entry for entry in entries if entry not in conflicting]
    return list(dict.fromkeys([*preceding, str(module.parent), *conflicting]))


@contextmanager
def isolate_imports(
    search_path: list[str], directory: Path | None, read: Callable[[str, Path], bytes]
) -> Iterator[None]:
    """Import from `search_path` in the block, and unload the modules of `directory` afterwards.

    Source code comes from `read(module, path)`, since cached bytecode can miss an edit.
    """
    saved_path, saved_finders, get_code = sys.path[:], sys.meta_path[:], SourceFileLoader.get_code

    def compile_source(loader: SourceFileLoader, name: str) -> CodeType | None:
        if get_package(name) == HARNESS or is_library(loader.path):
            return get_code(loader, name)
        source = read(name, Path(loader.path).absolute())
        return compile(source, loader.path, "exec", dont_inherit=True)

    shadowed = _unload_modules(_list_module_names(directory) if directory else set())
    sys.path[:], SourceFileLoader.get_code = search_path, compile_source  # type: ignore[assignment,method-assign]
    invalidate_caches()
    try:
        yield
    finally:
        directories = [directory, *map(Path, set(sys.path) - set(search_path))] if directory else []
        _unload_modules(set().union(*map(_list_module_names, directories)))
        sys.modules.update(shadowed)
        sys.path[:], sys.meta_path[:] = saved_path, saved_finders
        SourceFileLoader.get_code = get_code  # type: ignore[method-assign]


def import_class(module: str | Path, name: str) -> object:
    try:
        loaded = _import_file(module) if isinstance(module, Path) else import_module(module)
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        cause = f"{type(error).__name__}: {get_first_line(error)}"
        raise InputError(f"{module} cannot be imported: {cause}.") from None
    if (cls := _get_attribute(loaded, name)) is None:
        raise InputError(f"{module} has no class {name}.")
    return cls


def validate_class(cls: object, reference: object) -> type[Method]:
    if not (isinstance(cls, type) and issubclass(cls, Method)):
        raise InputError(f"{reference} is not a subclass of vsbench.Method or vsbench.TorchMethod.")
    if not issubclass(cls.Config, Method.Config):
        raise InputError(f"{reference}: its Config must be a subclass of vsbench.Method.Config.")
    if isinstance(cls.inputs, str):
        raise InputError(f'{reference}: `inputs` needs a comma: inputs = ("{cls.inputs}",)')
    return cls


def is_importable(cls: type) -> bool:
    return _get_attribute(sys.modules.get(cls.__module__), cls.__qualname__) is cls


def get_module_file(module: str) -> Path | None:
    """Return the file of a loaded module; None for a notebook and for generated code."""
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return Path(file).absolute() if isinstance(file, str) and Path(file).is_file() else None


def format_home(module: str | Path, name: str) -> str:
    """Return what identifies a class across versions: `a/method.py:A`, or `package:B`."""
    path = module if isinstance(module, Path) else get_module_file(module)
    packages = {get_package(point.module) for point in get_entry_points().values()}
    if path is None or get_package(str(module)) in packages or is_library(path):
        return f"{module}:{name}"
    parts = Path(os.path.relpath(path)).parts
    if parts.count("..") > 2:  # the full relative path would disclose the user's directories
        parts = ("...", *parts[-2:])
    return f"{'/'.join(parts)}:{name}"


def _import_file(path: Path) -> ModuleType:
    """Import under the file's stem, or under an alias if that names another module."""
    name = path.stem
    if "." in name or list_locations(find_package(name, sys.path)) != [validate_file(path)]:
        name = f"vsbench_file_{name.replace('.', '_')}"
    spec = spec_from_file_location(name, validate_file(path))
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _list_module_names(directory: Path) -> set[str]:
    paths = (path for path in directory.glob("*") if path.suffix == ".py" or path.is_dir())
    return {path.stem for path in paths if path.stem.isidentifier()} - {HARNESS, BASELINES}


def _unload_modules(packages: set[str]) -> dict[str, ModuleType]:
    """Remove the modules of `packages` from `sys.modules`, except libraries, and return them."""
    packages = packages - {"__main__"}
    names = [name for name in sys.modules if name.partition(".")[0] in packages]
    specs = {name: getattr(sys.modules[name], "__spec__", None) for name in names}
    names = [name for name in names if not all(map(is_library, list_locations(specs[name])))]
    return {name: sys.modules.pop(name) for name in names}


def _get_attribute(module: ModuleType | None, dotted_name: str) -> object:
    return reduce(lambda owner, name: getattr(owner, name, None), dotted_name.split("."), module)
