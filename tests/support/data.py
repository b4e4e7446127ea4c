"""The public data sets, which live beside the checkout."""

import csv
import gzip
import io
import os
from pathlib import Path

import numpy as np
import pyarrow.parquet

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared" / "data"
PENGUINS = ROOT / "client" / "vicinal" / "data" / "penguins.csv"


def written(rows, **dialect):
    """The rows as the text of a CSV file."""
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def public_table(name):
    return pyarrow.parquet.read_table(SHARED / f"{name}.parquet")


def public_arrays(name):
    """A numeric set's features as float64, and its target."""
    table = public_table(name)
    features = np.column_stack([column.to_numpy() for column in table.drop_columns("target").columns])
    return np.ascontiguousarray(features, np.float64), table["target"].to_numpy()


def fashion_mnist(part):
    """The images and labels of "train" or "t10k", from where Debian's dataset-fashion-mnist puts them."""
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    images, labels = (
        gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()) for name in ("images-idx3", "labels-idx1")
    )
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784), np.frombuffer(labels, np.uint8, offset=8)
