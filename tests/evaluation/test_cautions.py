import numpy as np
import pytest

from agent.evaluation import findings
from agent.evaluation.cautions import cautions
from agent.evaluation.verdict import survives

COUNT = 4800
TIME = np.arange(COUNT) * 3600 * 10**9
HOUR = np.arange(COUNT) % 24


def noise(seed=0):
    values = np.random.default_rng(seed).standard_t(4, COUNT) / 2**0.5
    return (values - values.mean()) / 1000


def notes(net, late=None, yearly=252):
    return list(cautions(net, TIME, yearly, net if late is None else late))


def test_a_loss_or_a_plain_edge_gets_no_note():
    assert notes(noise() - 1e-4, late=noise()) == notes(noise() + 1e-4) == []


def test_a_sharpe_ratio_beyond_real_markets():
    net = np.tile([0.003, -0.001], COUNT // 2)  # 0.5 a bar, and 7.94 a year
    assert notes(net) == [findings.ImplausibleSharpe(pytest.approx(7.94, abs=0.01))]
    assert notes(net, yearly=12) == []


def test_a_few_bars():
    net = noise() + 2e-5
    net[[100, 2000, 3000]] = 0.1
    assert notes(net) == [findings.ProfitInFewBars(pytest.approx(0.3 / net.sum(), abs=0.1), 5, COUNT)]


@pytest.mark.parametrize("hours", [[21], [21, 22]])
def test_one_hour_of_the_day(hours):
    net = noise() + 2e-5 + 1e-3 * np.isin(HOUR, hours)
    share = net[np.isin(HOUR, hours)].sum() / net.sum()
    assert findings.ProfitInOneHour(pytest.approx(share), hours, True) in notes(net)


def test_a_single_bar_of_delay():
    net = noise() + 1e-4
    assert notes(net, late=0.1 * net) == [findings.ProfitLostToDelay(pytest.approx(0.1))]
    assert notes(net, late=0.6 * net) == []


@pytest.mark.parametrize("t", [2.2, 3, 6])
def test_an_edge_spread_over_all_bars_seldom_gets_a_note(t):
    assert sum(bool(notes(noise(seed) + t / 1000 / COUNT**0.5)) for seed in range(100)) <= 5


def test_a_profit_survives_with_half_of_it_and_its_evidence():
    net = noise() + 1e-4
    spiked = net + (np.arange(COUNT) == 502)
    assert survives(net, 0.6 * net) and not survives(net, 0.4 * net)
    assert not survives(spiked, net) and survives(-spiked, -net)
    steady = np.tile([0.001, 0.001, -0.001, -0.001], COUNT // 4)  # t = mean * 69,000 / 0.46 with these lags
    assert survives(steady + 1e-4, steady + 6e-5) and not survives(steady + 1.6e-5, steady + 0.9e-5)
