"""The log of a model's rows, as its manifest holds it: reading it, compacting it, and erasing removed rows from it.

The log is a list of batches (`data/batches.py`), each a level under `cases`. A batch is named by the version that wrote
its last change, or 0 for the training's. Versions share batches, so a change stores little more than its own rows.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import require
from vicinal_models.core.state import Level, pack, unpack
from vicinal_models.data.batches import NO_SERIALS, Batch, merge_batches, removed_serials
from vicinal_models.storage.record import FORMAT, Manifest, Record

# Returns the segment that has a digest.
ReadSegment = Callable[[str], bytes]

_MAX_NAME_DIGITS = 10
# So many batches of one size are merged into one. More would lengthen every manifest, fewer copy each row more often.
_FAN_IN = 16
# So many are merged even if their sizes differ.
_MAX_UNMERGED_BATCHES = 4 * _FAN_IN
# The whole log is rewritten once it lists this many more removals than the model has rows.
_MAX_SURPLUS_REMOVALS = 1000


class Compaction(NamedTuple):
    """A log after compaction."""

    batches: dict[int, Level]
    # Whether the list of removed rows was dropped, so that an ancestor can no longer be brought up to date from it.
    dropped_removals: bool


class BatchReplacement(NamedTuple):
    """A stored batch, and the same batch without the rows that are to be erased."""

    old: Level
    new: Level
    # Those of the new batch, by their digests.
    segments: dict[str, bytes]


class _ErasableRows(NamedTuple):
    """A stored batch, and the serial numbers that every version with that batch has removed."""

    record: Record
    level: Level
    serials: Array


def batches_of(manifest: Manifest) -> dict[int, Level]:
    """Return a version's batches by their names, oldest first. There are none if its algorithm keeps no rows."""
    levels = manifest.state.levels.get("cases", Level()).levels
    require(all(name.isascii() and name.isdigit() and len(name) <= _MAX_NAME_DIGITS for name in levels), "batches")
    return {int(name): levels[name] for name in sorted(levels, key=int)}


def cases_level(batches: dict[int, Level]) -> Level:
    """Make the `cases` level of a manifest from its batches."""
    return Level(levels={str(name): level for name, level in batches.items()})


def with_levels(manifest: Manifest, record: Record, **levels: Level) -> Manifest:
    """Return a manifest with another record, and with these levels of its state replaced."""
    state = manifest.state.model_copy(update={"levels": manifest.state.levels | levels})
    # An update of an older version fills in fields that its format lacked.
    return manifest.model_copy(update={"format": FORMAT, "record": record, "state": state})


def without_held_out(manifest: Manifest) -> Manifest:
    """Return a manifest without its review's held-out targets, some of which may be those of removed rows."""
    review = manifest.state.levels.get("review")
    if review is None:
        return manifest
    return with_levels(manifest, manifest.record, review=review.model_copy(update={"levels": {}}))


def read_batch(record: Record, levels: Sequence[Level], read: ReadSegment) -> Batch:
    """Read some batches and merge them into one. Its classes are numbered as stored, in order of arrival."""
    require(levels, "rows")
    has_ids = record.id_column is not None
    batches = [
        Batch.from_state(unpack(level, read), len(record.columns), len(record.classes), has_ids, len(record.keep))
        for level in levels
    ]
    return merge_batches(batches)


def in_sorted_classes(record: Record, batch: Batch) -> Batch:
    """Renumber a stored batch's classes as indices into `record.classes`."""
    if not record.class_places:
        return batch
    require(sorted(record.class_places) == list(range(len(record.classes))), "classes")
    return batch._replace(targets=np.array(record.class_places, np.int32)[batch.targets])


def compacted(manifest: Manifest, read: ReadSegment, segments: dict[str, bytes]) -> Compaction:
    """Merge a version's batches where they have piled up, and add any new segments to `segments`."""
    batches = batches_of(manifest)
    names = list(batches)
    levels = list(batches.values())
    if sum(map(_removal_count, levels)) > manifest.record.rows + _MAX_SURPLUS_REMOVALS:
        return Compaction({names[-1]: _pack_live_rows(manifest.record, levels, read, segments)}, dropped_removals=True)
    start = _first_batch_to_merge(levels)
    if start is None:
        return Compaction(batches, dropped_removals=False)
    newest = read_batch(manifest.record, levels[start:], read)
    remaining = {name: batches[name] for name in names[:start]}
    remaining[names[-1]] = pack(newest.to_state(), segments)
    return Compaction(remaining, dropped_removals=False)


