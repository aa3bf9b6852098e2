"""`vsbench folds`, and `vsbench.folds()` for a custom training loop."""

from vsbench.api.argument_types import DatasetsArg
from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.limits import MAX_TRIALS, check_limit
from vsbench.execution.task import Task, create_tasks
from vsbench.options.commands import CustomLoopOptions, SplitFileOptions
from vsbench.options.declaration import bind_options
from vsbench.options.groups import TEST_PEAK, TaskOptions
from vsbench.options.parsers import OneOrMany, PathArg
from vsbench.predictions.custom_loop import CustomLoopFold, create_loop_folds
from vsbench.protocols.split_files import format_split_file


@bind_options(CustomLoopOptions)
def folds(
    *,
    data: PathArg | None = None,
    demo: bool = False,
    datasets: DatasetsArg | None = None,
    targets: OneOrMany[str] | None = None,
    protocol: str = "canonical",
    splits: PathArg | None = None,
    folds: int | None = None,
    budget: float | str = 0.15,
    convention: str | None = None,
    select: str = "validation",
    select_by: str | None = None,
    seeds: int = 1,
    out: PathArg = ".",
) -> list[CustomLoopFold]:
    """Return the folds that `run` uses with these options, for each target and seed."""
    options = CustomLoopOptions.from_arguments(locals())
    if options.select == TEST_PEAK:
        raise InputError(
            "folds() returns no test labels, so it does not support test-peak. Save each "
            "epoch's test predictions, and pass them to `vsbench score --select test-peak`."
        )
    tasks = _build_leak_free_tasks(options)
    trial_count = options.seeds * sum(len(task.folds) for task in tasks)
    check_limit(trial_count, MAX_TRIALS, "trials", f"seeds={options.seeds}")
    return [fold for task in tasks for fold in create_loop_folds(task, options)]


def export_split_file(options: SplitFileOptions) -> str:
    """Return the folds of the single target, as the JSON text of a split file."""
    tasks = _build_leak_free_tasks(options)
    if len(tasks) > 1:
        names = format_list(task.target.name for task in tasks)
        raise InputError(f"A split file covers one dataset. Select one of {names} with --target.")
    return format_split_file(tasks[0].folds)


def _build_leak_free_tasks(options: TaskOptions) -> list[Task]:
    tasks = create_tasks(options)
    for task in tasks:
        task.reject_leaks()
    return tasks
