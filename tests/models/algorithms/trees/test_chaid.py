"""CHAID and its p-values."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from tests.support.trees import fit_tree
from vicinal_models.algorithms.trees.chaid_p_values import log_bonferroni_multiplier, log_chi_squared_tail, log_f_tail


@given(st.floats(0.01, 1200), st.integers(1, 400), st.integers(2, 30), st.integers(1, 5000))
def test_log_p_values_match_scipy(statistic, freedom, groups, error_freedom):
    assert log_chi_squared_tail(statistic, float(freedom)) == pytest.approx(
        stats.chi2.logsf(statistic, freedom), abs=1e-9
    )
    expected = stats.f.logsf(statistic / (groups - 1), groups - 1, error_freedom)
    assert log_f_tail(statistic, float(error_freedom), float(groups), float(groups + error_freedom)) == pytest.approx(
        expected, abs=1e-8
    )


def test_log_p_values_are_exact_past_underflow():
    assert log_chi_squared_tail(1e6, 1.0) == pytest.approx(math.log(2) + special.log_ndtr(-1000))
    assert log_f_tail(3e5, 1e5, 3.0, 100_003.0) == pytest.approx(50_000 * math.log(0.25))


def test_bonferroni_multipliers_count_the_groupings():
    # Each case is (is_ordered, has_missing).
    cases = [(False, False), (True, False), (True, True)]
    counts = [math.exp(log_bonferroni_multiplier(7, 3, *case)) for case in cases]
    assert counts == pytest.approx([special.stirling2(7, 3), math.comb(6, 2), 5 + 3 * math.comb(5, 2)])


def test_chaid_ranks_splits_whose_p_values_underflow():
    rng = np.random.default_rng(0)
    labels = rng.random(20_000) < 0.5
    data = {
        name: labels ^ (rng.random(20_000) < noise) for name, noise in [("fair", 0.2), ("good", 0.05), ("poor", 0.3)]
    }
    details = fit_tree(data, labels, "chaid", max_depth=1).record.details
    assert max(details["root_log10_p"].values()) < -400 and details["rules"][0].startswith("if good")
    statistic = stats.chi2_contingency(pd.crosstab(data["good"], labels), correction=False).statistic
    assert details["root_log10_p"]["good"] == pytest.approx(
        (math.log(2) + special.log_ndtr(-(statistic**0.5))) / math.log(10)
    )


@pytest.mark.parametrize("as_numbers", [False, True])
def test_chaid_merges_any_categories_but_only_adjacent_ordinals(as_numbers):
    codes = np.arange(5).repeat(200)
    target = np.where(np.isin(codes, [0, 1, 4]), np.arange(1000) % 10 < 2, np.arange(1000) % 10 < 8)
    target = target + (0.5 if as_numbers else 0.0)

    def groups(ordered):
        column = pd.Categorical.from_codes(codes, list("abcde"), ordered)
        rules = fit_tree({"x": column}, target if as_numbers else target > 0, "chaid").record.details["rules"]
        return ["".join(re.findall(r"'(.)'", rule)) for rule in rules]

    assert (groups(False), groups(True)) == (["abe", "cd"], ["ab", "cd", "e"])
    noise = np.random.default_rng(0).permutation(target)
    assert fit_tree({"x": codes}, noise if as_numbers else noise > 0, "chaid").record.details["leaves"] == 1
