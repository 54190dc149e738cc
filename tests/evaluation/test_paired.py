import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap

from agent.evaluation.paired import holm, sharpe_difference


def pair(seed, bars=1000, gain=0.0):
    """Two accounts with one true Sharpe ratio but for `gain`: fat tails, shared volatility, unlike sizes."""
    random = np.random.default_rng(seed)
    volatility = np.exp(0.5 * random.normal(size=bars // 25)).repeat(25)
    shared, own, other = random.standard_t(5, (3, bars)) * volatility
    return 0.01 * (0.1 + gain + shared + 0.5 * own), 0.03 * (0.1 + shared + 0.5 * other)


def test_equal_ratios_pass_as_different_one_time_in_twenty():
    tests = [sharpe_difference(*pair(seed)) for seed in range(2000)]
    assert 0.035 < np.mean([test.p_value <= 0.05 for test in tests]) < 0.065  # three standard errors
    assert 0.935 < np.mean([test.low < 0 < test.high for test in tests]) < 0.965


def test_a_real_difference_is_found():
    assert np.mean([sharpe_difference(*pair(seed, gain=0.2)).t > 2 for seed in range(100)]) > 0.95


@pytest.mark.parametrize("gain", [0.1, 3.0])  # at a high ratio, the error of the deviation matters too
def test_the_standard_error_is_that_of_archs_bootstrap(gain):
    def difference(ours, theirs):
        return np.array([ours.mean() / ours.std(ddof=1) - theirs.mean() / theirs.std(ddof=1)])

    returns = pair(0, 4000, gain)
    test = sharpe_difference(*returns)
    error = CircularBlockBootstrap(10, *returns, seed=0).var(difference, 1000)[0] ** 0.5
    assert test.value == pytest.approx(difference(*returns)[0])
    assert test.value / test.t == pytest.approx(error, rel=0.08)  # the resampling's own error is 2%


def test_a_copy_at_another_size_does_not_differ():
    returns = pair(0)[0]
    assert sharpe_difference(3 * returns, returns)[3:] == (0, 1)
    assert sharpe_difference(np.zeros(50), np.zeros(50)) == (0, 0, 0, 0, 1)


@pytest.mark.parametrize("bars", [1, 2, 3])
def test_a_few_lucky_bars_do_not_differ_from_staying_out(bars):
    lucky = np.zeros(2000)
    lucky[100 : 100 * bars + 1 : 100] = 0.01
    test = sharpe_difference(lucky, np.zeros(2000))
    assert test.t == pytest.approx(bars**0.5, rel=0.01)  # their sum over the root of their squares
    assert test.p_value > 0.05 and test.low < 0


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.6]) == [1, 1] and holm([]) == []
