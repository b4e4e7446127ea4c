"""A discrete Bayesian network over the columns and the target."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from vicinal_models.algorithms.bayes.counting import DiscreteRows, count_pairs
from vicinal_models.algorithms.bayes.discretiser import discretise
from vicinal_models.algorithms.bayes.elimination import log_joints
from vicinal_models.algorithms.bayes.elimination_plan import MAX_WORK, EliminationPlan, Parents
from vicinal_models.algorithms.bayes.parameters import DiscreteParameters
from vicinal_models.algorithms.bayes.structure import find_cycle, graph_from_edges, tree_augmented_graph
from vicinal_models.algorithms.bayes.structure_search import SearchedGraphs, search_graphs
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

_MAX_STORED_PARENTS = 30
# For progress reports: about how many times a search scores each variable's families.
_SEARCH_STEPS_PER_VARIABLE = 8
# To choose between the searched graphs, a quarter of the records are held out, but no more than about this many.
_MAX_HELD_OUT_RECORDS = 2000
_SIGN_TEST_DEVIATIONS = 3


class BayesNetParameters(DiscreteParameters):
    structure: Literal["tan", "learn"] | list[tuple[str, str]] = Field(
        "tan",
        description="With tan, the graph is tree-augmented naive Bayes. With learn, it is found by a search on BIC. "
        "Or list its edges, each as [parent, child] or 'parent->child'.",
    )
    max_parents: int = Field(3, ge=1, le=10, description="In a learned graph, no column has more parents than this.")

    @field_validator("structure", mode="before")
    @classmethod
    def _read_arrows(cls, given: Any) -> Any:
        """Turn each 'parent->child' into a pair. One such edge may come without a list."""
        if _is_arrow(given):
            given = [given]
        if not isinstance(given, list):
            return given
        return [[name.strip() for name in edge.split("->")] if _is_arrow(edge) else edge for edge in given]


def _is_arrow(edge: Any) -> bool:
    return isinstance(edge, str) and "->" in edge


class BayesNet(GenerativeClassifier[BayesNetParameters]):
    """Models which columns depend on which as a graph, with exact inference whatever is missing.

    Numeric columns are first discretised. Each column, and the target, gets a table of its probabilities given its
    parents in the graph. The graph is tree-augmented naive Bayes, the result of hill climbing on BIC, or the user's
    own. Missing values are summed out by variable elimination.

    Reference: Friedman, Geiger and Goldszmidt, Bayesian Network Classifiers (1997).

    >>> table = {"rain": ["yes", "no", "no"] * 5, "hose": ["no", "yes", "no"] * 5, "grass": ["wet", "wet", "dry"] * 5}
    >>> edges = ["rain->grass", "hose->grass"]
    >>> model = client.train("lawn", table, "rain", algorithm="bayes_net", params={"structure": edges})
    >>> client.predict(model, {"grass": ["wet", "wet"], "hose": ["no", "yes"]}).values.tolist()
    ['yes', 'no']
    """

    name = "bayes_net"
    Params = BayesNetParameters
    details_without_rows = ("edges",)
    compile_variants = ({"structure": "learn"},)

    @classmethod
    def fit(cls, params: BayesNetParameters, table: Table, target: Target, context: Context) -> Fitted:
        names = [*(column.name for column in table.columns), target.name]
        bins = discretise(table, target, params.bins, context)
        states = bins.transform(table.values, spare_columns=1)
        states[-1] = target.values
        rows = DiscreteRows(states, [*bins.sizes.tolist(), target.class_count], target.row_weights())
        context.report(0.3)

        if params.structure == "tan":
            parents = tree_augmented_graph(len(table.columns), count_pairs(bins, states, target))
        elif params.structure == "learn":
            report_step = context.part(0.3, 0.9).counter(_SEARCH_STEPS_PER_VARIABLE * len(names))
            graphs = search_graphs(rows, params.max_parents, report_step)
            parents = _better_classifier(graphs, rows, target, params.smoothing, context)
        else:
            parents = graph_from_edges(params.structure, names)
        _check_sizes(parents, rows.sizes, names)

        edges = [(parent, child) for child, own_parents in enumerate(parents) for parent in own_parents]
        state = {
            "totals": target.class_totals(),
            "edges": np.array(edges, np.int32).reshape(-1, 2),
            "tables": _fit_tables(parents, rows, params.smoothing),
        }
        details = {"edges": [[names[parent], names[child]] for parent, child in edges], "cuts": bins.cuts_by_name()}
        return Fitted(params, state | bins.to_state(), details)

    def __init__(self, params: BayesNetParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        self.chunk_rows = rows_per_chunk(len(columns) + task.class_count)
        self._load_priors(state, task.class_count)
        self._bins = Bins.load(state, columns, range(len(columns)))
        sizes = [*self._bins.sizes.tolist(), task.class_count]
        parents = _load_graph(state, len(sizes))
        self._tables = stored_numbers(state, "tables", sum(_table_cells(parents, sizes)))
        plan = EliminationPlan.greedy(parents, sizes)
        require(plan.work <= MAX_WORK, "edges")
        self._plan_fields = tuple(plan.flattened(sizes))

    def score(self, table: Table) -> Array:
        return log_joints(self._bins.transform(table.values), self._tables, self._plan_fields)


def _load_graph(state: State, variable_count: int) -> Parents:
    parents: list[list[int]] = [[] for _ in range(variable_count)]
    for parent, child in stored_indexes(state, "edges", variable_count, None, 2).tolist():
        require(parent not in parents[child] and len(parents[child]) < _MAX_STORED_PARENTS, "edges")
        parents[child].append(parent)
    require(find_cycle(parents) is None, "edges")
    return parents


def _fit_tables(parents: Parents, rows: DiscreteRows, smoothing: float) -> Array:
    """Return each variable's log probabilities given its parents, flat and one after another.

    Each table is counted from the rows that have the variable and all its parents.
    """
    tables = []
    for child, own_parents in enumerate(parents):
        counts = rows.contingency_table([*own_parents, child])
        without_missing = (slice(-1),) * counts.ndim
        counts = counts[without_missing] + smoothing
        tables.append(np.log(counts / counts.sum(axis=-1, keepdims=True)).ravel())
    return np.concatenate(tables)


def _better_classifier(
    graphs: SearchedGraphs, rows: DiscreteRows, target: Target, smoothing: float, context: Context
) -> Parents:
    """Choose the unconstrained graph, unless a sign test on held-out rows finds the augmented one more accurate.

    BIC rewards explaining all the columns, so the unconstrained graph may cut the target off from most of them.
    """
    records = target.record_codes()
    _, first_rows = np.unique(records, return_index=True)
    held_out_count = min(len(first_rows) // 4, _MAX_HELD_OUT_RECORDS) + 1
    held_out = first_rows[sample_rows(held_out_count, len(first_rows), context.random(1))]
    # The copies of a held-out row are left out of training too.
    training_rows = rows._replace(weights=np.where(np.isin(records, records[held_out]), 0.0, rows.weights))
    held_out_states = np.ascontiguousarray(rows.states[:-1, held_out])

    def is_correct(parents: Parents) -> Array:
        plan = EliminationPlan.greedy(parents, rows.sizes)
        if plan.work > MAX_WORK or sum(_contingency_cells(parents, rows.sizes)) > MAX_WORK:
            return np.zeros(len(held_out), bool)
        tables = _fit_tables(parents, training_rows, smoothing)
        logs = log_joints(held_out_states, tables, tuple(plan.flattened(rows.sizes)))
        return to_rows(logs, len(held_out)).argmax(axis=1) == target.values[held_out]

    augmented_is_correct = is_correct(graphs.augmented)
    unconstrained_is_correct = is_correct(graphs.unconstrained)
    wins = np.count_nonzero(augmented_is_correct & ~unconstrained_is_correct)
    losses = np.count_nonzero(unconstrained_is_correct & ~augmented_is_correct)
    if wins - losses > _SIGN_TEST_DEVIATIONS * math.sqrt(wins + losses):
        return graphs.augmented
    return graphs.unconstrained


def _table_cells(parents: Parents, sizes: list[int]) -> list[int]:
    """Return the size of each variable's table of probabilities."""
    families = [(*own_parents, child) for child, own_parents in enumerate(parents)]
    return [math.prod(sizes[variable] for variable in family) for family in families]


def _contingency_cells(parents: Parents, sizes: list[int]) -> list[int]:
    """Return the size of each variable's table of counts, in which a missing value is one more state."""
    return _table_cells(parents, [size + 1 for size in sizes])


def _check_sizes(parents: Parents, sizes: list[int], names: list[str]) -> None:
    """Refuse a graph whose tables are too large, or whose inference is too slow."""
    cells = _contingency_cells(parents, sizes)
    largest = cells.index(max(cells))
    parent_names = quote_all(names[parent] for parent in parents[largest])
    advice = f"The largest is that of {quote(names[largest])}, whose parents are {parent_names}. Give it fewer."
    check_size(sum(cells), "The network's tables", advice, MAX_WORK)
    work = EliminationPlan.greedy(parents, sizes).work
    check_size(work, "Exact inference with columns missing", "Give the network fewer edges or states.", MAX_WORK)
