"""The Bayes family against scikit-learn, pgmpy and Weka (Debian's weka and default-jdk-headless)."""

import logging
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

from benchmarks.race import blobs, estimator, racing

TAN = ["weka.classifiers.bayes.BayesNet", "-D", "-Q", "weka.classifiers.bayes.net.search.local.TAN"]
CLIMB = [*TAN[:3], "weka.classifiers.bayes.net.search.local.HillClimber", "--", "-P", "3", "-R", "-S", "MDL"]


def weka(*classifier):
    """It discretises as Vicinal does. Its time is the best of some rounds in one JVM, with the rows loaded."""

    def peer(data):
        with tempfile.TemporaryDirectory() as folder:
            np.column_stack([data.points, data.truth]).tofile(Path(folder, "train"))
            np.column_stack([data.queries, data.answers]).tofile(Path(folder, "test"))
            shape = map(str, (data.points.shape[1], data.truth.max() + 1, 5 if len(data.points) < 10**5 else 1))
            java = ["java", "-Xmx8g", "-cp", "/usr/share/java/weka.jar", Path(__file__).with_name("WekaPeer.java")]
            printed = subprocess.run([*java, folder, *shape, *classifier], check=True, capture_output=True).stdout
            return *map(float, printed.split()), np.fromfile(Path(folder, "answers"), np.int8)

    return peer


def pgmpy_tan(data):
    """On ready-made bins, which flatters it. It predicts 200 rows, and the time is scaled up."""
    with warnings.catch_warnings(action="ignore"):
        from pgmpy.estimators import TreeSearch
        from pgmpy.models import DiscreteBayesianNetwork

    logging.disable(logging.WARNING)
    frame, queries = (pd.DataFrame(np.digitize(each, [-1, -0.3, 0.3, 1])).add_prefix("x") for each in data[1::2])
    frame, started = frame.assign(target=data.truth), time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        graph = TreeSearch(frame, root_node="x0", n_jobs=1).estimate("tan", class_node="target", show_progress=False)
        network = DiscreteBayesianNetwork(graph.edges()).fit(frame)
        fitted = time.perf_counter()
        network.predict_probability(queries[:200])
    return fitted - started, (time.perf_counter() - fitted) * len(queries) / 200, np.full(len(queries), -1)


def main():
    with racing("Bayes") as race:
        for rows in (10_000, 1_000_000):
            data = blobs(rows)
            counts = data.with_points(lambda points: np.floor(np.abs(points + 1) * 2))
            flags = data.with_points(lambda points: (points > 0).astype(float))
            race("Gaussian naive Bayes", "naive_bayes", {}, data, {"scikit-learn": estimator(GaussianNB)})
            peers = {"scikit-learn": estimator(MultinomialNB)}
            race("Multinomial", "naive_bayes", {"likelihoods": "multinomial"}, counts, peers)
            peers = {"scikit-learn": estimator(lambda: BernoulliNB(binarize=None))}
            race("Bernoulli", "naive_bayes", {"likelihoods": "bernoulli"}, flags, peers)
            race("AODE", "aode", {}, data, {}, timed_apart={"Weka": weka("weka.classifiers.bayes.AODE")})
            race("TAN", "bayes_net", {}, data, {}, timed_apart={"Weka": weka(*TAN), "pgmpy": pgmpy_tan})
            if rows < 10**5:
                race(
                    "Learned network", "bayes_net", {"structure": "learn"}, data, {}, timed_apart={"Weka": weka(*CLIMB)}
                )
