"""The trees' nodes as the predictor reads them: two 64-bit words each, with a split's two children side by side.

The first word is the *test*. For a numeric split it is the bits of the threshold. For a categorical split it is a
*rule span*: where its rules start in `NodeTable.rules` (high half), and how many words they take (low half).

The second word is the *link*. It is 0 for a leaf. For a split, its bits are:

    0-15    the column
    16      IS_SPLIT
    17      HAS_RULE_BITMAP: the rules are two bits for each category, which hold its side
    18      HAS_RULE_LIST: the rules are the stored ones, one to a word, sorted by code
    20-21   the side for a missing value
    22, 23  whether the left child, and the right child, is a split
    24      always 0, which is what the side NO_RULE finds when it reads those two
    32-63   the left child
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import (
    LEAF,
    NO_RULE,
    RULE_CODE_SHIFT,
    RULE_SIDE_MASK,
    SIDE_MASK,
    Trees,
)
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.core.schema import Column
from vicinal_models.features.scaling import categorical_mask

# The two words of a node.
TEST = 0
LINK = 1

HALF_BITS = 32
LOW_HALF = (1 << HALF_BITS) - 1

COLUMN_MASK = 0xFFFF
_IS_SPLIT_SHIFT = 16
IS_SPLIT = 1 << _IS_SPLIT_SHIFT
HAS_RULE_BITMAP = 1 << 17
HAS_RULE_LIST = 1 << 18
MISSING_SIDE_SHIFT = 20
_CHILD_IS_SPLIT_SHIFT = 22
LEFT_CHILD_SHIFT = HALF_BITS

# A word of a bitmap holds 32 sides. A bitmap always has a spare side at its end, with no rule, for unseen categories.
BITMAP_WORD_SHIFT = 5
SIDES_PER_WORD = 1 << BITMAP_WORD_SHIFT
_MAX_BITMAP_CATEGORIES = 255
_WORD_OF_NO_RULES = int(np.uint64(0xAAAAAAAAAAAAAAAA).astype(np.int64))

# The first word of `rules` belongs to no split. This is its rule span.
_SPARE_WORD_SPAN = 1
_NOT_CATEGORICAL = -1
_UNSEEN_CODE = -1


class NodeTable(NamedTuple):
    """What a walk reads. The arrays are flat, which saves its inner loop a multiplication and a register for each."""

    # int64 of (2 * nodes,).
    flat_words: Array
    # The same memory as float64, in which a numeric split's test is its threshold.
    flat_thresholds: Array
    # int64: the bitmaps and lists of all the categorical splits.
    rules: Array
    has_categorical_splits: bool


class LinkedNodes(NamedTuple):
    # int64 of (nodes, 2). Each tree's nodes lie together, with its root first.
    words: Array
    # A view of the same words, with the category rules.
    nodes: NodeTable
    # For each tree, its root.
    roots: Array
    # For each node in the stored order, its index in `words`.
    preorder: Array


def link_nodes(trees: Trees, columns: Sequence[Column]) -> LinkedNodes:
    """Lay out validated trees' nodes."""
    category_counts = [len(column.categories) for column in columns]
    counts_by_column = np.where(categorical_mask(columns), category_counts, _NOT_CATEGORICAL)
    words = np.zeros((len(trees.columns), 2), np.int64)
    roots = np.empty(trees.tree_count, np.int64)
    preorder = np.empty(len(trees.columns), np.int32)
    rules = _link(
        trees.columns, trees.flags, trees.thresholds, trees.categories, counts_by_column, words, roots, preorder
    )
    flat_words = words.reshape(-1)
    nodes = NodeTable(flat_words, flat_words.view(np.float64), rules, has_categorical_splits=len(rules) > 1)
    return LinkedNodes(words, nodes, roots, preorder)


# Reading a node.


@inline
def _flat_index(node: Any, word: int) -> Any:
    """Return where one of a node's words is. The index is unsigned, so Numba does not check it for being negative."""
    return np.uint64(2 * node + word)


@inline
def link_of(nodes: NodeTable, node: Any) -> int:
    return int(nodes.flat_words[_flat_index(node, LINK)])


@inline
def threshold_of(nodes: NodeTable, node: Any) -> float:
    return float(nodes.flat_thresholds[_flat_index(node, TEST)])


@inline
def column_of(link: int) -> int:
    return link & COLUMN_MASK


@inline
def left_child(link: int) -> int:
    """Return the left child. Adding a side, LEFT or RIGHT, gives that side's child."""
    return link >> LEFT_CHILD_SHIFT


@inline
def split_bit(link: int) -> int:
    """Return 1 for a split, and 0 for a leaf."""
    return link >> _IS_SPLIT_SHIFT & 1


@inline
def child_split_bit(link: int, side: int) -> int:
    """Return 1 if the child on this side is a split, without reading the child. The side NO_RULE gives 0."""
    return link >> _CHILD_IS_SPLIT_SHIFT >> side & 1


@inline
def side_of(value: float, nodes: NodeTable, node: Any) -> Any:
    """Return the side to which any kind of split sends a value: LEFT, RIGHT or NO_RULE."""
    test = nodes.flat_words[_flat_index(node, TEST)]
    link = link_of(nodes, node)
    code = _category_code(value)
    # A numeric split looks in the spare word and ignores what it finds, which is cheaper than a branch.
    bitmap_span = test if link & HAS_RULE_BITMAP else _SPARE_WORD_SPAN
    bitmap_side = _side_in_bitmap(code, nodes.rules, bitmap_span)
    threshold = threshold_of(nodes, node)
    side = bitmap_side if link & HAS_RULE_BITMAP else np.int64(value > threshold)
    if link & HAS_RULE_LIST:
        side = _side_in_list(code, nodes.rules, test)
    missing_side = link >> MISSING_SIDE_SHIFT & SIDE_MASK
    return missing_side if np.isnan(value) else side


