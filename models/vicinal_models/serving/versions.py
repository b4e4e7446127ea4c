"""Deriving a later version's model from an earlier one, for the algorithms that keep rows.

The two share most of their memory, so a stream of small updates loads nothing again.
"""

import numpy as np

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.data.batches import Batch
from vicinal_models.data.encoding import Encoder
from vicinal_models.serving.model import Model
from vicinal_models.storage.record import Manifest, Record
from vicinal_models.storage.stored_rows import ReadSegment, batches_of, in_sorted_classes, read_batch


def apply_batch(model: Model, record: Record, batch: Batch) -> Model:
    """Return the model of `record`, which is `model` with the batch's removals and rows."""
    task = record.make_task()
    old_class_indices = task.indices_of(model.task.labels)
    predictor = model.require_searchable().with_batch(in_sorted_classes(record, batch), old_class_indices, task)
    assert isinstance(predictor, Algorithm)
    if record.columns == model.record.columns:
        # The columns can hold many category names, which the two then share too.
        record = record.model_copy(update={"columns": model.record.columns})
        encoder = model.encoder
    else:
        encoder = Encoder(record.columns, record.full_width())
    return Model(record, encoder, model.features, predictor, model.residuals)


def load_descendant(ancestor: Model, ancestor_version: int, manifest: Manifest, read: ReadSegment) -> Model:
    """Load the version of `manifest` by applying the batches that were written after its ancestor."""
    later = [level for version, level in batches_of(manifest).items() if version > ancestor_version]
    batch = read_batch(manifest.record, later, read)
    # A merged batch also has rows that the ancestor already holds.
    new_rows = np.flatnonzero(batch.serials >= ancestor.record.next_serial)
    return apply_batch(ancestor, manifest.record, batch.take(new_rows))
