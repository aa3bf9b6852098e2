"""Logging and progress reports. Both go to stderr, so that stdout holds only the result."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Protocol

log = logging.getLogger("vsbench")
LOG_INTERVAL_SECONDS = 15  # between progress lines, if stderr is not a terminal


@cache
def warn_once(text: str) -> None:
    """Log `text` once per process, for a warning that every trial of a run would repeat."""
    log.warning("%s", text)


class ProgressCallback(Protocol):
    def __call__(self, completed: float, detail: str = "", /) -> None:
        """Report the `completed` amount, and a description of the current work in `detail`."""


@contextmanager
def track_progress(title: str, total: float) -> Iterator[ProgressCallback]:
    """Yield a callback that displays the completed fraction of `total` and the remaining time."""
    if not sys.stderr.isatty():
        yield _make_logging_callback(title, total)
        return
    from rich import progress as bars
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=16),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    console, detail_text = Console(stderr=True), Text()
    bar = bars.Progress(*columns, console=console, speed_estimate_period=3600)
    task = bar.add_task(title, total=total)

    def update(completed: float, detail: str = "") -> None:
        bar.update(task, completed=completed)
        detail_text.plain = detail

    with Live(Group(bar, detail_text), console=console, transient=True):
        yield update


def _make_logging_callback(title: str, total: float) -> ProgressCallback:
    start_time = last_log_time = time.monotonic()

    def update(completed: float, detail: str = "") -> None:
        nonlocal last_log_time
        now = time.monotonic()
        if 0 < completed < total and now - last_log_time >= LOG_INTERVAL_SECONDS:
            last_log_time = now
            remaining = timedelta(
                seconds=round((now - start_time) * (total - completed) / completed)
            )
            line = f"{title}: {completed / total:.0%}, about {remaining} remaining"
            log.info("%s", f"{line} ({detail})" if detail else line)

    return update
