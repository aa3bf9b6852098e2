"""A worker process. It holds libraries and datasets, and forks for each isolated request.

The caller cannot fork itself: a child cannot use CUDA or OpenMP once its parent has, and it would
inherit the caller's modules. Where the worker cannot fork either, it runs the request and ends.
"""

import atexit
import gc
import io
import logging
import multiprocessing
import os
import pickle
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Collection
from contextlib import suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NoReturn

import cloudpickle
import psutil

from vsbench.core.errors import InputError
from vsbench.core.progress import log
from vsbench.workers.client import WorkerRequest

POLL_SECONDS = 0.5
FORK_SAFE_THREADS = {"jemalloc_bg_thd"}  # pyarrow's allocator, which handles a fork itself

_channel: BinaryIO
_channel_lock = threading.Lock()
_request_pid = 0
_inherited_module_count = 0
_modules_to_preload: list[str] = []


def run_server() -> NoReturn:
    """Run the requests that arrive on stdin, until it is closed."""
    global _channel
    requests, _channel = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.set_threshold(200_000)  # collecting among the imports would cost 0.3 s
    log.handlers, log.propagate = [_LogForwarder()], False
    log.setLevel(logging.INFO)
    caller, libraries = psutil.Process().parent(), list[str]()
    with suppress(EOFError, BrokenPipeError):
        while True:
            directory, sys.argv, pickled_request = pickle.load(requests)
            os.chdir(directory)
            request = cloudpickle.loads(pickled_request)
            _preload(request, libraries)
            if request.is_isolated and _can_fork():
                libraries = _run_in_child(request, caller)
            else:
                _send("result", (*_run(request, caller), not request.is_isolated))
    os._exit(0)


def report_progress(status: object) -> None:
    """In a request: pass `status` to the `report` function of the caller."""
    _send("progress", status)


def request_preloading(excluded_packages: Collection[str]) -> None:
    """In a request: have the worker import the loaded libraries, so that later forks have them."""
    # Reading an inherited module would copy its memory pages. New modules are last in sys.modules.
    new_count = max(len(sys.modules) - _inherited_module_count, 0)
    for name in list(islice(reversed(sys.modules), new_count))[::-1]:
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        is_installed = "-packages" in str(file)
        package = name.partition(".")[0]
        if (is_installed or package == "vsbench") and package not in excluded_packages:
            _modules_to_preload.append(name)


def _preload(request: WorkerRequest[object], libraries: list[str]) -> None:
    """Import the previous request's `libraries`, and warm up. A failure recurs in `request`."""
    with warnings.catch_warnings(action="ignore"):
        for name in libraries:
            with suppress(Exception):
                import_module(name)
    with suppress(Exception):
        if request.warm_up:
            request.warm_up()
    gc.freeze()  # a child's collector then neither scans nor copies these objects


def _can_fork() -> bool:
    """Return whether no library, such as CUDA or OpenMP, has threads that a child would lack."""
    if sys.platform != "linux":
        return False
    if _count_threads() > 1:  # OpenBLAS stops its threads before a fork
        if not (pid := _fork()):
            os._exit(0)
        os.waitpid(pid, 0)
    return _count_threads() == 1


def _count_threads() -> int:
    names = []
    for file in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            names.append(file.read_text().strip())
    return sum(name not in FORK_SAFE_THREADS for name in names)


def _fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return os.fork()


def _run_in_child(request: WorkerRequest[object], caller: psutil.Process | None) -> list[str]:
    """Run `request` in a forked process, and return the modules that it asked to preload."""
    global _inherited_module_count
    _inherited_module_count = len(sys.modules)
    with tempfile.TemporaryFile() as imported:
        if not (pid := _fork()):
            try:
                outcome = _run(request, caller)
                pickle.dump(_modules_to_preload, imported)
                imported.flush()
                _send("result", (*outcome, True))
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(pid, 0)[1]:
            os._exit(1)
        imported.seek(0)
        return pickle.load(imported)


def _run(
    request: WorkerRequest[object], caller: psutil.Process | None
) -> tuple[object, BaseException | None]:
    """Return the result of `request`, and its exception if it raised one."""
    global _request_pid
    if _request_pid != os.getpid():
        _request_pid = os.getpid()
        threading.Thread(target=_wait_for_caller_exit, args=(caller,), daemon=True).start()
        sys.stdout = sys.stderr = _StreamForwarder()
    if request.is_isolated:
        atexit._clear()
        if sys.platform == "linux":  # a data loader's processes then inherit the method's modules
            multiprocessing.set_start_method("fork", force=True)
    try:
        return request.function(), None
    except (Exception, KeyboardInterrupt) as error:
        return None, _make_portable(error)
    finally:
        if request.is_isolated:
            _finalize()


def _make_portable(error: BaseException) -> BaseException:
    """Return `error` in a form that the caller can unpickle without the method's modules."""
    text = "".join(traceback.format_exception(error))
    if type(error).__module__ in ("builtins", InputError.__module__):
        error.add_note(f"In the worker:\n{text}")
        return error
    return RuntimeError(f"{type(error).__name__}: {error}\n\nIn the worker:\n{text}")


def _finalize() -> None:
    """Do what the request's code expects of an exiting interpreter."""
    atexit._run_exitfuncs()
    for value in gc.get_objects():
        if issubclass(type(value), io.TextIOWrapper | io.BufferedWriter):
            with suppress(OSError, ValueError):
                value.flush()


def _wait_for_caller_exit(caller: psutil.Process | None) -> None:
    with suppress(psutil.Error):
        while caller and caller.is_running() and caller.status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_SECONDS)
    os._exit(1)


def _send(kind: str, content: object) -> None:
    with _channel_lock:
        _channel.write(pickle.dumps((kind, content)))
        _channel.flush()


class _LogForwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _send("log", (record.levelno, "%s", record.getMessage()))


class _StreamForwarder(io.TextIOWrapper):
    """Sends what a request prints to the caller's `sys.stderr`, which may be a notebook's."""

    def __init__(self) -> None:
        stream = os.fdopen(2, "wb", closefd=False)
        super().__init__(stream, "utf-8", "backslashreplace", line_buffering=True)

    def write(self, text: str) -> int:
        if os.getpid() != _request_pid:  # in a process that the request forked
            return super().write(text)
        _send("output", text)
        return len(text)
