"""The batches of rows in a manifest: reading them, adding one, merging them, and erasing removed rows.

A batch is named by the version that wrote its last change, or 0 for the training's. Versions share
batches, so a change stores little more than its own rows.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import require
from vicinal_models.core.state import Level, pack, unpack
from vicinal_models.data.batches import NO_SERIALS, Batch, merged, removed_in
from vicinal_models.storage.record import FORMAT, Manifest, Record

Read = Callable[[str], bytes]

# This many batches of one size become one. More would lengthen every manifest, fewer copy each row more often.
_FAN = 16


def batches_of(manifest: Manifest) -> dict[int, Level]:
    levels = manifest.state.levels.get("cases", Level()).levels
    require(all(name.isascii() and name.isdigit() and len(name) < 11 for name in levels), "batches")
    return dict(sorted((int(name), level) for name, level in levels.items()))


def cases_level(batches: dict[int, Level]) -> Level:
    return Level(levels={str(name): level for name, level in batches.items()})


def with_levels(manifest: Manifest, record: Record, **levels: Level) -> Manifest:
    state = manifest.state.model_copy(update={"levels": manifest.state.levels | levels})
    # An update of an older version fills in fields that its format lacked.
    return manifest.model_copy(update={"format": FORMAT, "record": record, "state": state})


def without_held_out(manifest: Manifest) -> Manifest:
    """The review's held-out targets may be those of removed rows."""
    if (review := manifest.state.levels.get("review")) is None:
        return manifest
    return with_levels(manifest, manifest.record, review=review.model_copy(update={"levels": {}}))


def read_batch(record: Record, levels: Sequence[Level], read: Read) -> Batch:
    """Some batches as one, with its classes numbered as stored."""
    require(levels, "rows")
    shape = len(record.columns), len(record.classes), record.id_column is not None, len(record.keep)
    return merged([Batch.from_state(unpack(level, read), *shape) for level in levels])


def in_sorted_classes(record: Record, batch: Batch) -> Batch:
    if not record.class_places:
        return batch
    require(sorted(record.class_places) == list(range(len(record.classes))), "classes")
    return batch._replace(targets=np.array(record.class_places, np.int32)[batch.targets])


def _rows(level: Level) -> int:
    return level.arrays["rows"][1][0]


def _removals(level: Level) -> int:
    return level.levels["removed"].arrays["serials"][1][0] if "removed" in level.levels else 0


def compacted(manifest: Manifest, read: Read, segments: dict[str, bytes]) -> tuple[dict[int, Level], bool]:
    """The batches, merged where they have piled up; and whether that lost the list of what was removed."""
    batches, record = batches_of(manifest), manifest.record
    names = list(batches)
    if sum(map(_removals, batches.values())) > record.rows + 1000:
        whole = read_batch(record, list(batches.values()), read)._replace(removed=NO_SERIALS)
        return {names[-1]: pack(whole.to_state(), segments)}, True
    tiers = [int(math.log(_rows(level) + _removals(level) + 1, _FAN)) for level in batches.values()]
    for tier in sorted(set(tiers)):
        start = max((place + 1 for place, each in enumerate(tiers) if each > tier), default=0)
        if tiers[start:].count(tier) >= _FAN or len(tiers) - start >= 4 * _FAN:
            joined = read_batch(record, [batches.pop(name) for name in names[start:]], read)
            return batches | {names[-1]: pack(joined.to_state(), segments)}, False
    return batches, False


def flattened(manifest: Manifest, read: Read) -> tuple[Manifest, dict[str, bytes]]:
    """An updated version as one that stands alone, with no trace of the rows that were removed."""
    record = manifest.record
    segments: dict[str, bytes] = {}
    alone = {"lineage": None, "validation": f"{record.validation}, before its rows were updated"}
    manifest = manifest.model_copy(update={"record": record.model_copy(update=alone)})
    if batches := batches_of(manifest):
        whole = read_batch(record, list(batches.values()), read)._replace(removed=NO_SERIALS)
        manifest = with_levels(manifest, manifest.record, cases=cases_level({0: pack(whole.to_state(), segments)}))
    return manifest, {digest: segments.get(digest) or read(digest) for digest in manifest.state.digests()}


def erasures(manifests: Sequence[Manifest], read: Read) -> Iterator[tuple[Level, Level, dict[str, bytes]]]:
    """For each batch with rows that none of the versions that share it answers with: it, and it without them."""
    removals: dict[str, Array] = {}

    def removed_by(level: Level) -> Array:
        if (key := level.model_dump_json()) not in removals:
            removals[key] = removed_in({"removed": unpack(level.levels["removed"], read)})
        return removals[key]

    unused: dict[str, tuple[Record, Level, Array]] = {}
    for manifest in manifests:
        levels = list(batches_of(manifest).values())
        removed = np.concatenate([NO_SERIALS, *(removed_by(level) for level in levels if _removals(level))])
        for level in levels:
            key = level.model_dump_json()
            still = unused[key][2] if key in unused else removed
            unused[key] = manifest.record, level, np.intersect1d(still, removed) if len(still) else still
    for record, level, serials in unused.values():
        if (first := level.values.get("first_serial")) is not None:
            serials = serials[(serials >= first) & (serials < first + _rows(level))]
        if len(serials) and _rows(level):
            batch = read_batch(record, [level], read)
            if (rest := batch.without(serials)) is not batch:
                segments: dict[str, bytes] = {}
                yield level, pack(rest.to_state(), segments), segments
