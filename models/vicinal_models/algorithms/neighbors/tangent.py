"""Two-sided tangent distance between images (Simard, Le Cun and Denker; ESL 13.3.3).

Each image spans a plane with its seven tangents: two shifts, rotation, scaling, two shears and thickening.
The distance is that between two images' planes: a least-squares problem in 14 unknowns.
"""

import math
from collections.abc import Sequence

import numpy as np

from vicinal_models.compute import simd
from vicinal_models.compute.arrays import Array
from vicinal_models.compute.jit import inline, kernel
from vicinal_models.compute.simd import WIDTH

_TANGENTS = 7
# Each unknown is held back by this share of its tangent's squared length. Two images of one shape have
# nearly parallel tangents, and could otherwise meet by sliding far along both.
RIDGE = 0.01


def smoothed(images: Array, shape: Sequence[int], deviation: float) -> Array:
    """Blurred by a Gaussian, with the edge pixels carried on outwards."""
    reach = math.ceil(3 * deviation)
    if reach == 0:
        return images
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
    return _blurred(images, shape[0], shape[1], taps / taps.sum())


@kernel
def _blurred(images: Array, height: int, width: int, taps: Array) -> Array:
    result, along, reach = np.zeros_like(images), np.empty(height * width), len(taps) // 2
    for image in range(len(images)):
        along[:] = 0
        for y in range(height):
            for tap in range(len(taps)):
                for x in range(width):
                    along[y * width + x] += (
                        taps[tap] * images[image, y * width + min(max(x + tap - reach, 0), width - 1)]
                    )
        for y in range(height):
            for tap in range(len(taps)):
                source = min(max(y + tap - reach, 0), height - 1)
                for x in range(width):
                    result[image, y * width + x] += taps[tap] * along[source * width + x]
    return result


@inline
def _write_tangents(image: Array, width: int, grid: Array, padded: Array, out: Array) -> None:
    """`grid` has each pixel's x and y from the centre, and the factors of its central differences."""
    count = len(image)
    for pixel in range(count):
        padded[width + pixel] = image[pixel]
    stride = out.shape[1]
    for at in range(0, stride, WIDTH):
        here = simd.load(padded, width + at)
        x, y = simd.load(grid, at), simd.load(grid, stride + at)
        dx = simd.multiply(simd.subtract(simd.load(padded, width + at + 1), here), simd.load(grid, 2 * stride + at))
        dx = simd.multiply_add(
            simd.subtract(here, simd.load(padded, width + at - 1)), simd.load(grid, 3 * stride + at), dx
        )
        dy = simd.multiply(simd.subtract(simd.load(padded, 2 * width + at), here), simd.load(grid, 4 * stride + at))
        dy = simd.multiply_add(simd.subtract(here, simd.load(padded, at)), simd.load(grid, 5 * stride + at), dy)
        simd.store(out, at, dx)
        simd.store(out, stride + at, dy)
        simd.store(out, 2 * stride + at, simd.subtract(simd.multiply(y, dx), simd.multiply(x, dy)))
        simd.store(out, 3 * stride + at, simd.add(simd.multiply(x, dx), simd.multiply(y, dy)))
        simd.store(out, 4 * stride + at, simd.subtract(simd.multiply(x, dx), simd.multiply(y, dy)))
        simd.store(out, 5 * stride + at, simd.add(simd.multiply(y, dx), simd.multiply(x, dy)))
        simd.store(out, 6 * stride + at, simd.sqrt(simd.multiply_add(dx, dx, simd.multiply(dy, dy))))


@inline
def _products(vectors: Array, row: int, gram: Array) -> None:
    """The products of one vector with itself and all before it, four at a time."""
    stride = vectors.shape[1]
    for other in range(0, row + 1, 4):
        a = b = c = d = simd.splat(0.0)
        for at in range(0, stride, WIDTH):
            own, start = simd.load(vectors, row * stride + at), other * stride + at
            a = simd.multiply_add(own, simd.load(vectors, start), a)
            b = simd.multiply_add(own, simd.load(vectors, start + stride), b)
            c = simd.multiply_add(own, simd.load(vectors, start + 2 * stride), c)
            d = simd.multiply_add(own, simd.load(vectors, start + 3 * stride), d)
        gram[row, other], gram[row, other + 1] = simd.reduce_sum(a), simd.reduce_sum(b)
        gram[row, other + 2], gram[row, other + 3] = simd.reduce_sum(c), simd.reduce_sum(d)


@inline
def _eliminate(gram: Array, row: int, ridge: float) -> None:
    """One row of the factorisation L D L', with L D below the diagonal and 1 / D on it.

    For the last row, which is the images' difference, D is the squared distance between the planes.
    """
    rest = gram[row, row] * (1 + ridge)
    for column in range(row):
        value = gram[row, column]
        for before in range(column):
            value -= gram[row, before] * gram[column, before] * gram[before, before]
        gram[row, column] = value
        rest -= value * value * gram[column, column]
    gram[row, row] = max(rest, 0.0) if row == 2 * _TANGENTS else 1 / rest if rest > 1e-300 else 0.0


@kernel
def distances(queries: Array, candidates: Array, height: int, width: int) -> Array:
    """From each query to each of its candidates, which have the shape (queries, shortlist, pixels)."""
    pixels, last = height * width, 2 * _TANGENTS
    stride = (pixels + WIDTH - 1) // WIDTH * WIDTH
    room = np.zeros(22 * stride + 8)
    room = room[-np.int64(room.ctypes.data) % 64 // 8 :]
    vectors, grid = room[: 16 * stride].reshape(16, stride), room[16 * stride : 22 * stride].reshape(6, stride)
    for pixel in range(pixels):
        y, x = divmod(pixel, width)
        grid[0, pixel], grid[1, pixel] = x - (width - 1) / 2, y - (height - 1) / 2
        grid[2, pixel], grid[3, pixel] = x < width - 1, x > 0
        grid[4, pixel], grid[5, pixel] = y < height - 1, y > 0
    padded, gram = np.zeros(stride + 2 * width + 1), np.zeros((16, 16))
    result = np.empty(candidates.shape[:2])
    for query in range(len(queries)):
        _write_tangents(queries[query], width, grid, padded, vectors)
        for row in range(_TANGENTS):
            _products(vectors, row, gram)
            _eliminate(gram, row, RIDGE)
        for rank in range(candidates.shape[1]):
            _write_tangents(candidates[query, rank], width, grid, padded, vectors[_TANGENTS:])
            for pixel in range(pixels):
                vectors[last, pixel] = queries[query, pixel] - candidates[query, rank, pixel]
            for row in range(_TANGENTS, last + 1):
                _products(vectors, row, gram)
                _eliminate(gram, row, RIDGE if row < last else 0.0)
            result[query, rank] = math.sqrt(gram[last, last])
    return result
