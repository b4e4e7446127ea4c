"""Naive Bayes over columns of mixed types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.bayes.column_model import ColumnModel, ColumnModelSpec
from vicinal_models.algorithms.bayes.likelihoods import (
    COLUMN_MODELS,
    SUPPORTS,
    Likelihood,
    best_likelihood,
    suits_column,
)
from vicinal_models.algorithms.bayes.parameters import Smoothing
from vicinal_models.algorithms.bayes.parametric_likelihoods import MultinomialColumns
from vicinal_models.algorithms.capabilities import Additive, Updatable
from vicinal_models.algorithms.generative import GenerativeClassifier
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import rows_per_chunk, tile_count
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError, cell_error, quote, require, suggest
from vicinal_models.core.fitted import Fitted, limited_detail
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.schema import Column
from vicinal_models.core.state import State, stored_level
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.core.task import Task
from vicinal_models.data.sampling import sample_rows

# The best likelihoods are chosen on a sample of so many rows.
_ROWS_TO_CHOOSE_ON = 3000


class NaiveBayesParameters(Parameters):
    likelihoods: Likelihood | dict[str, Likelihood] = Field(
        "gaussian",
        description="Give one likelihood for all the numeric columns, or one for each by its name. "
        "With best, each column's is chosen by BIC.",
    )
    smoothing: Smoothing = 1
    bins: int = Field(10, ge=2, le=1000, description="A histogram likelihood has this many bins, of equal frequency.")


class NaiveBayes(GenerativeClassifier[NaiveBayesParameters], Updatable, Additive):
    """Takes the columns as independent within a class, each with a likelihood of its own.

    The posterior of a class is its prior times the product of the columns' likelihoods. A missing value is left out of
    the product.

    Reference: Duda, Hart and Stork, Pattern Classification, 2nd edition (2001), section 2.11.

    >>> table = {"length": [1.0, 1.2, 1.4, 4.5, 4.7, 5.1], "kind": ["short"] * 3 + ["long"] * 3}
    >>> model = client.train("petals", table, "kind", algorithm="naive_bayes")
    >>> client.predict(model, {"length": [1.1, 4.9]}).values.tolist()
    ['short', 'long']
    """

    name = "naive_bayes"
    Params = NaiveBayesParameters
    details_without_rows = ("likelihoods",)
    compile_variants = ({"likelihoods": "best"}, {"likelihoods": "kde"})

    @classmethod
    def prepare(
        cls, params: NaiveBayesParameters, columns: list[Column], task: Task
    ) -> tuple[NaiveBayesParameters, list[Column]]:
        if isinstance(params.likelihoods, dict):
            features = [column.name for column in columns]
            for name in params.likelihoods:
                if name not in features:
                    reason = f"`likelihoods` names {quote(name)}, which is not a feature."
                    raise InputError(f"{reason} {suggest(name, features)}", name)
        for column, likelihood in zip(columns, _likelihoods_of(params, columns), strict=True):
            if not suits_column(column, likelihood):
                needed_type = "categorical" if column.states is None else "numeric"
                raise InputError(
                    f"Column {quote(column.name)} is {column.kind}, so its likelihood cannot be {likelihood}. "
                    f"Declare it {needed_type} in `column_types`, or choose another.",
                    column.name,
                )
        return params, columns

    @classmethod
    def check_values(cls, params: NaiveBayesParameters, table: Table) -> None:
        for index, likelihood in enumerate(_likelihoods_of(params, table.columns)):
            support = SUPPORTS.get(likelihood)
            if support is None:
                continue
            values = table.values[:, index]
            is_outside = ~(support.contains(values) | np.isnan(values))
            if is_outside.any():
                row = int(is_outside.argmax())
                reason = f"is not {support.description}, as the {likelihood} likelihood needs."
                advice = "Correct it, or choose another likelihood."
                raise cell_error(table.columns[index].name, row, float(values[row]), f"{reason} {advice}")

    @classmethod
    def fit(cls, params: NaiveBayesParameters, table: Table, target: Target, context: Context) -> Fitted:
        params = _with_best_resolved(params, table, target, context)
        state: State = {"totals": target.class_totals()}
        for model_type, spec in _column_model_specs(params, table.columns, target.class_count).items():
            state[model_type.state_key] = model_type.fit(spec, table.values, target)
        return Fitted(params, state, {})

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        predictor = cls.predictor(fitted, table, target)
        return super().describe(fitted, table, target) | predictor._likelihood_details(table.columns)

    def __init__(self, params: NaiveBayesParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        self.chunk_rows = rows_per_chunk(len(columns) + task.class_count)
        likelihoods = _likelihoods_of(params, columns)
        require("best" not in likelihoods and all(map(suits_column, columns, likelihoods, strict=True)), "parameters")
        self._params = params
        self._load_priors(state, task.class_count)
        self._column_models = [
            model_type(spec, stored_level(state, model_type.state_key))
            for model_type, spec in _column_model_specs(params, columns, task.class_count).items()
        ]
        self._log_prior_tile = np.repeat(self.log_priors[None, :, None], WIDTH, axis=2)

    def score(self, table: Table) -> Array:
        logs = self._log_prior_tile.repeat(tile_count(len(table.values)), 0)
        for model in self._column_models:
            model.add_log_likelihoods(table.values, logs)
        return logs

    def log_joint(self, table: Table) -> Array:
        logs = self.score(table)
        for model in self._column_models:
            if isinstance(model, MultinomialColumns):
                logs += model.log_coefficients(table.values)
        return logs

    def update(self, table: Table, target: Target, old_class_indices: Array, context: Context) -> Fitted:
        totals = target.class_totals()
        totals[old_class_indices] += self.class_totals
        state: State = {"totals": totals}
        specs = _column_model_specs(self._params, table.columns, target.class_count)
        for model in self._column_models:
            state[model.state_key] = model.updated_state(specs[type(model)], table.values, target, old_class_indices)
        updated = type(self)(self._params, table.columns, target.task, state)
        return Fitted(self._params, state, updated._likelihood_details(table.columns))

    def _likelihood_details(self, columns: Sequence[Column]) -> dict[str, Any]:
        """Return each column's likelihood and its fitted parameters, for the model's details."""
        names = [column.name for column in columns]
        likelihoods = dict(zip(names, _likelihoods_of(self._params, columns), strict=True))

        def parameters() -> dict[str, Any]:
            return {names[index]: each for model in self._column_models for index, each in model.parameters().items()}

        cells = 2 * len(columns) * self.task.class_count
        return {"likelihoods": likelihoods} | limited_detail("parameters", cells, parameters)


def _likelihoods_of(params: NaiveBayesParameters, columns: Sequence[Column]) -> list[str]:
    """Return the name of each column's likelihood. That of a numeric column may still be "best"."""
    by_name = params.likelihoods if isinstance(params.likelihoods, dict) else {}
    numeric_default = "gaussian" if isinstance(params.likelihoods, dict) else params.likelihoods
    likelihoods: list[str] = []
    for column in columns:
        given = by_name.get(column.name)
        if column.states is None:
            likelihoods.append(given or numeric_default)
        elif given is None or given == "best":
            likelihoods.append("categorical")
        else:
            likelihoods.append(given)
    return likelihoods


