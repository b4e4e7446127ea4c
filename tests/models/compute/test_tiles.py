"""The tile layout and each operation on it, against NumPy. Most sizes leave the last block or patch part full."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from vicinal_models.compute import simd, tiles
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH

ROW_COUNTS = [0, 1, 15, 16, 17, 37]
NON_FINITE = [np.nan, np.inf, -np.inf]


@kernel
def run_exp_and_tanh(tiled):
    """Return tiles of two columns, from the last column of `tiled`."""
    results = np.empty((len(tiled), 2, WIDTH))
    for block in range(len(tiled)):
        values = tiles.load_column(tiled, block, tiled.shape[1] - 1)
        tiles.store_column(results, block, 0, tiles.exp(values))
        tiles.store_column(results, block, 1, tiles.tanh(values))
    return results


@kernel
def run_dot(first, second):
    return tiles.dot(first, second)


@kernel
def run_sum_of(numbers, start, stop):
    return tiles.sum_of(numbers, start, stop)


@kernel
def run_four_sums(tiled, block, matrix, first, depth, as_distance):
    results = np.empty((4, WIDTH))
    sums = tiles.four_sums(tiled, block, matrix, first, depth, as_distance)
    for index in range(4):
        simd.store(results, index * WIDTH, sums[index])
    return results


@kernel
def run_add_cross_products(left, right, start, stop, lower_only, sums):
    tiles.add_cross_products(left, right, start, stop, lower_only, sums)


@kernel
def run_softmax(tiled):
    """Return tiles of two columns: each row's highest score, and its sum."""
    results = np.empty((len(tiled), 2, WIDTH))
    for block in range(len(tiled)):
        highest, total = tiles.softmax(tiled, block)
        tiles.store_column(results, block, 0, highest)
        tiles.store_column(results, block, 1, total)
    return results


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_non_finite_cells(matrix):
    """Put NaN, inf and -inf in the last column of rows 1, 3 and 5, as far as there are so many."""
    cells = matrix[1:6:2, -1]
    cells[:] = NON_FINITE[: len(cells)]
    return matrix


def on_rows(operation, matrix, *arguments):
    """Apply an operation on tiles to a plain matrix."""
    return tiles.to_rows(operation(tiles.from_rows(matrix), *arguments), len(matrix))


def exp_and_tanh(values):
    return on_rows(run_exp_and_tanh, np.column_stack([np.zeros(len(values)), values])).T


def test_tile_count_rounds_up():
    assert [tiles.tile_count(rows) for rows in ROW_COUNTS] == [0, 1, 1, 1, 2, 3]


def test_a_chunk_is_whole_blocks_and_shrinks_to_two_as_rows_widen():
    assert [tiles.rows_per_chunk(width) for width in (0, 8, 100, 10**6)] == [8192, 8192, 640, 2 * WIDTH]


@pytest.mark.parametrize("rows", ROW_COUNTS)
@pytest.mark.parametrize("columns", [1, 5])
def test_each_row_has_one_lane_and_the_padding_is_zero(rows, columns):
    matrix = with_non_finite_cells(normal(rows, columns))
    expected = np.zeros((tiles.tile_count(rows), columns, WIDTH))
    for row in range(rows):
        expected[row // WIDTH, :, row % WIDTH] = matrix[row]
    tiled = tiles.from_rows(np.asfortranarray(matrix))
    assert tiled.flags.c_contiguous
    assert_array_equal(tiled, expected, strict=True)
    assert_array_equal(tiles.to_rows(tiled, rows), matrix, strict=True)
    assert_array_equal(tiles.pad_to_tiles(matrix[:, -1]), expected[:, -1], strict=True)


def test_padding_a_column_keeps_its_type():
    assert tiles.pad_to_tiles(np.arange(3, dtype=np.int32)).dtype == np.int32


def test_a_matrix_with_no_columns_keeps_its_rows():
    assert tiles.to_rows(tiles.from_rows(np.empty((17, 0))), 17).shape == (17, 0)


@pytest.mark.parametrize("count", ROW_COUNTS)
def test_rows_are_taken_in_any_order_with_repeats(count):
    matrix = with_non_finite_cells(normal(21, 3))
    rows = np.random.default_rng(0).integers(0, len(matrix), count)
    tiled = tiles.from_rows(matrix)
    assert_array_equal(tiles.take_rows(tiled, rows), matrix[rows], strict=True)
    assert_array_equal(tiles.take_as_tiles(tiled, rows), tiles.from_rows(matrix[rows]), strict=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-4)])
