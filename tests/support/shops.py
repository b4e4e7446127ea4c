"""A table with a column of many categories."""

import numpy as np
import pandas as pd


def shops(rows, count, seed=0):
    """The features; and each row's shop effect, which is the same for a shop whatever the seed."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(rows) % count
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    frame.insert(1, "shop", [f"s{code:05}" for code in codes])
    frame["kind"] = rng.choice(["u", "v", "w"], rows)
    return frame, np.random.default_rng(count).normal(size=count)[codes]
