"""What each node predicts. A split has a value too: the weighted mean of its leaves' values.

A row that meets a split with no rule for it gets that value, and contributions are differences between such values.
"""

from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import Trees
from vicinal_models.algorithms.trees.prediction.nodes import IS_SPLIT, LINK, LinkedNodes, left_child
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel

# The two columns of `NodeValues.spans`.
START = 0
STOP = 1

SEVERAL_CLASSES = -1

_MAX_ENTRIES = 2**29


class NodeValues(NamedTuple):
    """The nodes' values, in one of two forms.

    For more than two classes, each node has a sparse distribution: class `labels[i]` has the probability `values[i]`,
    for i in `range(*spans[node])`. Otherwise a node has the one number `values[node]`, and the other arrays are
    unused. Of two classes, that number is the second's probability.
    """

    is_distribution: bool
    values: Array
    spans: Array
    labels: Array
    # For each node, its only class or SEVERAL_CLASSES. Most leaves are pure, so this spares a look into three arrays.
    pure_labels: Array


def compute_node_values(trees: Trees, linked: LinkedNodes, class_count: int) -> tuple[NodeValues, Array]:
    """Return every node's value, and the weight of its training rows. `class_count` is 0 if leaves have values."""
    words = linked.words
    weights = trees.weights.astype(np.float64)
    node_weights = np.zeros(len(words))
    if class_count > 2:
        spans = np.empty((len(words), 2), np.int64)
        labels, probabilities = _distributions(
            words, linked.preorder, trees.sizes, trees.labels, weights, class_count, node_weights, spans
        )
        is_pure = spans[:, STOP] - spans[:, START] == 1
        pure_labels = np.where(is_pure, labels[spans[:, START]].astype(np.int16), np.int16(SEVERAL_CLASSES))
        return NodeValues(True, probabilities, spans, labels, pure_labels), node_weights

    if class_count > 0:
        first_entries = np.cumsum(trees.sizes, dtype=np.int64) - trees.sizes
        leaf_weights = np.add.reduceat(weights, first_entries)
        # The labels are 0 and 1, so their weighted mean is the second class's probability.
        leaf_values = np.add.reduceat(weights * trees.labels, first_entries) / leaf_weights
    else:
        leaf_weights = weights
        leaf_values = trees.values
    means = _means(words, linked.preorder, leaf_weights, leaf_values, node_weights)
    node_values = NodeValues(
        is_distribution=False,
        values=means,
        spans=np.empty((0, 2), np.int64),
        labels=np.empty(0, np.uint16),
        pure_labels=np.empty(0, np.int16),
    )
    return node_values, node_weights


@inline
def value_of(node_values: NodeValues, node: int, label: int) -> float:
    """Return a node's number or, if it has a distribution, its probability for one class."""
    if not node_values.is_distribution:
        return node_values.values[node]
    probability = 0.0
    for entry in range(node_values.spans[node, START], node_values.spans[node, STOP]):
        if node_values.labels[entry] == label:
            probability += node_values.values[entry]
    return probability


@kernel
def _means(words: Array, preorder: Array, leaf_weights: Array, leaf_values: Array, node_weights: Array) -> Array:
    """Return each node's mean and fill `node_weights`, both (nodes,). The leaves' arrays are in the stored order.

    Reversed preorder reaches a node after its children.
    """
    means = np.empty(len(words))
    leaf = len(leaf_weights)
    for node in preorder[::-1]:
        link = words[node, LINK]
        if link & IS_SPLIT:
            left = left_child(link)
            right = left + 1
            node_weights[node] = node_weights[left] + node_weights[right]
            means[node] = means[left] + (means[right] - means[left]) * (node_weights[right] / node_weights[node])
        else:
            leaf -= 1
            node_weights[node] = leaf_weights[leaf]
            means[node] = leaf_values[leaf]
    return means


@kernel
def _distributions(
    words: Array,
    preorder: Array,
    leaf_sizes: Array,
    leaf_labels: Array,
    leaf_weights: Array,
    class_count: int,
    node_weights: Array,
    spans: Array,
) -> tuple[Array, Array]:
    """Return all the nodes' labels and probabilities. Fill `spans` (nodes, 2), and `node_weights`, which starts as 0.

    The leaves' entries keep their stored indices, since most rows end at a leaf and should find them close together.
    The splits' entries are appended after them, children first.
    """
    entry_count = len(leaf_labels)
    labels = np.empty(2 * entry_count, np.uint16)
    probabilities = np.empty(2 * entry_count)
    # Each class's latest entry. One that is before the current split's start belongs to an earlier split.
    latest_entries = np.full(class_count, -1)
    leaf = len(leaf_sizes)
    leaf_stop = entry_count
    for node in preorder[::-1]:
        link = words[node, LINK]
        if not link & IS_SPLIT:
            leaf -= 1
            leaf_start = leaf_stop - leaf_sizes[leaf]
            for entry in range(leaf_start, leaf_stop):
                node_weights[node] += leaf_weights[entry]
            for entry in range(leaf_start, leaf_stop):
                labels[entry] = leaf_labels[entry]
                probabilities[entry] = leaf_weights[entry] / node_weights[node]
            spans[node, START] = leaf_start
            spans[node, STOP] = leaf_stop
            leaf_stop = leaf_start
            continue

        if entry_count + class_count > len(labels):
            if entry_count > _MAX_ENTRIES:
                raise MemoryError
            extra = entry_count // 2 + class_count
            labels = np.concatenate((labels, np.empty(extra, np.uint16)))
            probabilities = np.concatenate((probabilities, np.empty(extra)))
        left = left_child(link)
        start = entry_count
        node_weights[node] = node_weights[left] + node_weights[left + 1]
        for child in (left, left + 1):
            fraction = node_weights[child] / node_weights[node]
            for entry in range(spans[child, START], spans[child, STOP]):
                label = labels[entry]
                if latest_entries[label] < start:
                    latest_entries[label] = entry_count
                    labels[entry_count] = label
                    probabilities[entry_count] = 0
                    entry_count += 1
                probabilities[latest_entries[label]] += probabilities[entry] * fraction
        spans[node, START] = start
        spans[node, STOP] = entry_count
    return labels[:entry_count].copy(), probabilities[:entry_count].copy()
