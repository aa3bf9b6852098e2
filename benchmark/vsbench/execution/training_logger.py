"""Reporting a trial's epochs to the progress line and to TensorBoard."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from vsbench.core.errors import InputError
from vsbench.core.method import EpochRow
from vsbench.execution.plan import Job
from vsbench.metrics.definitions import METRICS
from vsbench.options.groups import VALIDATION

MAX_LABEL_LENGTH = 80  # characters of a config in a directory name


@dataclass(frozen=True)
class TrialProgress:
    fraction: float
    """The completed fraction of the trial."""
    detail: str = ""
    """The last epoch, its loss and its validation score."""


@dataclass
class TrainingLogger:
    job: Job
    report: Callable[[TrialProgress], None]
    log_value: Callable[[str, float, int], None] | None = None
    _detail: str = field(default="", init=False)

    def report_progress(self, fraction: float) -> None:
        self.report(TrialProgress(fraction, self._detail))

    def log_epoch(self, row: EpochRow) -> None:
        """Log `row`. The progress line shows it at the next `report_progress`."""
        epoch, spec = int(row["epoch"]), self.job.spec
        self._detail = f"{self.job}: epoch {epoch}, loss {row['train_loss']:.4g}"
        if "rating" in row and spec.selection and spec.selection.criterion:
            videos = "validation" if spec.selection.rule == VALIDATION else "test"
            heading = METRICS[spec.selection.criterion].heading
            self._detail += f", {videos} {heading} {row['rating']:.3f}"
        for name, value in row.items():
            if self.log_value and name != "epoch":
                self.log_value(name, value, epoch)


def require_log_backend(name: str | None) -> None:
    """Raise InputError if the --log backend `name` is not installed."""
    if name and find_spec("tensorboard") is None:
        raise InputError(
            '--log tensorboard needs its extra: pip install ".[tensorboard]" in the vsbench clone.'
        )


@contextmanager
def open_training_logger(
    job: Job, report: Callable[[TrialProgress], None]
) -> Iterator[TrainingLogger]:
    if not job.log or not job.method.traits.uses_device:
        yield TrainingLogger(job, report)
        return
    from torch.utils.tensorboard import SummaryWriter

    with ExitStack() as stack:
        writers: list[SummaryWriter] = []

        def log_value(name: str, value: float, epoch: int) -> None:
            if not writers:  # a trial that resumes or is retried replaces its epochs from here on
                directory = str(_get_log_directory(job))
                writer = SummaryWriter(directory, purge_step=epoch, max_queue=1, flush_secs=5)
                writers.append(stack.enter_context(writer))
            writers[0].add_scalar(name, value, epoch)

        yield TrainingLogger(job, report, log_value)


def _get_log_directory(job: Job) -> Path:
    """Return a directory that identifies the trial, since TensorBoard names curves by it."""
    spec, pretrain = job.spec, job.spec.pretrain and f"from_{job.spec.pretrain}"
    details = [str(job.description.settings)[:MAX_LABEL_LENGTH], *spec.inputs, pretrain]
    words = [spec.method, *filter(None, details), spec.dataset, spec.protocol, spec.version]
    run = re.sub(r"[^\w=.-]+", "_", "-".join(words))
    return job.store.root.parent / "tensorboard" / run / f"seed{spec.seed}-fold{spec.fold}"