@pytest.mark.parametrize("length", [0, 1, 7, 33, 100])
def test_dot_goes_over_the_first_arrays_length(dtype, tolerance, length):
    first = normal(length).astype(dtype)
    second = np.append(normal(length, seed=1), np.nan).astype(dtype)
    assert run_dot(first, second) == pytest.approx(first @ second[:length], abs=tolerance)


@pytest.mark.parametrize("length", [0, 1, 31, 32, 33, 48, 77])
def test_sum_of_reads_only_its_range(length):
    numbers = np.concatenate([NON_FINITE, normal(length), NON_FINITE])
    assert run_sum_of(numbers, 3, 3 + length) == pytest.approx(numbers[3:-3].sum(), abs=1e-13)


@pytest.mark.parametrize("value", NON_FINITE)
@pytest.mark.parametrize("index", [2, 34])
def test_sums_pass_on_nan_and_the_infinities(value, index):
    numbers = normal(35)
    numbers[index] = value
    assert_array_equal([run_sum_of(numbers, 0, 35), run_dot(numbers, np.ones(35))], [value, value])


def test_exp_and_tanh_are_right_to_fourteen_digits():
    values = np.concatenate([np.linspace(-707.99, 709, 5001), 5 * normal(1000), [0, 1e-300]])
    found_exp, found_tanh = exp_and_tanh(values)
    assert_allclose(found_exp, np.exp(values), rtol=1e-14)
    assert_allclose(found_tanh, np.tanh(values), rtol=0, atol=1e-14)


def test_exp_and_tanh_are_finite_everywhere():
    found_exp, found_tanh = exp_and_tanh([np.nan, -np.inf, -1e300, -708, 709, 710, 1e300, np.inf])
    assert_allclose(found_exp, [0] * 4 + [np.exp(709)] * 4, rtol=1e-14)
    assert found_tanh.tolist() == [-1] * 4 + [1] * 4


@pytest.mark.parametrize(("first", "matrix_rows"), [(0, [0, 1, 2, 3]), (4, [4, 5, 5, 5]), (5, [5, 5, 5, 5])])
@pytest.mark.parametrize("depth", [0, 3, 5])
def test_four_sums_stop_at_the_depth_and_repeat_the_last_row(first, matrix_rows, depth):
    rows = normal(2 * WIDTH, 5)
    matrix = normal(6, 5, seed=1)
    tiled = tiles.from_rows(rows)
    block = rows[WIDTH:, :depth]
    others = matrix[matrix_rows, :depth]
    distances = ((others[:, None] - block) ** 2).sum(axis=2)
    assert_allclose(run_four_sums(tiled, 1, matrix, first, depth, False), others @ block.T, atol=1e-13)
    assert_allclose(run_four_sums(tiled, 1, matrix, first, depth, True), distances, atol=1e-13)


@pytest.mark.parametrize("rows", ROW_COUNTS)
@pytest.mark.parametrize(("columns", "outputs"), [(1, 1), (3, 4), (9, 7)])
def test_products_and_distances_keep_a_non_finite_value_in_its_own_row(rows, columns, outputs):
    matrix = with_non_finite_cells(normal(rows, columns))
    weights = normal(outputs, columns, seed=1)
    biases = normal(outputs, seed=2)
    products = (matrix[:, None] * weights).sum(axis=2) + biases
    distances = ((matrix[:, None] - weights) ** 2).sum(axis=2)
    assert_allclose(on_rows(tiles.product, matrix, weights, biases), products, atol=1e-13)
    assert_allclose(on_rows(tiles.squared_distances, matrix, weights), distances, atol=1e-13)


