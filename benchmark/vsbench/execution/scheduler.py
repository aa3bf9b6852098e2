"""Running the planned trials that are not in the store."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from vsbench.core.formatting import format_count, format_list
from vsbench.core.limits import MAX_TRIALS, check_limit
from vsbench.core.progress import log, track_progress
from vsbench.core.signature import compute_digest
from vsbench.execution.local import run_locally
from vsbench.execution.plan import Job, PlannedRun
from vsbench.execution.progress_tracker import ProgressTracker, estimate_effort
from vsbench.execution.reuse import explain_retraining, register_revision, validate_revision
from vsbench.execution.training_logger import require_log_backend
from vsbench.methods.configured_method import ConfiguredMethod
from vsbench.options.groups import ExecutionOptions
from vsbench.store.grid_files import save_grid
from vsbench.store.prediction_sets import PredictionSet
from vsbench.store.run_index import RunIndex, update_run_index


def execute_plans(plans: Sequence[PlannedRun], options: ExecutionOptions) -> str | None:
    """Run the missing trials of `plans`. If some fail, finish the others and return a message."""
    jobs = list_jobs(plans)
    missing = [job for job in jobs if not job.is_stored]
    require_log_backend(options.log)
    for method in {id(job.method): job.method for job in missing}.values():
        if method.traits.has_prepare:
            method.source.call(partial(_prepare_method, method))
    # A run whose trials are all stored needs no write access.
    with suppress(OSError), update_run_index(jobs[0].store) as run_index:
        for plan in plans:
            _register_plan(plan, run_index)
    if options.force:
        for prediction_set in {item for job in jobs for item in job.prediction_sets.values()}:
            prediction_set.discard_other_revisions()

    data = " on synthetic data" if jobs[0].spec.signature.is_synthetic else ""
    total, stored = format_count(len(jobs), "trial"), len(jobs) - len(missing)
    log.info("%s%s: %d stored, %d to run.", total, data, stored, len(missing))
    if not missing:
        return None
    missing[0].store.root.mkdir(parents=True, exist_ok=True)
    with track_progress(f"Trials{data}", sum(map(estimate_effort, missing))) as update:
        tracker = ProgressTracker(update)
        _dispatch_jobs([job for job in missing if not job.spec.starts_from], options, tracker)
        pretrained = {job.spec.id for job in jobs if job.is_stored}
        fine_tuned = [job for job in missing if job.spec.starts_from]
        _dispatch_jobs(
            [job for job in fine_tuned if job.spec.starts_from in pretrained], options, tracker
        )
    _log_seed_sharing(missing)
    if not tracker.failures:
        for plan in plans:  # another command may have stored some trials from other dependencies
            validate_revision(plan.jobs[0])
        return None
    failed = (
        f"{len(tracker.failures)} of {len(jobs)} trials failed ({format_list(tracker.failures, 2)})"
    )
    if unstarted := sum(job.spec.starts_from not in pretrained for job in fine_tuned):
        failed += f", so {unstarted} could not start from pretrained weights"
    return f"{failed}. The others are stored, and the same command retries only these."


def _log_seed_sharing(jobs: Sequence[Job]) -> None:
    """Say whether the seeds shared predictions, for each zero-shot method that leaves that open."""
    prediction_sets: dict[str, set[PredictionSet]] = defaultdict(set)
    for job in jobs:
        if job.spec.seed and job.prediction_sets and job.method.traits.stochastic is None:
            prediction_sets[job.method.name].update(job.prediction_sets.values())
    for name, method_sets in prediction_sets.items():
        if any(map(PredictionSet.has_seeded_predictions, method_sets)):
            log.info(
                "%s uses its seed or a global random generator, so each seed has its own "
                "predictions. If they cannot differ, set `stochastic = False`.",
                name,
            )
        elif any(map(PredictionSet.count_predictions, method_sets)):
            log.info(
                "%s does not use its seed, so all seeds share its predictions. If it samples, as "
                "a hosted model may, set `stochastic = True`.",
                name,
            )


def _prepare_method(method: ConfiguredMethod) -> None:
    with method.load() as loaded:
        loaded.create().prepare()


def _register_plan(plan: PlannedRun, run_index: RunIndex) -> None:
    """Record that the run was asked for, and say why its stored trials are not reused."""
    job, run = plan.jobs[0], plan.key
    row = [run.lineage.home, str(run.settings), run.dataset, run.protocol, run.inputs, run.pretrain]
    slot = compute_digest(
        [row, run.features, run.signature.selection, run.signature.is_synthetic], 16
    )
    previous_key = run_index.get_last_key(slot)
    for first in filter(None, [plan.pretraining, job]):
        register_revision(first)
    if not job.is_stored and (changes := explain_retraining(job, previous_key, plan.pretraining)):
        log.info("Not reusing the stored trials of %s: %s changed.", run.title, changes)
    save_grid(job.store, plan.task.grid)
    run_index.record_run(
        run,
        plan.files,
        job.method.user_sources,
        slot=slot,
        key=job.revision.key,
        revision=job.revision.name,
        is_candidate=plan.is_candidate,
    )


def _dispatch_jobs(
    jobs: Sequence[Job], options: ExecutionOptions, tracker: ProgressTracker
) -> None:
    if not jobs:
        return
    if options.executor == "slurm":
        from vsbench.execution.slurm import run_on_slurm

        run_on_slurm(jobs, options, tracker)
    else:
        run_locally(jobs, options, tracker)


def list_jobs(plans: Iterable[PlannedRun]) -> list[Job]:
    """Return each distinct job of `plans`, a pretraining job before those that start from it."""
    all_jobs = (job for plan in plans for job in (plan.pretraining, *plan.jobs) if job)
    jobs = list({job.spec.id: job for job in all_jobs}.values())
    check_limit(len(jobs), MAX_TRIALS, "trials", "This command")
    return jobs


def list_planned_trials(plans: Iterable[PlannedRun]) -> list[dict[str, object]]:
    """Return the rows that --dry-run shows."""
    return [
        {
            "method": job.spec.method,
            "config": str(job.description.settings),
            "dataset": job.spec.dataset,
            "data": job.spec.signature.data,
            "protocol": job.spec.protocol,
            "selection": job.spec.selection and job.spec.selection.rule,
            "seed": job.spec.seed,
            "fold": job.spec.fold,
            "train": len(job.spec.train),
            "validation": len(job.spec.validation),
            "test": len(job.spec.test),
            "trial": job.spec.id,
            "state": "stored" if job.is_stored else "to run",
        }
        for job in list_jobs(plans)
    ]
