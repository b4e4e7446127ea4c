"""Naive Bayes over mixed columns."""

import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from pydantic import Field

from vicinal_models.algorithms.bayes import likelihoods
from vicinal_models.algorithms.bayes.discretiser import Smoothing
from vicinal_models.algorithms.bayes.families import FAMILIES, NOT_NEGATIVE
from vicinal_models.algorithms.bayes.likelihoods import Part, Setting
from vicinal_models.algorithms.capabilities import Additive, Updatable
from vicinal_models.algorithms.generative import GenerativeClassifier
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.simd import WIDTH
from vicinal_models.compute.tiles import rows_per_chunk, tile_count, to_rows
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

Likelihood = Literal[
    "gaussian", "categorical", "histogram", "kde", "bernoulli", "binomial", "multinomial", "poisson", "uniform",
    "exponential", "lognormal", "gamma", "erlang", "chi_squared", "beta", "weibull", "student_t", "best",
]  # fmt: skip

_PARTS: dict[str, type[Part]] = dict.fromkeys(FAMILIES, likelihoods.Distributions)
_PARTS |= dict.fromkeys(("categorical", "histogram"), likelihoods.Counts)
_PARTS |= {
    "gaussian": likelihoods.Gaussians,
    "bernoulli": likelihoods.Switches,
    "multinomial": likelihoods.Multinomial,
    "kde": likelihoods.KernelDensities,
}
_LEVELS = {
    likelihoods.Gaussians: "gaussians",
    likelihoods.Counts: "counts",
    likelihoods.Switches: "switches",
    likelihoods.Multinomial: "multinomial",
    likelihoods.Distributions: "distributions",
    likelihoods.KernelDensities: "kernels",
}
_SUPPORTS = {name: family.support for name, family in FAMILIES.items() if family.support[0] != "any number"}
_SUPPORTS["multinomial"] = NOT_NEGATIVE
_ROWS_TO_CHOOSE = 3000


