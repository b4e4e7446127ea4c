"""The matrix's tables. They are generated, and nothing else in the project uses them."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

QUERIES = 10_000


def numeric(rows):
    points, labels = make_classification(
        rows + QUERIES, 16, n_informative=6, n_redundant=6, n_classes=3, class_sep=1.5, flip_y=0.02, random_state=1
    )
    return np.ascontiguousarray(points), labels, np.sin(points[:, 0]) + points[:, 1] * points[:, 2] / 4 + labels


def mixed(rows):
    """Six numbers, two with missing values, and five columns of text with 3 to 40 values, some much commoner."""
    points, labels, amounts = numeric(rows)
    rng, frame = np.random.default_rng(1), pd.DataFrame(points[:, :6] * [1, 10, 100, 1, 10, 100]).add_prefix("number_")
    frame.iloc[:, :2] = frame.iloc[:, :2].mask(rng.random((len(frame), 2)) < 0.05)
    for at, count in enumerate((3, 5, 10, 20, 40)):
        codes = (pd.Series(points[:, 6 + at]).rank(pct=True) ** 2 * (count - 0.01)).astype(int)
        frame[f"text_{at}"] = np.array([f"value {code} of {count}" for code in rng.permutation(count)])[codes]
    return frame, labels, amounts


TABLES = {"numeric": numeric, "mixed": mixed}
