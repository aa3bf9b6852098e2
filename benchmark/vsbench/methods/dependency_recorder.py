"""Recording a dependency manifest while a method runs, in a process that ends with the trial.

An audit hook sees the files that Python opens. Native readers, such as h5py, safetensors and
PyAV, raise no audit event, so `sys.monitoring` reports calls whose first argument is a file's path.
"""

import builtins
import json
import os
import shlex
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from vsbench.io.cache import get_cache_directory
from vsbench.methods import dependency_manifest as manifests
from vsbench.methods.dependency_manifest import Environment, Manifest
from vsbench.methods.libraries import HARNESS, find_package, get_package, is_library, list_locations
from vsbench.methods.syntax import parse_syntax
from vsbench.workers.server import request_preloading

# The harness's numerical dependencies. A trial's result names their versions.
UNTRACKED_PACKAGES = {HARNESS, "numba", "numpy", "pydantic", "scipy", "torch", "__main__"}
SYSTEM_DIRECTORIES = ("/proc", "/sys", "/etc", "/usr/lib", "/usr/share")
# What these modules read is the trial's dataset, a compiler's cache or a module's source.
UNTRACKED_READERS = (
    *("vsbench.execution.", "vsbench.methods.", "vsbench.core.kernels.", "vsbench.workers."),
    *("importlib._bootstrap.", "importlib.metadata.", "linecache.", "filelock."),
    *("numba.", "triton.", "torch._dynamo.", "torch._inductor.", "matplotlib.font_manager."),
)
# The modules through which code reads environment variables and arguments.
ACCESSORS = {"os", "collections.abc", "_collections_abc", "posixpath", "ntpath", "argparse"}
EXISTENCE_TESTS = {"exists", "isfile", "is_file"}
MONITORING_ID = 4


