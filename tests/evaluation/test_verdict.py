from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from agent import constants as c
from agent.evaluation.baselines import buy_and_hold
from agent.evaluation.findings import Evidence, Reason
from agent.evaluation.statistics import information_ratio, newey_west_t
from agent.evaluation.timing import account_timing, timing
from agent.evaluation.verdict import judge
from agent.ledger.backtest import backtest
from tests.evaluation.scripted import (
    APART,
    HOUR,
    START,
    account,
    bars_of,
    costing,
    foresight,
    gapped_bars,
    study,
    with_net,
)


def test_timing_follows_its_definition():
    w, m = np.random.default_rng(0).standard_normal((2, 40))
    expected = [(w[t] - w[:t].mean()) * (m[t] - m[t + 1 :].mean()) for t in range(1, 39)]
    assert timing(w, m, np.ones(40, bool)) == pytest.approx([0, *expected, 0])


def test_timing_passes_over_the_times_at_which_an_instrument_has_no_bar():
    random = np.random.default_rng(0)
    (w, m), counted = random.standard_normal((2, 60, 3)), random.random((60, 3)) < [1, 0.5, 0.1]
    terms = timing(w, m, counted)
    for k, own in enumerate(counted.T):
        assert terms[own, k] == pytest.approx(timing(w[own, k], m[own, k], own[own]))
    assert not terms[~counted].any()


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
    assert Evidence(t_net, t_timing, trades).reason.outcome == verdict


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
    assert study(bars, costing(150), script=foresight(bars)).verdict.reason is Reason.NO_PROFIT


def test_sitting_long_in_a_rising_market_is_no_edge():
    def sit(window, member):
        return np.r_[c.LONG, np.full(len(window) - 1, c.HOLD)]

    summary = study(gapped_bars(2000, 2, drift=0.003), costing(1), script=sit).summary
    assert summary["evidence"]["t_net"] > 4
    assert summary["verdict"] == "collapsed" and summary["evidence"]["median_seed_trades"] == 1


def test_mostly_long_trend_followers_seldom_pass_on_rising_random_walks():
    random, verdicts, profitable = np.random.default_rng(0), [], []
    for _ in range(400):
        market = 1e-3 * random.normal(0.08, 1, 2000)
        target = np.where(lfilter([0, 1], [1, -0.95], market) > -2e-3, 1.0, -0.25)
        evidence = Evidence(
            newey_west_t(target * market), newey_west_t(timing(target, market, np.ones(2000, bool))[1:-1]), 50
        )
        verdicts.append(evidence.reason.outcome)
        profitable.append(newey_west_t(target * market) >= 2)
    assert np.mean(profitable) > 0.7
    assert verdicts.count("edge") / len(verdicts) <= 0.05


def test_any_account_is_judged_by_its_own_trades():
    bars = gapped_bars(400, 1)
    knowing = np.append(np.sign(bars.close[1:] - bars.open[1:]), 0)
    assert judge(account(bars, costing(1), knowing)).reason is Reason.SIGNIFICANT
    assert judge(account(bars, costing(1), knowing), start=390).reason is Reason.TOO_FEW_BARS
    held = judge(account(bars, costing(1), [1] * 100 + [0] * 100 + [1] * 200))
    assert held.reason is Reason.FEW_TRADES and held.evidence.median_seed_trades == 1


def test_an_account_that_held_nothing_has_collapsed_whatever_its_seeds_would_have_traded():
    idle = account(gapped_bars(400, 1), costing(1), np.zeros(400))
    assert judge(idle, trades=50).reason is Reason.FEW_TRADES


def test_an_account_that_holds_its_benchmark_has_no_evidence_from_rounding():
    index = np.random.default_rng(0).normal(0.001, 0.01, 500)
    curve = with_net(index + 1e-17 + 1e-12 * np.abs(index), benchmark=index, bar=np.arange(500))
    assert newey_west_t(curve.net - index) > 2
    assert newey_west_t(curve.bar_relative) == information_ratio(curve, START + HOUR * np.arange(500)) == 0


def test_the_drift_of_a_position_that_is_only_held_is_no_timing():
    """On these rising bars the exposure drifts by 0.1%, and by luck that has a t above 2."""
    held = account(gapped_bars(1500, 36, drift=0.002), costing(0), np.ones(1500), close=True)
    held = backtest([buy_and_hold(held.specs)])
    assert newey_west_t(account_timing(held, 0)) > 2 and judge(held).evidence.t_net > 2
    assert judge(held).reason is Reason.NO_TIMING


def test_resizing_counts_as_trading_although_nothing_is_closed():
    """40 changes between 0.5 and 1, after an entry of 0.5: 20.5 traded, on a mean exposure of about 0.75."""
    bars = gapped_bars(412, 1, vol=1e-4)
    verdict = judge(account(bars, costing(5), np.r_[np.tile([0.5, 1], 21).repeat(10)[:410], 0.5, 0.5]))
    assert verdict.evidence.median_seed_trades == 0 and verdict.outcome == "no_edge"
    assert verdict.evidence.round_trips == pytest.approx(20.5 / 1.5, rel=0.02)


def test_a_significant_mean_that_compounds_to_a_loss_is_no_edge():
    """Each pair of bars multiplies equity by 1.9 and by 0.5: a mean gain of 20% a bar, and 5% lost in all."""
    sides = np.random.default_rng(0).choice([-1, 1], 401)
    closes = 100 * np.cumprod(np.append(1, 1 + sides[:-1] * np.tile([0.09, -0.05], 200)))
    bars = bars_of(np.append(100, closes[:-1]), closes)
    verdict = judge(account(bars, costing(0, max_exposure=10), 10 * sides))
    assert verdict.evidence.reason is Reason.SIGNIFICANT and verdict.reason is Reason.OVERSIZED
    assert verdict.total_return == pytest.approx(0.95**200 - 1)


def test_so_is_one_that_gains_but_trails_cash():
    """A pair of bars now multiplies equity by 1.9 and by 0.528: 0.3% in two months, as cash earns 0.33%."""
    sides = np.random.default_rng(0).choice([-1, 1], 401)
    closes = 100 * np.cumprod(np.append(1, 1 + sides[:-1] * np.tile([0.09, -0.0472], 200)))
    bars = replace(bars_of(np.append(100, closes[:-1]), closes), time=START + 730 * HOUR * np.arange(401))
    paid = judge(account(bars, costing(0, {"account.cash_rate": 0.02}, max_exposure=10), 10 * sides))
    assert paid.reason is Reason.OVERSIZED and 0 < paid.total_return < paid.cash_return
