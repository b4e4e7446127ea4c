"""Each algorithm's parameters, sizes and peers. A peer gets the same raw table, so its encoding is timed too."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import daal4py.mb
import lightgbm
import numpy as np
import skl2onnx
import sklearnex.ensemble
import sklearnex.linear_model
import sklearnex.neighbors
import sklearnex.svm
from sklearn import clone, discriminant_analysis, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, PolynomialFeatures, StandardScaler

from benchmarks.trees import in_onnx

SMALL, MEDIUM, LARGE, FOR_KERNELS = (1000,), (1000, 100_000), (1000, 100_000, 1_000_000), (1000, 20_000)
TWENTY_EPOCHS = {"epochs": 20, "batch_size": 200, "learning_rate": 0.001, "early_stopping": False}


class Entry(NamedTuple):
    sizes: tuple[int, ...]
    params: Mapping = {}
    # By name: the steps after the encoding. Those of scikit-learn that take minutes have a largest size.
    peers: Mapping = {}
    # "codes" for trees, "one-hot" where scale plays no part, and otherwise "scaled".
    encoding: str = "scaled"
    task: str = "classification"
    slow_past: int = 10**6


ENTRIES = {
    "knn": Entry(
        LARGE,
        {},
        {
            "scikit-learn": [neighbors.KNeighborsClassifier(n_jobs=2)],
            "oneDAL": [sklearnex.neighbors.KNeighborsClassifier()],
        },
        slow_past=100_000,
    ),
    "local_linear": Entry(MEDIUM, task="regression"),
    "dann": Entry(FOR_KERNELS),
    "naive_bayes": Entry(LARGE, {}, {"scikit-learn": [naive_bayes.GaussianNB()]}, "codes"),
    "aode": Entry(MEDIUM),
    "bayes_net": Entry(MEDIUM),
    "kmeans_prototypes": Entry(MEDIUM),
    "lvq": Entry(MEDIUM),
    "gaussian_mixture": Entry(
        LARGE,
        {"components": 1},
        {"scikit-learn": [discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=1e-3)]},
    ),
    "cart": Entry(LARGE, {"max_depth": 10}, {"scikit-learn": [tree.DecisionTreeClassifier(max_depth=10)]}, "codes"),
    "id3": Entry(
        MEDIUM,
        {"max_depth": 10},
        {"scikit-learn": [tree.DecisionTreeClassifier(criterion="entropy", max_depth=10)]},
        "codes",
    ),
    "chaid": Entry(MEDIUM),
    "model_tree": Entry(FOR_KERNELS, task="regression"),
    "random_forest": Entry(
        MEDIUM,
        {},
        {"scikit-learn": [RandomForestClassifier(n_jobs=2)], "oneDAL": [sklearnex.ensemble.RandomForestClassifier()]},
        "codes",
        slow_past=1000,
    ),
    "boosting": Entry(
        MEDIUM,
        {"trees": 100, "column_share": 1},
        {"LightGBM": [lightgbm.LGBMClassifier(learning_rate=0.06, reg_lambda=1, verbosity=-1)]},
        "codes",
    ),
    "linear": Entry(
        LARGE,
        {},
        {"scikit-learn": [linear_model.LinearRegression()], "oneDAL": [sklearnex.linear_model.LinearRegression()]},
        "one-hot",
        "regression",
        100_000,
    ),
    "polynomial": Entry(
        MEDIUM, {}, {"oneDAL": [PolynomialFeatures(), sklearnex.linear_model.Ridge(1e-6)]}, task="regression"
    ),
    "logistic": Entry(
        LARGE,
        {},
        {
            "scikit-learn": [linear_model.LogisticRegression(max_iter=500)],
            "oneDAL": [sklearnex.linear_model.LogisticRegression(max_iter=500)],
        },
        slow_past=100_000,
    ),
    "perceptron": Entry(MEDIUM, {}, {"scikit-learn": [linear_model.Perceptron(n_jobs=2)]}),
    "lms": Entry(MEDIUM, {}, {"scikit-learn": [linear_model.SGDRegressor()]}, task="regression"),
    "svm": Entry(FOR_KERNELS, {}, {"scikit-learn": [svm.SVC()], "oneDAL": [sklearnex.svm.SVC()]}, slow_past=1000),
    "bayesian_svm": Entry(SMALL),
    "support_vector_clustering": Entry(FOR_KERNELS, task="clustering"),
    "mlp": Entry(MEDIUM, TWENTY_EPOCHS, {"scikit-learn": [neural_network.MLPClassifier(max_iter=20)]}),
    "rbf_network": Entry(FOR_KERNELS),
    "cnn": Entry(SMALL, {"epochs": 5, "image_shape": [4, 4]}),
    "rnn": Entry(SMALL, {"epochs": 5}),
}


def pipeline(steps, encoding, is_mixed):
    steps, scaler = [clone(step) for step in steps], [StandardScaler()] * (encoding == "scaled")
    if not is_mixed:
        return make_pipeline(*scaler, *steps)
    numbers = [SimpleImputer(), *scaler]
    # Products are of the numbers alone, as in Vicinal.
    if isinstance(steps[0], PolynomialFeatures):
        numbers.append(steps.pop(0))
    texts = (
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        if encoding == "codes"
        else OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    )
    columns = (make_pipeline(*numbers), make_column_selector("number")), (texts, make_column_selector("text"))
    return make_pipeline(make_column_transformer(*columns), *steps)


def predictors(fitted, points):
    """The fitted peers, and for numbers, the same models in the quicker run times that take them."""
    found = {name: model.predict for name, model in fitted.items()}
    if isinstance(points, np.ndarray) and len(points) <= 100_000:
        if "LightGBM" in fitted:
            found["oneDAL"] = daal4py.mb.convert_model(fitted["LightGBM"][-1].booster_).predict
        # ONNX Runtime searches for neighbours by brute force.
        elif "scikit-learn" in fitted and not hasattr(fitted["scikit-learn"][-1], "kneighbors"):
            with suppress(skl2onnx.common.exceptions.MissingShapeCalculator):
                options = {"zipmap": False} if hasattr(fitted["scikit-learn"], "classes_") else None
                found["ONNX"] = in_onnx(
                    skl2onnx.to_onnx(fitted["scikit-learn"], points[:1].astype(np.float32), options=options)
                )
    return found