def _first_batch_to_merge(levels: list[Level]) -> int | None:
    """Return the index from which the newest batches should be merged, or None if none should.

    This is size-tiered compaction, as in a log-structured merge tree. The batches of each tier are `_FAN_IN` times the
    size of those in the tier below.
    """
    tiers = [int(math.log(_row_count(level) + _removal_count(level) + 1, _FAN_IN)) for level in levels]
    for tier in sorted(set(tiers)):
        # The order of changes matters, so only the batches after the last larger one can be merged.
        larger = [index for index, other_tier in enumerate(tiers) if other_tier > tier]
        start = larger[-1] + 1 if larger else 0
        newest_tiers = tiers[start:]
        if newest_tiers.count(tier) >= _FAN_IN or len(newest_tiers) >= _MAX_UNMERGED_BATCHES:
            return start
    return None


def flattened(manifest: Manifest, read: ReadSegment) -> tuple[Manifest, dict[str, bytes]]:
    """Return an updated version as one that stands alone, with no trace of its removed rows; and all its segments."""
    validation = f"{manifest.record.validation}, before its rows were updated"
    record = manifest.record.model_copy(update={"lineage": None, "validation": validation})
    manifest = manifest.model_copy(update={"record": record})
    new_segments: dict[str, bytes] = {}
    levels = list(batches_of(manifest).values())
    if levels:
        only_batch = _pack_live_rows(record, levels, read, new_segments)
        manifest = with_levels(manifest, record, cases=cases_level({0: only_batch}))
    return manifest, {digest: new_segments.get(digest) or read(digest) for digest in manifest.state.digests()}


def erasures(manifests: Sequence[Manifest], read: ReadSegment) -> Iterator[BatchReplacement]:
    """Yield a replacement for each batch that holds rows which every version with that batch has removed."""
    for record, level, serials in _erasable_rows(manifests, read):
        first_serial = level.values.get("first_serial")
        if first_serial is not None:
            # The manifest tells which rows this batch has, so it need not be read if it has none of these.
            serials = serials[(serials >= first_serial) & (serials < first_serial + _row_count(level))]
        if len(serials) == 0 or _row_count(level) == 0:
            continue
        batch = read_batch(record, [level], read)
        remaining = batch.without(serials)
        if len(remaining.serials) < len(batch.serials):
            segments: dict[str, bytes] = {}
            new_level = pack(remaining.to_state(), segments)
            yield BatchReplacement(level, new_level, segments)


def _erasable_rows(manifests: Sequence[Manifest], read: ReadSegment) -> list[_ErasableRows]:
    """Return an entry for each distinct batch of these versions. Batches are told apart by their levels' JSON."""
    removals_by_batch: dict[str, Array] = {}

    def removed_by(level: Level) -> Array:
        key = level.model_dump_json()
        if key not in removals_by_batch:
            removals_by_batch[key] = removed_serials({"removed": unpack(level.levels["removed"], read)})
        return removals_by_batch[key]

    erasable: dict[str, _ErasableRows] = {}
    for manifest in manifests:
        levels = list(batches_of(manifest).values())
        removed = np.concatenate([NO_SERIALS, *(removed_by(level) for level in levels if _removal_count(level))])
        for level in levels:
            key = level.model_dump_json()
            serials = erasable[key].serials if key in erasable else removed
            if len(serials):
                serials = np.intersect1d(serials, removed)
            erasable[key] = _ErasableRows(manifest.record, level, serials)
    return list(erasable.values())


def _pack_live_rows(record: Record, levels: Sequence[Level], read: ReadSegment, segments: dict[str, bytes]) -> Level:
    """Pack a whole log as one batch, with neither the removed rows nor the list of them."""
    batch = read_batch(record, levels, read)._replace(removed=NO_SERIALS)
    return pack(batch.to_state(), segments)


def _row_count(level: Level) -> int:
    """Return how many rows a stored batch adds, without reading it."""
    _, shape = level.arrays["rows"]
    return shape[0]


def _removal_count(level: Level) -> int:
    """Return how many rows a stored batch removes, without reading it."""
    if "removed" not in level.levels:
        return 0
    _, shape = level.levels["removed"].arrays["serials"]
    return shape[0]
