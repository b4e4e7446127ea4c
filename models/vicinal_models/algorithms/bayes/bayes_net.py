"""A discrete Bayesian network over the columns and the target."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from vicinal_models.algorithms.bayes import structure
from vicinal_models.algorithms.bayes.discretiser import DiscreteParameters, discretise
from vicinal_models.algorithms.bayes.elimination import MAX_WORK, Parents, Plan, log_joints
from vicinal_models.algorithms.bayes.pairs import pair_counts
from vicinal_models.algorithms.generative import GenerativeClassifier
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.tiles import rows_per_chunk, to_rows
from vicinal_models.core.context import Context
from vicinal_models.core.errors import check_size, quote, quote_all, require
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_indexes, stored_numbers
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.data.sampling import sample_rows
from vicinal_models.features.binning import Bins

_MOST_PARENTS = 30


class BayesNetParameters(DiscreteParameters):
    structure: Literal["tan", "learn"] | list[tuple[str, str]] = Field(
        "tan",
        description="Tree-augmented naive Bayes; a search by BIC; or edges, as [parent, child] or 'parent->child'.",
    )
    max_parents: int = Field(3, ge=1, le=10, description="For a learned structure: the most parents of a column.")

    @field_validator("structure", mode="before")
    @classmethod
    def _read_arrows(cls, given: Any) -> Any:
        def read(edge: Any) -> Any:
            return [name.strip() for name in edge.split("->")] if isinstance(edge, str) and "->" in edge else edge

        if isinstance(given, list):
            return list(map(read, given))
        return given if read(given) is given else [read(given)]


class BayesNet(GenerativeClassifier[BayesNetParameters]):
    """A graph of which columns depend on which, with exact inference whatever is missing."""

    name = "bayes_net"
    Params = BayesNetParameters
    details_without_rows = ("edges",)
    compile_variants = ({"structure": "learn"},)

    @classmethod
    def fit(cls, params: BayesNetParameters, table: Table, target: Target, context: Context) -> Fitted:
        names, weights = [*(column.name for column in table.columns), target.name], target.row_weights()
        bins = discretise(table, target, params.bins, context)
        states, sizes = bins.transform(table.values, spare_columns=1), [*bins.sizes.tolist(), target.class_count]
        states[-1] = target.values
        context.report(0.3)
        if params.structure == "tan":
            parents = structure.augmented_tree(bins, pair_counts(bins, states, target))
        elif params.structure == "learn":
            tick = context.part(0.3, 0.9).counter(8 * len(names))
            graphs = structure.searched(states, sizes, weights, params.max_parents, tick)
            parents = _better_classifier(*graphs, states, sizes, target, params.smoothing, context)
        else:
            parents = structure.from_edges(params.structure, names)
        _check_sizes(parents, sizes, names)
        edges = [(parent, child) for child, own in enumerate(parents) for parent in own]
        state = {
            "totals": target.class_totals(),
            "edges": np.array(edges, np.int32).reshape(-1, 2),
            "tables": _tables(parents, states, sizes, weights, params.smoothing),
        }
        details = {"edges": [[names[parent], names[child]] for parent, child in edges], "cuts": bins.cuts_by_name()}
        return Fitted(params, state | bins.to_state(), details)

    def __init__(self, params: BayesNetParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        self._load_priors(state, classes)
        self._bins = Bins.load(state, columns, range(len(columns)))
        sizes = [*self._bins.sizes.tolist(), classes]
        parents: list[list[int]] = [[] for _ in sizes]
        for parent, child in stored_indexes(state, "edges", len(sizes), None, 2).tolist():
            require(parent not in parents[child] and len(parents[child]) < _MOST_PARENTS, "edges")
            parents[child].append(parent)
        self._tables = stored_numbers(state, "tables", sum(_cells(parents, sizes, 0)))
        require(not structure.cycle(parents) and (plan := Plan.of(parents, sizes)).work <= MAX_WORK, "edges")
        self._plan, self.chunk_rows = plan.arrays(sizes), rows_per_chunk(len(columns) + classes)

    def score(self, table: Table) -> Array:
        return log_joints(self._bins.transform(table.values), self._tables, *self._plan)


def _tables(parents: Parents, states: Array, sizes: list[int], weights: Array, smoothing: float) -> Array:
    """Each variable's log probabilities given its parents, from the rows that have them all."""
    tables = []
    for child, own in enumerate(parents):
        counts = structure.family_counts(states, [*own, child], sizes, weights)
        counts = counts[(slice(-1),) * counts.ndim] + smoothing
        tables.append(np.log(counts / counts.sum(axis=-1, keepdims=True)).ravel())
    return np.concatenate(tables)


def _better_classifier(
    free: Parents,
    augmented: Parents,
    states: Array,
    sizes: list[int],
    target: Target,
    smoothing: float,
    context: Context,
) -> Parents:
    """BIC rewards explaining all the columns, and may cut the target off from most of them. So the free graph
    gives way if the other is right on clearly more held-out rows: by three deviations, in a sign test.
    """
    records = target.record_codes()
    firsts = np.unique(records, return_index=True)[1]
    held_out = firsts[sample_rows(min(len(firsts) // 4, 2000) + 1, len(firsts), context.random(1))]
    rest = np.where(np.isin(records, records[held_out]), 0.0, target.row_weights())
    columns = np.ascontiguousarray(states[:-1, held_out])

    def is_right(parents: Parents) -> Array:
        if max(sum(_cells(parents, sizes, 1)), (plan := Plan.of(parents, sizes)).work) > MAX_WORK:
            return np.zeros(len(held_out), int)
        logs = log_joints(columns, _tables(parents, states, sizes, rest, smoothing), *plan.arrays(sizes))
        return (to_rows(logs, len(held_out)).argmax(axis=1) == states[-1, held_out]).astype(int)

    wins = is_right(augmented) - is_right(free)
    return augmented if wins.sum() > 3 * math.sqrt(np.abs(wins).sum()) else free


def _cells(parents: Parents, sizes: list[int], extra: int) -> list[int]:
    return [math.prod(sizes[each] + extra for each in (*own, child)) for child, own in enumerate(parents)]


def _check_sizes(parents: Parents, sizes: list[int], names: list[str]) -> None:
    cells = _cells(parents, sizes, 1)
    child = cells.index(max(cells))
    largest = f"{quote(names[child])}, whose parents are {quote_all(names[each] for each in parents[child])}"
    check_size(sum(cells), "The network's tables", f"The largest is that of {largest}. Give it fewer.", MAX_WORK)
    work = Plan.of(parents, sizes).work
    check_size(work, "Exact inference with columns missing", "Give the network fewer edges or states.", MAX_WORK)
