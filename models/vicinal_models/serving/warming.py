"""Warming a model up, so that no caller waits for a kernel to compile or load."""

from contextlib import suppress

from vicinal_models.core.errors import InputError
from vicinal_models.core.table import RawTable
from vicinal_models.core.task import Lookup
from vicinal_models.serving.model import Model
from vicinal_models.serving.predicting import predict_rows
from vicinal_models.serving.searching import find_neighbors


def warm_up(model: Model) -> None:
    """Run each of a model's kernels once, on rows of missing values."""
    # A column with a range takes no missing value.
    blank_row = [None if column.range is None else column.range[0] for column in model.record.columns]
    # One row takes other kernels than a batch does.
    for rows in ([blank_row], [blank_row, blank_row]):
        raw = RawTable(None, rows)
        if not isinstance(model.task, Lookup):
            rule = model.stored_rule if model.has_probabilities else None
            predict_rows(model, raw, model.has_probabilities, rule)
            with suppress(InputError):
                predict_rows(model, raw, False, interval=0.5)
            with suppress(InputError):
                predict_rows(model, raw, False, likelihoods=True)
        if model.searchable is not None:
            find_neighbors(model, raw, 1)
