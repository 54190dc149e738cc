"""The factor model, on returns whose correlations are known."""

import numpy as np
import pytest

from agent.portfolio.risk_model import FACTORS, RiskState, end_bar, fit_loadings


def fitted(returns, benchmark=None, state=None):
    """The state after these [bars, instruments] returns, its loadings, and the number of its factors."""
    state = RiskState.start(returns.shape[1], state)
    for k, row in enumerate(returns):
        state.recent[int(state.bars[0]) % len(state.recent)] = row
        end_bar(state, 0.0 if benchmark is None else benchmark[k])
    loadings = np.zeros((returns.shape[1], 1 + FACTORS))
    return state, loadings, fit_loadings(state, loadings, np.zeros(len(loadings))) - 1


def with_factors(loadings, bars=1500, seed=0):
    random = np.random.default_rng(seed)
    factors, own = (
        random.standard_normal((bars, loadings.shape[1])),
        random.standard_normal((bars, len(loadings))),
    )
    return factors @ loadings.T + own * np.sqrt(1 - (loadings**2).sum(1)), factors


def correlations(loadings):
    return (loadings @ loadings.T)[np.triu_indices(len(loadings), 1)]


SECTORS = np.column_stack((np.full(60, 0.55), 0.45 * np.eye(3).repeat(20, 0)))


def test_it_finds_a_market_and_its_sectors_better_than_the_sample_does():
    returns, _ = with_factors(SECTORS)
    _, loadings, factors = fitted(returns)
    sample = np.corrcoef(returns[-250:].T)[np.triu_indices(60, 1)]
    assert factors == 3  # the market is the sum of the sectors
    assert np.std(correlations(loadings) - correlations(SECTORS)) < np.std(sample - correlations(SECTORS))
    assert correlations(loadings).mean() == pytest.approx(correlations(SECTORS).mean(), abs=0.04)


def test_noise_has_no_correlations_to_speak_of():
    _, loadings, _ = fitted(np.random.default_rng(0).standard_normal((1500, 60)))
    assert np.abs(correlations(loadings)).max() < 0.02


@pytest.mark.parametrize("correlation", [0.9, -0.5])
def test_a_pair(correlation):
    size = abs(correlation) ** 0.5
    _, loadings, _ = fitted(with_factors(np.array([[size], [correlation / size]]))[0])
    assert correlations(loadings)[0] == pytest.approx(correlation, abs=0.08)


def test_an_instrument_that_lists_late_or_halts_keeps_its_loading():
    returns, _ = with_factors(np.full((40, 1), 0.7))
    returns[:-3, 0] = returns[:-100, 1] = returns[::2, 2] = returns[-200:, 3] = np.nan
    _, loadings, _ = fitted(returns)
    np.testing.assert_allclose(loadings[:4] @ loadings[4:].mean(0), 0.49, atol=0.13)


def test_closes_hours_apart_are_seen_to_move_together():
    """Half of the news that the early closes show today, the late ones showed yesterday."""
    random = np.random.default_rng(0)
    halves = random.standard_normal(3001) * 0.8 / 2**0.5
    early, late = halves[:-1:2] + halves[1::2], halves[1::2] + halves[2::2]
    returns = np.repeat([early, late], 10, 0).T + 0.6 * random.standard_normal((1500, 20))
    _, loadings, _ = fitted(returns)
    assert 0.32 + 0.07 < loadings[:10].mean(0) @ loadings[10:].mean(0) < 0.64  # in one bar; in the long run


def test_the_benchmark_is_the_first_factor():
    returns, factors = with_factors(SECTORS)
    _, loadings, _ = fitted(returns, factors[:, 0])
    assert loadings[:, 0].mean() == pytest.approx(0.55, abs=0.05)
    assert np.abs(correlations(loadings) - correlations(SECTORS)).mean() < 0.05


def test_cuts_and_instruments_that_join_change_no_bit():
    returns, _ = with_factors(SECTORS, 200)
    returns[:77, 50:] = np.nan
    whole, loadings, _ = fitted(returns)
    state = fitted(returns[:77, :50])[0]
    for row in returns[77:]:
        state, pieces, _ = fitted(row[None], state=state)
    np.testing.assert_equal(tuple(state), tuple(whole))
    np.testing.assert_equal(pieces, loadings)
