"""Showing how far a long job has come."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

# Seconds. A bar that is gone before it can be read is only a flicker.
_BAR_AFTER_SECONDS = 0.5
# Seconds between two lines of a log, at least.
_LINE_SECONDS = 5


@contextmanager
def progress_bar(doing: str, total: int | None) -> Iterator[Callable[[float, str], None]]:
    """For a terminal. Call it with how much of the total is done, and a note to show."""
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn(doing), progress.BarColumn(), "{task.fields[note]}"
    bar = progress.Progress(
        *columns, progress.TimeRemainingColumn(), console=Console(stderr=True), transient=True
    )
    task, started = bar.add_task(doing, total=total, note=""), time.monotonic()

    def show(done: float, note: str) -> None:
        bar.update(task, completed=done, note=note)
        if time.monotonic() > started + _BAR_AFTER_SECONDS:
            bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


@contextmanager
def showing_progress(doing: str) -> Iterator[Callable[[float], None]]:
    """A bar if a person is watching, or else lines in the log. Call it with the part that is done."""
    if sys.stderr.isatty():
        with progress_bar(doing, 1) as show:
            yield lambda done: show(done, f"{done:.0%}")
        return
    logged_at = time.monotonic()

    def log_now_and_then(done: float) -> None:
        nonlocal logged_at
        if done == 1 or time.monotonic() > logged_at + _LINE_SECONDS:
            logged_at = time.monotonic()
            log.info("%s: %d%% done", doing.lower(), 100 * done)

    yield log_now_and_then
