"""The plan for variable elimination in a discrete network: the order of the steps, and what each one multiplies.

The *variables* are the columns and then the target. A *factor* is a table over a few variables, which are its *scope*.
The first factors are the variables' own probability tables. Each step multiplies the factors that hold one variable and
sums that variable out, which makes one more factor, its *message*. `elimination.py` carries the plan out.
"""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from vicinal_models.compute.arrays import Array

# A network's graph: the parents of each variable.
Parents = Sequence[Sequence[int]]

# The most terms that one row may need, over all the classes.
MAX_WORK = 2**24


class FlatEliminationPlan(NamedTuple):
    """An `EliminationPlan` as flat int64 arrays, for a kernel."""

    # How many states each variable has.
    sizes: Array
    order: Array
    # Each factor's first cell: a table's in the array of tables, and a message's in the array of messages. One more
    # entry at the end has the length of the array of messages.
    offsets: Array
    # Factor f's variables and their strides are from `scope_starts[f]` to the next start.
    scope_starts: Array
    scopes: Array
    strides: Array
    # Step s's factors are from `input_starts[s]` to the next start.
    input_starts: Array
    inputs: Array


class EliminationPlan(NamedTuple):
    """The steps that sum out every column. It serves all rows, since a step is trivial for a column that is present."""

    # The variable of each step. The last step has the target, and only multiplies the factors that are left.
    order: list[int]
    # The variables of each factor, in C order. Messages leave the target out, since each class is worked out apart.
    scopes: list[list[int]]
    # The factors that each step multiplies.
    inputs: list[list[int]]
    # How many terms a row needs if every column is missing.
    work: int

    @classmethod
    def greedy(cls, parents: Parents, sizes: Sequence[int]) -> Self:
        """Always take the cheapest step next. Past `MAX_WORK` it gives up, and the plan is then unusable."""
        target = len(sizes) - 1
        scopes = [[*own_parents, variable] for variable, own_parents in enumerate(parents)]
        # For each variable, the factors that hold it and that no step has used yet.
        factors_of: list[set[int]] = [set() for _ in sizes]
        for factor, scope in enumerate(scopes):
            for variable in scope:
                factors_of[variable].add(factor)

        def clique(variable: int) -> list[int]:
            return sorted({other for factor in factors_of[variable] for other in scopes[factor]} - {target})

        def step_cost(variable: int) -> int:
            return math.prod(sizes[other] for other in clique(variable))

        costs = {variable: step_cost(variable) for variable in range(target)}
        heap = sorted((cost, variable) for variable, cost in costs.items())
        order: list[int] = []
        inputs: list[list[int]] = []
        work = 0
        while heap and work <= MAX_WORK:
            cost, variable = heapq.heappop(heap)
            is_stale = costs.get(variable) != cost
            if is_stale:
                continue
            factors = sorted(factors_of[variable])
            neighbours = [other for other in clique(variable) if other != variable]
            message = len(scopes)
            order.append(variable)
            inputs.append(factors)
            scopes.append(neighbours)
            work += costs.pop(variable) * sizes[target]
            for other in neighbours:
                factors_of[other] = factors_of[other].difference(factors) | {message}
                costs[other] = step_cost(other)
                heapq.heappush(heap, (costs[other], other))
        unused_factors = sorted(set(range(len(scopes))).difference(*inputs))
        return cls([*order, target], [*scopes, []], [*inputs, unused_factors], work)

    def flattened(self, sizes: Sequence[int]) -> FlatEliminationPlan:
        shapes = [[sizes[variable] for variable in scope] for scope in self.scopes]
        strides = [[math.prod(shape[axis + 1 :]) for axis in range(len(shape))] for shape in shapes]
        cell_counts = [math.prod(shape) for shape in shapes]
        table_offsets = _starts(cell_counts[: len(sizes)])[:-1]
        message_offsets = _starts(cell_counts[len(sizes) :])
        return FlatEliminationPlan(
            sizes=np.array(sizes, np.int64),
            order=np.array(self.order, np.int64),
            offsets=np.concatenate([table_offsets, message_offsets]),
            scope_starts=_starts([len(scope) for scope in self.scopes]),
            scopes=_joined(self.scopes),
            strides=_joined(strides),
            input_starts=_starts([len(factors) for factors in self.inputs]),
            inputs=_joined(self.inputs),
        )


def _starts(lengths: Sequence[int]) -> Array:
    """Return where each of some runs starts when they are laid end to end, and where the last one stops."""
    return np.cumsum([0, *lengths], dtype=np.int64)


def _joined(lists: Sequence[Sequence[int]]) -> Array:
    return np.array([item for items in lists for item in items], np.int64)