@inline
def _category_code(value: float) -> Any:
    """Convert any float to an integer safely. What cannot be a code, such as NaN, counts as unseen."""
    bounded = value if value < 2**31 else float(_UNSEEN_CODE)
    return np.int64(bounded) if value > _UNSEEN_CODE else _UNSEEN_CODE


@inline
def _bit_of_side(code: int) -> int:
    """Return where a category's two bits start, within its word of a bitmap."""
    return 2 * (code & (SIDES_PER_WORD - 1))


@inline
def _side_in_bitmap(code: int, rules: Array, span: int) -> int:
    spare_code = SIDES_PER_WORD * (span & LOW_HALF) - 1
    safe_code = spare_code if code < 0 else min(code, spare_code)
    word = rules[np.uint64((span >> HALF_BITS) + (safe_code >> BITMAP_WORD_SHIFT))]
    return word >> _bit_of_side(safe_code) & SIDE_MASK


@inline
def _side_in_list(code: int, rules: Array, span: int) -> int:
    """Find a code by a branchless binary search: multiplying by the comparison leaves nothing to mispredict."""
    position = span >> HALF_BITS
    count = span & LOW_HALF
    while count > 1:
        half = count >> 1
        is_in_upper_half = rules[np.uint64(position + half)] >> RULE_CODE_SHIFT <= code
        position += half * is_in_upper_half
        count -= half
    if count > 0 and rules[np.uint64(position)] >> RULE_CODE_SHIFT == code:
        return rules[np.uint64(position)] & RULE_SIDE_MASK
    return NO_RULE


# Writing the nodes.


@kernel
def _link(
    node_columns: Array,
    flags: Array,
    thresholds: Array,
    categories: Array,
    category_counts: Array,
    words: Array,
    roots: Array,
    preorder: Array,
) -> Array:
    """Fill `words` (nodes, 2), which starts as zeros, `roots` (trees,) and `preorder` (nodes,). Return the rules.

    The first four arguments are fields of `Trees`, and `category_counts` is (columns,). The stack holds the indices
    that parents have reserved for children yet to come, so it is empty exactly between two trees.
    """
    threshold_bits = thresholds.view(np.int64)
    rules = np.full(_total_rule_words(node_columns, thresholds, category_counts), _WORD_OF_NO_RULES)
    stack = np.empty(len(flags) + 1, np.int32)
    stack_size = 0
    next_node = 0
    next_rule_word = 1
    next_stored_rule = 0
    tree = 0
    split = 0
    for stored_node in range(len(node_columns)):
        if stack_size == 0:
            node = next_node
            next_node += 1
            roots[tree] = node
            tree += 1
        else:
            stack_size -= 1
            node = int(stack[stack_size])
        preorder[stored_node] = node
        column = np.int64(node_columns[stored_node])
        if column == LEAF:
            continue

        test = threshold_bits[split]
        missing_side = flags[split] & SIDE_MASK
        link = column | IS_SPLIT | missing_side << MISSING_SIDE_SHIFT | next_node << LEFT_CHILD_SHIFT
        category_count = category_counts[column]
        if category_count != _NOT_CATEGORICAL:
            rule_count = int(thresholds[split])
            stored_rules = categories[next_stored_rule : next_stored_rule + rule_count]
            word_count = _rule_words(category_count, rule_count)
            link |= _write_rules(stored_rules, category_count, rules[next_rule_word:])
            test = next_rule_word << HALF_BITS | word_count
            next_rule_word += word_count
            next_stored_rule += rule_count
        words[node, TEST] = test
        words[node, LINK] = link
        # The left child comes next in preorder, so it goes on top.
        stack[stack_size] = next_node + 1
        stack[stack_size + 1] = next_node
        stack_size += 2
        next_node += 2
        split += 1
    _mark_children_that_split(words)
    return rules


@inline
def _rule_words(category_count: int, rule_count: int) -> int:
    """Return how many words a categorical split's rules take."""
    if category_count <= _MAX_BITMAP_CATEGORIES:
        return category_count // SIDES_PER_WORD + 1
    return rule_count


@inline
def _total_rule_words(node_columns: Array, thresholds: Array, category_counts: Array) -> int:
    """Return the length of `rules`, with its spare word."""
    total = 1
    split = 0
    for column in node_columns:
        if column != LEAF:
            if category_counts[column] != _NOT_CATEGORICAL:
                total += _rule_words(category_counts[column], int(thresholds[split]))
            split += 1
    return total


@inline
def _write_rules(stored_rules: Array, category_count: int, words: Array) -> int:
    """Write one split's rules at the start of `words`, and return the link's flag for their form."""
    if category_count > _MAX_BITMAP_CATEGORIES:
        for index in range(len(stored_rules)):
            words[index] = stored_rules[index]
        return HAS_RULE_LIST
    for rule in stored_rules:
        code = np.int64(rule >> RULE_CODE_SHIFT)
        # Loading bounds the codes only by the column with the most categories.
        if code < category_count:
            word = code >> BITMAP_WORD_SHIFT
            bit = _bit_of_side(code)
            other_sides = words[word] & ~(np.int64(SIDE_MASK) << bit)
            words[word] = other_sides | np.int64(rule & RULE_SIDE_MASK) << bit
    return HAS_RULE_BITMAP


@inline
def _mark_children_that_split(words: Array) -> None:
    for parent in range(len(words)):
        link = words[parent, LINK]
        if link & IS_SPLIT:
            for side in range(2):
                child_link = words[left_child(link) + side, LINK]
                words[parent, LINK] |= split_bit(child_link) << (_CHILD_IS_SPLIT_SHIFT + side)
