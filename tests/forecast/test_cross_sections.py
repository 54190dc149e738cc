"""Returns net of their factors, against scikit-learn's principal components."""

import numpy as np
from sklearn.decomposition import TruncatedSVD

from agent.forecast.cross_sections import FACTOR_BARS, FACTORS, REFIT_BARS, CrossSections

BARS, INSTRUMENTS = FACTOR_BARS + 2 * REFIT_BARS, 120


def net_of_factors(table):
    present = ~np.isnan(table)
    net = np.full(table.shape, np.nan)
    net[present] = CrossSections(*np.nonzero(present)).net_of_factors(table[present])
    return net


def with_factors():
    random = np.random.default_rng(0)
    table = random.normal(size=(BARS, FACTORS)) @ random.normal(size=(FACTORS, INSTRUMENTS))
    table += random.normal(size=table.shape)
    table[random.random(table.shape) < 0.05] = np.nan
    table[:100, :10] = np.nan
    return table


def test_each_bar_loses_the_principal_components_of_earlier_bars():
    table = with_factors()
    known, expected = np.nan_to_num(table), table.copy()
    for first in (FACTOR_BARS, FACTOR_BARS + REFIT_BARS):
        components = TruncatedSVD(FACTORS, algorithm="arpack").fit(known[first - FACTOR_BARS : first])
        bars = slice(first, first + REFIT_BARS)
        expected[bars] -= components.inverse_transform(components.transform(known[bars]))
    np.testing.assert_allclose(net_of_factors(table), expected, atol=1e-3)


def test_a_later_bar_changes_no_earlier_value():
    table, cut = with_factors(), FACTOR_BARS + REFIT_BARS + 7
    np.testing.assert_allclose(net_of_factors(table[:cut]), net_of_factors(table)[:cut], atol=1e-12)


def test_bars_without_moves_give_no_factors_and_the_next_ones_do():
    table = with_factors()
    table[:FACTOR_BARS] = 0
    net, first = net_of_factors(table), FACTOR_BARS + REFIT_BARS
    np.testing.assert_array_equal(net[:first], table[:first])
    assert np.nanvar(net[first:]) < 0.3 * np.nanvar(table[first:])
