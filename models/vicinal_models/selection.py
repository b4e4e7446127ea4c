"""Choosing among candidate parameters, and among columns, by cross-validation: the same for every algorithm."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.base import Algorithm, Context, Fitted, Parameters
from vicinal_models.kernels import Array
from vicinal_models.problems import InputError, TooFewRows, quote
from vicinal_models.quality.review import MOST_CLASSES_WITH_PROBABILITIES
from vicinal_models.sampling import evenly, shuffled
from vicinal_models.schema import Estimate, Table, Target
from vicinal_models.validation import parts_for_choosing, rest_of

MAX_CANDIDATES = 1000
MAX_COLUMNS_TO_SELECT_FROM = 500

_ROWS_FOR_COLUMNS = 3000


def expand(kind: type[Parameters], given: Mapping[str, Any]) -> list[Parameters]:
    """Every combination of the parameters that were given a list, unless the list is itself a valid value."""

    def options(name: str) -> list[Any]:
        value = given[name]
        if not isinstance(value, list):
            return [value]
        if not value:
            raise InputError(f"Parameter {quote(name)} has an empty list of candidates.")
        try:
            kind.parse({name: value})
        except InputError:
            return value
        return [value]

    each = [options(name) for name in given]
    if (count := math.prod(map(len, each))) > MAX_CANDIDATES:
        raise InputError(f"The parameters have {count:,} combinations; the limit is {MAX_CANDIDATES:,}.")
    return [kind.parse(dict(zip(given, values, strict=True))) for values in itertools.product(*each)]


class Choice(NamedTuple):
    fitted: Fitted
    places: list[int]  # of the columns that it uses
    candidate: Parameters


class Search(NamedTuple):
    algorithm: type[Algorithm[Any]]
    candidates: Sequence[Parameters]
    select_features: bool

    @property
    def has_choices(self) -> bool:
        return self.select_features or len(self.candidates) > 1

    def fit(self, table: Table, target: Target, context: Context) -> Choice:
        """Choose the columns, by the first candidate; then the candidate; then fit it on all the rows."""
        places, params = list(range(len(table.columns))), self.candidates[0]
        details: dict[str, Any] = {}
        done = 0.0
        if self.select_features:
            done = 0.6
            places, details["selected_features"] = self._forward(table, target, context.part(0, done))
            table = table.select(places)
        if len(self.candidates) > 1:
            losses = self.losses(self.candidates, table, target, context.part(done, 0.9))
            params, done = self.candidates[int(np.argmin(losses))], 0.9
            tried = [each.model_dump(mode="json") for each in self.candidates]
            varied = [name for name in tried[0] if any(each[name] != tried[0][name] for each in tried)]
            details["candidates"] = [
                {"params": {name: each[name] for name in varied}, "error": found if found < math.inf else None}
                for each, found in zip(tried, losses, strict=True)
            ]
        last = context.part(done, 1)
        (fitted,) = last.map(partial(self._fit, table, target), [params])
        context.notices += last.notices
        return Choice(fitted._replace(details=fitted.details | details), places, params)

    def learn(self, table: Table, target: Target, context: Context) -> Callable[[Array], Estimate]:
        fitted, places, _ = self.fit(table, target, context)
        predictor = self.algorithm.predictor(fitted, table.select(places), target)
        scores = context.judge.needs_scores or context.judge.calibrates
        scores |= 0 < target.classes <= MOST_CLASSES_WITH_PROBABILITIES
        return lambda values: predictor.predict(Table(table.columns, values).select(places).values, scores)

    def losses(
        self,
        candidates: Sequence[Parameters],
        table: Table,
        target: Target,
        context: Context,
        parts: list[Array] | None = None,
    ) -> list[float]:
        """Infinite for a candidate that needs more rows than a fold has."""
        parts = parts or parts_for_choosing(table, target, context.seed)
        # Candidates stay together as far as the executor's slots allow, since some share their work:
        # one slot takes each fold whole, and more get about four tasks each.
        size = math.ceil(len(candidates) / math.ceil((4 * context.executor.slots - 3) / len(parts)))
        groups = [candidates[start : start + size] for start in range(0, len(candidates), size)]
        tried = context.part(0, 1).map(partial(self._try, table, target), list(itertools.product(parts, groups)))
        by_fold = [list(itertools.chain(*tried[at : at + len(groups)])) for at in range(0, len(tried), len(groups))]
        truth = target.take(np.concatenate(parts))
        losses = [
            context.judge.loss(truth, Estimate.joined(answers)) if all(answers) else math.inf
            for answers in zip(*by_fold, strict=True)
        ]
        if min(losses) == math.inf:
            raise TooFewRows(f"No candidate can be cross-validated on {len(target.values)} rows.")
        return losses

    def _fit(self, table: Table, target: Target, params: Parameters, context: Context) -> Fitted:
        return self.algorithm.fit(params, table, target, context)

    def _try(
        self, table: Table, target: Target, task: tuple[Array, Sequence[Parameters]], context: Context
    ) -> list[Estimate | None]:
        (part, candidates), rest = task, rest_of(target, task[0])
        return self.algorithm.try_candidates(
            candidates, table.take(rest), target.take(rest), table.values[part], context
        )

    def _forward(self, table: Table, target: Target, context: Context) -> tuple[list[int], list[dict[str, Any]]]:
        """Add the column that helps most, until two additions in a row have not helped."""
        width = len(table.columns)
        if width > MAX_COLUMNS_TO_SELECT_FROM:
            raise InputError(f"Columns can be selected from at most {MAX_COLUMNS_TO_SELECT_FROM}, not {width}.")
        some = evenly(shuffled(table.values, target.values, context.seed), _ROWS_FOR_COLUMNS)
        table, target = table.take(some), target.take(some)
        parts = parts_for_choosing(table, target, context.seed)
        added: list[int] = []
        errors: list[float] = []
        while len(added) < width and len(errors) - 1 - int(np.argmin(errors or [0])) < 2:
            # The end is not known beforehand, so each round takes a fixed share of what is left.
            turn = context.part(1 - 0.8 ** len(added), 1 - 0.8 ** len(added))
            error, best = min(
                (
                    self.losses(self.candidates[:1], table.select(sorted([*added, place])), target, turn, parts)[0],
                    place,
                )
                for place in range(width)
                if place not in added
            )
            added.append(best)
            errors.append(error)
        chosen = added[: int(np.argmin(errors)) + 1]
        steps = [
            {"column": table.columns[place].name, "error": error} for place, error in zip(chosen, errors, strict=False)
        ]
        return sorted(chosen), steps
