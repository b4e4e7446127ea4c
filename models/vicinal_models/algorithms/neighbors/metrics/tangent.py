"""Two-sided tangent distance between images (Simard, Le Cun and Denker; ESL 13.3.3).

Each image spans a plane with its seven tangents: two shifts, rotation, scaling, two shears and thickening.
The distance is that between two images' planes: a least-squares problem in 14 unknowns.
"""

import math
from typing import NamedTuple

import numpy as np

from vicinal_models.algorithms.neighbors.alignment import FLOATS_PER_CACHE_LINE, first_aligned_index
from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH

# Each unknown has a ridge penalty of this fraction of its tangent's squared length. Two images of one shape have
# nearly parallel tangents, and could otherwise meet by sliding far along both.
RIDGE = 0.01

# The vectors of one problem are the query's tangents, the candidate's tangents, and then the images' difference.
# One more, of zeros, lets them be taken four at a time.
_TANGENTS = 7
_DIFFERENCE = 2 * _TANGENTS
_VECTORS = 16
_SMALLEST_PIVOT = 1e-300

# The rows of the grid: each pixel's offsets from the centre, and 1 or 0 for whether it has each of four neighbours.
_X, _Y, _HAS_RIGHT, _HAS_LEFT, _HAS_BELOW, _HAS_ABOVE = range(6)
_GRID_ROWS = 6

_BLUR_DEVIATIONS = 3


class TangentReranker(NamedTuple):
    """The tangent distance as a `Reranker`."""

    shortlist: int
    image_shape: tuple[int, int]
    # The factor that scaling puts on every pixel.
    pixel_weight: float

    def distances(self, queries: Array, candidates: Array, targets: Array) -> Array:
        height, width = self.image_shape
        return self.pixel_weight * _tangent_distances(queries, candidates, height, width)


def gaussian_blur(images: Array, shape: tuple[int, int], deviation: float) -> Array:
    """Blur images, of (images, pixels). Beyond the border, the edge pixels are repeated."""
    radius = math.ceil(_BLUR_DEVIATIONS * deviation)
    if radius == 0:
        return images
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / deviation) ** 2)
    height, width = shape
    return _convolve(images, height, width, taps / taps.sum())


@kernel
def _convolve(images: Array, height: int, width: int, taps: Array) -> Array:
    """Convolve each of `images`, of (images, height * width), with an odd number of taps: across, and then down."""
    result = np.zeros_like(images)
    across = np.empty(height * width)
    radius = len(taps) // 2
    for image in range(len(images)):
        across[:] = 0
        for y in range(height):
            for tap in range(len(taps)):
                for x in range(width):
                    source_x = min(max(x + tap - radius, 0), width - 1)
                    across[y * width + x] += taps[tap] * images[image, y * width + source_x]
        for y in range(height):
            for tap in range(len(taps)):
                source_y = min(max(y + tap - radius, 0), height - 1)
                for x in range(width):
                    result[image, y * width + x] += taps[tap] * across[source_y * width + x]
    return result


@inline
def _fill_grid(grid: Array, height: int, width: int) -> None:
    for pixel in range(height * width):
        y, x = divmod(pixel, width)
        grid[_X, pixel] = x - (width - 1) / 2
        grid[_Y, pixel] = y - (height - 1) / 2
        grid[_HAS_RIGHT, pixel] = x < width - 1
        grid[_HAS_LEFT, pixel] = x > 0
        grid[_HAS_BELOW, pixel] = y < height - 1
        grid[_HAS_ABOVE, pixel] = y > 0


@inline
def _central_difference(padded: Array, start: int, step: int, has_next: Array, has_previous: Array) -> Array:
    """Return the next pixel minus the previous one, for 16 pixels. At the border, the pixel itself stands in."""
    here = simd.load(padded, start)
    forward = simd.multiply(simd.subtract(simd.load(padded, start + step), here), has_next)
    return simd.multiply_add(simd.subtract(here, simd.load(padded, start - step)), has_previous, forward)


