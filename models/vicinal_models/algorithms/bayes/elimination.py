"""Exact inference in a discrete network, by variable elimination.

The variables are the columns and then the target. One plan, made for the case that every column is missing,
serves all rows: a row pays only for the states of the columns that it lacks.
"""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH

Parents = Sequence[Sequence[int]]

# The most terms that one row may need, over all the classes.
MAX_WORK = 2**24


class Plan(NamedTuple):
    """The factors are each variable's table, and then a message from each step."""

    order: list[int]  # the variable that each step sums out; the last is the target
    scopes: list[list[int]]  # of each factor, with the one that varies fastest last
    inputs: list[list[int]]  # the factors that each step multiplies
    work: int

    @classmethod
    def of(cls, parents: Parents, sizes: Sequence[int]) -> "Plan":
        """Greedily, the variable whose step is cheapest. It stops once the work is past the limit."""
        target = len(sizes) - 1
        scopes = [[*each, variable] for variable, each in enumerate(parents)]
        holding: list[set[int]] = [set() for _ in sizes]
        for factor, scope in enumerate(scopes):
            for variable in scope:
                holding[variable].add(factor)

        def clique(variable: int) -> list[int]:
            return sorted({other for factor in holding[variable] for other in scopes[factor]} - {target})

        def cost(variable: int) -> int:
            return math.prod(sizes[other] for other in clique(variable))

        costs = {variable: cost(variable) for variable in range(target)}
        queue = sorted((each, variable) for variable, each in costs.items())
        order: list[int] = []
        inputs: list[list[int]] = []
        work = 0
        while queue and work <= MAX_WORK:
            each, variable = heapq.heappop(queue)
            if costs.get(variable) != each:
                continue
            rest, used = [other for other in clique(variable) if other != variable], sorted(holding[variable])
            order.append(variable)
            inputs.append(used)
            work += costs.pop(variable) * sizes[target]
            scopes.append(rest)
            for other in rest:
                holding[other] = holding[other].difference(used) | {len(scopes) - 1}
                costs[other] = cost(other)
                heapq.heappush(queue, (costs[other], other))
        left = sorted(set(range(len(scopes))).difference(*inputs))
        return cls([*order, target], [*scopes, []], [*inputs, left], work)

    def arrays(self, sizes: Sequence[int]) -> tuple[Array, ...]:
        """What `log_joints` takes after the tables."""
        strides = [
            [math.prod(sizes[other] for other in scope[at + 1 :]) for at in range(len(scope))] for scope in self.scopes
        ]
        cells = [math.prod(sizes[variable] for variable in scope) for scope in self.scopes]
        # Tables and messages lie in two arrays. The last offset is the size of the second.
        offsets = [*np.cumsum([0, *cells[: len(sizes) - 1]]), *np.cumsum([0, *cells[len(sizes) :]])]
        plain = (sizes, self.order, offsets)
        ragged = (_starts(self.scopes), _flat(self.scopes), _flat(strides), _starts(self.inputs), _flat(self.inputs))
        return tuple(np.array(each, np.int64) for each in (*plain, *ragged))


def _starts(lists: Sequence[Sequence[int]]) -> Array:
    return np.cumsum([0, *map(len, lists)])


def _flat(lists: Sequence[Sequence[int]]) -> list[int]:
    return [item for each in lists for item in each]


@inline
def _cell(factor: int, state: Array, offsets: Array, scope_starts: Array, scopes: Array, strides: Array) -> int:
    cell = offsets[factor]
    for at in range(scope_starts[factor], scope_starts[factor + 1]):
        cell += state[np.uint64(scopes[np.uint64(at)])] * strides[np.uint64(at)]
    return cell


@kernel
def log_joints(
    states: Array,
    tables: Array,
    sizes: Array,
    order: Array,
    offsets: Array,
    scope_starts: Array,
    scopes: Array,
    strides: Array,
    input_starts: Array,
    inputs: Array,
) -> Array:
    """Tiles of log p(the columns present, class). `tables` are logs, one variable's after another."""
    (target, rows), classes = states.shape, sizes[-1]
    sums, cells, has_gap = np.zeros((classes, rows)), np.empty(rows, np.int64), np.zeros(rows, np.bool_)
    for factor in range(target + 1):
        cells[:], class_stride = offsets[factor], 0
        for at in range(scope_starts[factor], scope_starts[factor + 1]):
            variable, stride = scopes[at], strides[at]
            if variable == target:
                class_stride = stride
                continue
            size = sizes[variable]
            for row in range(rows):
                has_gap[row] |= states[variable, row] == size
                cells[row] += min(states[variable, row], size - 1) * stride
        for label in range(classes):
            for row in range(rows):
                sums[label, row] += tables[np.uint64(cells[row] + label * class_stride)]

    logs = np.zeros((-(-rows // WIDTH), classes, WIDTH))
    messages, terms = np.empty(offsets[-1] if has_gap.any() else 0), np.empty(sizes.max())
    state, is_free = np.zeros(target + 1, np.int64), np.zeros(target + 1, np.bool_)
    for row in range(rows):
        for label in range(classes):
            logs[row // WIDTH, label, row % WIDTH] = sums[label, row]
        if not has_gap[row]:
            continue
        for variable in range(target):
            is_free[variable] = states[variable, row] == sizes[variable]
            state[variable] = 0 if is_free[variable] else states[variable, row]
        for label in range(classes):
            state[target] = label
            for turn in range(len(order)):
                variable, message, more = order[turn], target + 1 + turn, True
                count, own = sizes[variable] if is_free[variable] else 1, state[variable]
                while more:
                    top = -np.inf
                    for value in range(count):
                        state[variable], term = own + value, 0.0
                        for factor in inputs[input_starts[turn] : input_starts[turn + 1]]:
                            cell: int = _cell(factor, state, offsets, scope_starts, scopes, strides)
                            term += tables[cell] if factor <= target else messages[cell]
                        terms[value], top = term, max(top, term)
                    if count > 1:
                        total = 0.0
                        for value in range(count):
                            total += math.exp(terms[value] - top)
                        top += math.log(total)
                    state[variable], more = own, False
                    messages[_cell(message, state, offsets, scope_starts, scopes, strides)] = top
                    # On to the next states of the message's free variables, as an odometer turns.
                    for other in scopes[scope_starts[message] : scope_starts[message + 1]]:
                        if is_free[other] and not more:
                            more = state[other] + 1 < sizes[other]
                            state[other] = state[other] + 1 if more else 0
            logs[row // WIDTH, label, row % WIDTH] = messages[-1]
    return logs
