"""Seeing how a table was read, through the public calls."""

import pandas as pd

from tests.support.data import written

EXACT = {"k": 1, "scale": "none"}


def column_file(file, texts, **dialect):
    """A file with these texts as its column x, and a target y."""
    return file(written([("x", "y"), *((text, f"c{row}") for row, text in enumerate(texts))], **dialect))


def stored(client, model, column="x"):
    """The values that a k-NN model holds in a column, in the order of its rows."""
    blank = dict.fromkeys(model.schema)
    found = client.neighbors(model, blank, k=model.rows, rows=True)
    return [row[column] for _, row in sorted(zip(found.ids[0].tolist(), found.rows[0], strict=True))]


def read_as(client, model, data, column="x"):
    """The values that a k-NN model reads in a column of `data`, which has the model's target too."""
    return stored(client, client.add_rows(model, data), column)[model.rows :]


def as_dates(texts):
    return [text and pd.Timestamp(text).tz_localize(None).isoformat(" ").removesuffix(" 00:00:00") for text in texts]
