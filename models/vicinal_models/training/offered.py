"""The names that a caller may give as `algorithm`, and the search strategy behind each."""

from collections.abc import Mapping
from typing import Any

from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.core.errors import InputError, quote, suggest
from vicinal_models.evaluation.parameter_grid import expand_grid
from vicinal_models.training.automl.auto import AUTO, Auto
from vicinal_models.training.strategy import NamedAlgorithm, Offer, SearchStrategy


def offers() -> dict[str, Offer]:
    """Return `auto` and every algorithm, by name."""
    return {AUTO.name: AUTO} | {name: Offer.of_algorithm(algorithm) for name, algorithm in ALGORITHMS.items()}


def make_strategy(name: str, params: Mapping[str, Any], select_features: bool) -> SearchStrategy:
    """Check the caller's `algorithm` and `params`, and return the strategy that they ask for."""
    if name == AUTO.name:
        return Auto(AUTO, expand_grid(AUTO.Params, params), select_features)
    if name not in ALGORITHMS:
        raise InputError(f"There is no algorithm {quote(name)}. {suggest(name, offers())}")
    algorithm = ALGORITHMS[name]
    if reason := algorithm.unavailable():
        raise InputError(reason)
    return NamedAlgorithm(algorithm, expand_grid(algorithm.Params, params), select_features)
