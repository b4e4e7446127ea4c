"""Compacting a manifest's batches of rows, and erasing removed rows from them."""

import numpy as np
import pytest

from vicinal_models.core.errors import DamagedModel
from vicinal_models.core.schema import Column
from vicinal_models.core.state import Level, pack
from vicinal_models.data.batches import Batch
from vicinal_models.storage.record import FORMAT, Manifest, Record
from vicinal_models.storage.stored_rows import batches_of, cases_level, compacted, erasures, flattened, read_batch


class RowLog:
    """A regression's log of rows, in which a row's one value and its target both equal its serial number."""

    def __init__(self):
        self.segments = {}
        self.read = self.segments.__getitem__
        self.record = Record.model_construct(
            columns=[Column(name="x", kind="numeric")], classes=[], id_column=None, keep=[], rows=100, validation="none"
        )

    def batch(self, added=(), removed=()):
        serials = np.array(added, np.int64)
        values = serials.astype(float)
        batch = Batch(values[:, None], values, serials, removed=np.array(removed, np.int64))
        return pack(batch.to_state(), self.segments)

    def manifest(self, *batches):
        state = Level(levels={"cases": cases_level(dict(enumerate(batches)))})
        return Manifest.model_construct(format=FORMAT, record=self.record, state=state)

    def contents(self, batches):
        """Return the rows that some batches leave, and the serial numbers that they list as removed."""
        batch = read_batch(self.record, list(batches), self.read)
        return batch.values[:, 0].tolist(), batch.removed.tolist()


@pytest.fixture
def log():
    return RowLog()


def test_batches_come_in_numeric_order_and_other_names_are_refused(log):
    manifest = log.manifest()
    manifest.state.levels["cases"].levels.update({"10": Level(), "9": Level()})
    assert list(batches_of(manifest)) == [9, 10]
    manifest.state.levels["cases"].levels["-1"] = Level()
    with pytest.raises(DamagedModel):
        batches_of(manifest)


@pytest.mark.parametrize(("updates", "names"), [(15, list(range(16))), (16, [0, 16])])
def test_sixteen_small_batches_are_merged_and_the_large_one_is_left(log, updates, names):
    trained = log.batch(range(100))
    added = [log.batch([100 + update], removed=[update]) for update in range(updates)]
    batches, dropped_removals = compacted(log.manifest(trained, *added), log.read, log.segments)
    assert list(batches) == names
    assert batches[0] == trained
    assert not dropped_removals
    assert log.contents(batches.values()) == (list(range(updates, 100 + updates)), list(range(updates)))


def test_a_log_that_is_mostly_removals_is_rewritten_without_them(log):
    manifest = log.manifest(log.batch(range(1300)), log.batch(removed=range(1200)))
    batches, dropped_removals = compacted(manifest, log.read, log.segments)
    assert list(batches) == [1]
    assert dropped_removals
    assert log.contents(batches.values()) == (list(range(1200, 1300)), [])


def test_a_flattened_version_has_one_batch_and_only_its_own_segments(log):
    manifest, segments = flattened(log.manifest(log.batch(range(4)), log.batch([4], removed=[1])), log.read)
    assert segments.keys() == manifest.state.digests()
    assert segments.keys().isdisjoint(log.segments)
    log.segments.update(segments)
    assert list(batches_of(manifest)) == [0]
    assert log.contents(batches_of(manifest).values()) == ([0, 2, 3, 4], [])


def test_a_row_is_erased_only_once_every_version_with_its_batch_has_removed_it(log):
    trained = log.batch(range(5))
    first_removal = log.batch(removed=[1])
    second_removal = log.batch([5], removed=[3])
    original = log.manifest(trained)
    updated = [log.manifest(trained, first_removal), log.manifest(trained, first_removal, second_removal)]
    assert not list(erasures([original, *updated], log.read))
    (replacement,) = erasures(updated, log.read)
    log.segments.update(replacement.segments)
    assert replacement.old == trained
    assert log.contents([replacement.new]) == ([0, 2, 3, 4], [])
