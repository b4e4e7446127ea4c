"""Decision paths: the conditions that a row meets on its way down a tree."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from vicinal_models.algorithms.trees.form.stored import Trees
from vicinal_models.algorithms.trees.text.readable_tree import ReadableTree, TreeBranch
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.core.schema import Column
from vicinal_models.core.task import Label


def decision_paths(
    stored: Trees, columns: Sequence[Column], labels: Sequence[Label], values: Array
) -> list[dict[str, Any]]:
    """Return each row's path, as the evidence of an explanation."""
    tree = ReadableTree(stored, columns, labels)

    @cache
    def branches_with_text(node: int) -> list[tuple[TreeBranch, str]]:
        return [(branch, branch.condition.text(tree.column(node))) for branch in tree.branches(node)]

    def follow(row: list[float]) -> list[str]:
        path = []
        node = 0
        while not tree.is_leaf(node):
            value = row[tree.column_index(node)]
            for branch, text in branches_with_text(node):
                if branch.condition.admits(value):
                    path.append(text)
                    node = branch.child
                    break
            else:
                path.append(f"no rule for this {tree.column(node).name}")
                break
        return path

    return [{"path": follow(row.tolist())} for row in with_checkpoints(values)]
