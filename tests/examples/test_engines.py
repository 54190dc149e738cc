"""Each example, in its engine's own backtest, holds `predict`'s positions and has `backtest`'s equity."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import agent
from agent.dataset.reader.long_table import as_frame
from tests.evaluation.scripted import gapped_bars
from tests.live.markets import HOUR, on_calendar
from tests.live.models import CPU, stored

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::UserWarning", "ignore:The (model tr|verdict and|features st)"),
]
CAPITAL, FEE = 1_000_000, 2e-4


@pytest.fixture(params=["gaps", "stops"])
def case(request, tmp_path):
    """A new trade's stop is placed before its fill is known, so stops are tried where there are no gaps."""
    bars, settings = gapped_bars(600, 3), {"market.fee_bps": 1e4 * FEE, "market.slippage_bps": 0}
    if request.param == "stops":
        opens = np.append(bars.open[0], bars.close[:-1])
        bars = replace(bars, open=opens, high=np.maximum(bars.high, opens), low=np.minimum(bars.low, opens))
        settings |= {"isv.stop_loss_vols": 1.5}
    ticks = {name: getattr(bars, name).round(4) for name in ("open", "high", "low", "close")}
    bars = replace(bars, **ticks, volume=(1e5 * bars.volume).round())
    return tmp_path, stored(tmp_path, bars, settings, 3, ladder=True)


def check(run, frame, marks, tolerance):
    """marks: equity and units at each close."""
    (equity, units), result = np.transpose(marks), agent.backtest(run, frame, settings=CPU)
    stopped = result.trades.exit_time[result.trades.ended_by == "stop"]
    kept = ~frame.timestamp[1:].isin(stopped).to_numpy()
    ordered = units[1:] * frame.close[:-1] / equity[:-1]
    targets = agent.predict(run, frame, settings=CPU).target_exposure[:-1]
    np.testing.assert_allclose(ordered, targets * kept, atol=tolerance)
    np.testing.assert_allclose(equity, CAPITAL * result.equity.equity, rtol=tolerance)
    assert len(result.trades) > 20


def test_backtrader(case):
    bt = pytest.importorskip("backtrader", reason="needs the dev extra")
    from examples.backtrader_strategy import IsvAgentStrategy

    (run, frame), marks, cerebro = case, [], bt.Cerebro(stdstats=False)

    class Marked(IsvAgentStrategy):
        def next(self):
            marks.append((self.broker.getvalue(), self.position.size))
            super().next()

    cerebro.adddata(
        bt.feeds.PandasData(dataname=frame.set_index("timestamp"), timeframe=bt.TimeFrame.Minutes)
    )
    cerebro.addstrategy(Marked, predictor=agent.Predictor(run))
    cerebro.broker.setcash(CAPITAL)
    cerebro.broker.setcommission(FEE)
    cerebro.run()
    check(run, frame, marks, 1e-12)


def run_backtrader(feed, predictor, **options):
    """The strategy's units at each close."""
    bt = pytest.importorskip("backtrader", reason="needs the dev extra")
    from examples.backtrader_strategy import IsvAgentStrategy

    class LiveLike(bt.brokers.BackBroker):
        get_orders_open = None

    class Marked(IsvAgentStrategy):
        def next(self):
            units.append(self.position.size)
            super().next()

    units, cerebro = [], bt.Cerebro(stdstats=False)
    cerebro.broker = LiveLike(cash=CAPITAL)
    cerebro.adddata(feed(bt))
    cerebro.addstrategy(Marked, predictor=predictor, **options)
    cerebro.run()
    return units


def test_backtrader_gives_a_daily_csv_its_own_dates(tmp_path):
    frame = stored(
        tmp_path, on_calendar(pd.bdate_range("2021-01-04", periods=140)), {"isv.max_exposure": 0.5}
    )
    frame.to_csv(path := tmp_path / "bars.csv", index=False)
    predictor = agent.Predictor(tmp_path)
    options = {"dataname": str(path), "dtformat": "%Y-%m-%d", "openinterest": -1}
    assert any(run_backtrader(lambda bt: bt.feeds.GenericCSVData(**options), predictor, zone=None))
    expected = agent.predict(tmp_path, frame).iloc[-1]
    assert predictor.decision.timestamp == expected.timestamp
    assert predictor.decision.target_exposure == pytest.approx(expected.target_exposure)


def test_in_backtrader_a_refused_long_gets_no_stop():
    class AlwaysTooLong:
        def update(self, *bar):
            self.close = bar[4]

        def orders(self, equity, units, accept):
            row = {"order": 2 * equity / self.close - units, "units": units, "stop_price": self.close * 0.999}
            return pd.DataFrame([row])

    frame = as_frame([gapped_bars(30, 0)]).set_index("timestamp")
    with pytest.warns(UserWarning, match="refused"):
        assert not any(run_backtrader(lambda bt: bt.feeds.PandasData(dataname=frame), AlwaysTooLong()))


@pytest.mark.nautilus
def test_nautilus(case):
    pytest.importorskip("nautilus_trader", reason="run by `make test-nautilus`")
    from nautilus_trader import model as m
    from nautilus_trader.backtest.engine import BacktestEngine, BacktestEngineConfig
    from nautilus_trader.backtest.models import LatencyModel
    from nautilus_trader.config import LoggingConfig
    from nautilus_trader.model.currencies import BTC, USD
    from nautilus_trader.model.enums import AccountType, AggressorSide, OmsType
    from nautilus_trader.model.instruments import CurrencyPair

    from examples.nautilus_strategy import IsvAgentStrategy

    (run, frame), marks, name, fee = case, [], m.InstrumentId.from_str("X.SIM"), Decimal(str(FEE))
    bar_type, steps = (
        m.BarType.from_str("X.SIM-1-HOUR-LAST-EXTERNAL"),
        (m.Price(1e-4, 4), m.Quantity(1e-3, 3)),
    )
    config = BacktestEngineConfig(logging=LoggingConfig(bypass_logging=True))
    engine, funds = BacktestEngine(config), [m.Money(CAPITAL, USD)]
    # Left alone, it fills at the deciding close. A delay, and a trade at each open, make that the next open.
    engine.add_venue(
        name.venue, OmsType.NETTING, AccountType.MARGIN, funds, USD, latency_model=LatencyModel(1)
    )
    engine.add_instrument(
        CurrencyPair(name, name.symbol, BTC, USD, 4, 3, *steps, 0, 0, maker_fee=fee, taker_fee=fee)
    )
    opens, bars = [], []
    for row in frame.itertuples():
        start, volume = row.timestamp.value, m.Quantity(row.volume, 3)
        prices = [m.Price(price, 4) for price in (row.open, row.high, row.low, row.close)]
        opens.append(
            m.TradeTick(
                name,
                prices[0],
                volume,
                AggressorSide.NO_AGGRESSOR,
                m.TradeId(str(start)),
                start + 9,
                start + 9,
            )
        )
        bars.append(m.Bar(bar_type, *prices, volume, start + HOUR, start + HOUR))
    engine.add_data(opens)
    engine.add_data(bars)

    class Marking(agent.Predictor):
        def orders(self, equity, positions, **guards):
            marks.append((equity, positions))
            return super().orders(equity, positions, **guards)

    engine.add_strategy(IsvAgentStrategy(Marking(run), bar_type))
    engine.run()
    engine.dispose()
    check(run, frame, marks, 1e-5)  # it rounds units, prices and money
