"""Trials as Slurm job arrays. Each records its job's id, so that none is submitted twice."""

import shutil
import signal
import subprocess
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from types import FrameType

import submitit

from vsbench.core.errors import InputError, TrialsPending
from vsbench.core.formatting import format_count, get_first_line
from vsbench.core.progress import log
from vsbench.execution.cluster_settings import ClusterSettings, read_cluster_settings
from vsbench.execution.plan import Job
from vsbench.execution.progress_tracker import ProgressTracker
from vsbench.execution.trial_runner import run_trial
from vsbench.options.groups import ExecutionOptions
from vsbench.store.trials import FAILURE

JOB_ID = "slurm-job"
JOB_NAME = "vsbench"
ARRAY_SIZE = 1000  # Slurm's default limit
MAX_REQUEUES = 20
FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 1.0, 30.0


class _Requeued(BaseException):
    """The job is back in the queue. Unlike SystemExit, this is not taken for a failed trial."""


class _SlurmTrial(submitit.helpers.Checkpointable):
    """Checkpointable: submitit queues it again when it is pre-empted or out of time."""

    def __call__(self, job: Job, device: str, thread_count: int) -> None:
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        requeue_and_exit = signal.getsignal(warning)

        def requeue(number: int, frame: FrameType | None) -> None:
            try:
                requeue_and_exit(number, frame)  # type: ignore[misc,operator]
            except SystemExit:
                raise _Requeued from None

        try:
            signal.signal(warning, requeue)
            if job.method.traits.uses_device:
                from vsbench.training.hardware import resolve_devices

                device = resolve_devices(device)[0]
            reason = run_trial(job, device, thread_count)
        except _Requeued:
            raise SystemExit(1) from None
        if reason:
            raise RuntimeError(reason)


def run_on_slurm(jobs: Sequence[Job], options: ExecutionOptions, tracker: ProgressTracker) -> None:
    """Submit the `jobs` that are neither stored nor queued, and wait if `options.wait`."""
    cluster, store = read_cluster_settings(options.cluster), jobs[0].store
    if not shutil.which("sbatch"):
        raise InputError("--executor slurm needs Slurm, and there is no sbatch on this machine.")
    thread_count = options.threads or cluster.cpus
    with store.create_lock("slurm"):
        queued = _list_queued_job_ids()
        unsubmitted = [
            job
            for job in jobs
            if store.read_work_file(job.spec, JOB_ID) not in queued and not job.is_stored
        ]
        queued_ids = [
            job_id for job_id in queued if (_get_log_directory(jobs[0]) / job_id).is_dir()
        ]
        for start in range(0, len(unsubmitted), ARRAY_SIZE):
            array = unsubmitted[start : start + ARRAY_SIZE]
            blocking_arrays = _list_blocking_arrays(queued_ids, len(array), cluster.parallel)
            queued_ids += _submit_array(
                array, cluster, blocking_arrays, options.device, thread_count
            )
    log.info(
        "Submitted %s; %d submitted before.",
        format_count(len(unsubmitted), "trial"),
        len(jobs) - len(unsubmitted),
    )
    if not options.wait:
        raise TrialsPending("Run the same command again to collect the results.")
    _wait_for_jobs(jobs, tracker)


def _list_blocking_arrays(
    queued_ids: Collection[str], trial_count: int, parallel: int
) -> list[str]:
    """Return the arrays that a new one must wait for, since Slurm limits each array separately.

    `queued_ids` holds the ids of the store's trials in the queue, such as `17_3` in array 17.
    """
    if len(queued_ids) + trial_count <= parallel:
        return []
    return sorted({job_id.partition("_")[0] for job_id in queued_ids})


