"""Every algorithm, by name."""

from typing import Any

from vicinal_models.auto import Auto
from vicinal_models.base import Algorithm
from vicinal_models.bayes.aode import Aode
from vicinal_models.bayes.bayes_net import BayesNet
from vicinal_models.bayes.naive_bayes import NaiveBayes
from vicinal_models.linear.regression import Linear, Polynomial
from vicinal_models.linear.single_layer import Lms, Logistic, Perceptron
from vicinal_models.neighbors.dann import Dann
from vicinal_models.neighbors.knn import Knn
from vicinal_models.neighbors.local_linear import LocalLinear
from vicinal_models.neural.cnn import Cnn
from vicinal_models.neural.mlp import Mlp
from vicinal_models.neural.rbf_network import RbfNetwork
from vicinal_models.neural.rnn import Rnn
from vicinal_models.problems import InputError, quote, suggest
from vicinal_models.prototypes.gaussian_mixture import GaussianMixture
from vicinal_models.prototypes.lvq import Lvq
from vicinal_models.prototypes.nearest import KmeansPrototypes
from vicinal_models.svm.bayesian import BayesianSvm
from vicinal_models.svm.clustering import SupportVectorClustering
from vicinal_models.svm.svm import Svm
from vicinal_models.trees.boosting import Boosting
from vicinal_models.trees.cart import Cart, Id3
from vicinal_models.trees.chaid import Chaid
from vicinal_models.trees.forest import RandomForest
from vicinal_models.trees.model_tree import ModelTree

_ALL: list[type[Algorithm[Any]]] = [
    Knn,
    LocalLinear,
    Dann,
    NaiveBayes,
    Aode,
    BayesNet,
    KmeansPrototypes,
    Lvq,
    GaussianMixture,
    Cart,
    Id3,
    Chaid,
    ModelTree,
    RandomForest,
    Boosting,
    Linear,
    Polynomial,
    Logistic,
    Perceptron,
    Lms,
    Svm,
    BayesianSvm,
    SupportVectorClustering,
    Mlp,
    RbfNetwork,
    Cnn,
    Rnn,
]

ALGORITHMS = {algorithm.name: algorithm for algorithm in _ALL}
ON_OFFER: dict[str, type[Algorithm[Any]]] = {Auto.name: Auto, **ALGORITHMS}  # type: ignore[type-abstract]


def find_algorithm(name: str) -> type[Algorithm[Any]]:
    if name not in ON_OFFER:
        raise InputError(f"There is no algorithm {quote(name)}. {suggest(name, ON_OFFER)}")
    return ON_OFFER[name]