def _with_best_resolved(
    params: NaiveBayesParameters, table: Table, target: Target, context: Context
) -> NaiveBayesParameters:
    """Return parameters in which each "best" is replaced with the likelihood that suits the column's values best."""
    likelihoods = _likelihoods_of(params, table.columns)
    if "best" not in likelihoods:
        return params
    sample = sample_rows(_ROWS_TO_CHOOSE_ON, len(table), context.random())
    sample_target = target.take(sample)
    chosen = {}
    for index, likelihood in enumerate(likelihoods):
        if likelihood == "best":
            likelihood = best_likelihood(table.select([index]), sample, sample_target, params.smoothing, params.bins)
            context.report(0.9 * (index + 1) / len(likelihoods))
        chosen[table.columns[index].name] = likelihood
    return params.model_copy(update={"likelihoods": chosen})


def _column_model_specs(
    params: NaiveBayesParameters, columns: Sequence[Column], class_count: int
) -> dict[type[ColumnModel], ColumnModelSpec]:
    """Group the columns by the model that their likelihood needs, in the order of each group's first column."""
    specs: dict[type[ColumnModel], ColumnModelSpec] = {}
    for index, likelihood in enumerate(_likelihoods_of(params, columns)):
        model_type = COLUMN_MODELS[likelihood]
        if model_type not in specs:
            specs[model_type] = ColumnModelSpec(columns, [], [], class_count, params.smoothing, params.bins)
        specs[model_type].indices.append(index)
        specs[model_type].likelihoods.append(likelihood)
    return specs
