"""The terms of a polynomial regression: a design matrix's features, and the products of its numeric ones."""

import itertools
import math

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute import tiles as tiling
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import kernel
from vicinal_models.compute.simd import WIDTH
from vicinal_models.features.design_matrix import DesignMatrix

# A term, as the sorted indices of the features that it multiplies. (0, 0, 2) is feature 0 squared, times feature 2.
Monomial = tuple[int, ...]

# Values are clipped to this magnitude, so that the product of two of them is finite.
LARGEST_TERM = 1e150


def term_count(design: DesignMatrix, degree: int) -> int:
    """Count the terms without listing them, since there may be too many to list."""
    numeric_count = len(_numeric_features(design))
    # The binomial coefficient also counts the constant and the numeric features themselves.
    product_count = math.comb(numeric_count + degree, degree) - 1 - numeric_count
    return design.width + product_count


def dense_term_count(design: DesignMatrix, degree: int) -> int:
    """Count the terms, without the indicators of columns with many categories."""
    return term_count(design.dense_part(), degree)


class PolynomialTerms:
    """The design matrix's features, followed by every product of 2 to `degree` numeric features.

    The *dense* terms are all but the indicators of columns with many categories. Only they are ever held as tiles.
    """

    def __init__(self, design: DesignMatrix, degree: int) -> None:
        self.design = design
        self.degree = degree
        self.dense_design = design.dense_part()

        numeric_features = _numeric_features(design)
        products: list[Monomial] = []
        for size in range(2, degree + 1):
            products += itertools.combinations_with_replacement(numeric_features, size)
        self.monomials: list[Monomial] = [(feature,) for feature in range(design.width)]
        self.monomials += products
        self.is_dense = np.append(~design.is_sparse_feature(), np.ones(len(products), bool))

        # Each product is an earlier term times one more feature. These are their indices among the dense terms.
        index_of = {monomial: index for index, monomial in enumerate(self.monomials)}
        pairs = np.array([(index_of[product[:-1]], product[-1]) for product in products], np.int64)
        dense_indices = np.cumsum(self.is_dense) - 1
        self._factor_pairs = dense_indices[pairs]

    def expand(self, feature_tiles: Array) -> Array:
        """Return tiles of the dense terms, given tiles of `dense_design`'s features."""
        if len(self._factor_pairs) == 0:
            return feature_tiles
        return _append_products(feature_tiles, self._factor_pairs)

    def product(self, values: Array, weights: Array, biases: Array) -> Array:
        """Return tiles of terms @ weights.T + biases, for rows of a table. `weights` is (outputs, terms)."""
        if not self.design.sparse_columns:
            return tiling.product(self.expand(self.design.tiles(values)), weights, biases)
        # The sparse product reads only the features' weights, which come first.
        results = self.design.product(values, weights, biases)
        if len(self._factor_pairs) > 0:
            dense_terms = self.expand(self.dense_design.tiles(values))
            products = np.ascontiguousarray(dense_terms[:, self.dense_design.width :])
            product_weights = np.ascontiguousarray(weights[:, self.design.width :])
            results += tiling.product(products, product_weights, np.zeros(len(biases)))
        return results


def _numeric_features(design: DesignMatrix) -> list[int]:
    return design.starts[~design.is_category].tolist()


@kernel
def _append_products(tiles: Array, factor_pairs: Array) -> Array:
    """Return a copy of `tiles`, of (tiles, features, 16), with one more column for each pair.

    `factor_pairs` is (products, 2). A new column is the clipped product of the two columns that its pair names, which
    must both come before it. The last tile's padding is multiplied like any other row.
    """
    width = tiles.shape[1]
    terms = np.empty((len(tiles), width + len(factor_pairs), WIDTH))
    for tile in range(len(tiles)):
        for column in range(width):
            tiling.store_column(terms, tile, column, tiling.load_column(tiles, tile, column))
        for pair in range(len(factor_pairs)):
            left = tiling.load_column(terms, tile, factor_pairs[pair, 0])
            right = tiling.load_column(terms, tile, factor_pairs[pair, 1])
            product = simd.multiply(left, right)
            clipped = simd.minimum(simd.maximum(product, -LARGEST_TERM), LARGEST_TERM)
            tiling.store_column(terms, tile, width + pair, clipped)
    return terms