def _submit_array(
    jobs: Sequence[Job],
    cluster: ClusterSettings,
    blocking_arrays: Sequence[str],
    device: str,
    thread_count: int,
) -> list[str]:
    """Submit an array that starts when `blocking_arrays` have ended, and return its job ids."""
    for job in jobs:
        if earlier_id := job.store.read_work_file(job.spec, JOB_ID):
            log.warning("Retrying %s. %s", job, _get_failure_reason(job, earlier_id))
        job.store.write_work_file(job.spec, FAILURE, "")
    executor = submitit.SlurmExecutor(_get_log_directory(jobs[0]) / "%j", MAX_REQUEUES)
    executor.update_parameters(**_build_submitit_parameters(cluster, blocking_arrays))
    try:
        with executor.batch():
            handles = [executor.submit(_SlurmTrial(), job, device, thread_count) for job in jobs]
    except submitit.core.utils.FailedJobError as error:
        raise InputError(
            f"Slurm refused the jobs: {get_first_line(error)}. Check --cluster."
        ) from None
    for job, handle in zip(jobs, handles, strict=True):
        job.store.write_work_file(job.spec, JOB_ID, handle.job_id)
    return [handle.job_id for handle in handles]


def _build_submitit_parameters(
    cluster: ClusterSettings, blocking_arrays: Sequence[str]
) -> dict[str, object]:
    """Return submitit's parameters. One that is None is not sent to Slurm."""
    sbatch = dict(cluster.sbatch)
    if blocking_arrays:
        ended = f"afterany:{':'.join(blocking_arrays)}"
        sbatch["dependency"] = (
            f"{sbatch['dependency']},{ended}" if "dependency" in sbatch else ended
        )
    return {
        "job_name": JOB_NAME,
        "partition": cluster.partition or None,
        "account": cluster.account or None,
        "qos": cluster.qos or None,
        "constraint": cluster.constraint or None,
        "time": cluster.minutes,
        "cpus_per_task": cluster.cpus,
        "gpus_per_node": cluster.gpus or None,
        "mem": f"{round(cluster.memory_gb * 1024)}M" if cluster.memory_gb else None,
        "array_parallelism": cluster.parallel,
        "setup": cluster.setup,
        "signal_delay_s": min(90, 15 * cluster.minutes),
        "wckey": None,  # submitit would send its own name, which some clusters refuse
        "additional_parameters": sbatch,
    }


def _wait_for_jobs(jobs: Sequence[Job], tracker: ProgressTracker) -> None:
    waiting, interval = list(jobs), FIRST_POLL_SECONDS
    while waiting:
        time.sleep(interval)
        interval = min(interval * 1.1, LAST_POLL_SECONDS)
        # The queue is read first, since a trial is stored before its job ends.
        queued = _list_queued_job_ids()
        for job in list(waiting):
            job_id = job.store.read_work_file(job.spec, JOB_ID)
            if job_id in queued:
                tracker.poll(job)
            else:
                waiting.remove(job)
                tracker.finish(job, None if job.is_stored else _get_failure_reason(job, job_id))


def _list_queued_job_ids() -> set[str]:
    """Return the ids of pending and running jobs, also in hidden partitions.

    squeue needs no accounting database.
    """
    command = ["squeue", "--all", "--noheader", "--array", "--format=%i", f"--name={JOB_NAME}"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        raise InputError(
            f"squeue failed: {process.stderr.strip()}. Submitted trials continue; "
            "run this again later."
        )
    return set(process.stdout.split())


def _get_log_directory(job: Job) -> Path:
    """Return the directory with a subdirectory for each Slurm job of the store of `job`."""
    return job.store.root / ".slurm"


def _get_failure_reason(job: Job, job_id: str) -> str:
    """Return the failure that the trial recorded, or else that Slurm ended it."""
    if not job.store.read_work_file(job.spec, FAILURE):
        ended = f"Slurm job {job_id} ended early: it was cancelled, or ran out of memory or time."
        job.store.write_work_file(
            job.spec, FAILURE, f"{ended}\n\nIts log: {_get_log_directory(job) / job_id}"
        )
    return job.store.read_work_file(job.spec, FAILURE).partition("\n")[0]
