"""Trees, forests and boosting against oneDAL, scikit-learn, LightGBM and ONNX Runtime."""

import math
import pickle

import daal4py.mb
import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
import skl2onnx
import sklearn.ensemble
import sklearn.tree
import sklearnex.ensemble
from onnxmltools.convert.common.data_types import FloatTensorType

from benchmarks.race import Data, estimator, fashion, public, racing
from benchmarks.timing import row, start_table
from tests.support.data import public_table
from tests.support.models import packed
from vicinal_models.compute.parallel import THREADS


def adult():
    """With categories as codes, since most peers take only numbers."""
    train, test = (public_table(f"adult.{part}").to_pandas() for part in ("train", "test"))
    frame = pd.concat([train, test]).apply(
        lambda own: own if own.dtype.kind in "if" else own.astype("category").cat.codes
    )
    points, truth = np.array(frame.drop(columns="target"), np.float64, order="C"), frame.target.to_numpy(np.int32)
    return Data("adult", points[: len(train)], truth[: len(train)], points[len(train) :], truth[len(train) :])


def housing():
    frame = public_table("california_housing").to_pandas().dropna().sample(frac=1, random_state=0)
    points, truth = np.array(frame.drop(columns="target"), np.float64, order="C"), frame.target.to_numpy(float) / 1e5
    return Data("California housing", points[:16_000], truth[:16_000], points[16_000:], truth[16_000:])


def patches(images):
    """A million real rows: is a pixel brighter than the one two above it? From 12 pixels further out."""
    rng, pixels = np.random.default_rng(0), images.points.reshape(-1, 28, 28)
    image, y, x = rng.integers([0, 4, 4], [len(pixels), 24, 24], (1_100_000, 3)).T
    around = [(-4, 0), (2, 0), *((down, across) for down in (-3, -2, -1, 0, 1) for across in (-1, 1))]
    points = np.column_stack([pixels[image, y + down, x + across] for down, across in around])
    truth = (pixels[image, y, x] > pixels[image, y - 2, x]).astype(np.int32)
    return Data("pixel patches", points[: 10**6], truth[: 10**6], points[10**6 :], truth[10**6 :])


def kind_of(truth):
    return "Classifier" if truth.dtype == np.int32 else "Regressor"


def tries(data):
    return math.isqrt(data.points.shape[1]) if data.truth.dtype == np.int32 else -(-data.points.shape[1] // 3)


def forest(library, data, trees=100):
    kind = getattr(library, f"RandomForest{kind_of(data.truth)}")
    return lambda: kind(trees, max_features=tries(data), n_jobs=THREADS, random_state=0)


def lightgbm_model(truth, **options):
    return getattr(lightgbm, f"LGBM{kind_of(truth)}")(n_jobs=THREADS, verbosity=-1, **options)


def in_onnx(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [session.get_outputs()[0].name], session.get_inputs()[0].name
    return lambda queries: session.run(names[0], {names[1]: queries.astype(np.float32)})[0]


def onnx_forest(data):
    def peer(points, truth):
        model, points = forest(sklearn.ensemble, data)(), points.astype(np.float32)
        options = {"zipmap": False} if truth.dtype == np.int32 else None
        return in_onnx(skl2onnx.to_onnx(model.fit(points, truth), points[:1], options=options))

    return peer


def boosting_peers(data, rounds):
    """One LightGBM model, with Vicinal's settings, in each run time."""
    options = {"n_estimators": rounds, "learning_rate": 0.06, "reg_lambda": 1, "feature_fraction_bynode": 0.5}
    fitted = {}

    def native(points, truth):
        fitted["model"] = lightgbm_model(truth, **options).fit(points, truth)
        return fitted["model"].predict

    def onnx(points, truth):
        shape = [("x", FloatTensorType([None, points.shape[1]]))]
        return in_onnx(onnxmltools.convert_lightgbm(fitted["model"], initial_types=shape, zipmap=False))

    kind = getattr(sklearn.ensemble, f"HistGradientBoosting{kind_of(data.truth)}")
    return {"LightGBM": native}, {
        "oneDAL": lambda *_: daal4py.mb.convert_model(fitted["model"].booster_).predict,
        "ONNX Runtime": onnx,
        "scikit-learn": estimator(lambda: kind(max_iter=rounds, learning_rate=0.06, early_stopping=False)),
    }


def main():
    small, images = [public("satellite"), public("zip"), public("spambase"), adult(), housing()], fashion()
    with racing("Trees") as race:
        for data in [*small, images, patches(images)]:
            is_small = len(data.points) < 50_000
            # On the large sets scikit-learn and LightGBM take minutes, and are several times slower than oneDAL.
            peers = {"oneDAL": estimator(forest(sklearnex.ensemble, data), np.float32)}
            if is_small:
                share = tries(data) / data.points.shape[1]
                mode = {
                    "boosting_type": "rf",
                    "subsample": 0.632,
                    "subsample_freq": 1,
                    "feature_fraction_bynode": share,
                }
                deep = {"num_leaves": len(data.points) // 4, "min_child_samples": 1, "min_child_weight": 1e-9}
                peers["scikit-learn"] = estimator(forest(sklearn.ensemble, data), np.float32)
                if data.truth.max() == 1:
                    peers["LightGBM"] = estimator(lambda d=data, m=mode | deep: lightgbm_model(d.truth, **m))
            predictors = {"ONNX Runtime": onnx_forest(data)} if len(data.points) < 10_000 else None
            race("Forest", "random_forest", {}, data, peers, rounds=3 if is_small else 1, predictors=predictors)
        for data in small:
            tree = getattr(sklearn.tree, f"DecisionTree{kind_of(data.truth)}")
            race("CART", "cart", {}, data, {"scikit-learn": estimator(tree, np.float32)}, rounds=3)
        for data in (small[0], *small[2:]):
            peers, predictors = boosting_peers(data, 200)
            race("Boosting, 200 rounds", "boosting", {"trees": 200}, data, peers, rounds=3, predictors=predictors)
    start_table("A stored forest", "Data", "Vicinal", "scikit-learn's pickle", "Share")
    for data in (small[0], small[2], small[4]):
        manifest, segments = packed(data.points, data.truth, algorithm="random_forest")
        ours = len(manifest.to_bytes()) + sum(map(len, segments.values()))
        theirs = len(pickle.dumps(forest(sklearn.ensemble, data)().fit(data.points, data.truth)))
        row(data.name, f"{ours / 1e6:.1f} MB", f"{theirs / 1e6:.1f} MB", f"{ours / theirs:.0%}")
