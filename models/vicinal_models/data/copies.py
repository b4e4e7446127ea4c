"""Finding rows that are copies of one record, which validation must not put on both sides of a split.

Equal rows are not always copies. In a table of a few coarse columns, different records often coincide, and new
records will coincide with them too. So equal rows count as copies only where chance does not explain them.
"""

import numpy as np
import pyarrow as pa

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.sampling import row_hashes

# With fewer distinct rows, copies cannot be told from coincidences.
_FEWEST_DISTINCT = 20
_MOST_COARSE_LEVELS = 30
_FEWEST_ROWS_IN_A_CATEGORY = 5
# The false discovery rate: of the rows that are taken for copies, the share that may be coincidences.
_MOST_FALSE = 0.25
# Once every repeated row is this unlikely to recur, further columns cannot change the outcome.
_NEGLIGIBLE = 1e-7
_ROWS_TO_CHOOSE_PARENTS = 10_000
_MOST_PARENTS_TRIED = 24
_MOST_PAIR_CELLS = 2**20
_HASHED_AT_ONCE = 2**16


def with_copies(table: Table, target: Target) -> Target:
    """The target with its `records` numbered, if any rows are copies."""
    records = find_records(table, target)
    if records is None:
        return target
    target = target._replace(records=records)
    if target.times is not None:
        # A later copy is nothing new, so each record takes the time at which it first came.
        return target._replace(times=_lowest_of_record(target.times, records))
    if target.groups is not None and _has_group_of_all_records(target.groups, records):
        # As with successive exports of one table. Holding that group out would leave nothing to fit on.
        return target._replace(groups=_lowest_of_record(target.groups, records))
    return target


def _lowest_of_record(values: Array, records: Array) -> Array | None:
    """For each row, the lowest value among its copies; or None if that leaves only one, which parts no rows."""
    lowest = np.full(len(records), np.inf)
    np.minimum.at(lowest, records, values)
    return lowest[records] if np.ptp(lowest[records]) else None


