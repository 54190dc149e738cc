"""The NautilusTrader example against a stand-in, for what only its live venues do."""

import runpy
import sys
from itertools import count
from types import SimpleNamespace
from unittest.mock import MagicMock

import pandas as pd
import pytest

import agent
from tests.helpers import ROOT
from tests.live.markets import HOUR, on_calendar
from tests.live.models import stored

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
HOURS = pd.date_range("2021-01-04", periods=120, freq="h")


class Engine:
    """What the example uses of `Strategy`. An order is a namespace of its side, units and stop price."""

    def __init__(self):
        self.cache, self.portfolio, self.clock, self.log = (MagicMock() for _ in range(4))
        self.cache.instrument.return_value = MagicMock(size_increment=1e-6, make_qty=float, make_price=float)
        self.portfolio.net_position.return_value = 0
        self.portfolio.account().balance_total.return_value = 1e5
        self.subscribe_bars, self.close_all_positions, self.open, numbers = (
            MagicMock(),
            MagicMock(),
            [],
            count(),
        )

        def order(_, side, units, price=None):
            return SimpleNamespace(client_order_id=next(numbers), side=side, units=units, price=price)

        self.order_factory = SimpleNamespace(market=order, stop_market=order)

    def submit_order(self, order):
        self.open.append(order)

    def cancel_all_orders(self, _):
        self.open.clear()


@pytest.fixture
def started(monkeypatch, tmp_path):
    """A strategy whose model has plain timestamps in Chicago's time, after one bar from Binance."""
    for name in ("", ".model", ".model.enums", ".model.events", ".trading", ".trading.strategy"):
        monkeypatch.setitem(sys.modules, f"nautilus_trader{name}", MagicMock(Strategy=Engine))
    example = runpy.run_path(str(ROOT / "examples" / "nautilus_strategy.py"))["IsvAgentStrategy"]
    frame = stored(tmp_path, on_calendar(HOURS), {"isv.stop_loss_vols": 2})
    predictor = agent.Predictor(tmp_path)
    predictor.warm_up(frame[:-1])
    strategy = example(
        predictor, MagicMock(**{"spec.timedelta": pd.Timedelta(hours=1)}), zone="America/Chicago"
    )
    end = HOURS[-1].tz_localize("America/Chicago").value + HOUR - 1_000_000
    strategy.clock.utc_now.return_value = pd.Timestamp(end, tz="UTC")
    strategy.on_start()
    strategy.on_bar(SimpleNamespace(ts_event=end, **frame.iloc[-1]))
    return strategy


def test_a_bar_that_ends_a_millisecond_early_in_another_zone_is_traded(started):
    assert started.predictor.decision.timestamp == HOURS[-1]
    entry, stop = started.open
    assert entry.side is not stop.side and entry.units == stop.units and stop.price


@pytest.mark.parametrize(("broker", "equity"), [("BINANCE", 1e5 + 700), ("INTERACTIVE_BROKERS", 1e5)])
def test_open_profit_counts_once(started, broker, equity):
    account = started.portfolio.account()
    account.id.get_issuer.return_value, account.calculate_account_state = broker, False
    started.cache.positions_open.return_value = [SimpleNamespace(unrealized_pnl=lambda _: 700)]
    assert started.equity(SimpleNamespace(close=1)) == equity


def test_a_rejected_stop_closes_the_position(started):
    started.on_order_rejected(started.open[1])
    started.close_all_positions.assert_called_once()


def test_a_denied_entry_leaves_no_stop(started):
    started.on_order_denied(started.open[0])
    assert started.open == []
