"""AODE and its discretiser. The outside figures are from Weka 3.6.14, behind its supervised Discretize filter."""

import numpy as np
import pandas as pd
import pytest

from tests.support.models import error_rate, fit, probabilities
from vicinal_models.core.errors import InputError

# The first class's probability for rows 2, 70 and 133, and the number of training rows mislabelled.
WEKA_AODE = {
    "house_votes": ([0.8936890977992197, 0.9999339383913394, 1.8171245284311812e-4], 22),
    "iris": ([0.9967205777187769, 0.0065642122036959835, 0.012347485121468226], 7),
}


@pytest.mark.parametrize("name", WEKA_AODE)
def test_aode_agrees_with_weka(public, name):
    table = public(name)
    expected, errors = WEKA_AODE[name]
    model = fit(table, "target", algorithm="aode")
    assert probabilities(model, table)[[2, 70, 133], 0] == pytest.approx(expected, rel=1e-9)
    assert round(error_rate(model, table) * len(table)) == errors


def test_the_cuts_agree_with_weka(public):
    cuts = fit(public("iris"), "target", algorithm="aode").record.details["cuts"]
    assert list(cuts.values()) == [
        pytest.approx(each) for each in ([5.55, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75])
    ]


def test_too_many_pairs_of_values_are_refused():
    # Columns with many categories are left out of the pairs, but ordinal ones are not.
    wide = pd.Categorical(np.arange(15_000).repeat(2).astype(str), ordered=True)
    with pytest.raises(InputError, match=r"each pair of values .* such as 'wide'"):
        fit(pd.DataFrame({"wide": wide}), [0, 1] * 15_000, algorithm="aode")
