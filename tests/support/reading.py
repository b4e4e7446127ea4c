"""Helpers that show how a table was read, using only the public calls.

A k-NN model keeps its rows and can return them, so its stored values are what the reader made of the cells.
"""

import pandas as pd

from tests.support.data import written

# The parameters with which a k-NN model answers from the one nearest row, by distances in the data's own units.
EXACT = {"k": 1, "scale": "none"}


def column_file(file, texts, **dialect):
    """Write a CSV file that has these texts in a column x, and a different class in each row of the target y."""
    rows = [(text, f"c{row}") for row, text in enumerate(texts)]
    return file(written([("x", "y"), *rows], **dialect))


def stored(client, model, column="x"):
    """Return the values that a k-NN model holds in a column, in the order of its rows."""
    all_missing = dict.fromkeys(model.schema)
    found = client.neighbors(model, all_missing, k=model.rows, rows=True)
    ids_and_rows = sorted(zip(found.ids[0].tolist(), found.rows[0], strict=True))
    return [row[column] for _, row in ids_and_rows]


def values_read(client, model, data, column="x"):
    """Return the values that a k-NN model reads in a column of `data`, which must have the model's target too."""
    updated = client.add_rows(model, data)
    return stored(client, updated, column)[model.rows :]


def as_dates(texts):
    """Shorten stored timestamps to the form 2026-03-31 14:30:00, without the time if it is midnight."""
    return [_shorten_timestamp(text) if text else text for text in texts]


def _shorten_timestamp(text):
    return pd.Timestamp(text).tz_localize(None).isoformat(" ").removesuffix(" 00:00:00")
