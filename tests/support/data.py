"""The public data sets, which live beside the checkout."""

from pathlib import Path

import numpy as np
import pyarrow.parquet

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared" / "data"
PENGUINS = ROOT / "client" / "vicinal" / "data" / "penguins.csv"


def public_table(name):
    return pyarrow.parquet.read_table(SHARED / f"{name}.parquet")


def public_arrays(name):
    """A numeric set's features as float64, and its target."""
    table = public_table(name)
    features = np.column_stack([column.to_numpy() for column in table.drop_columns("target").columns])
    return np.ascontiguousarray(features, np.float64), table["target"].to_numpy()
