"""The caller's side of a worker process. `server.py` is the other side."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from vsbench.core.errors import InputError
from vsbench.core.progress import log

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
SERVER = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from vsbench.workers.server import run_server; run_server()"
)


class WorkerDied(InputError):
    """The process that ran a request was killed, ran out of memory or crashed."""


@dataclass(frozen=True)
class WorkerRequest[Result]:
    function: Callable[[], Result]
    is_isolated: bool = True
    """Whether it gets a process of its own, so that no state that it changes outlives it."""
    warm_up: Callable[[], object] | None = None
    """Loads libraries and data in the worker, where later requests find them loaded too."""


class Worker:
    """A process that runs one request at a time. It starts on first use, and after it has ended."""

    def __init__(self, thread_count: int | None = None) -> None:
        self._variables = dict.fromkeys(THREAD_VARIABLES, str(thread_count)) if thread_count else {}
        self._process: subprocess.Popen[bytes] | None = None
        self._start_state: object = None
        self._is_closed = False
        self._lock = threading.RLock()

    def run[Result](
        self, request: WorkerRequest[Result], report: Callable[[Any], None] = print
    ) -> Result:
        """Return the result of `request` or raise its exception. `report` gets its progress."""
        try:
            self._send(request)
            result, error, is_reusable = self._receive_result(report)
        except BaseException:
            self.stop()
            raise
        if not is_reusable:
            self.stop()
        if error:
            raise error
        return result

    def close(self) -> None:
        """Stop the worker for good. Another thread that uses it gets CancelledError."""
        self._is_closed = True
        self.stop()

    def stop(self) -> None:
        """Kill the worker and its descendants."""
        with self._lock:
            process, self._process = self._process, None
        if process is None:
            return
        with suppress(psutil.Error):
            root = psutil.Process(process.pid)
            for member in [root, *root.children(recursive=True)]:
                with suppress(psutil.Error):
                    member.kill()
        with suppress(BrokenPipeError), process:  # closes the pipes, and waits
            pass

    def _send(self, request: WorkerRequest[Any]) -> None:
        message = pickle.dumps((Path.cwd(), sys.argv[:], cloudpickle.dumps(request)))
        with self._lock:
            process = self._start()
        assert process.stdin
        with suppress(BrokenPipeError, ValueError):  # `_receive` reports it
            process.stdin.write(message)
            process.stdin.flush()

    def _receive_result(self, report: Callable[[Any], None]) -> Any:
        while (message := self._receive())[0] != "result":
            kind, content = message
            if kind == "log":
                log.log(*content)
            elif kind == "progress":
                report(content)
            else:
                sys.stderr.write(content)
        return message[1]

    def _receive(self) -> tuple[str, Any]:
        try:
            return pickle.load(self._process.stdout)  # type: ignore[union-attr,arg-type]
        except (EOFError, pickle.UnpicklingError, AttributeError, ValueError):
            if self._is_closed:
                raise CancelledError from None
            raise WorkerDied(
                "The method's process died: it was killed, ran out of memory or crashed."
            ) from None

    def _start(self) -> subprocess.Popen[bytes]:
        """Return a process with the caller's current variables and installed libraries."""
        if self._is_closed:
            raise CancelledError
        search_path = [str(Path(entry).absolute()) for entry in sys.path]
        variables = {**os.environ, **self._variables}
        state = variables, search_path, [_list_distributions(entry) for entry in search_path]
        if self._process is None or self._process.poll() is not None or state != self._start_state:
            self.stop()
            self._start_state = state
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", SERVER, *search_path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=variables,
                start_new_session=True,  # Ctrl-C reaches only the caller, which stops the worker
            )
        return self._process


def _list_distributions(directory: str) -> dict[str, int]:
    """Return the ctime of the metadata of each distribution in `directory`, by its name."""
    with suppress(OSError), os.scandir(directory) as entries:
        return {
            entry.name: entry.stat().st_ctime_ns
            for entry in entries
            if entry.name.endswith("-info")
        }
    return {}


_shared = threading.local()


def get_shared_worker() -> Worker:
    """Return this thread's worker. It stays between calls, so that libraries load only once."""
    if getattr(_shared, "pid", None) != os.getpid():
        _shared.pid, _shared.worker = os.getpid(), Worker()
        atexit.register(_shared.worker.stop)
    return _shared.worker
