"""What a fit may use of the job that runs it: the seed, progress reports, warnings, and somewhere to run tasks."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vicinal_models.core.errors import DataWarning
from vicinal_models.core.objective import Objective


class Executor:
    """An executor runs a job's fits, folds and candidates. This one takes them in turn, as each uses all the cores."""

    # How many it runs at once.
    slots = 1

    def map[T](self, work: Callable[[Any, Context], T], items: Sequence[Any], context: Context) -> list[T]:
        """Return `work(item, its own context)` for each item. On a cluster, `work` and the items must be picklable."""
        results = []
        for index, item in enumerate(items):
            part = context.part(index / len(items), (index + 1) / len(items))
            results.append(work(item, part))
            part.report(1)
            context.warnings += part.warnings
        return results


@dataclass
class Context:
    """The surroundings of one fit."""

    seed: int = 0
    # Takes the fraction of the work that is done. It raises if the job was cancelled.
    report: Callable[[float], None] = lambda fraction: None
    objective: Objective = field(default_factory=Objective)
    executor: Executor = field(default_factory=Executor)
    warnings: list[DataWarning] = field(default_factory=list)

    def part(self, start: float, stop: float) -> Context:
        """Make a context for the work between two fractions of this one. It collects its warnings apart."""

        def report(fraction: float) -> None:
            self.report(start + fraction * (stop - start))

        return Context(self.seed, report, self.objective, self.executor)

    def map[T](self, work: Callable[[Any, Context], T], items: Sequence[Any]) -> list[T]:
        """Run `work(item, its own context)` for each item on the executor."""
        return self.executor.map(work, items, self)

    def counter(self, steps: int) -> Callable[[], None]:
        """Make a function that reports progress, to be called after each of so many steps, from any thread."""
        done = itertools.count(1)
        return lambda: self.report(min(next(done) / steps, 1))

    def random(self, *stream: int) -> np.random.Generator:
        """Make a random generator that depends only on the seed and on `stream`."""
        return np.random.default_rng([self.seed, *stream])
