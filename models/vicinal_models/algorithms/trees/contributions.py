"""Each split on a row's paths credits its column with the change in the answer (Saabas, 2014)."""

from functools import partial

import numpy as np

from vicinal_models.algorithms.trees.form import NO_RULE
from vicinal_models.algorithms.trees.layout import IS_SPLIT, Layout
from vicinal_models.algorithms.trees.walk import side_of
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.parallel import parallel_for


def along_paths(layout: Layout, values: Array, outputs: Array, cycle: int = 1) -> Array:
    """(rows, columns + 1), with the roots' answers last: summed over the trees, for each row's own output."""
    nodes, roots, rules, *answers, _ = layout
    sums = np.zeros((len(values), values.shape[1] + 1))
    work = partial(
        _add, values, outputs.astype(np.int64), nodes, nodes.view(np.float64), roots, rules, *answers, cycle, sums
    )
    parallel_for(work, len(values), 256)
    return sums


@kernel
def _add(
    values: Array,
    wanted: Array,
    nodes: Array,
    thresholds: Array,
    roots: Array,
    rules: Array,
    spans: Array,
    outputs: Array,
    amounts: Array,
    cycle: int,
    sums: Array,
    start: int,
    stop: int,
) -> None:
    for tree in range(len(roots)):
        for row in range(start, stop):
            node, column, before = roots[tree], values.shape[1], 0.0
            while len(spans) or tree % cycle == wanted[row]:
                answer = 0.0 if len(spans) else amounts[node]
                if len(spans):
                    for entry in range(spans[node, 0], spans[node, 1]):
                        answer += amounts[entry] * (outputs[entry] == wanted[row])
                sums[row, column] += answer - before
                link = nodes[node, 1]
                if not link & IS_SPLIT:
                    break
                column, before = link & 0xFFFF, answer
                side = side_of(values[row, column], nodes[node, 0], thresholds[node, 0], link, rules)
                if side == NO_RULE:
                    break
                node = (link >> 32) + side
