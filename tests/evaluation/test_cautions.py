import numpy as np
import pytest

from agent.evaluation.cautions import cautions, survives

COUNT = 4800
TIME = np.arange(COUNT) * 3600 * 10**9
HOUR = np.arange(COUNT) % 24


def noise(seed=0):
    values = np.random.default_rng(seed).standard_t(4, COUNT) / 2**0.5
    return (values - values.mean()) / 1000


def notes(net, late=None, yearly=252):
    return " ".join(cautions(net, TIME, yearly, net if late is None else late))


def test_a_loss_or_a_plain_edge_gets_no_note():
    assert notes(noise() - 1e-4, late=noise()) == notes(noise() + 1e-4) == ""


def test_a_sharpe_ratio_beyond_real_markets():
    net = np.tile([0.003, -0.001], COUNT // 2)  # 0.5 a bar, and 7.94 a year
    assert "7.94 is too good" in notes(net)
    assert "too good" not in notes(net, yearly=12)


def test_a_few_bars():
    net = noise() + 2e-5
    net[[100, 2000, 3000]] = 0.1
    assert "rests on a few bars" in notes(net) and "5 largest moves" in notes(net)


@pytest.mark.parametrize(
    ("hours", "named"), [([21], "from 21:00 UTC"), ([21, 22], "from 21:00 or 22:00 UTC")]
)
def test_one_hour_of_the_day(hours, named):
    assert named in notes(noise() + 2e-5 + 1e-3 * np.isin(HOUR, hours))


def test_a_single_bar_of_delay():
    net = noise() + 1e-4
    assert "only 10% of it is left" in notes(net, late=0.1 * net)
    assert "none of it is left" in notes(net, late=-net)
    assert notes(net, late=0.6 * net) == ""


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
