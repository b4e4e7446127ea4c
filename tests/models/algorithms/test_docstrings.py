"""Each algorithm's docstring has a reference, and an example that prints what it shows."""

import doctest

import numpy as np
import pytest

from vicinal_models.algorithms.catalogue import ALGORITHMS


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_example_runs(name, local):
    docstring = ALGORITHMS[name].__doc__
    assert "Reference" in docstring
    assert f'algorithm="{name}"' in docstring
    example = doctest.DocTestParser().get_doctest(docstring, {"client": local, "np": np}, name, None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed
