"""A network's graph without a search: from the user's edges, or as tree-augmented naive Bayes (TAN)."""

import graphlib
from collections.abc import Sequence

import numpy as np

from vicinal_models.algorithms.bayes.counting import PairCounts, count_log_count
from vicinal_models.algorithms.bayes.elimination_plan import Parents
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote, suggest

# Mutual information is rounded to so many decimals, so that rounding errors do not decide between equal edges.
_INFORMATION_DECIMALS = 10


def graph_from_edges(edges: Sequence[tuple[str, str]], names: Sequence[str]) -> Parents:
    """Read (parent, child) pairs of the variables' names, and refuse an unknown name or a cycle."""
    index_of = {name: index for index, name in enumerate(names)}
    parents: list[set[int]] = [set() for _ in names]
    for parent, child in edges:
        for name in (parent, child):
            if name not in index_of:
                reason = f"`structure` names {quote(name)}, which is neither a feature nor the target."
                raise InputError(f"{reason} {suggest(name, names)}", name)
        parents[index_of[child]].add(index_of[parent])
    graph = [sorted(own_parents) for own_parents in parents]
    cycle = find_cycle(graph)
    if cycle is not None:
        path = " -> ".join(quote(names[variable]) for variable in cycle)
        raise InputError(f"`structure` has a cycle: {path}. Remove or reverse one of its edges.")
    return graph


def find_cycle(parents: Parents) -> list[int] | None:
    """Return the variables along a cycle, with the first repeated at the end, or None if there is no cycle."""
    try:
        graphlib.TopologicalSorter(dict(enumerate(parents))).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def tree_augmented_graph(column_count: int, pairs: PairCounts) -> Parents:
    """Make the target a parent of every column, and join the columns by the tree of most information given the class.

    A column that is not paired depends on the class alone.
    """
    target = column_count
    parents = [[target] for _ in range(column_count)]
    if pairs.indices:
        for parent, child in _maximum_spanning_tree(_conditional_mutual_information(pairs)):
            parents[pairs.indices[child]].insert(0, pairs.indices[parent])
    return [*parents, []]


def _conditional_mutual_information(pairs: PairCounts) -> Array:
    """Return I(a; b | class) for each two paired columns, over the rows that have both, as (columns, columns).

    It is summed over those rows and then divided by one total for all pairs, so a pair that is often missing has less.
    """
    starts = pairs.bins.starts[:-1]
    # The count of each slot among the rows that have each column: (classes, slots, columns).
    slot_counts = np.add.reduceat(pairs.counts, starts, axis=2)
    # The count of the rows that have both of two columns: (classes, columns, columns).
    class_counts = np.add.reduceat(slot_counts, starts, axis=1)

    # One class at a time, since the counts can be large.
    pair_terms = sum(count_log_count(counts) for counts in pairs.counts)
    joint_terms = np.add.reduceat(np.add.reduceat(pair_terms, starts), starts, axis=1)
    marginal_terms = np.add.reduceat(count_log_count(slot_counts).sum(axis=0), starts)
    class_terms = count_log_count(class_counts).sum(axis=0)
    information = joint_terms - marginal_terms - marginal_terms.T + class_terms
    total_weight = slot_counts.sum(axis=(0, 1)).max() / len(starts)
    return np.round(information / max(total_weight, 1e-300), _INFORMATION_DECIMALS)


def _maximum_spanning_tree(weights: Array) -> list[tuple[int, int]]:
    """Return (parent, child) edges, grown from node 0 by Prim's method. Of equal edges, the lowest child's is taken."""
    node_count = len(weights)
    is_in_tree = np.zeros(node_count, bool)
    # For each node outside the tree: its heaviest edge to the tree, and the node at the other end.
    best_weights = np.full(node_count, -np.inf)
    best_parents = np.zeros(node_count, int)
    edges = []
    newest = 0
    for _ in range(node_count - 1):
        is_in_tree[newest] = True
        best_parents = np.where(weights[newest] > best_weights, newest, best_parents)
        best_weights = np.where(is_in_tree, -np.inf, np.maximum(best_weights, weights[newest]))
        newest = int(np.argmax(best_weights))
        edges.append((int(best_parents[newest]), newest))
    return edges