class NaiveBayesParameters(Parameters):
    likelihoods: Likelihood | dict[str, Likelihood] = Field(
        "gaussian", description="For all the numeric columns, or by column name. Best picks each one by BIC."
    )
    smoothing: Smoothing = 1
    bins: int = Field(10, ge=2, le=1000, description="For a histogram: how many bins, of equal frequency.")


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
        names = [column.name for column in columns]
        for name in params.likelihoods if isinstance(params.likelihoods, dict) else ():
            if name not in names:
                raise InputError(
                    f"`likelihoods` names {quote(name)}, which is no feature. {suggest(name, names)}", name
                )
        for column, kind in zip(columns, _kinds(params, columns), strict=True):
            if not _suits(column, kind):
                advice = "Declare it numeric" if column.states is not None else "Declare it categorical"
                raise InputError(
                    f"Column {quote(column.name)} is {column.kind}, so its likelihood cannot be {kind}. "
                    f"{advice} in `column_types`, or choose another.",
                    column.name,
                )
        return params, columns

    @classmethod
    def check_values(cls, params: NaiveBayesParameters, table: Table) -> None:
        for place, kind in enumerate(_kinds(params, table.columns)):
            if kind in _SUPPORTS:
                (words, holds), column = _SUPPORTS[kind], table.values[:, place]
                for row in np.flatnonzero(~holds(column) & (column == column))[:1].tolist():
                    reason = (
                        f"is not {words}, as the {kind} likelihood needs. Correct it, or choose another likelihood."
                    )
                    raise cell_error(table.columns[place].name, row, float(column[row]), reason)

    @classmethod
    def fit(cls, params: NaiveBayesParameters, table: Table, target: Target, context: Context) -> Fitted:
        kinds = _kinds(params, table.columns)
        if "best" in kinds:
            some = sample_rows(_ROWS_TO_CHOOSE, len(table.values), context.random())
            for place in [place for place, kind in enumerate(kinds) if kind == "best"]:
                kinds[place] = _best(params, table.select([place]), some, target.take(some))
                context.report(0.9 * (place + 1) / len(kinds))
            chosen = {column.name: kind for column, kind in zip(table.columns, kinds, strict=True)}
            params = params.model_copy(update={"likelihoods": chosen})
        settings = _settings(params, table.columns, target.class_count)
        parts = {_LEVELS[part]: part.learn(setting, table.values, target) for part, setting in settings.items()}
        return Fitted(params, {"totals": target.class_totals(), **parts}, {})

    @classmethod
    def describe(cls, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        return super().describe(fitted, table, target) | cls.predictor(fitted, table, target)._described(table.columns)

    def __init__(self, params: NaiveBayesParameters, columns: Sequence[Column], task: Task, state: State) -> None:
        self.task = task
        classes = task.class_count
        kinds = _kinds(params, columns)
        require("best" not in kinds and all(map(_suits, columns, kinds)), "parameters")
        self._load_priors(state, classes)
        self._params, self.chunk_rows = params, rows_per_chunk(len(columns) + classes)
        settings = _settings(params, columns, classes)
        self._parts = [part(setting, stored_level(state, _LEVELS[part])) for part, setting in settings.items()]
        self._first_block = np.repeat(self.log_priors[None, :, None], WIDTH, axis=2)

    def score(self, table: Table) -> Array:
        logs = self._first_block.repeat(tile_count(len(table.values)), 0)
        for part in self._parts:
            part.add_to(logs, table.values)
        return logs

    def log_joint(self, table: Table) -> Array:
        orderings = [
            part.log_orderings(table.values) for part in self._parts if isinstance(part, likelihoods.Multinomial)
        ]
        return sum(orderings, self.score(table))

    def update(self, table: Table, target: Target, class_places: Array, context: Context) -> Fitted:
        totals, settings = target.class_totals(), _settings(self._params, table.columns, target.class_count)
        totals[class_places] += self.class_totals
        state: State = {"totals": totals}
        for part in self._parts:
            state[_LEVELS[type(part)]] = part.extended(settings[type(part)], table.values, target, class_places)
        details = type(self)(self._params, table.columns, target.task, state)._described(table.columns)
        return Fitted(self._params, state, details)

    def _described(self, columns: Sequence[Column]) -> dict[str, Any]:
        kinds = {column.name: kind for column, kind in zip(columns, _kinds(self._params, columns), strict=True)}

        def parameters() -> dict[str, Any]:
            return {columns[place].name: each for part in self._parts for place, each in part.parameters().items()}

        return {"likelihoods": kinds} | limited_detail(
            "parameters", 2 * len(columns) * self.task.class_count, parameters
        )


def _kinds(params: NaiveBayesParameters, columns: Sequence[Column]) -> list[str]:
    given = params.likelihoods
    named, usual = (given, "gaussian") if isinstance(given, dict) else ({}, given)
    kinds = [named.get(column.name, usual if column.states is None else "categorical") for column in columns]
    return [
        "categorical" if kind == "best" and column.states is not None else kind
        for column, kind in zip(columns, kinds, strict=True)
    ]


def _suits(column: Column, kind: str) -> bool:
    return (kind == "categorical") == (column.states is not None) or (column.kind, kind) == ("boolean", "bernoulli")


def _settings(params: NaiveBayesParameters, columns: Sequence[Column], classes: int) -> dict[type[Part], Setting]:
    settings: dict[type[Part], Setting] = {}
    for place, kind in enumerate(_kinds(params, columns)):
        setting = settings.setdefault(_PARTS[kind], Setting(columns, [], [], classes, params.smoothing, params.bins))
        setting.places.append(place)
        setting.kinds.append(kind)
    return settings


def _best(params: NaiveBayesParameters, column: Table, some: Array, target: Target) -> str:
    """By BIC. A density times the column's resolution is a probability, and so compares with a count's."""
    present, values = column.values[~np.isnan(column.values)], column.values[some]
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 2:
        return "gaussian"
    if np.isin(present, (0, 1)).all():
        return "bernoulli"
    resolution, is_present = math.log(np.diff(distinct).min()), ~np.isnan(values[:, 0])
    weights = target.row_weights() / target.row_weights().mean() * is_present

    def criterion(kind: str) -> float:
        setting = Setting(column.columns, [0], [kind], target.class_count, params.smoothing, params.bins)
        logs = np.zeros((tile_count(len(values)), target.class_count, WIDTH))
        _PARTS[kind](setting, _PARTS[kind].learn(setting, values, target)).add_to(logs, values)
        own = to_rows(logs, len(values))[np.arange(len(values)), target.values]
        free = FAMILIES[kind].free if kind in FAMILIES else min(params.bins, len(distinct)) - 1
        is_count = kind in ("binomial", "poisson")
        fit = weights @ np.minimum(own + (0 if is_count else resolution), 0)
        return free * target.class_count * math.log(is_present.sum()) - 2 * fit

    kinds = [kind for kind in get_args(Likelihood) if kind in FAMILIES or kind == "histogram"]
    return min((kind for kind in kinds if kind not in _SUPPORTS or _SUPPORTS[kind][1](present).all()), key=criterion)
