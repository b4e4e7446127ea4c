"""Grid search, for any algorithm: select columns if asked, choose among candidate parameters, and fit the best."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, quote
from vicinal_models.core.failures import Failure, attempt
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.objective import Score
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.evaluation.candidate_scores import error_when_all_failed, score_candidates
from vicinal_models.evaluation.cross_validation import MAX_CLASSES_WITH_PROBABILITIES, Predict
from vicinal_models.evaluation.forward_selection import select_columns
from vicinal_models.evaluation.learner import Learner

# The fractions of the progress at which these stages end, where they are needed.
_COLUMNS_SELECTED = 0.6
_CANDIDATES_SCORED = 0.9
_MAX_FAILURE_WARNINGS = 5


class SearchResult(NamedTuple):
    """The final fit of a search, and the columns and the candidate that it was made with."""

    fitted: Fitted
    column_indices: list[int]
    candidate: Parameters


class _Winner(NamedTuple):
    """The best candidate, its fit on all the rows, and every candidate's result."""

    candidate: Parameters
    fitted: Fitted
    results: list[Score | Failure]


class GridSearch(NamedTuple):
    """A search over a learner's candidate parameters, and over columns. With nothing to choose, it only fits."""

    learner: Learner
    candidates: Sequence[Parameters]
    select_features: bool

    @property
    def has_choices(self) -> bool:
        """Whether anything is chosen by its score, so that honest metrics need the search repeated in each fold."""
        return self.select_features or len(self.candidates) > 1

    def fit(self, table: Table, target: Target, context: Context) -> SearchResult:
        """Choose the columns, then choose the candidate, and then fit it on all the rows."""
        column_indices = list(range(len(table.columns)))
        details: dict[str, Any] = {}
        progress = 0.0
        if self.select_features:
            progress = _COLUMNS_SELECTED
            steps = select_columns(self.learner, self.candidates, table, target, context.part(0, progress))
            details["selected_features"] = [
                {"column": table.columns[step.column_index].name, **step.score.to_details()} for step in steps
            ]
            column_indices = sorted(step.column_index for step in steps)
            table = table.select(column_indices)

        if len(self.candidates) > 1:
            candidate, fitted, results = self._fit_best(table, target, context, progress)
            varied = _varied_parameters(self.candidates)
            details["candidates"] = _candidate_details(varied, results)
            context.warnings += _failure_warnings(varied, results)
        else:
            candidate = self.candidates[0]
            fit_context = context.part(progress, 1)
            # Even a single fit goes through the executor, so that it runs on a cluster if there is one.
            (fitted,) = fit_context.map(partial(_fit, self.learner, table, target), [candidate])
            context.warnings += fit_context.warnings
        return SearchResult(fitted._replace(details=fitted.details | details), column_indices, candidate)

    def learn(self, table: Table, target: Target, context: Context) -> Predict:
        """Run the whole search, and return a function that predicts with its result, as `cross_validate` needs."""
        result = self.fit(table, target, context)
        predictor = self.learner.predictor(result.fitted, table.select(result.column_indices), target)
        keeps_probabilities = 0 < target.class_count <= MAX_CLASSES_WITH_PROBABILITIES
        needs_scores = keeps_probabilities or context.objective.needs_scores or context.objective.calibrates

        def predict(rows: Table) -> Estimate:
            return predictor.predict(rows.select(result.column_indices), needs_scores)

        return predict

    def results(
        self, candidates: Sequence[Parameters], table: Table, target: Target, context: Context
    ) -> list[Score | Failure]:
        """Return each candidate's cross-validated score or its failure. It raises if all of them fail."""
        return score_candidates(self.learner, candidates, table, target, context)

    def losses(self, candidates: Sequence[Parameters], table: Table, target: Target, context: Context) -> list[float]:
        """Return each candidate's cross-validated loss, which is infinite if it failed."""
        results = self.results(candidates, table, target, context)
        return [result.loss if isinstance(result, Score) else math.inf for result in results]

    def _fit_best(self, table: Table, target: Target, context: Context, progress: float) -> _Winner:
        """Fit the best candidate on all the rows. If that fails, go on to the next best."""
        results = self.results(self.candidates, table, target, context.part(progress, _CANDIDATES_SCORED))
        ranking = sorted((result.loss, index) for index, result in enumerate(results) if isinstance(result, Score))
        for _, index in ranking:
            candidate = self.candidates[index]
            fit_context = context.part(_CANDIDATES_SCORED, 1)
            (outcome,) = fit_context.map(partial(_attempt_fit, self.learner, table, target), [candidate])
            if not isinstance(outcome, Failure):
                context.warnings += fit_context.warnings
                return _Winner(candidate, outcome, results)
            results[index] = outcome
        raise error_when_all_failed(results, target)


def _fit(learner: Learner, table: Table, target: Target, params: Parameters, context: Context) -> Fitted:
    return learner.fit(params, table, target, context)


def _attempt_fit(
    learner: Learner, table: Table, target: Target, params: Parameters, context: Context
) -> Fitted | Failure:
    return attempt(partial(learner.fit, params, table, target), context)


def _varied_parameters(candidates: Sequence[Parameters]) -> list[dict[str, Any]]:
    """Return each candidate's values of the parameters in which the candidates differ."""
    all_params = [candidate.model_dump(mode="json") for candidate in candidates]
    first = all_params[0]
    names = [name for name in first if any(params[name] != first[name] for params in all_params)]
    return [{name: params[name] for name in names} for params in all_params]


def _candidate_details(varied: list[dict[str, Any]], results: list[Score | Failure]) -> list[dict[str, Any]]:
    """Return an entry for each candidate, for the model's details."""
    entries: list[dict[str, Any]] = []
    for params, result in zip(varied, results, strict=True):
        if isinstance(result, Score):
            entries.append({"params": params, **result.to_details()})
        else:
            entries.append({"params": params, "error": None, "note": result.reason})
    return entries


def _failure_warnings(varied: list[dict[str, Any]], results: list[Score | Failure]) -> list[DataWarning]:
    """Return a warning for each of the first few candidates that failed."""
    warnings = []
    for params, result in zip(varied, results, strict=True):
        if isinstance(result, Failure):
            description = ", ".join(f"{name}={quote(value)}" for name, value in params.items())
            warnings.append(result.to_warning(description))
    return warnings[:_MAX_FAILURE_WARNINGS]