def test_distances_lose_no_precision_far_from_the_origin():
    point = np.full((1, 2), 1e12)
    assert on_rows(tiles.squared_distances, point + np.array([3, 4]), point).item() == 25


def test_a_rows_result_is_the_same_to_the_bit_in_any_batch():
    matrix = normal(37, 9)
    weights = normal(7, 9, seed=1)
    for operation, *arguments in [
        (tiles.product, weights, normal(7)),
        (tiles.squared_distances, weights),
        (tiles.log_sum_exp, np.array([0, 4, 9])),
        (run_exp_and_tanh,),
        (run_softmax,),
    ]:
        alone = [on_rows(operation, row[None], *arguments) for row in matrix]
        assert_array_equal(on_rows(operation, matrix, *arguments), np.vstack(alone))


@pytest.mark.parametrize(("height", "width"), [(1, 1), (2, 4), (3, 5), (7, 2)])
@pytest.mark.parametrize(("start", "stop"), [(0, 3), (1, 2), (2, 2)])
def test_cross_products_are_added_over_some_blocks(height, width, start, stop):
    left = normal(37, height)
    right = with_non_finite_cells(normal(37, width, seed=1))
    sums = normal(height, width, seed=2)
    rows = slice(start * WIDTH, stop * WIDTH)
    with np.errstate(invalid="ignore"):
        expected = sums + (left[rows, :, None] * right[rows, None]).sum(axis=0)
    run_add_cross_products(tiles.from_rows(left), tiles.from_rows(right), start, stop, False, sums)
    assert_allclose(sums, expected, atol=1e-13)


@pytest.mark.parametrize("width", [1, 2, 5, 11])
def test_lower_only_cross_products_are_right_up_to_the_diagonal(width):
    matrix = normal(37, width)
    tiled = tiles.from_rows(matrix)
    sums = np.zeros((width, width))
    run_add_cross_products(tiled, tiled, 0, len(tiled), True, sums)
    assert_allclose(np.tril(sums), np.tril(matrix.T @ matrix), atol=1e-13)


@pytest.mark.parametrize("rows", ROW_COUNTS)
@pytest.mark.parametrize("columns", [1, 2, 7])
def test_softmax_clips_the_infinities_and_takes_nan_for_the_lowest_score(rows, columns):
    scores = with_non_finite_cells(1000 + 10 * normal(rows, columns))
    clipped = np.nan_to_num(scores, nan=-tiles.HUGE, posinf=tiles.HUGE, neginf=-tiles.HUGE)
    highest = clipped.max(axis=1, keepdims=True)
    exponentials = np.exp(clipped - highest)
    totals = exponentials.sum(axis=1, keepdims=True)
    tiled = tiles.from_rows(scores)
    assert_allclose(tiles.to_rows(run_softmax(tiled), rows), np.hstack([highest, totals]), rtol=1e-13)
    assert_allclose(tiles.to_rows(tiled, rows), exponentials / totals, rtol=1e-13)


@pytest.mark.parametrize("rows", ROW_COUNTS)
def test_log_sum_exp_of_groups_of_any_size_takes_nan_for_minus_infinity(rows):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(rows, 8)) + rng.choice([-2000, 0, 2000], (rows, 1))
    matrix[rng.random(matrix.shape) < 0.3] = -np.inf
    starts = np.array([0, 1, 1, 3, 8])
    groups = np.split(matrix, starts[1:-1], axis=1)
    expected = np.column_stack([np.logaddexp.reduce(group, axis=1) for group in groups])
    assert_allclose(on_rows(tiles.log_sum_exp, matrix, starts), expected, rtol=1e-14, atol=1e-13)
    with_nan = np.where(np.isinf(matrix), np.nan, matrix)
    assert_allclose(on_rows(tiles.log_sum_exp, with_nan, starts), expected, rtol=1e-14, atol=1e-13)
