"""A progress bar that appears only on a terminal, and only once the work has taken a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that shows the fraction done."""
    started = time.monotonic()
    bar = None
    with ExitStack() as stack:

        def show(fraction: float) -> None:
            nonlocal bar
            if bar is None and time.monotonic() - started > _QUIET_SECONDS and sys.stderr and sys.stderr.isatty():
                from rich.console import Console
                from rich.markup import escape
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                bar.add_task(escape(label), total=1)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=fraction)

        yield show
