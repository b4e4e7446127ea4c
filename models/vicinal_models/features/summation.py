"""A floating-point sum whose result does not depend on the order of its terms."""

import math

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline

# Each term is split into two words of this many bits, which leaves an int64 room for 2**32 of them.
_WORD_BITS = 31
_WORD_RANGE = 2.0**_WORD_BITS
# A smaller unit would have no finite reciprocal.
_SMALLEST_EXPONENT = -900


@inline
def order_free_sum(values: Array) -> float:
    """Sum finite values in 62-bit fixed point, where addition is exact and so gives the same in any order."""
    largest = 0.0
    for value in values:
        largest = max(largest, abs(value))
    exponent = max(math.frexp(largest)[1], _SMALLEST_EXPONENT)
    unit = math.ldexp(1.0, exponent - _WORD_BITS)
    high_words = 0
    low_words = 0
    for value in values:
        units = value * (1 / unit)
        high_words += int(units)
        low_words += int((units - int(units)) * _WORD_RANGE)
    return (high_words + low_words / _WORD_RANGE) * unit
