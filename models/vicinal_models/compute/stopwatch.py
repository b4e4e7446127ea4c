"""Timing work without the time that Numba takes to compile it, which only the first run on a machine pays."""

import threading
import time
from dataclasses import dataclass, field

from numba.core import event


def now() -> float:
    """Wall-clock time, since a deadline may be checked on another machine."""
    return time.time()


class _Compilations(event.Listener):  # type: ignore[misc]
    """The periods in which any thread of this process was compiling a kernel or loading one from the cache."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._periods: list[tuple[float, float]] = []
        self._depth, self._began = 0, 0.0

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if self._depth == 0:
                self._began = now()
            self._depth += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                self._periods.append((self._began, now()))

    def seconds_since(self, moment: float) -> float:
        with self._lock:
            seconds = now() - max(self._began, moment) if self._depth else 0.0
            for began, ended in reversed(self._periods):
                if ended <= moment:
                    break
                seconds += ended - max(began, moment)
            return seconds


_compilations = _Compilations()
event.register("numba:compiler_lock", _compilations)


@dataclass(frozen=True)
class Stopwatch:
    """It starts when it is made. Sent to another process, it leaves out that process's compiling."""

    started: float = field(default_factory=lambda: now())

    def compile_seconds(self) -> float:
        return _compilations.seconds_since(self.started)

    def seconds(self) -> float:
        return now() - self.started - self.compile_seconds()
