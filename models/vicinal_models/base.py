"""What an algorithm is. CONTRIBUTING.md has the recipe for adding one."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from vicinal_models.batches import Batch
from vicinal_models.failures import Failure, attempt
from vicinal_models.judging import Judge
from vicinal_models.kernels import Array
from vicinal_models.problems import InputError, Notice, quote, suggest
from vicinal_models.schema import Column, Estimate, Table, Target, Task
from vicinal_models.state import State

MAX_DETAIL_CELLS = 100_000

Explains = Literal["perturbation", "sum", "paths", "cases"]

_EXTRAS = {"deep": ("jax", "optax")}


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

    def with_scale_settled(self) -> Self:
        """For the algorithms that work on a `View`."""
        usual = "shared" if getattr(self, "image_shape", None) else "standard"
        return self.model_copy(update={"scale": usual}) if getattr(self, "scale", None) == "auto" else self


def shown(name: str, cells: int, make: Callable[[], Any]) -> dict[str, Any]:
    """One entry of a model's details, unless it is too large to travel with every listing."""
    return {name: make()} if cells <= MAX_DETAIL_CELLS else {"left_out": f"{name}, of over {MAX_DETAIL_CELLS:,} values"}


def curve(name: str, values: Sequence[float] | Array) -> dict[str, Any]:
    """A learning curve for a model's details, with at most 200 of its steps."""
    steps = np.unique(np.linspace(1, len(values), min(len(values), 200)).round().astype(int))
    return {"learning_curve": {"step": steps.tolist(), name: np.asarray(values)[steps - 1].tolist()}}


P = TypeVar("P", bound=Parameters)
T = TypeVar("T")


class Executor:
    """Runs a job's tasks: fits, folds and candidates. This one takes them in turn, as each uses all the cores."""

    # How many tasks it runs at once.
    slots = 1

    def map(self, work: Callable[[Any, "Context"], T], items: Sequence[Any], context: "Context") -> list[T]:
        """`work(item, its own context)` for each item. It may run on another machine, so it must be picklable."""
        results = []
        for index, item in enumerate(items):
            part = context.part(index / len(items), (index + 1) / len(items))
            results.append(work(item, part))
            part.report(1)
            context.notices += part.notices
        return results


@dataclass
class Context:
    """What a fit may ask of its job. `report(fraction)` raises if the job was cancelled."""

    seed: int = 0
    report: Callable[[float], None] = lambda fraction: None
    judge: Judge = field(default_factory=Judge)
    executor: Executor = field(default_factory=Executor)
    notices: list[Notice] = field(default_factory=list)

    def part(self, start: float, stop: float) -> "Context":
        """A context for the work between two fractions of this one, with its own notices."""
        return Context(
            self.seed, lambda fraction: self.report(start + fraction * (stop - start)), self.judge, self.executor
        )

    def map(self, work: Callable[[Any, "Context"], T], items: Sequence[Any]) -> list[T]:
        return self.executor.map(work, items, self)

    def counter(self, steps: int) -> Callable[[], None]:
        """A function to call after each of so many steps, from any thread."""
        done = itertools.count(1)
        return lambda: self.report(min(next(done) / steps, 1))

    def random(self, *stream: int) -> np.random.Generator:
        """Numbers that depend only on the seed and on `stream`."""
        return np.random.default_rng([self.seed, *stream])


class Fitted(NamedTuple):
    params: Parameters  # with every automatic choice settled
    state: State
    details: dict[str, Any]
    # Where a fit has a free held-out estimate: it gives the rows that have one, and their estimate.
    out_of_bag: Callable[[], tuple[Array, Estimate]] | None = None


class Algorithm(ABC, Generic[P]):
    """`fit` makes plain state, and the constructor makes a predictor from it.

    There is no other way to a predictor, so a model answers the same before and after it is stored.
    """

    name: ClassVar[str]
    tasks: ClassVar[tuple[Task, ...]]
    # "weights": `fit` heeds them. "update": it has `updated`. "sequences": it takes list columns.
    # `CaseBased` and `Generative` bring the others.
    capabilities: ClassVar[tuple[str, ...]] = ()
    # Otherwise it gives scores, which are calibrated for it.
    has_probabilities: ClassVar[bool] = True
    # How an answer is explained. "sum": its score is a sum with a term for each column. "paths": it has
    # `contributions`. "cases": its `grounds` are the whole story.
    explains: ClassVar[Explains] = "perturbation"
    Params: ClassVar[type[Parameters]]
    # The extra that its training needs, if any.
    extra: ClassVar[str | None] = None

    @classmethod
    def unavailable(cls) -> str | None:
        """Why it cannot be trained here."""
        if cls.extra is None or all(map(find_spec, _EXTRAS[cls.extra])):
            return None
        command = f'pip install ".[{cls.extra}]"'
        return f"{cls.name} needs the {cls.extra} extra on the server. In a clone of Vicinal, run: {command}"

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

    def updated(self, table: Table, target: Target, class_places: Array, context: Context) -> Fitted:
        """What it would be after these further rows. They may bring new categories, and new classes, among
        which the old ones have `class_places`.
        """
        raise NotImplementedError

    def contributions(self, values: Array, labels: Array | None) -> Array:
        """(rows, columns + 1), with a base last: the parts of each row's score, for its label if it has one."""
        raise NotImplementedError

    def grounds(
        self, values: Array, labels: Array | None, columns: Sequence[Column], target: Target
    ) -> list[dict[str, Any]] | None:
        """For each row, what its answer rests on, in the algorithm's own terms."""
        return None

    def interval(self, values: Array, level: float) -> tuple[Array, Array] | None:
        """Each row's lower and upper bound, if it has a predictive distribution of its own."""
        return None

    @classmethod
    def prepare(cls, params: P, columns: list[Column], task: Task) -> tuple[P, list[Column]]:
        """Before any fit: settle what depends only on the columns, and refuse what does not suit them."""
        return params, columns

    @classmethod
    def check_values(cls, params: P, table: Table) -> None:
        """Refuse values that do not suit the parameters. The rows are numbered as the caller's are."""
        return

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        """Details that are worth working out for the final fit only."""
        return {}

    @classmethod
    def try_candidates(
        cls, candidates: Sequence[P], table: Table, target: Target, held_out: Array, context: Context
    ) -> list[Estimate | Failure]:
        """Each candidate's answers for the held-out rows, or why it has none. There may be a quicker way."""

        def answer(params: P, own: Context) -> Estimate:
            predictor = cls.predictor(cls.fit(params, table, target, own), table, target)
            return predictor.predict(held_out, context.judge.needs_scores)

        answers = []
        for done, params in enumerate(candidates):
            own = context.part(done / len(candidates), (done + 1) / len(candidates))
            answers.append(attempt(partial(answer, params), own))
            own.report(1)
        return answers

    @classmethod
    def predictor(cls, fitted: Fitted, table: Table, target: Target) -> Self:
        """Straight from a fit on these rows, without storing it."""
        cases = Batch(table.values, target.values, np.arange(len(table.values)))
        return cls(fitted.params, table.columns, target.classes, fitted.state | {"cases": cases})  # type: ignore[arg-type]