@inline
def _write_tangents(image: Array, width: int, grid: Array, padded: Array, tangents: Array) -> None:
    """Write an image's tangents into the first seven rows of `tangents`.

    `padded` takes a copy of the image, with a row of zeros before it and more after, so every load is within it.
    """
    for pixel in range(len(image)):
        padded[width + pixel] = image[pixel]
    stride = tangents.shape[1]
    for start in range(0, stride, WIDTH):
        x = simd.load(grid, _X * stride + start)
        y = simd.load(grid, _Y * stride + start)
        has_right = simd.load(grid, _HAS_RIGHT * stride + start)
        has_left = simd.load(grid, _HAS_LEFT * stride + start)
        dx = _central_difference(padded, width + start, 1, has_right, has_left)
        has_below = simd.load(grid, _HAS_BELOW * stride + start)
        has_above = simd.load(grid, _HAS_ABOVE * stride + start)
        dy = _central_difference(padded, width + start, width, has_below, has_above)

        rotation = simd.subtract(simd.multiply(y, dx), simd.multiply(x, dy))
        scaling = simd.add(simd.multiply(x, dx), simd.multiply(y, dy))
        axial_shear = simd.subtract(simd.multiply(x, dx), simd.multiply(y, dy))
        diagonal_shear = simd.add(simd.multiply(y, dx), simd.multiply(x, dy))
        thickening = simd.sqrt(simd.multiply_add(dx, dx, simd.multiply(dy, dy)))
        simd.store(tangents, start, dx)
        simd.store(tangents, stride + start, dy)
        simd.store(tangents, 2 * stride + start, rotation)
        simd.store(tangents, 3 * stride + start, scaling)
        simd.store(tangents, 4 * stride + start, axial_shear)
        simd.store(tangents, 5 * stride + start, diagonal_shear)
        simd.store(tangents, 6 * stride + start, thickening)


@inline
def _fill_gram_row(vectors: Array, row: int, gram: Array) -> None:
    """Write the dot products of one vector with itself and all before it. Up to three more are written after them."""
    stride = vectors.shape[1]
    for other in range(0, row + 1, 4):
        a = b = c = d = simd.splat(0.0)
        for pixel in range(0, stride, WIDTH):
            own = simd.load(vectors, row * stride + pixel)
            start = other * stride + pixel
            a = simd.multiply_add(own, simd.load(vectors, start), a)
            b = simd.multiply_add(own, simd.load(vectors, start + stride), b)
            c = simd.multiply_add(own, simd.load(vectors, start + 2 * stride), c)
            d = simd.multiply_add(own, simd.load(vectors, start + 3 * stride), d)
        gram[row, other] = simd.reduce_sum(a)
        gram[row, other + 1] = simd.reduce_sum(b)
        gram[row, other + 2] = simd.reduce_sum(c)
        gram[row, other + 3] = simd.reduce_sum(d)


@inline
def _factorise_row(gram: Array, row: int) -> None:
    """Replace one row of the Gram matrix by that of its factorisation L D L': L D below the diagonal, and 1 / D on it.

    The row of the images' difference gets D itself, which is the squared distance between the planes.
    """
    ridge = 0.0 if row == _DIFFERENCE else RIDGE
    pivot = gram[row, row] * (1 + ridge)
    for column in range(row):
        value = gram[row, column]
        for before in range(column):
            value -= gram[row, before] * gram[column, before] * gram[before, before]
        gram[row, column] = value
        pivot -= value * value * gram[column, column]
    if row == _DIFFERENCE:
        gram[row, row] = max(pivot, 0.0)
    elif pivot > _SMALLEST_PIVOT:
        gram[row, row] = 1 / pivot
    else:
        gram[row, row] = 0.0


@kernel
def _tangent_distances(queries: Array, candidates: Array, height: int, width: int) -> Array:
    """Return the distances from `queries`, of (queries, pixels), to `candidates`, of (queries, shortlist, pixels).

    Each vector is padded with zeros to a multiple of 16. A query's own rows of the factorisation are worked out once,
    and serve all its candidates.
    """
    pixels = height * width
    stride = (pixels + WIDTH - 1) // WIDTH * WIDTH
    buffer = np.zeros((_VECTORS + _GRID_ROWS) * stride + FLOATS_PER_CACHE_LINE)
    buffer = buffer[first_aligned_index(buffer) :]
    vectors = buffer[: _VECTORS * stride].reshape(_VECTORS, stride)
    grid = buffer[_VECTORS * stride : (_VECTORS + _GRID_ROWS) * stride].reshape(_GRID_ROWS, stride)
    _fill_grid(grid, height, width)
    padded = np.zeros(stride + 2 * width + 1)
    gram = np.zeros((_VECTORS, _VECTORS))
    distances = np.empty(candidates.shape[:2])
    for query in range(len(queries)):
        _write_tangents(queries[query], width, grid, padded, vectors)
        for row in range(_TANGENTS):
            _fill_gram_row(vectors, row, gram)
            _factorise_row(gram, row)
        for rank in range(candidates.shape[1]):
            _write_tangents(candidates[query, rank], width, grid, padded, vectors[_TANGENTS:])
            for pixel in range(pixels):
                vectors[_DIFFERENCE, pixel] = queries[query, pixel] - candidates[query, rank, pixel]
            for row in range(_TANGENTS, _DIFFERENCE + 1):
                _fill_gram_row(vectors, row, gram)
                _factorise_row(gram, row)
            distances[query, rank] = math.sqrt(gram[_DIFFERENCE, _DIFFERENCE])
    return distances
