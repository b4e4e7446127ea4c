"""Each SIMD operation, against NumPy. One kernel runs a whole group of them, since compiling is what takes the time."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from vicinal_models.compute import simd
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e308, -1e308, 1.0, -1.0, 0.5, 1.5, 2.5, -2.5, 2, 3])
SCALAR = 1.5

# In the order in which `run_lanewise` stores them.
LANEWISE = {
    "splat": lambda a, b: np.full_like(a, SCALAR),
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "absolute": lambda a, b: np.abs(a),
    "sqrt": lambda a, b: np.sqrt(a),
    "rint": lambda a, b: np.rint(a),
    "minimum": lambda a, b: np.where(a < b, a, b),
    "maximum": lambda a, b: np.where(a > b, a, b),
    "scalar on the left": lambda a, b: SCALAR - b,
    "scalar on the right": lambda a, b: a / SCALAR,
}


@kernel
def run_lanewise(first, second):
    results = np.empty((13, len(first)))
    for start in range(0, len(first), WIDTH):
        a = simd.load(first, start)
        b = simd.load(second, start)
        vectors = (
            simd.splat(SCALAR),
            simd.add(a, b),
            simd.subtract(a, b),
            simd.multiply(a, b),
            simd.divide(a, b),
            simd.absolute(a),
            simd.sqrt(a),
            simd.rint(a),
            simd.minimum(a, b),
            simd.maximum(a, b),
            simd.subtract(SCALAR, b),
            simd.divide(a, SCALAR),
            simd.power(a, b),
        )
        for index in range(len(vectors)):
            simd.store(results, index * len(first) + start, vectors[index])
    return results


@kernel
def run_multiply_add_and_power_of_two(a, b, c, exponents):
    results = np.empty((2, WIDTH))
    simd.store(results, 0, simd.multiply_add(simd.load(a, 0), simd.load(b, 0), simd.load(c, 0)))
    simd.store(results, WIDTH, simd.power_of_two(simd.load(exponents, 0)))
    return results


@kernel
def run_masks(first, second, mask):
    a = simd.load(first, 0)
    b = simd.load(second, 0)
    chosen = np.empty((2, WIDTH))
    simd.store(chosen, 0, simd.where(mask, a, b))
    simd.store(chosen, WIDTH, simd.where(mask, SCALAR, b))
    return (simd.less(a, b), simd.less_equal(a, b)), chosen, (simd.count_bits(mask), simd.lowest_bit(mask))


@kernel
def run_across_lanes(first, second):
    a = simd.load(first, 0)
    sorted_a = simd.sort(a)
    sorted_b = simd.sort(simd.load(second, 0))
    ordered = np.empty(3 * WIDTH)
    simd.store(ordered, 0, sorted_a)
    simd.store(ordered, WIDTH, simd.lower_half(sorted_a, sorted_b))
    simd.store(ordered, 2 * WIDTH, simd.upper_half(sorted_a, sorted_b))
    return simd.reduce_sum(a), simd.reduce_min(a), ordered


@kernel
def copy_vector(source, source_start, destination, destination_start):
    simd.store(destination, destination_start, simd.load(source, source_start))


@kernel
def prefetch_and_load_column(matrix, row, column, count):
    simd.prefetch_row_ends(matrix, row)
    simd.prefetch_item(matrix, row * matrix.shape[1] + column)
    simd.prefetch_whole(matrix[row])
    simd.prefetch_whole(matrix[row, :0])
    values = np.empty(WIDTH)
    simd.store(values, 0, simd.load_column(matrix, row, column, count))
    return values


def operand_pairs():
    """Return two flat arrays: every pair of special values, and then random pairs of all magnitudes."""
    rng = np.random.default_rng(0)
    random = rng.normal(size=(2, 20 * WIDTH)) * 10.0 ** rng.integers(-3, 4, (2, 20 * WIDTH))
    first = np.concatenate([SPECIAL.repeat(len(SPECIAL)), random[0]])
    second = np.concatenate([np.tile(SPECIAL, len(SPECIAL)), random[1]])
    return first, second


def as_mask(flags):
    return sum(1 << lane for lane in range(WIDTH) if flags[lane])


@pytest.mark.parametrize("operation", LANEWISE)
def test_lanewise_arithmetic_rounds_exactly_as_numpy_does(operation):
    a, b = operand_pairs()
    found = run_lanewise(a, b)[list(LANEWISE).index(operation)]
    with np.errstate(all="ignore"):
        expected = LANEWISE[operation](a, b)
    assert_array_equal(found, expected)
    is_zero = expected == 0
    assert_array_equal(np.signbit(found[is_zero]), np.signbit(expected[is_zero]))


def test_power_agrees_with_numpy():
    a, b = operand_pairs()
    with np.errstate(all="ignore"):
        assert_allclose(run_lanewise(a, b)[-1], np.power(a, b), rtol=1e-15, atol=1e-320)


def test_multiply_add_rounds_once_or_twice():
    a, b, c = np.random.default_rng(0).normal(size=(3, WIDTH))
    found, _ = run_multiply_add_and_power_of_two(a, b, c, np.zeros(WIDTH))
    fused = [float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c, strict=True)]
    assert found.tolist() in (fused, (a * b + c).tolist())


def test_multiply_add_passes_on_nan_and_the_infinities():
    values = [np.nan, np.inf, -np.inf, 0.0, 2.0]
    for a, b, c in np.random.default_rng(0).choice(values, (30, 3, WIDTH)):
        found, _ = run_multiply_add_and_power_of_two(a, b, c, np.zeros(WIDTH))
        with np.errstate(invalid="ignore"):
            assert_array_equal(found, a * b + c)


def test_power_of_two_is_exact_for_every_normal_exponent():
    zeros = np.zeros(WIDTH)
    for exponents in np.resize(np.arange(-1022, 1024), (128, WIDTH)):
        _, found = run_multiply_add_and_power_of_two(zeros, zeros, zeros, exponents.astype(float))
        assert_array_equal(found, np.ldexp(1.0, exponents))


def test_comparisons_set_one_bit_for_each_lane_and_none_for_nan():
    first, second = operand_pairs()
    for a, b in zip(first.reshape(-1, WIDTH), second.reshape(-1, WIDTH), strict=True):
        masks, _, _ = run_masks(a, b, 0)
        assert masks == (as_mask(a < b), as_mask(a <= b))


@pytest.mark.parametrize("mask", [0, 1, 0x8000, 0xFFFF, 0x5A3C, 0x7_0010, 1 << 62, -1])
def test_a_mask_chooses_lanes_and_its_bits_are_counted(mask):
    others = np.arange(10.0, 10 + WIDTH)
    _, chosen, (count, lowest) = run_masks(SPECIAL, others, mask)
    bits = np.array([(mask >> bit) & 1 for bit in range(64)], bool)
    assert_array_equal(chosen[0], np.where(bits[:WIDTH], SPECIAL, others))
    assert_array_equal(chosen[1], np.where(bits[:WIDTH], SCALAR, others))
    assert count == bits.sum()
    assert lowest == (bits.argmax() if mask else 64)


def test_total_adds_the_halves_in_a_fixed_order():
    first, _ = operand_pairs()
    for values in [*first.reshape(-1, WIDTH), SPECIAL, np.resize([np.inf, -np.inf], WIDTH)]:
        expected = values
        while len(expected) > 1:
            with np.errstate(all="ignore"):
                expected = np.add(*np.split(expected, 2))
        total, _, _ = run_across_lanes(values, values)
        assert_array_equal(total, expected[0])


@pytest.mark.parametrize("distinct_values", [2, 5, 1000])
def test_sorting_merging_and_the_smallest_lane_with_ties_and_infinities(distinct_values):
    rng = np.random.default_rng(0)
    values = np.concatenate([[-np.inf, np.inf], rng.normal(size=distinct_values - 2)])
    for a, b in rng.choice(values, (300, 2, WIDTH)):
        _, smallest, ordered = run_across_lanes(a, b)
        assert smallest == a.min()
        assert_array_equal(ordered[:WIDTH], np.sort(a))
        assert_array_equal(ordered[WIDTH:], np.sort([a, b], axis=None))


@pytest.mark.parametrize(("source_start", "destination_start"), [(0, 0), (1, 7), (19, 3), (5, 17)])
def test_load_and_store_take_any_flat_index_and_touch_only_sixteen_cells(source_start, destination_start):
    source = np.random.default_rng(0).permutation(np.resize(SPECIAL, 35)).reshape(5, 7)
    destination = np.full((11, 3), 9.0)
    expected = destination.flatten()
    expected[destination_start : destination_start + WIDTH] = source.ravel()[source_start : source_start + WIDTH]
    copy_vector(source, source_start, destination, destination_start)
    assert destination.tobytes() == expected.tobytes()


@pytest.mark.parametrize("count", [1, 2, 15, 16, 21])
@pytest.mark.parametrize("width", [1, 3, 17])
def test_load_column_repeats_the_first_row_past_the_count_and_prefetching_changes_nothing(width, count):
    matrix = np.random.default_rng(0).normal(size=(21, width))
    matrix[-3:, -1] = [np.nan, np.inf, -np.inf]
    before = matrix.copy()
    row = len(matrix) - count
    lanes = np.arange(WIDTH)
    expected = matrix[row + np.where(lanes < count, lanes, 0), -1]
    assert_array_equal(prefetch_and_load_column(matrix, row, width - 1, count), expected)
    assert_array_equal(matrix, before)