class DependencyRecorder:
    """Appends each dependency to `journal`, which forked processes and a resumed trial share."""

    def __init__(
        self,
        journal: Path,
        environment: Environment,
        method_packages: Collection[str],
        ignored: Iterable[Path] = (),
    ) -> None:
        self._journal, self._environment = journal, environment
        self._method_packages = method_packages
        self._ignored = [*ignored, journal, get_cache_directory(), *map(Path, SYSTEM_DIRECTORIES)]
        self._recorded: set[tuple[str, bool]] = set()
        self._in_hook, self._is_stopped = threading.local(), False
        self._has_set_variable = False

    def install(self) -> None:
        self._journal.touch()
        sys.addaudithook(self._handle_audit_event)
        sys.monitoring.use_tool_id(MONITORING_ID, HARNESS)
        call = sys.monitoring.events.CALL
        sys.monitoring.register_callback(MONITORING_ID, call, self._handle_call)
        sys.monitoring.set_events(MONITORING_ID, call)
        recorder = self

        class Variables(type(os.environ)):  # type: ignore[misc]
            def __getitem__(self, name: str) -> str:
                recorder._record_variable(name)
                return super().__getitem__(name)

            def __setitem__(self, name: str, value: str) -> None:
                recorder._has_set_variable |= recorder._is_accessed_by_method(sys._getframe(1))
                super().__setitem__(name, value)

        class Arguments(list[str]):
            def __getitem__(self, index: Any) -> Any:
                recorder._record_variable(manifests.ARGUMENTS)
                return super().__getitem__(index)

        os.environ.__class__, sys.argv = Variables, Arguments(sys.argv)

    def stop(self) -> None:
        """Ignore all further events, since an audit hook cannot be removed."""
        self._is_stopped = True
        if not self._has_set_variable:  # which would have to precede a library's import
            request_preloading(self._method_packages)

    def record(self, entry: str, value: str | None = None, is_read_only: bool = True) -> None:
        """Record `entry` with `value`, by default its current hash, unless it is recorded."""
        if (entry, is_read_only) not in self._recorded or value == manifests.OUTPUT:
            self._recorded.add((entry, is_read_only))
            line = json.dumps([entry, value or self._environment.hash_entry(entry), is_read_only])
            with self._journal.open("a", encoding="utf-8") as file:
                file.write(f"{line}\n")

    def record_path(
        self, kind: str, path: Any, value: str | None = None, is_read_only: bool = True
    ) -> None:
        path = Path(os.fsdecode(path))
        is_special = kind == manifests.FILE and os.path.exists(path) and not path.is_file()  # noqa: PTH110 - Path's raises for a name that is too long
        if is_special or "__pycache__" in path.parts or is_library(path.absolute()):
            return
        if not any(map(path.absolute().is_relative_to, self._ignored)):
            for name in self._environment.list_names(path):
                self.record(f"{kind}:{name}", value, is_read_only)

    def record_source(self, path: Path) -> None:
        """Record a module that no static import names, and the packages that it imports."""
        self._run_hook(lambda: self.record_path(manifests.SOURCE, path))
        self.record_imports(parse_syntax(path.read_bytes()).imports)

    def record_config_files(self, values: Iterable[object]) -> None:
        """Record the files that config `values` name, in case no hook sees their reader."""
        for value in values:
            if isinstance(value, str) and os.path.isfile(value):  # noqa: PTH113
                self.record_path(manifests.FILE, value, None, False)

    def record_imports(self, modules: Iterable[str]) -> None:
        """Record the installed version, or else the location, of each module's package."""
        for name in set(map(get_package, modules)) - UNTRACKED_PACKAGES - sys.stdlib_module_names:
            self.record(f"{manifests.PACKAGE}:{name}")
            for location in list_locations(find_package(name, sys.path)):
                if str(location.parent) not in self._environment.search_path:
                    directory = self._environment.format_path(location.parent)
                    self.record(f"{manifests.PACKAGE}:{name}@{directory}")

    def _handle_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                self._record_access(manifests.FILE, [path], manifests.OUTPUT)
            else:
                self._record_access(manifests.FILE, [path], None, not flags & os.O_RDWR)
        elif event == "os.rename":
            self._record_access(manifests.FILE, arguments[1:2], manifests.OUTPUT)
        elif event in ("os.listdir", "os.scandir"):
            self._record_access(manifests.DIRECTORY, [arguments[0] or "."], None, False)
        elif event in ("sqlite3.connect", "ctypes.dlopen"):
            self._record_candidates(arguments[:1])
        elif event in ("subprocess.Popen", "os.system"):
            command = arguments[-1] if event == "os.system" else arguments[1]
            words = [command] if isinstance(command, str | bytes) else list(command)
            with suppress(ValueError):  # an unbalanced quote
                words += shlex.split(os.fsdecode(words[-1]))
            self._record_candidates(words)

    def _handle_call(self, code: CodeType, offset: int, function: Any, argument: Any) -> object:
        """Returning DISABLE switches the event off for this call site."""
        # `isinstance` would read `__class__`, on which a deprecated object of torch warns.
        if not issubclass(type(argument), str | bytes | os.PathLike):
            return sys.monitoring.DISABLE
        is_method_code, name = self._is_method_code(sys._getframe(1)), _get_name(function)
        if is_method_code and name in EXISTENCE_TESTS:
            if not os.path.exists(argument):  # noqa: PTH110
                self._record_access(manifests.FILE, [argument], None, False)
        elif is_method_code and name in ("import_module", "__import__"):
            self._run_hook(lambda: self.record_imports(filter(None, [get_package(str(argument))])))
        elif _is_in_standard_library(function) or (
            isinstance(function, FunctionType | MethodType) and not is_method_code
        ):
            return sys.monitoring.DISABLE
        else:
            self._record_candidates([argument])
        return None

    def _record_candidates(self, values: Iterable[Any]) -> None:
        """Record those of `values` that are paths of files, which may be read or written."""
        if paths := [value for value in values if value and os.path.isfile(value)]:  # noqa: PTH113
            self._record_access(manifests.FILE, paths, None, False)

    def _record_access(
        self, kind: str, paths: Iterable[Any], value: str | None, is_read_only: bool = True
    ) -> None:
        def record_paths() -> None:
            if self._is_called_by_method(caller):
                for path in paths:
                    if isinstance(path, str | bytes | os.PathLike):
                        self.record_path(kind, path, value, is_read_only)

        frames = _walk_stack(sys._getframe())
        caller = next((frame for frame in frames if _get_module(frame) != __name__), None)
        self._run_hook(record_paths)

    def _record_variable(self, name: str) -> None:
        caller = sys._getframe(2)
        is_copy = caller.f_code.co_name in ("copy", "__iter__", "__or__")
        if not is_copy and self._is_accessed_by_method(caller):
            self._run_hook(lambda: self.record(f"{manifests.VARIABLE}:{name}"))

    def _is_accessed_by_method(self, caller: FrameType) -> bool:
        """Return whether the method's code accesses a variable, and not a library that it calls."""
        frames = (frame for frame in _walk_stack(caller) if _get_module(frame) not in ACCESSORS)
        return any(map(self._is_method_code, islice(frames, 1)))

    def _run_hook(self, hook: Callable[[], None]) -> None:
        """Run `hook`, ignoring the events that it raises itself."""
        if not (self._is_stopped or getattr(self._in_hook, "is_active", False)):
            self._in_hook.is_active = True
            try:
                hook()
            finally:
                self._in_hook.is_active = False

    def _is_called_by_method(self, caller: FrameType | None) -> bool:
        for frame in _walk_stack(caller):
            if f"{_get_module(frame)}.".startswith(UNTRACKED_READERS):
                return False
            if self._is_method_code(frame):
                break
        return True  # also in a thread that runs only a library's code

    def _is_method_code(self, frame: FrameType) -> bool:
        package, file = get_package(_get_module(frame)), frame.f_code.co_filename
        if package in self._method_packages:
            return True
        return not (package == HARNESS or file.startswith("<frozen") or is_library(file))


def read_journal(journal: Path, environment: Environment | None = None) -> Manifest:
    """Return the manifest that `journal` records.

    With an `environment`, it omits temporary files, and files that have changed since they were
    opened in a mode that is not known to be read-only.
    """
    manifest: Manifest = {}
    read_only = set()
    for line in journal.read_text(encoding="utf-8").split("\n")[:-1]:
        entry, value, is_read_only = json.loads(line)
        if entry not in manifest or value == manifests.OUTPUT:
            manifest[entry] = value
        if is_read_only:
            read_only.add(entry)
    if environment:
        writable = {entry: value for entry, value in manifest.items() if entry not in read_only}
        for entry in [*environment.find_changes(writable), *environment.find_deleted(manifest)]:
            manifest.pop(entry, None)
    return manifest


def _walk_stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _get_module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _get_name(function: object) -> str:
    return str(getattr(function, "__name__", ""))


def _is_in_standard_library(function: object) -> bool:
    owner = getattr(function, "__objclass__", function)
    module = str(getattr(owner, "__module__", ""))
    if module == "builtins":  # a class of a Rust extension names this module too
        return hasattr(builtins, _get_name(owner))
    return get_package(module) in sys.stdlib_module_names
