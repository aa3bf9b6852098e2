"""The combined progress of a set of trials, and their failures."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress

from vsbench.core.progress import log
from vsbench.execution.plan import Job
from vsbench.execution.training_logger import TrialProgress
from vsbench.store.trials import FAILURE, PROGRESS


class ProgressTracker:
    def __init__(self, update: Callable[[float, str], None]) -> None:
        self.failures: list[str] = []
        self._update = update
        self._finished = 0.0
        self._lock = threading.Lock()  # each worker reports from a thread of its own
        self._running: dict[str, float] = {}

    def advance(self, job: Job, progress: TrialProgress) -> None:
        with self._lock:
            self._running[job.spec.id] = progress.fraction * estimate_effort(job)
            self._update(self._finished + sum(self._running.values()), progress.detail)

    def poll(self, job: Job) -> None:
        """Read the progress file of a trial that runs on a cluster."""
        with suppress(ValueError):  # the file is missing or partly written
            self.advance(
                job, TrialProgress(**json.loads(job.store.read_work_file(job.spec, PROGRESS)))
            )

    def finish(self, job: Job, reason: str | None) -> None:
        self.advance(job, TrialProgress(1))
        with self._lock:
            self._finished += self._running.pop(job.spec.id)
        if reason:
            self.failures.append(str(job))
            log.error(
                "Failed: %s. %s (%s)", job, reason, job.store.get_work_directory(job.spec) / FAILURE
            )


def estimate_effort(job: Job) -> float:
    """Return the weight of `job` in the estimate of the remaining time."""
    epochs = job.spec.config.get("epochs")
    return len(job.spec.train) * (epochs if isinstance(epochs, int) else 1) or 1
