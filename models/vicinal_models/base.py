"""What an algorithm is. CONTRIBUTING.md has the recipe for adding one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from vicinal_models.batches import Batch
from vicinal_models.kernels import Array
from vicinal_models.problems import InputError, Notice, TooFewRows, quote, suggest
from vicinal_models.schema import Column, Table, Target, Task
from vicinal_models.state import State


class Parameters(BaseModel):
    """An algorithm's parameters. Their types, defaults and descriptions also make its documentation."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        for name, value in given.items():
            if name not in cls.model_fields:
                raise InputError(f"There is no parameter {quote(name)}. {suggest(name, cls.model_fields)}")
            if isinstance(value, bool) and not isinstance(cls.model_fields[name].default, bool):
                raise InputError(f"Parameter {quote(name)} cannot be {value}: it is not a switch.")
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            rules = [each["msg"].removeprefix("Input should ") for each in error.errors() if each["loc"][0] == name]
            raise InputError(
                f"Parameter {quote(name)} cannot be {quote(given[name])}: it should {', or '.join(rules)}."
            ) from None


P = TypeVar("P", bound=Parameters)


@dataclass
class Context:
    """What a fit may ask of its job. `report(fraction)` raises if the job was cancelled."""

    seed: int = 0
    report: Callable[[float], None] = lambda fraction: None
    notices: list[Notice] = field(default_factory=list)

    def part(self, start: float, stop: float) -> "Context":
        """A context for the work between two fractions of this one, with its own notices."""
        return Context(self.seed, lambda fraction: self.report(start + fraction * (stop - start)))


class Fitted(NamedTuple):
    params: Parameters  # with every automatic choice settled
    state: State
    details: dict[str, Any]


class Estimate(NamedTuple):
    values: Array  # as in `Target`
    probabilities: Array | None = None


class Algorithm(ABC, Generic[P]):
    """`fit` makes plain state, and the constructor makes a predictor from it.

    There is no other way to a predictor, so a model answers the same before and after it is stored.
    """

    name: ClassVar[str]
    tasks: ClassVar[tuple[Task, ...]]
    # "neighbors" and "update" are for subclasses of `CaseBased`.
    capabilities: ClassVar[tuple[str, ...]] = ()
    Params: ClassVar[type[Parameters]]

    @classmethod
    @abstractmethod
    def fit(cls, params: P, table: Table, target: Target, context: Context) -> Fitted:
        """Learn from the rows, without changing them."""

    @abstractmethod
    def __init__(self, params: P, columns: Sequence[Column], classes: int, state: State) -> None:
        """Check `state`, which may have come from anywhere, and get ready to answer."""

    @abstractmethod
    def predict(self, values: Array, probabilities: bool) -> Estimate:
        """Answer for rows encoded as in `Table`. Several threads may call at once."""

    @classmethod
    def prepare(cls, params: P, columns: list[Column], task: Task) -> tuple[P, list[Column]]:
        """Before any fit: settle what depends only on the columns, and refuse what does not suit them."""
        return params, columns

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        """Details that are worth working out for the final fit only."""
        return {}

    @classmethod
    def try_candidates(
        cls, candidates: Sequence[P], table: Table, target: Target, held_out: Array, context: Context
    ) -> list[Array | None]:
        """Each candidate's answers for the held-out rows, or None if it needs more rows. There may be a quicker way."""
        answers: list[Array | None] = []
        for done, params in enumerate(candidates):
            try:
                fitted = cls.fit(
                    params, table, target, context.part(done / len(candidates), (done + 1) / len(candidates))
                )
                answers.append(cls.predictor(fitted, table, target).predict(held_out, False).values)
            except TooFewRows:
                answers.append(None)
            context.report((done + 1) / len(candidates))
        return answers

    @classmethod
    def predictor(cls, fitted: Fitted, table: Table, target: Target) -> Self:
        """Straight from a fit on these rows, without storing it."""
        cases = Batch(table.values, target.values, np.arange(len(table.values)))
        return cls(fitted.params, table.columns, target.classes, fitted.state | {"cases": cases})  # type: ignore[arg-type]
