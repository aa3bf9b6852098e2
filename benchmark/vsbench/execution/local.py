"""Trials on this machine: in this process, or in worker processes."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from itertools import cycle

from vsbench.execution.plan import Job
from vsbench.execution.progress_tracker import ProgressTracker
from vsbench.execution.training_logger import TrialProgress
from vsbench.execution.trial_runner import BUSY, preload_trial, run_trial
from vsbench.options.groups import ExecutionOptions
from vsbench.store.trials import FAILURE
from vsbench.workers.client import Worker, WorkerDied, WorkerRequest, get_shared_worker
from vsbench.workers.server import report_progress


@dataclass(frozen=True)
class _Attempt:
    job: Job
    waits_for_lock: bool = False
    """A trial that another command is running is skipped at first, and waited for last."""


def run_locally(jobs: Sequence[Job], options: ExecutionOptions, tracker: ProgressTracker) -> None:
    """Run `jobs`, as many at once as `options.jobs` asks for."""
    devices = ["cpu"]
    if method := next((job.method for job in jobs if job.method.traits.uses_device), None):
        devices = method.source.call(partial(_resolve_devices, options.device))
    queue = deque(_Attempt(job) for job in jobs)
    if options.jobs == 1:
        _drain_queue(queue, None, devices[0], options.threads, tracker)
        return

    from loky import cpu_count

    thread_count = options.threads or max(cpu_count() // options.jobs, 1)
    workers = [Worker(thread_count) for _ in range(min(options.jobs, len(jobs)))]
    with ThreadPoolExecutor(len(workers)) as pool:
        try:
            futures = [
                pool.submit(_drain_queue, queue, worker, device, thread_count, tracker)
                for worker, device in zip(workers, cycle(devices))
            ]
            for future in as_completed(futures):
                future.result()
        finally:
            for worker in workers:
                worker.close()


def _resolve_devices(choice: str) -> list[str]:
    from vsbench.training.hardware import resolve_devices

    return resolve_devices(choice)


def _drain_queue(
    queue: deque[_Attempt],
    worker: Worker | None,
    device: str,
    thread_count: int | None,
    tracker: ProgressTracker,
) -> None:
    """Run trials until `queue` is empty. With no `worker`, built-in methods run in this process."""
    while attempt := _pop_attempt(queue):
        job, report = attempt.job, partial(tracker.advance, attempt.job)
        trial = partial(run_trial, job, device, thread_count, attempt.waits_for_lock)
        if worker is None and job.method.source.is_built_in:
            reason = trial(report)
        else:
            reason = _run_in_worker(job, trial, worker or get_shared_worker(), report)
        if reason == BUSY:
            queue.append(_Attempt(job, waits_for_lock=True))
        else:
            tracker.finish(job, reason)


def _pop_attempt(queue: deque[_Attempt]) -> _Attempt | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


def _run_in_worker(
    job: Job,
    trial: Callable[..., str | None],
    worker: Worker,
    report: Callable[[TrialProgress], None],
) -> str | None:
    """Return why the trial is not in the store, if it is not."""
    is_isolated = not job.method.source.is_built_in
    warm_up = partial(preload_trial, job) if is_isolated else None
    try:
        reason = worker.run(
            WorkerRequest(partial(trial, report_progress), is_isolated, warm_up), report
        )
    except WorkerDied as error:
        reason = str(error)
        job.store.write_work_file(job.spec, FAILURE, reason)
    if reason not in (None, BUSY) and not is_isolated:
        worker.stop()  # a failure can leave a GPU or the heap in a state that would spoil the next
    return None if job.is_stored else reason
