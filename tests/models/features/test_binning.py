"""Equal-frequency binning, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy.stats import rankdata

from vicinal_models.core.schema import Column
from vicinal_models.core.table import Table
from vicinal_models.features.binning import Bins, Ties, bin_indices, equal_frequency_cuts, midpoints

# One value has most of the rows.
MOSTLY_ZERO = np.append(np.zeros(900), np.arange(1.0, 101))


@pytest.mark.parametrize("ties", Ties)
def test_distinct_values_are_cut_at_their_quantiles(ties):
    values = np.random.default_rng(0).exponential(size=1000)
    expected = np.quantile(values, [0.25, 0.5, 0.75], method="averaged_inverted_cdf")
    assert equal_frequency_cuts(values, 4, ties) == pytest.approx(expected)


@pytest.mark.parametrize("ties", Ties)
@pytest.mark.parametrize(("values", "cuts"), [([1, 1, 1, 1, 2, np.nan, 4], [1.5, 3]), ([5, 5], []), ([np.nan], [])])
def test_few_values_get_a_bin_each(ties, values, cuts):
    assert equal_frequency_cuts(np.array(values, np.float64), 4, ties).tolist() == cuts


def test_a_common_value_uses_up_bins_unless_it_is_capped():
    assert equal_frequency_cuts(MOSTLY_ZERO, 10, Ties.FIRST_RANK).tolist() == [0.5]
    counts = np.bincount(bin_indices(MOSTLY_ZERO, equal_frequency_cuts(MOSTLY_ZERO, 10, Ties.CAPPED)))
    assert counts.tolist() == [901] + [11] * 9


def test_a_run_can_go_to_the_bin_of_its_middle_rank():
    values = np.random.default_rng(0).poisson(8, 300).astype(np.float64)
    values[:20] = np.nan
    ranks = rankdata(values, nan_policy="omit")
    by_rank = np.nan_to_num(np.floor((ranks - 0.5) / 300 * 6), nan=6)
    found = bin_indices(values, equal_frequency_cuts(values, 6, Ties.MIDDLE_RANK))
    assert np.array_equal(found, np.unique(by_rank, return_inverse=True)[1])


def test_a_cut_parts_neighbouring_floats():
    lower = np.array([1.0, np.nextafter(1, 2)])
    upper = np.nextafter(lower, 2)
    assert np.array_equal(midpoints(lower, upper), lower)


@pytest.mark.parametrize("rows", [300, 9000])
def test_states_are_numpy_s_and_survive_storage(rows):
    columns = [Column(name="x", kind="numeric"), Column(name="c", kind="categorical", categories=("p", "q"))]
    random = np.random.default_rng(0)
    values = np.column_stack([random.normal(size=rows), random.integers(0, 2, rows)])
    fitted = Bins.equal_frequency(Table(columns, values), 7)
    bins = Bins.load(fitted.to_state(), columns, [0, 1])
    values[:6, 0] = bins.cuts[0]
    numbers, categories = bins.transform(values)
    assert np.array_equal(numbers, np.searchsorted(bins.cuts[0], values[:, 0]))
    assert np.array_equal(categories, values[:, 1])
    missing_and_unseen = np.array([[np.nan, np.nan], [np.nan, -1]])
    assert bins.transform(missing_and_unseen).tolist() == [[7, 7], [2, 2]]
