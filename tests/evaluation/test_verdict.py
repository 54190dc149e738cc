import numpy as np
import pytest
from scipy.signal import lfilter

from agent import constants as c
from agent.account.costs import Costs
from agent.evaluation.statistics import newey_west_t
from agent.evaluation.verdict import Evidence, sentence, timing
from tests.evaluation.scripted import APART, costing, foresight, gapped_bars, study


def test_timing_follows_its_definition():
    w, m = np.random.default_rng(0).standard_normal((2, 40))
    expected = [(w[t] - w[:t].mean()) * (m[t] - m[t + 1 :].mean()) for t in range(1, 39)]
    assert timing(w, m) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("t_net", "t_timing", "trades", "verdict"),
    [
        (2, 2, 10, "edge"),
        (2, 2, 3, "edge"),
        (1.999, 9, 10, "no_edge"),
        (9, 1.999, 10, "no_edge"),
        (9, 1, 9.5, "collapsed"),
        (-3, -3, 500, "no_edge"),
        (np.nan, 5, 500, "no_edge"),
    ],
)
def test_the_rule(t_net, t_timing, trades, verdict):
    assert Evidence(t_net, t_timing, trades).verdict == verdict


def test_the_evidence_can_be_worked_out_from_the_equity_table_and_the_opens():
    kernel = pytest.importorskip("arch.covariance.kernel")
    bars = gapped_bars(1500, 0)
    result = study(bars, costing(2, APART))
    w, fills = result.equity["target_exposure"].to_numpy()[:-1], np.r_[bars.open[901:], bars.close[-1]]
    m = fills[1:] / fills[:-1] - 1
    series = {
        "t_net": result.equity["equity"].pct_change().to_numpy()[1:],
        "t_timing": np.array([(w[t] - w[:t].mean()) * (m[t] - m[t + 1 :].mean()) for t in range(1, 598)]),
    }
    for name, values in series.items():
        error = np.sqrt(kernel.Bartlett(values, bandwidth=5).cov.long_run.item() / len(values))
        assert result.summary["evidence"][name] == pytest.approx(values.mean() / error)
    assert (
        result.summary["evidence"]["median_seed_trades"]
        == result.book.frame().groupby("seed").size().median()
    )


def test_foresight_is_an_edge_until_costs_eat_it():
    bars = gapped_bars(1000, 1)
    assert study(bars, costing(1), script=foresight(bars)).summary["verdict"] == "edge"
    costly = study(bars, costing(150), script=foresight(bars)).summary
    assert costly["verdict"] == "no_edge" and "times the market" in costly["sentence"]


def test_sitting_long_in_a_rising_market_is_no_edge():
    def sit(window, member):
        return np.r_[c.LONG, np.full(len(window) - 1, c.HOLD)]

    summary = study(gapped_bars(2000, 2, drift=0.003), costing(1), script=sit).summary
    assert summary["evidence"]["t_net"] > 4
    assert summary["verdict"] == "collapsed" and "closed 3 trades" in summary["sentence"]


def test_mostly_long_trend_followers_seldom_pass_on_rising_random_walks():
    random, verdicts, profitable = np.random.default_rng(0), [], []
    for _ in range(400):
        market = 1e-3 * random.normal(0.08, 1, 2000)
        target = np.where(lfilter([0, 1], [1, -0.95], market) > -2e-3, 1.0, -0.25)
        evidence = Evidence(newey_west_t(target * market), newey_west_t(timing(target, market)), 50)
        verdicts.append(evidence.verdict)
        profitable.append(newey_west_t(target * market) >= 2)
    assert np.mean(profitable) > 0.7
    assert verdicts.count("edge") / len(verdicts) <= 0.05


def test_the_sentence_gives_the_costs_and_the_break_even_cost():
    costs = str(Costs(0.4, 0.1, 0, 0.03))
    assert sentence(Evidence(3.1, 2.5, 40), 1.234, "900 unseen bars", costs, 7.25) == (
        "Edge found: the Sharpe ratio is 1.23 on 900 unseen bars, after a fee of 0.4 bp and slippage of "
        "0.1 bp, with yearly carry of 0% long and 3% short; that is unlikely to be luck (t = 3.10 for net "
        "returns and 2.50 for timing, where both must reach 2); its break-even cost is 7.25 bp."
    )


def test_a_t_that_missed_is_never_printed_as_the_threshold():
    text = sentence(Evidence(1.999, 3, 40), 1, "bars", Costs(5, 1, 0, 0), -2.0)
    assert "t = 1.99 " in text and "even at zero cost" in text
