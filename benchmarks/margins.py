"""Linear models, SVMs and the MLP against scikit-learn and oneDAL."""

import numpy as np
import pandas as pd
import sklearn.linear_model
import sklearn.neural_network
import sklearn.svm
import sklearnex.linear_model
import sklearnex.svm

from benchmarks.race import Data, blobs, estimator, fashion, public, racing
from benchmarks.trees import housing
from tests.support.data import public_table


def adult():
    """One-hot, with its numbers standardised."""
    train, test = (public_table(f"adult.{part}").to_pandas() for part in ("train", "test"))
    frame = pd.concat([train, test])
    numbers, truth = frame.select_dtypes("number"), frame.pop("target").factorize(sort=True)[0].astype(np.int32)
    points = np.hstack(
        [(numbers - numbers.mean()) / numbers.std(), pd.get_dummies(frame.drop(columns=numbers.columns))]
    )
    points = np.ascontiguousarray(points, np.float64)
    return Data("adult", points[: len(train)], truth[: len(train)], points[len(train) :], truth[len(train) :])


def both(module, kind, dtype=None, **options):
    libraries = {"scikit-learn": sklearn, "oneDAL": sklearnex}
    return {
        name: estimator(lambda own=own: getattr(getattr(own, module), kind)(**options), dtype)
        for name, own in libraries.items()
    }


def logistic_peers(data):
    """At their default tolerance, which stops at a higher loss than Vicinal's."""
    peers = both("linear_model", "LogisticRegression", max_iter=2000)
    if data.points.shape[1] * data.truth.max() < 300:
        peers["scikit-learn, Newton"] = estimator(
            lambda: sklearn.linear_model.LogisticRegression(solver="newton-cholesky")
        )
    return peers


def main():
    satellite, spambase, digits = public("satellite").standardised(), public("spambase").standardised(), public("zip")
    people, houses, images = adult(), housing().standardised(), fashion().with_points(lambda pixels: pixels / 255)
    unscaled = {"scale": "none"}
    with racing("Linear models, SVMs and networks") as race:
        for data in (houses, blobs(1_000_000)):
            data = data._replace(truth=data.truth * 1.0, answers=data.answers * 1.0)
            race("Linear", "linear", {}, data, both("linear_model", "LinearRegression"))
        for data in (spambase, satellite, digits, people, blobs(1_000_000)):
            race("Logistic", "logistic", unscaled, data, logistic_peers(data), rounds=3)
        for data, c in [(spambase, 1), (satellite, 10), (digits, 10)]:
            race(f"RBF SVM, c={c}", "svm", unscaled | {"c": c}, data, both("svm", "SVC", C=c, cache_size=256), rounds=3)
        # scikit-learn takes half a minute on the next two.
        peers = {"oneDAL": both("svm", "SVC", cache_size=256)["oneDAL"]}
        race("RBF SVM, c=1", "svm", unscaled, people, peers, rounds=1)
        peers = {"oneDAL": both("svm", "SVR", cache_size=256)["oneDAL"]}
        race("RBF SVR", "svm", unscaled | {"c": 1, "epsilon": 0.1}, houses, peers, rounds=1)
        peers = {"scikit-learn": estimator(lambda: sklearn.svm.LinearSVC(loss="hinge", max_iter=10_000))}
        race("Linear SVM", "svm", unscaled | {"kernel": "linear"}, people, peers, rounds=3)
        race("Linear SVM", "svm", unscaled | {"kernel": "linear"}, blobs(100_000, classes=2), peers, rounds=1)
        for data, epochs in [(spambase, 30), (digits, 30), (images, 5)]:
            same = {"hidden": 100, "epochs": epochs, "batch_size": 200, "learning_rate": 0.001, "early_stopping": False}
            network = estimator(lambda epochs=epochs: sklearn.neural_network.MLPClassifier(max_iter=epochs), np.float32)
            race(f"MLP, {epochs} epochs", "mlp", unscaled | same, data, {"scikit-learn": network}, rounds=3)
