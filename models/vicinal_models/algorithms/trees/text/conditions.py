"""The condition that a branch puts on one column, and its wording."""

import math
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.trees.form.stored import MAX_THRESHOLD
from vicinal_models.core.errors import quote_all
from vicinal_models.core.schema import Column
from vicinal_models.data.decoding import decode_column

_MAX_VALUES_SHOWN = 50


class Condition(NamedTuple):
    """Either `low < value <= high` or, if it has `codes`, a set of categories. The default admits everything."""

    low: float = -MAX_THRESHOLD
    high: float = MAX_THRESHOLD
    codes: frozenset[int] | None = None
    admits_missing: bool = True

    def intersect(self, inner: Condition) -> Condition:
        """Combine this with a condition on the same column further down the tree."""
        codes = inner.codes
        if self.codes is not None:
            codes = self.codes & (inner.codes or frozenset())
        admits_missing = self.admits_missing and inner.admits_missing
        return Condition(max(self.low, inner.low), min(self.high, inner.high), codes, admits_missing)

    def admits(self, value: float) -> bool:
        if math.isnan(value):
            return self.admits_missing
        if self.codes is not None:
            return value in self.codes
        return self.low < value <= self.high

    def text(self, column: Column) -> str:
        codes = self.codes
        if codes is None and column.states is not None:
            # Booleans and ordinals are split by thresholds, but are shown by their values.
            codes = frozenset(code for code in range(column.states) if self.low < code <= self.high)
        admits_a_value = self.low < self.high if codes is None else len(codes) > 0
        if not admits_a_value:
            return f"{column.name} is missing"
        text = self._range_text(column) if codes is None else _set_text(column, codes)
        return f"({text} or missing)" if self.admits_missing else text

    def _range_text(self, column: Column) -> str:
        has_low = self.low > -MAX_THRESHOLD
        has_high = self.high < MAX_THRESHOLD
        if has_low and has_high:
            return f"{_number_text(column, self.low)} < {column.name} <= {_number_text(column, self.high)}"
        if has_high:
            return f"{column.name} <= {_number_text(column, self.high)}"
        if has_low:
            return f"{column.name} > {_number_text(column, self.low)}"
        return f"{column.name} is present"


def _set_text(column: Column, codes: frozenset[int]) -> str:
    all_values = column.categories or (False, True)
    values = [all_values[code] for code in sorted(codes)]
    if len(values) == 1:
        return f"{column.name} = {values[0]!r}"
    return f"{column.name} in {{{quote_all(values, _MAX_VALUES_SHOWN)}}}"


def _number_text(column: Column, value: float) -> str:
    if column.kind == "timestamp":
        return str(decode_column(column, np.array([value]))[0])
    return f"{value:.15g}"
