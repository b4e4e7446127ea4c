"""A stopwatch that leaves out the time that Numba spends compiling, which only the first run on a machine pays."""

import threading
import time
from dataclasses import dataclass, field

from numba.core import event


def now() -> float:
    """Return the wall-clock time. A monotonic clock would not do, since another machine may check a deadline."""
    return time.time()


class _CompilationLog(event.Listener):  # type: ignore[misc]
    """A log of the periods in which any thread of this process was compiling a kernel or loading one from the cache."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The start and the end of each finished period, oldest first.
        self._periods: list[tuple[float, float]] = []
        # Compilations nest and overlap. A period lasts for as long as any is open.
        self._open_count = 0
        self._open_since = 0.0

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if self._open_count == 0:
                self._open_since = now()
            self._open_count += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            self._open_count -= 1
            if self._open_count == 0:
                self._periods.append((self._open_since, now()))

    def seconds_since(self, moment: float) -> float:
        """Return the time spent compiling between `moment` and now."""
        with self._lock:
            seconds = 0.0
            if self._open_count:
                seconds = now() - max(self._open_since, moment)
            for start, end in reversed(self._periods):
                if end <= moment:
                    break
                seconds += end - max(start, moment)
            return seconds


_compilations = _CompilationLog()
event.register("numba:compiler_lock", _compilations)


@dataclass(frozen=True)
class Stopwatch:
    """A stopwatch that starts when it is made. Sent to another process, it leaves out that process's compiling."""

    # The lambda looks `now` up at each call, so that a test can simulate the clock.
    started: float = field(default_factory=lambda: now())

    def compile_seconds(self) -> float:
        """Return the time since the start that went on compiling."""
        return _compilations.seconds_since(self.started)

    def seconds(self) -> float:
        """Return the time since the start that went on anything else."""
        return now() - self.started - self.compile_seconds()
