"""A progress bar that appears only on a terminal, and only once the work has taken a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from vicinal._terminal import escape_controls, raw_stream

_DELAY_SECONDS = 0.5


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that shows the fraction of the work that is done. The bar goes when the block ends."""
    started = time.monotonic()
    bar = None
    with ExitStack() as stack:

        def show_progress(fraction: float) -> None:
            nonlocal bar
            is_due = bar is None and time.monotonic() - started > _DELAY_SECONDS
            if is_due and sys.stderr and sys.stderr.isatty():
                bar = _open_bar(label, stack)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=fraction)

        yield show_progress


def _open_bar(label: str, stack: ExitStack) -> Any:
    """Show a bar on standard error until `stack` closes. Rich is slow to import, so that waits until now."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(file=raw_stream(sys.stderr))
    # Rich would otherwise send standard output to its console, where control characters are not escaped.
    bar = stack.enter_context(Progress(console=console, transient=True, redirect_stdout=False))
    bar.add_task(escape(escape_controls(label)), total=1)
    return bar
