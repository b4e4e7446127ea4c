"""Expanding a caller's parameters into candidates. Any parameter may be given a list of values to choose from."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from vicinal_models.core.errors import InputError, quote
from vicinal_models.core.parameters import Parameters

_MAX_CANDIDATES = 1000


def expand_grid(parameter_class: type[Parameters], given: Mapping[str, Any]) -> list[Parameters]:
    """Return every combination of the given parameters' values, validated."""
    axes = [_values_to_try(parameter_class, name, value) for name, value in given.items()]
    count = math.prod(len(values) for values in axes)
    if count > _MAX_CANDIDATES:
        raise InputError(f"The parameters have {count:,} combinations; the limit is {_MAX_CANDIDATES:,}.")
    return [parameter_class.parse(dict(zip(given, values, strict=True))) for values in itertools.product(*axes)]


def _values_to_try(parameter_class: type[Parameters], name: str, value: Any) -> list[Any]:
    """Return one parameter's values. A list that is itself a valid value, as layer sizes are, counts as one."""
    if not isinstance(value, list):
        return [value]
    if not value:
        raise InputError(f"Parameter {quote(name)} has an empty list of candidates.")
    try:
        parameter_class.parse({name: value})
    except InputError:
        return value
    return [value]
