"""`auto` with its default budget, against the best of three default models on the test rows of each public table."""

import os
import re
import tempfile
import time

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import vicinal
from benchmarks.timing import row, start_table
from tests.support.data import public_table

SPLIT = ["satellite", "zip", "vowel", "spambase", "adult", "abalone", "gunpoint"]
WHOLE = [
    "california_housing",
    "credit_g",
    "house_votes",
    "mushroom",
    "titanic",
    "penguins",
    "iris",
    "esl_mixture",
    "geonames_cities",
]


def parts(name):
    if name in SPLIT:
        return [public_table(f"{name}.{part}").to_pandas() for part in ("train", "test")]
    return train_test_split(public_table(name).to_pandas(), test_size=0.3, random_state=0)


def loss(truth, answers):
    return np.sqrt(np.mean((truth - answers) ** 2)) if truth.dtype.kind in "if" else 100 * np.mean(truth != answers)


def peers(training, test, columns):
    """The SVM runs both on raw and on standardised columns, as far as it ends in minutes."""
    both = pd.get_dummies(pd.concat([training, test])[columns], dtype=float).to_numpy(float)
    is_number = training.target.dtype.kind in "if"
    forest, svm, boosting = (
        (RandomForestRegressor, SVR, LGBMRegressor) if is_number else (RandomForestClassifier, SVC, LGBMClassifier)
    )
    models = {"forest": [forest(n_jobs=2, random_state=0)]}
    if len(training) < 40_000:
        models |= {"LightGBM": [boosting(verbose=-1)], "SVM": [StandardScaler(), svm()]}
    if len(training) < 10_000:
        models["raw SVM"] = [svm()]
    for name, steps in models.items():
        fitted = make_pipeline(SimpleImputer(), *steps).fit(both[: len(training)], training.target)
        yield loss(test.target, fitted.predict(both[len(training) :])), name


def main():
    start_table("auto, with 30 s", "Table", "Test rows", "Winner", "Error % or RMSE", "Best peer", "Seconds")
    with tempfile.TemporaryDirectory() as folder, vicinal.Client.local(folder) as client:
        for name in filter(re.compile(os.environ.get("RACES", "")).search, SPLIT + WHOLE):
            training, test = parts(name)
            task, started = "regression" if training.target.dtype.kind in "if" else None, time.perf_counter()
            model = client.train(name, training, "target", algorithm="auto", task=task)
            seconds, ours = time.perf_counter() - started, loss(test.target, client.predict(model, test).values)
            best, peer = min(peers(training, test, list(model.schema)))
            row(
                name,
                f"{len(test):,}",
                model.algorithm,
                f"{ours:,.6g}" if ours > 100 else f"{ours:.3f}" if task else f"{ours:.2f}",
                f"{best:,.6g} ({peer})" if best > 100 else f"{best:.{3 if task else 2}f} ({peer})",
                f"{seconds:.0f}",
            )
