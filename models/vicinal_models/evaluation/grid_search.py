"""Choosing among candidate parameters, and among columns, by cross-validation: the same for every algorithm."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, TooFewRows, quote
from vicinal_models.core.failures import Failure, attempt
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.objective import Score, best_index
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.data.sampling import evenly_spaced, shuffled_order
from vicinal_models.evaluation.validation import MOST_CLASSES_WITH_PROBABILITIES, selection_folds, training_rows

MAX_CANDIDATES = 1000
MAX_COLUMNS_TO_SELECT_FROM = 500

# Columns are chosen on a sample. It grows until it has enough rows outside the commonest class.
_FEWEST_ROWS_FOR_COLUMNS, _MOST_ROWS_FOR_COLUMNS = 3000, 12_000
_MINORITY_ROWS_FOR_COLUMNS = 1200
_PROBABILITIES_AT_ONCE = 2**24
_MOST_FAILURES_NAMED = 5


def expand_grid(kind: type[Parameters], given: Mapping[str, Any]) -> list[Parameters]:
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


class Predictor(Protocol):
    def predict(self, table: Table, probabilities: bool) -> Estimate: ...


class Learner(Protocol):
    """What a search fits: an `Algorithm` class, or a `Pipeline` around one. `Algorithm` documents the methods."""

    def fit(self, params: Any, table: Table, target: Target, context: Context) -> Fitted: ...

    def predictor(self, fitted: Fitted, table: Table, target: Target) -> Predictor: ...

    def try_candidates(
        self, candidates: Sequence[Any], table: Table, target: Target, held_out: Table, context: Context
    ) -> list[Estimate | Failure]: ...


class SearchResult(NamedTuple):
    fitted: Fitted
    column_indices: list[int]
    candidate: Parameters


class GridSearch(NamedTuple):
    learner: Learner
    candidates: Sequence[Parameters]
    select_features: bool

    @property
    def has_choices(self) -> bool:
        return self.select_features or len(self.candidates) > 1

    def fit(self, table: Table, target: Target, context: Context) -> SearchResult:
        """Choose the columns; then the candidate; then fit it on all the rows."""
        places = list(range(len(table.columns)))
        details: dict[str, Any] = {}
        done = 0.0
        if self.select_features:
            done = 0.6
            places, details["selected_features"] = self._select_columns(table, target, context.part(0, done))
            table = table.select(places)
        if len(self.candidates) > 1:
            fitted, params, details["candidates"] = self._fit_best(table, target, context, done)
        else:
            params, last = self.candidates[0], context.part(done, 1)
            (fitted,) = last.map(partial(self._fit, table, target), [params])
            context.warnings += last.warnings
        return SearchResult(fitted._replace(details=fitted.details | details), places, params)

    def _fit_best(
        self, table: Table, target: Target, context: Context, done: float
    ) -> tuple[Fitted, Parameters, list[dict[str, Any]]]:
        """Fit the best candidate that does not fail on all the rows. Also gives each candidate's result."""
        results = self.results(self.candidates, table, target, context.part(done, 0.9))
        ranked = sorted((result.loss, index) for index, result in enumerate(results) if isinstance(result, Score))
        for _, index in ranked:
            last = context.part(0.9, 1)
            (fitted,) = last.map(partial(self._attempt_fit, table, target), [self.candidates[index]])
            if not isinstance(fitted, Failure):
                context.warnings += last.warnings
                return fitted, self.candidates[index], self._entries(results, context)
            results[index] = fitted
        raise _why_all_failed(results, target)

    def _entries(self, results: list[Score | Failure], context: Context) -> list[dict[str, Any]]:
        """The candidates' results, for the details. The first few that failed are named in warnings too."""
        tried = [each.model_dump(mode="json") for each in self.candidates]
        varied = [name for name in tried[0] if any(each[name] != tried[0][name] for each in tried)]
        entries, warnings = [], []
        for each, result in zip(tried, results, strict=True):
            params = {name: each[name] for name in varied}
            if isinstance(result, Score):
                entries.append({"params": params, **result.to_details()})
                continue
            entries.append({"params": params, "error": None, "note": result.reason})
            warnings.append(result.to_warning(", ".join(f"{name}={quote(value)}" for name, value in params.items())))
        context.warnings += warnings[:_MOST_FAILURES_NAMED]
        return entries

    def learn(self, table: Table, target: Target, context: Context) -> Callable[[Table], Estimate]:
        fitted, places, _ = self.fit(table, target, context)
        predictor = self.learner.predictor(fitted, table.select(places), target)
        scores = context.objective.needs_scores or context.objective.calibrates
        scores |= 0 < target.class_count <= MOST_CLASSES_WITH_PROBABILITIES
        return lambda rows: predictor.predict(rows.select(places), scores)

    def losses(self, candidates: Sequence[Parameters], table: Table, target: Target, context: Context) -> list[float]:
        """Each candidate's cross-validated loss, which is infinite if it failed."""
        results = self.results(candidates, table, target, context)
        return [result.loss if isinstance(result, Score) else math.inf for result in results]

    def results(
        self, candidates: Sequence[Parameters], table: Table, target: Target, context: Context
    ) -> list[Score | Failure]:
        """Each candidate's cross-validated score, or its failure on some fold. It raises if all fail."""
        parts = selection_folds(table, target, context.seed)
        cells = sum(map(len, parts)) * (target.class_count if context.objective.needs_scores else 1)
        size, results = max(_PROBABILITIES_AT_ONCE // cells, 1), []
        for start in range(0, len(candidates), size):
            own = context.part(start / len(candidates), min((start + size) / len(candidates), 1))
            results += self._cross_validate(candidates[start : start + size], table, target, own, parts)
        if not any(isinstance(result, Score) for result in results):
            raise _why_all_failed(results, target)
        return results

    def _cross_validate(
        self, candidates: Sequence[Parameters], table: Table, target: Target, context: Context, parts: list[Array]
    ) -> list[Score | Failure]:
        # Candidates stay together as far as the executor's slots allow, since some share their work:
        # one slot takes each fold whole, and more get about four tasks each.
        size = math.ceil(len(candidates) / math.ceil((4 * context.executor.slots - 3) / len(parts)))
        groups = [candidates[start : start + size] for start in range(0, len(candidates), size)]
        tried = context.map(partial(self._try, table, target), list(itertools.product(parts, groups)))
        by_fold = [list(itertools.chain(*tried[at : at + len(groups)])) for at in range(0, len(tried), len(groups))]
        truth = target.take(np.concatenate(parts))
        results: list[Score | Failure] = []
        for answers in zip(*by_fold, strict=True):
            failures = [answer for answer in answers if isinstance(answer, Failure)]
            results.append(failures[0] if failures else context.objective.score(truth, Estimate.concatenate(answers)))
        return results

    def _fit(self, table: Table, target: Target, params: Parameters, context: Context) -> Fitted:
        return self.learner.fit(params, table, target, context)

    def _attempt_fit(self, table: Table, target: Target, params: Parameters, context: Context) -> Fitted | Failure:
        return attempt(partial(self._fit, table, target, params), context)

    def _try(
        self, table: Table, target: Target, task: tuple[Array, Sequence[Parameters]], context: Context
    ) -> list[Estimate | Failure]:
        (part, candidates), rest = task, training_rows(target, task[0])
        return self.learner.try_candidates(candidates, table.take(rest), target.take(rest), table.take(part), context)

    def _select_columns(self, table: Table, target: Target, context: Context) -> tuple[list[int], list[dict[str, Any]]]:
        """Forward selection on a sample, by the first candidate that works. Gives the columns, and the steps."""
        if (width := len(table.columns)) > MAX_COLUMNS_TO_SELECT_FROM:
            raise InputError(f"Columns can be selected from at most {MAX_COLUMNS_TO_SELECT_FROM}, not {width}.")
        some = evenly_spaced(
            shuffled_order(table.to_matrix(), target.stored_values(), context.seed), _rows_for_columns(target)
        )
        table, target = table.take(some), target.take(some)
        parts = selection_folds(table, target, context.seed)
        failures: list[Score | Failure] = []
        for candidate in self.candidates:
            steps = self._forward(candidate, table, target, context, parts)
            if isinstance(steps, Failure):
                failures.append(steps)
                continue
            return sorted(steps), [
                {"column": table.columns[at].name, **score.to_details()} for at, score in steps.items()
            ]
        raise _why_all_failed(failures, target)

    def _forward(
        self, candidate: Parameters, table: Table, target: Target, context: Context, parts: list[Array]
    ) -> dict[int, Score] | Failure:
        """Add the column that helps most, until two additions in a row have not helped.

        Gives the columns that are kept, in the order of their addition, each with the score that it brought.
        """
        added: list[int] = []
        scores: list[Score] = []
        while len(added) < len(table.columns) and (not scores or len(scores) - best_index(scores) <= 2):
            # The end is not known beforehand, so each round takes a fixed share of what is left.
            turn = context.part(1 - 0.8 ** len(added), 1 - 0.8 ** len(added))
            results = {
                place: self._cross_validate([candidate], table.select(sorted([*added, place])), target, turn, parts)[0]
                for place in range(len(table.columns))
                if place not in added
            }
            scored = {place: result for place, result in results.items() if isinstance(result, Score)}
            if not scored and not added:
                return next(result for result in results.values() if isinstance(result, Failure))
            if not scored:
                break
            added.append(min(scored, key=lambda place: scored[place].loss))
            scores.append(scored[added[-1]])
        return dict(zip(added[: best_index(scores) + 1], scores, strict=False))


def _rows_for_columns(target: Target) -> int:
    if target.class_count < 2:
        return _FEWEST_ROWS_FOR_COLUMNS
    minority = len(target.values) - int(np.bincount(target.values).max())
    wanted = _MINORITY_ROWS_FOR_COLUMNS * len(target.values) // max(minority, 1)
    return min(max(wanted, _FEWEST_ROWS_FOR_COLUMNS), _MOST_ROWS_FOR_COLUMNS)


def _why_all_failed(results: Sequence[Score | Failure], target: Target) -> Exception:
    """The first candidate's own error, unless all that they lack is rows."""
    for result in results:
        if isinstance(result, Failure) and not isinstance(result.error, TooFewRows):
            return result.error
    return TooFewRows(f"No candidate can be cross-validated on {len(target.values)} rows.")
