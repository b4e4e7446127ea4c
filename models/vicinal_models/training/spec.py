"""The training spec: everything that a caller asks of a training, but for the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vicinal_formats.format import NO_OPTIONS, ReadOptions
from vicinal_models.core.errors import InputError, quote, quote_all
from vicinal_models.core.schema import Column
from vicinal_models.core.task import TaskName, is_supervised
from vicinal_models.data.weights import ClassWeights
from vicinal_models.evaluation.decision import NO_POLICY, DecisionPolicy
from vicinal_models.evaluation.splitters import Validation, check_validation
from vicinal_models.training.offered import make_strategy
from vicinal_models.training.strategy import Offer, SearchStrategy


@dataclass(frozen=True)
class TrainingSpec:
    """A training's settings. The SDK's `start_training` documents each of them."""

    target: str | None
    algorithm: str = "knn"
    params: Mapping[str, Any] = field(default_factory=dict)
    task: TaskName | None = None
    features: Sequence[str] = ()
    select_features: bool = False
    column_types: Mapping[str, Column] = field(default_factory=dict)
    id_column: str | None = None
    keep: Sequence[str] = ()
    validation: Validation = "auto"
    policy: DecisionPolicy = NO_POLICY
    # None calibrates only an algorithm that has no probabilities of its own.
    calibrate: bool | None = None
    weight_column: str | None = None
    class_weights: ClassWeights = None
    group_column: str | None = None
    time_column: str | None = None
    reading: ReadOptions = NO_OPTIONS
    # How many rows of the caller's file are not in the table, by the reason.
    rows_skipped: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_weighted(self) -> bool:
        return self.weight_column is not None or self.class_weights is not None

    def named_columns(self) -> list[tuple[str, str]]:
        """Return each column that the spec names, with the words for its role."""
        single = {
            "the target": self.target,
            "`weights`": self.weight_column,
            "`id_column`": self.id_column,
            "`group_column`": self.group_column,
            "`time_column`": self.time_column,
        }
        several = {"`keep`": self.keep, "`features`": self.features, "`column_types`": self.column_types}
        named = [(name, role) for role, name in single.items() if name is not None]
        return named + [(name, role) for role, names in several.items() for name in names]

    def check(self) -> SearchStrategy:
        """Refuse what is wrong whatever the table holds, and return the search strategy that the spec asks for."""
        strategy = make_strategy(self.algorithm, self.params, self.select_features)
        offer = strategy.offer
        check_validation(self.validation)
        if self.task is not None and self.task not in offer.tasks:
            raise InputError(f"{self.algorithm} cannot do {quote(self.task)}, only {quote_all(offer.tasks)}.")
        if self.target is None:
            self._check_without_target(strategy)
        else:
            self._check_target(self.target, offer)
        if self.group_column is not None and self.time_column is not None:
            raise InputError("Validation can respect `group_column` or `time_column`, but not both.")
        strategy.check(self.validation)
        self._check_capabilities(offer)
        for column in self.column_types.values():
            if len(set(column.categories)) < len(column.categories):
                raise InputError(f"The order of column {quote(column.name)} repeats a value.", column.name)
        return strategy

    def _check_without_target(self, strategy: SearchStrategy) -> None:
        # An algorithm lists its unsupervised task last.
        if is_supervised(self.task or strategy.offer.tasks[-1]):
            raise InputError("Name the column to predict as `target`.")
        if strategy.has_choices or self.validation not in ("auto", None) or self.calibrate:
            raise InputError("With no target there is nothing to validate, to calibrate, or to choose by.")

    def _check_target(self, target: str, offer: Offer) -> None:
        if not any(is_supervised(task) for task in offer.tasks):
            raise InputError(f"{self.algorithm} takes no target. Leave that column out with `features`.")
        if self.task == "lookup":
            raise InputError("A lookup takes no target. To store the column with each row, name it in `keep`.")
        single_roles = (self.id_column, self.weight_column, self.group_column, self.time_column)
        if target in (*self.features, *single_roles, *self.keep):
            raise InputError(f"{quote(target)} is the target, so it can be nothing else.", target)
        if target in self.column_types:
            # A target may be declared categorical: its texts are then classes, just as they are written.
            may_classify = self.task in (None, "classification") and "classification" in offer.tasks
            if not may_classify or self.column_types[target].kind != "categorical":
                raise InputError(f"{quote(target)} is the target: set `task` instead of its type.", target)

    def _check_capabilities(self, offer: Offer) -> None:
        if self.keep and "neighbors" not in offer.capabilities:
            raise InputError(f"{self.algorithm} stores no rows, so it cannot `keep` columns.")
        if (self.weight_column is not None or self.class_weights) and "weights" not in offer.capabilities:
            raise InputError(
                f"{self.algorithm} cannot use weights. For another class mix, set `priors`; "
                "for errors that differ in price, `costs`."
            )
        if self.calibrate is False and not offer.has_probabilities and self.policy.in_force() != NO_POLICY:
            raise InputError(f"`priors`, `costs` and `reject_cost` need {self.algorithm} to be calibrated.")
