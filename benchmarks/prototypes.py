"""Prototypes and mixtures against scikit-learn and oneDAL. None of the peers has LVQ."""

import daal4py
import numpy as np
import sklearn.cluster
import sklearnex.cluster
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.mixture import GaussianMixture

from benchmarks.race import blobs, estimator, public, racing


def kmeans_for_each_class(library, count):
    def peer(points, truth):
        each = [library.KMeans(count, random_state=0).fit(points[truth == label]) for label in np.unique(truth)]
        # Its own search for the nearest centre is quicker than a nearest-neighbour classifier.
        centres = np.vstack([own.cluster_centers_ for own in each])
        joined = library.KMeans(len(centres), init=centres, max_iter=1).fit(np.repeat(centres, 2, axis=0))
        return lambda queries: joined.predict(queries) // count

    return peer


def mixtures(fit_one):
    def peer(points, truth):
        each, priors = [fit_one(points[truth == label]) for label in np.unique(truth)], np.log(np.bincount(truth))
        return lambda queries: (np.column_stack([own.score_samples(queries) for own in each]) + priors).argmax(axis=1)

    return peer


def onedal_mixture(points):
    """From k-means, and to the same tolerance. oneDAL has no predict for it, so scikit-learn's serves."""
    groups = sklearnex.cluster.KMeans(3, random_state=0).fit(points).labels_
    parts = [points[groups == group] for group in range(3)]
    start = np.array([[len(part) / len(points) for part in parts]]), np.array([part.mean(0) for part in parts])
    found = daal4py.em_gmm(3, maxIterations=100, accuracyThreshold=1e-3 * len(points)).compute(
        points, *start, [np.cov(part.T) for part in parts]
    )
    model = GaussianMixture(3)
    model.weights_, model.means_ = found.weights[0], found.means
    model.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(np.array(found.covariances))).mT
    return model


def main():
    with racing("Prototypes and mixtures") as race:
        for data in (public("satellite").standardised(), blobs(10_000), blobs(1_000_000)):
            peers = {
                "scikit-learn": kmeans_for_each_class(sklearn.cluster, 10),
                "oneDAL": kmeans_for_each_class(sklearnex.cluster, 10),
            }
            race("10 prototypes a class", "kmeans_prototypes", {"prototypes": 10}, data, peers)
            peers = {"scikit-learn": mixtures(lambda points: GaussianMixture(3, random_state=0).fit(points))}
            race(
                "3 Gaussians a class",
                "gaussian_mixture",
                {"components": 3},
                data,
                peers | {"oneDAL": mixtures(onedal_mixture)},
            )
            race(
                "QDA",
                "gaussian_mixture",
                {"components": 1},
                data,
                {"scikit-learn": estimator(QuadraticDiscriminantAnalysis)},
            )
            peers = {"scikit-learn": estimator(lambda: LinearDiscriminantAnalysis(solver="lsqr"))}
            race("LDA", "gaussian_mixture", {"components": 1, "covariance": "tied"}, data, peers)
