"""Every algorithm, by name."""

from typing import Any

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.algorithms.bayes.aode import Aode
from vicinal_models.algorithms.bayes.bayes_net import BayesNet
from vicinal_models.algorithms.bayes.naive_bayes import NaiveBayes
from vicinal_models.algorithms.linear.regression import Linear, Polynomial
from vicinal_models.algorithms.linear.single_layer import Lms, Logistic, Perceptron
from vicinal_models.algorithms.neighbors.dann import Dann
from vicinal_models.algorithms.neighbors.knn import Knn
from vicinal_models.algorithms.neighbors.local_linear import LocalLinear
from vicinal_models.algorithms.neural.cnn import Cnn
from vicinal_models.algorithms.neural.mlp import Mlp
from vicinal_models.algorithms.neural.rbf_network import RbfNetwork
from vicinal_models.algorithms.neural.rnn import Rnn
from vicinal_models.algorithms.prototypes.gaussian_mixture import GaussianMixture
from vicinal_models.algorithms.prototypes.kmeans_prototypes import KmeansPrototypes
from vicinal_models.algorithms.prototypes.lvq import Lvq
from vicinal_models.algorithms.svm.bayesian import BayesianSvm
from vicinal_models.algorithms.svm.clustering import SupportVectorClustering
from vicinal_models.algorithms.svm.svm import Svm
from vicinal_models.algorithms.trees.boosting import Boosting
from vicinal_models.algorithms.trees.cart import Cart, Id3
from vicinal_models.algorithms.trees.chaid import Chaid
from vicinal_models.algorithms.trees.forest import RandomForest
from vicinal_models.algorithms.trees.model_tree import ModelTree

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
