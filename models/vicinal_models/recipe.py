"""What a caller asks of a training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vicinal_formats.format import NO_OPTIONS, ReadOptions
from vicinal_models.auto import Auto
from vicinal_models.catalogue import find_algorithm
from vicinal_models.decision import NO_POLICY, Policy
from vicinal_models.problems import InputError, listing, quote
from vicinal_models.schema import UNSUPERVISED, Column, Task
from vicinal_models.selection import Search, expand
from vicinal_models.validation import Validation, check_validation
from vicinal_models.weighting import ClassWeights


@dataclass(frozen=True)
class Recipe:
    target: str | None
    algorithm: str = "knn"
    params: Mapping[str, Any] = field(default_factory=dict)
    task: Task | None = None
    features: Sequence[str] = ()
    select_features: bool = False
    column_types: Mapping[str, Column] = field(default_factory=dict)
    id_column: str | None = None
    keep: Sequence[str] = ()
    validation: Validation = "auto"
    policy: Policy = NO_POLICY
    # None: only where the algorithm has no probabilities of its own.
    calibrate: bool | None = None
    weight_column: str | None = None
    class_weights: ClassWeights = None
    group_column: str | None = None
    time_column: str | None = None
    reading: ReadOptions = NO_OPTIONS
    # Rows of the caller's file that are not in the table, by the reason.
    rows_skipped: Mapping[str, int] = field(default_factory=dict)

    def named_columns(self) -> list[tuple[str, str]]:
        """Each column that it names, and as what."""
        roles = {"the target": self.target, "`weights`": self.weight_column, "`id_column`": self.id_column}
        roles |= {"`group_column`": self.group_column, "`time_column`": self.time_column}
        lists = {"`keep`": self.keep, "`features`": self.features, "`column_types`": self.column_types}
        named = [(name, role) for role, name in roles.items() if name is not None]
        return named + [(name, role) for role, names in lists.items() for name in names]

    def check(self) -> Search:
        """Refuse what is wrong whatever the table holds."""
        algorithm = find_algorithm(self.algorithm)
        if reason := algorithm.unavailable():
            raise InputError(reason)
        search = Search(algorithm, expand(algorithm.Params, self.params), self.select_features)
        check_validation(self.validation)
        if self.task is not None and self.task not in algorithm.tasks:
            raise InputError(f"{self.algorithm} cannot do {quote(self.task)}, only {listing(algorithm.tasks)}.")
        if self.target is None:
            if (self.task or algorithm.tasks[-1]) not in UNSUPERVISED:
                raise InputError("Name the column to predict as `target`.")
            if search.has_choices or self.validation not in ("auto", None) or self.calibrate:
                raise InputError("With no target there is nothing to validate, to calibrate, or to choose by.")
        elif algorithm.tasks == ("clustering",):
            raise InputError(f"{self.algorithm} takes no target. Leave that column out with `features`.")
        elif self.task == "lookup":
            raise InputError("A lookup takes no target. To store the column with each row, name it in `keep`.")
        elif self.target in (
            *self.features,
            self.id_column,
            self.weight_column,
            self.group_column,
            self.time_column,
            *self.keep,
        ):
            raise InputError(f"{quote(self.target)} is the target, so it can be nothing else.", self.target)
        elif self.target in self.column_types and not self._declares_classes(algorithm.tasks):
            raise InputError(f"{quote(self.target)} is the target: set `task` instead of its type.", self.target)
        if self.group_column is not None and self.time_column is not None:
            raise InputError("Validation can respect `group_column` or `time_column`, but not both.")
        if algorithm is Auto and (search.has_choices or isinstance(self.validation, int)):
            raise InputError(
                "auto takes one `budget_seconds`, selects no features, and holds out one part of the rows: "
                "as `validation`, give a fraction or none."
            )
        if self.keep and "neighbors" not in algorithm.capabilities:
            raise InputError(f"{self.algorithm} stores no rows, so it cannot `keep` columns.")
        if (self.weight_column is not None or self.class_weights) and "weights" not in algorithm.capabilities:
            raise InputError(
                f"{self.algorithm} cannot use weights. For another class mix, set `priors`; "
                "for errors that differ in price, `costs`."
            )
        if self.calibrate is False and not algorithm.has_probabilities and self.policy.in_force() != NO_POLICY:
            raise InputError(f"`priors`, `costs` and `reject_cost` need {self.algorithm} to be calibrated.")
        for column in self.column_types.values():
            if len(set(column.categories)) < len(column.categories):
                raise InputError(f"The order of column {quote(column.name)} repeats a value.", column.name)
        return search

    def _declares_classes(self, tasks: Sequence[Task]) -> bool:
        """A target that is declared categorical has its texts as classes, just as they are written."""
        may_classify = self.task in (None, "classification") and "classification" in tasks
        return may_classify and self.column_types[self.target or ""].kind == "categorical"
