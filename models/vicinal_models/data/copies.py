"""Finding duplicate rows that are copies of one record, which validation must not put on both sides of a split.

Equal rows are not always copies. In a table of a few coarse columns, different records often coincide, and new
records will coincide with them too. So equal rows count as copies only if chance does not explain them, by the
probabilities of `coincidences.py`.
"""

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.coincidences import MAX_COARSE_LEVELS, DistinctRows, FactorizedColumn, expected_matches
from vicinal_models.data.sampling import row_hashes

# With fewer distinct rows, copies cannot be told from coincidences.
_MIN_DISTINCT_ROWS = 20
_MIN_REPLICATES_OF_CATEGORY = 5
# Of the rows that are taken for copies, this fraction may be coincidences.
_FALSE_DISCOVERY_RATE = 0.25
_ROWS_AT_ONCE = 2**16


def with_copies(table: Table, target: Target) -> Target:
    """Return the target with its `records` numbered, if any rows are copies."""
    records = _find_records(table, target)
    if records is None:
        return target
    target = target._replace(records=records)
    if target.times is not None:
        # A later copy is nothing new, so each record takes the time at which it first came.
        return target._replace(times=_minimum_by_record(target.times, records))
    if target.groups is not None and _does_one_group_have_every_record(target.groups, records):
        # This happens with successive exports of one table. Holding that group out would leave nothing to fit on.
        return target._replace(groups=_minimum_by_record(target.groups, records))
    return target


def _minimum_by_record(values: Array, records: Array) -> Array | None:
    """Return, for each row, the lowest value among its copies. Return None if all are then equal and split nothing."""
    record_minima = np.full(len(records), np.inf)
    np.minimum.at(record_minima, records, values)
    row_minima = record_minima[records]
    return row_minima if np.ptp(row_minima) > 0 else None


def _does_one_group_have_every_record(groups: Array, records: Array) -> bool:
    # Records are numbered below the number of rows, so one integer can hold a group and a record.
    row_count = len(records)
    distinct_pairs = np.unique(groups.astype(np.int64) * row_count + records)
    records_per_group = np.bincount(distinct_pairs // row_count)
    return bool(records_per_group.max() == len(np.unique(records)))


def _find_records(table: Table, target: Target) -> Array | None:
    """Return, for each row, a number that it shares with its copies only. Return None if there are no copies."""
    distinct = _find_distinct_rows(table, target)
    if distinct is None or _is_full_factorial_design(table, target, distinct):
        return None
    # If every count is a multiple of some number, the whole table was repeated that many times.
    table_repeats = int(np.gcd.reduce(distinct.counts))
    is_copied = _recurs_beyond_chance(table, target, distinct, distinct.counts // table_repeats)
    if table_repeats == 1 and not is_copied.any():
        return None
    return _number_records(target, distinct, is_copied, table_repeats)


def _find_distinct_rows(table: Table, target: Target) -> DistinctRows | None:
    """Group the rows that are equal in features and target. Return None if none are equal, or too few differ."""

    def hash_features(start: int, stop: int) -> Array:
        return row_hashes(table.slice(start, stop).to_matrix())

    feature_hashes = np.concatenate(map_chunks(hash_features, len(table), _ROWS_AT_ONCE))
    hashes = feature_hashes ^ row_hashes(target.values.astype(np.float64)[:, None], seed=1)
    # Most tables have no equal rows, and a plain sort shows that more quickly than grouping them would.
    sorted_hashes = np.sort(hashes)
    distinct_count = 1 + np.count_nonzero(sorted_hashes[1:] != sorted_hashes[:-1])
    if distinct_count < _MIN_DISTINCT_ROWS or distinct_count == len(hashes):
        return None

    _, codes = np.unique(hashes, return_inverse=True)
    examples = np.empty(distinct_count, np.intp)
    examples[codes] = np.arange(len(codes))
    return DistinctRows(codes, np.bincount(codes), examples, feature_hashes[examples])


def _is_full_factorial_design(table: Table, target: Target, distinct: DistinctRows) -> bool:
    """Return whether the rows have every combination of a few levels, so that any new row would equal one of them."""
    seen_combinations = len(pa.array(distinct.feature_hashes).unique())
    if not target.class_count and seen_combinations < len(distinct.examples):
        # The features do not determine the target, so equal numbers there may still show copies.
        return False
    has_one_categorical_column = [column.kind for column in table.columns] == ["categorical"]
    if has_one_categorical_column and distinct.counts.min() >= _MIN_REPLICATES_OF_CATEGORY:
        return True
    possible_combinations = 1
    for column in table.to_matrix().T:
        level_count = FactorizedColumn(column[distinct.examples]).level_count
        possible_combinations *= level_count
        if level_count > MAX_COARSE_LEVELS or possible_combinations > seen_combinations:
            return False
    return True


def _recurs_beyond_chance(table: Table, target: Target, distinct: DistinctRows, counts: Array) -> Array:
    """Return which distinct rows recur although they are too rare to do so by chance.

    `counts` has how often each occurs in one repeat of the table. The false discovery rate is controlled by the
    procedure of Benjamini and Hochberg (1995), with one test for each distinct row.
    """
    is_copied = np.zeros(len(counts), bool)
    recurring = np.flatnonzero(counts > 1)
    if len(recurring) == 0:
        return is_copied
    # The number of chance matches is about Poisson, and this is the probability of at least one.
    p_values = -np.expm1(-expected_matches(table, target, distinct, recurring, int(counts.sum())))
    sorted_p_values = np.sort(p_values)
    thresholds = _FALSE_DISCOVERY_RATE * np.arange(1, len(p_values) + 1) / len(counts)
    significant = sorted_p_values[sorted_p_values <= thresholds]
    if len(significant):
        is_copied[recurring] = p_values <= significant.max()
    return is_copied


def _number_records(target: Target, distinct: DistinctRows, is_copied: Array, table_repeats: int) -> Array:
    """Give one record number to all the occurrences of a copied row, and one to each `table_repeats` of another."""
    # Sorted so, equal rows are adjacent, and in order of group or time among themselves.
    tie_breakers = [values for values in (target.groups, target.times) if values is not None]
    order = np.lexsort((*tie_breakers, distinct.codes))
    sorted_codes = distinct.codes[order]
    first_positions = np.cumsum(distinct.counts) - distinct.counts
    positions = np.where(is_copied[sorted_codes], first_positions[sorted_codes], np.arange(len(order)))
    records = np.empty(len(order), np.intp)
    records[order] = positions // table_repeats
    return records