def _has_group_of_all_records(groups: Array, records: Array) -> bool:
    pairs = np.unique(groups.astype(np.int64) * len(records) + records)
    return bool(np.bincount(pairs // len(records)).max() == len(np.unique(records)))


def find_records(table: Table, target: Target) -> Array | None:
    """For each row, a number that it shares with its copies only; or None if there are no copies."""

    def hashed(start: int, stop: int) -> Array:
        return row_hashes(table.slice(start, stop).to_matrix())

    feature_hashes = np.concatenate(map_chunks(hashed, len(table.values), _HASHED_AT_ONCE))
    hashes = feature_hashes ^ row_hashes(target.values.astype(np.float64)[:, None], seed=1)
    ordered = np.sort(hashes)
    if not _FEWEST_DISTINCT <= 1 + np.count_nonzero(ordered[1:] != ordered[:-1]) < len(hashes):
        return None

    # The distinct rows are numbered in the order of their hashes, so any run of them is a random sample.
    distinct = np.unique(hashes, return_inverse=True)[1]
    counts = np.bincount(distinct)
    examples = np.empty(len(counts), np.intp)
    examples[distinct] = np.arange(len(distinct))
    if _is_full_design(table, target, feature_hashes, examples, counts):
        return None

    # If every count is a multiple of some number, the whole table was repeated so many times.
    repeats = int(np.gcd.reduce(counts))
    rows = len(hashes) // repeats
    is_copied = _beyond_chance(table, target, feature_hashes, examples, counts // repeats, rows)
    if repeats == 1 and not is_copied.any():
        return None
    structure = [each for each in (target.groups, target.times) if each is not None]
    order = np.lexsort((*structure, distinct))
    first_of_equals = (np.cumsum(counts) - counts)[distinct[order]]
    records = np.empty(len(order), np.intp)
    records[order] = np.where(is_copied[distinct[order]], first_of_equals, np.arange(len(order))) // repeats
    return records


def _is_full_design(table: Table, target: Target, feature_hashes: Array, examples: Array, counts: Array) -> bool:
    """Whether the rows have every combination of a few levels, so that any new row would equal some of them."""
    combinations = len(pa.array(feature_hashes).unique())
    if not target.class_count and combinations < len(examples):
        # The features do not settle the target, so equal numbers there may still show copies.
        return False
    if [column.kind for column in table.columns] == ["categorical"] and counts.min() >= _FEWEST_ROWS_IN_A_CATEGORY:
        return True
    cells = 1
    for column in table.to_matrix().T:
        levels = len(_Levels(column[examples]).counts)
        cells *= levels
        if levels > _MOST_COARSE_LEVELS or cells > combinations:
            return False
    return True


def _beyond_chance(
    table: Table, target: Target, feature_hashes: Array, examples: Array, counts: Array, rows: int
) -> Array:
    """Which distinct rows recur although they are too rare to (Benjamini and Hochberg, 1995).

    `examples` has one row for each distinct row, and `counts` how often each occurs among the `rows`.
    """
    is_copied, repeated = np.zeros(len(counts), bool), np.flatnonzero(counts > 1)
    if not len(repeated):
        return is_copied
    expected_twins = _expected_twins(table, target, feature_hashes, examples, repeated, rows)
    p_values = -np.expm1(-expected_twins)
    ordered = np.sort(p_values)
    significant = ordered[ordered <= _MOST_FALSE * np.arange(1, len(ordered) + 1) / len(counts)]
    is_copied[repeated] = p_values <= significant.max(initial=-1)
    return is_copied


def _expected_twins(
    table: Table, target: Target, feature_hashes: Array, examples: Array, repeated: Array, rows: int
) -> Array:
    """For each repeated row, how many of the other rows would equal it by chance.

    A row's probability is a product over its columns. Each is conditioned on the earlier column that predicts
    it best, so that a column which restates another does not make the row look rarer. The frequencies are those
    of the distinct rows, so that copies do not vouch for themselves.
    """
    expected = np.full(len(repeated), float(rows))
    # Where the features settle the target, its value is no further coincidence.
    features = _Levels(feature_hashes[examples])
    is_open = features.counts[features.codes[repeated]] > 1
    expected[is_open] *= _Levels(target.values[examples]).frequencies()[repeated[is_open]]

    parents: list[_Levels] = []
    for column in table.to_matrix().T:
        levels = _Levels(column[examples])
        if len(levels.counts) == 1:
            continue
        expected *= _chances(levels, parents)[repeated]
        if expected.max() < _NEGLIGIBLE:
            break
        parents = [*parents, levels][-_MOST_PARENTS_TRIED:]
    return expected


class _Levels:
    """One column of the distinct rows: its different values, each row's code among them, and their counts."""

    def __init__(self, column: Array) -> None:
        encoded = pa.array(column.view(f"u{column.itemsize}")).dictionary_encode()
        self.codes = encoded.indices.to_numpy()
        self.values = encoded.dictionary.to_numpy().view(column.dtype)
        self.counts = np.bincount(self.codes)

    def frequencies(self) -> Array:
        """For each row, the chance that another has its value.

        A number that occurs once shares its frequency with the unused values around it, at the column's resolution.
        """
        chances = self.counts / len(self.codes)
        present = np.flatnonzero(np.isfinite(self.values))
        if len(present) > _MOST_COARSE_LEVELS:
            order = present[np.argsort(self.values[present])]
            spacings = np.gradient(self.values[order].astype(np.float64))
            steps = np.diff(self.values[order])
            resolution = max(steps[steps > 0].min(), 1e-30 * spacings.max())
            unused = np.maximum(spacings / resolution, 1)
            chances[order] /= np.where(self.counts[order] == 1, unused, 1)
        return chances[self.codes]


def _chances(column: _Levels, parents: list[_Levels]) -> Array:
    """For each row, the chance of its value given the best of the parents, or given none."""
    alone, sample = column.frequencies(), slice(_ROWS_TO_CHOOSE_PARENTS)
    best, best_fit = None, float(np.log(alone[sample]).sum())
    for parent in parents:
        is_tabulated = len(parent.counts) * len(column.counts) <= _MOST_PAIR_CELLS
        if is_tabulated and (fit := float(np.log(_conditional(column, parent, alone, sample)).sum())) > best_fit:
            best, best_fit = parent, fit
    return alone if best is None else _conditional(column, best, alone, slice(None))


def _conditional(column: _Levels, parent: _Levels, alone: Array, rows: slice) -> Array:
    """Each row's chance from the other rows with its parent's value, smoothed by one row's worth of `alone`."""
    given = parent.codes[rows]
    pairs = given * len(column.counts) + column.codes[rows]
    return (np.bincount(pairs)[pairs] - 1 + alone[rows]) / np.bincount(given)[given]
