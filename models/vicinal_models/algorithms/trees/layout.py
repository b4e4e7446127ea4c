"""Stored trees, laid out for walking. Every node has an answer: a split's is that of all the leaves under it.

A node is two words: a test, and a link. The test is its threshold's bits; or, for a categorical column, where its
rules start in `rules` and, in the low half, how many words they take. For up to MOST_FEW categories those words have
two bits for where each goes, and the last two never have a rule. For more, they are the stored `categories`.
Children lie side by side.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form import LEAF, Trees, is_categorical
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.core.schema import Column

# A link has the column in its low 16 bits, then these, and the left child from bit 32.
IS_SPLIT, FEW_CATEGORIES, MANY_CATEGORIES = 1 << 16, 1 << 17, 1 << 18
# Where a missing value goes; and a bit for each child that is a split.
MISSING_SHIFT, CHILDREN_SHIFT = 20, 22
MOST_FEW = 255

_MOST_SHARES = 2**29
_NO_RULES = int(np.uint64(0xAAAAAAAAAAAAAAAA).astype(np.int64))


class Layout(NamedTuple):
    nodes: Array  # (nodes, 2)
    roots: Array
    rules: Array
    # A node's answer adds `amounts[i]` to output `outputs[i]`, for i in `range(*spans[node])`. If `spans` is
    # empty, it adds just `amounts[node]`, to its tree's output.
    spans: Array
    outputs: Array
    amounts: Array
    preorder: Array  # each stored node's place here


def lay_out(trees: Trees, columns: Sequence[Column], classes: int) -> tuple[Layout, Array]:
    """Also gives each node's weight. Of two classes, only the second's share is kept."""
    counts = np.where(is_categorical(columns), [len(column.categories) for column in columns], -1)
    bits = trees.thresholds.view(np.int64)
    nodes, roots, rules, places = _link(
        trees.columns, trees.flags, trees.thresholds, bits, trees.categories, counts, trees.tree_count
    )
    weights, values = trees.weights.astype(np.float64), trees.values
    if classes > 2:
        totals, *answers = _shares(nodes, places, trees.sizes, trees.labels, weights, classes)
    else:
        if classes:
            firsts = np.cumsum(trees.sizes, dtype=np.int64) - trees.sizes
            weights, seconds = np.add.reduceat(weights, firsts), np.add.reduceat(weights * trees.labels, firsts)
            values = seconds / weights
        totals, amounts = _means(nodes, places, weights, values)
        answers = [np.empty((0, 2), np.int64), np.empty(0, np.uint16), amounts]
    return Layout._make([nodes, roots, rules, *answers, places]), totals


@kernel
def _link(
    columns: Array, flags: Array, thresholds: Array, bits: Array, categories: Array, counts: Array, trees: int
) -> tuple[Array, Array, Array, Array]:
    size, split = 1, 0
    for column in columns[columns != LEAF]:
        count = counts[column]
        size, split = (
            size + (0 if count < 0 else count // 32 + 1 if count <= MOST_FEW else int(thresholds[split])),
            split + 1,
        )
    rules, used = np.full(size, _NO_RULES), 1
    nodes, roots = np.empty((len(columns), 2), np.int64), np.empty(trees, np.int64)
    places, waiting = np.empty(len(columns), np.int32), np.empty(len(flags) + 1, np.int32)
    free = depth = tree = split = entry = 0
    for stored in range(len(columns)):
        if not depth:
            roots[tree] = waiting[0] = free
            free, depth, tree = free + 1, 1, tree + 1
        depth -= 1
        node, column = np.int64(waiting[depth]), np.int64(columns[stored])
        places[stored] = node
        if column == LEAF:
            nodes[node, 0], nodes[node, 1] = 0, 0
            continue
        test, link = bits[split], column | IS_SPLIT | (flags[split] & 3) << MISSING_SHIFT | free << 32
        if counts[column] >= 0:
            own, is_few = categories[entry : entry + int(thresholds[split])], counts[column] <= MOST_FEW
            words = counts[column] // 32 + 1 if is_few else len(own)
            for at in range(len(own)):
                if not is_few:
                    rules[used + at] = own[at]
                elif own[at] >> 1 < counts[column]:
                    word, shift = used + (own[at] >> 6), own[at] & 62
                    rules[word] = rules[word] & ~(np.int64(3) << shift) | np.int64(own[at] & 1) << shift
            test, link = used << 32 | words, link | (FEW_CATEGORIES if is_few else MANY_CATEGORIES)
            used, entry = used + words, entry + len(own)
        nodes[node, 0], nodes[node, 1], waiting[depth], waiting[depth + 1] = test, link, free + 1, free
        free, depth, split = free + 2, depth + 2, split + 1
    for parent in range(len(nodes)):
        if nodes[parent, 1] & IS_SPLIT:
            for side in range(2):
                nodes[parent, 1] |= (nodes[(nodes[parent, 1] >> 32) + side, 1] >> 16 & 1) << CHILDREN_SHIFT + side
    return nodes, roots, rules, places


@kernel
def _means(nodes: Array, places: Array, weights: Array, values: Array) -> tuple[Array, Array]:
    totals, means, leaf = np.empty(len(nodes)), np.empty(len(nodes)), len(weights)
    for node in places[::-1]:
        if nodes[node, 1] & IS_SPLIT:
            left = nodes[node, 1] >> 32
            totals[node] = totals[left] + totals[left + 1]
            means[node] = means[left] + (means[left + 1] - means[left]) * (totals[left + 1] / totals[node])
        else:
            leaf -= 1
            totals[node], means[node] = weights[leaf], values[leaf]
    return totals, means


@kernel
def _shares(
    nodes: Array, places: Array, sizes: Array, labels: Array, weights: Array, classes: int
) -> tuple[Array, Array, Array, Array]:
    """The leaves' entries come first, and together, since most rows end at one."""
    totals, spans, used = np.zeros(len(nodes)), np.empty((len(nodes), 2), np.int64), len(labels)
    outputs, amounts = np.empty(2 * used, np.uint16), np.empty(2 * used)
    where, leaf, stop = np.full(classes, -1), len(sizes), used
    for node in places[::-1]:
        if not nodes[node, 1] & IS_SPLIT:
            leaf -= 1
            start = stop - sizes[leaf]
            for entry in range(start, stop):
                totals[node] += weights[entry]
            for entry in range(start, stop):
                outputs[entry], amounts[entry] = labels[entry], weights[entry] / totals[node]
            spans[node, 0], spans[node, 1], stop = start, stop, start
            continue
        if used + classes > len(outputs):
            if used > _MOST_SHARES:
                raise MemoryError
            outputs = np.concatenate((outputs, np.empty(used // 2 + classes, np.uint16)))
            amounts = np.concatenate((amounts, np.empty(used // 2 + classes)))
        left, first = nodes[node, 1] >> 32, used
        totals[node] = totals[left] + totals[left + 1]
        for child in (left, left + 1):
            for entry in range(spans[child, 0], spans[child, 1]):
                label = outputs[entry]
                if where[label] < first:
                    where[label], outputs[used], amounts[used] = used, label, 0
                    used += 1
                amounts[where[label]] += amounts[entry] * (totals[child] / totals[node])
        spans[node, 0], spans[node, 1] = first, used
    return totals, spans, outputs[:used].copy(), amounts[:used].copy()
