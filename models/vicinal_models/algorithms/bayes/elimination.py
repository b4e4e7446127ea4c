"""Exact inference in a discrete network, by variable elimination. `elimination_plan.py` defines the terms.

All factors hold logarithms. A row pays only for the states of the columns that it lacks: a complete row needs one
look-up in each table.
"""

import math
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.bayes.elimination_plan import FlatEliminationPlan
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH


class _EliminationWorkspace(NamedTuple):
    """The scratch arrays for summing out one row's missing columns."""

    # Both are (variables,). A variable that is present keeps its state. A missing one is at state 0 between steps.
    assignment: Array
    is_missing: Array
    # The cells of all the messages. Only those that agree with the row's present columns are written or read.
    messages: Array
    # One term for each state of the variable that is being summed out.
    terms: Array


@kernel
def log_joints(states: Array, tables: Array, plan_fields: tuple[Array, ...]) -> Array:
    """Return log p(the columns that are present, class), as tiles of (blocks, classes, 16), padded with zeros.

    `states` is (columns, rows), where a missing value's state is its column's size. `tables` has each variable's log
    probabilities given its parents, flat and one after another. `plan_fields` is a `FlatEliminationPlan` as a plain
    tuple, whose type Numba checks a microsecond sooner in each call.
    """
    plan = FlatEliminationPlan(*plan_fields)
    column_count, rows = states.shape
    class_count = plan.sizes[-1]
    complete_logs = np.zeros((class_count, rows))
    has_missing = np.zeros(rows, np.bool_)
    _look_up_rows(states, tables, plan, np.empty(rows, np.int64), complete_logs, has_missing)

    message_cells = plan.offsets[-1] if has_missing.any() else 0
    workspace = _EliminationWorkspace(
        np.zeros(column_count + 1, np.int64),
        np.zeros(column_count + 1, np.bool_),
        np.empty(message_cells),
        np.empty(plan.sizes.max()),
    )
    logs = np.zeros(((rows + WIDTH - 1) // WIDTH, class_count, WIDTH))
    for row in range(rows):
        if has_missing[row]:
            _observe_row(states, row, plan, workspace)
            for label in range(class_count):
                logs[row // WIDTH, label, row % WIDTH] = _eliminate(label, tables, plan, workspace)
        else:
            for label in range(class_count):
                logs[row // WIDTH, label, row % WIDTH] = complete_logs[label, row]
    return logs


@inline
def _look_up_rows(
    states: Array, tables: Array, plan: FlatEliminationPlan, cells: Array, logs: Array, has_missing: Array
) -> None:
    """Add each row's entry in every table to `logs`, of (classes, rows), and mark the rows that lack a value.

    A marked row's sum has no meaning. `cells`, of (rows,), is scratch. The rows are the inner loop, so it vectorises.
    """
    target, rows = states.shape
    for factor in range(target + 1):
        offset = plan.offsets[factor]
        for row in range(rows):
            cells[row] = offset
        class_stride = 0
        for axis in range(plan.scope_starts[factor], plan.scope_starts[factor + 1]):
            variable = plan.scopes[axis]
            stride = plan.strides[axis]
            if variable == target:
                class_stride = stride
                continue
            size = plan.sizes[variable]
            for row in range(rows):
                has_missing[row] |= states[variable, row] == size
                # A missing value reads the last state's cell, which keeps it within the table.
                cells[row] += min(states[variable, row], size - 1) * stride
        for label in range(len(logs)):
            for row in range(rows):
                # Here and below, an unsigned index needs no check for wrapping round.
                logs[label, row] += tables[np.uint64(cells[row] + label * class_stride)]


@inline
def _observe_row(states: Array, row: int, plan: FlatEliminationPlan, workspace: _EliminationWorkspace) -> None:
    """Set the workspace's assignment to one row's states."""
    for variable in range(len(states)):
        is_missing = states[variable, row] == plan.sizes[variable]
        workspace.is_missing[variable] = is_missing
        workspace.assignment[variable] = 0 if is_missing else states[variable, row]


@inline
def _eliminate(label: int, tables: Array, plan: FlatEliminationPlan, workspace: _EliminationWorkspace) -> float:
    """Run all the steps for the observed row and one class, and return the last message, which is one number."""
    target = len(plan.sizes) - 1
    workspace.assignment[target] = label
    for step in range(len(plan.order)):
        message = target + 1 + step
        has_next = True
        while has_next:
            log_sum = _sum_out(step, tables, plan, workspace)
            workspace.messages[_cell(message, plan, workspace.assignment)] = log_sum
            has_next = _next_assignment(message, plan, workspace)
    return workspace.messages[-1]


@inline
def _sum_out(step: int, tables: Array, plan: FlatEliminationPlan, workspace: _EliminationWorkspace) -> float:
    """Return one cell of a step's message: the log of the sum, over its variable's states, of its inputs' product."""
    variable = plan.order[step]
    if not workspace.is_missing[variable]:
        return _log_product(step, tables, plan, workspace)
    size = plan.sizes[variable]
    highest = -np.inf
    for state in range(size):
        workspace.assignment[variable] = state
        term = _log_product(step, tables, plan, workspace)
        workspace.terms[state] = term
        highest = max(highest, term)
    workspace.assignment[variable] = 0
    total = 0.0
    for state in range(size):
        total += math.exp(workspace.terms[state] - highest)
    return highest + math.log(total)


@inline
def _log_product(step: int, tables: Array, plan: FlatEliminationPlan, workspace: _EliminationWorkspace) -> float:
    """Return the log of the product of a step's input factors, at the current assignment."""
    total = 0.0
    for position in range(plan.input_starts[step], plan.input_starts[step + 1]):
        factor = plan.inputs[np.uint64(position)]
        cell: int = _cell(factor, plan, workspace.assignment)
        is_table = factor < len(plan.sizes)
        total += tables[cell] if is_table else workspace.messages[cell]
    return total


@inline
def _cell(factor: int, plan: FlatEliminationPlan, assignment: Array) -> int:
    """Return the index of a factor's cell for an assignment of states to the variables."""
    cell = plan.offsets[factor]
    for axis in range(plan.scope_starts[factor], plan.scope_starts[factor + 1]):
        variable = plan.scopes[np.uint64(axis)]
        cell += assignment[np.uint64(variable)] * plan.strides[np.uint64(axis)]
    return cell


@inline
def _next_assignment(factor: int, plan: FlatEliminationPlan, workspace: _EliminationWorkspace) -> bool:
    """Advance a factor's missing variables, as an odometer does. Returns False once they are all back at state 0."""
    for axis in range(plan.scope_starts[factor], plan.scope_starts[factor + 1]):
        variable = plan.scopes[np.uint64(axis)]
        if workspace.is_missing[variable]:
            if workspace.assignment[variable] + 1 < plan.sizes[variable]:
                workspace.assignment[variable] += 1
                return True
            workspace.assignment[variable] = 0
    return False
