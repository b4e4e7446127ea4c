"""A progress bar that appears only on a terminal, and only once the work has taken a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from vicinal._terminal import escaped, unguarded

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

                console = Console(file=unguarded(sys.stderr))
                # Rich would send the answers on standard output to its console, past the guard on them.
                bar = stack.enter_context(Progress(console=console, transient=True, redirect_stdout=False))
                bar.add_task(escape(escaped(label)), total=1)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=fraction)

        yield show
