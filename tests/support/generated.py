import numpy as np


def nested_spheres(rng, rows=250):
    """ESL 13.4: ten standard normal columns; one class only where the squared radius is from 22.4 to 40."""
    pool = rng.normal(size=(150 * rows, 10))
    squares = np.square(pool).sum(axis=1)
    shell = pool[(squares > 22.4) & (squares < 40)][:rows]
    return np.vstack([rng.normal(size=(rows, 10)), shell]), np.arange(2 * rows) >= rows
