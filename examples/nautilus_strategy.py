"""A model of one instrument as a NautilusTrader strategy, on a margin account that nets its positions.

engine.add_strategy(IsvAgentStrategy(agent.Predictor("runs/first"), bar_type))
"""

import pandas as pd
from nautilus_trader.model import Bar, BarType
from nautilus_trader.model.enums import OrderSide
from nautilus_trader.trading.strategy import Strategy

import agent


class IsvAgentStrategy(Strategy):
    """predictor: warmed up on the bars before the feed's.

    Nautilus stamps a bar at its end. stamped_at_start: whether the model's bars were stamped at their start.
    """

    def __init__(self, predictor: agent.Predictor, bar_type: BarType, stamped_at_start: bool = True) -> None:
        super().__init__()
        self.predictor, self.bar_type = predictor, bar_type
        self.shift = bar_type.spec.timedelta * int(stamped_at_start)

    def on_start(self) -> None:
        self.instrument = self.cache.instrument(self.bar_type.instrument_id)
        self.subscribe_bars(self.bar_type)

    def on_bar(self, bar: Bar) -> None:
        instrument, stamp = self.instrument, pd.Timestamp(bar.ts_event, tz="UTC") - self.shift
        self.predictor.update(stamp, *map(float, (bar.open, bar.high, bar.low, bar.close, bar.volume)))
        cash = self.portfolio.account(instrument.id.venue).balance_total(instrument.quote_currency)
        gains = (
            one.unrealized_pnl(bar.close) for one in self.cache.positions_open(instrument_id=instrument.id)
        )
        equity, held = float(cash) + sum(map(float, gains)), float(self.portfolio.net_position(instrument.id))
        (row,) = self.predictor.orders(equity, held).itertuples()

        self.cancel_all_orders(instrument.id)  # these orders replace the last bar's
        if abs(row.order) >= instrument.size_increment:
            self.submit_order(self.order_factory.market(*self._terms(row.order)))
        if pd.notna(row.stop_price):
            closing, price = self._terms(-(row.units + row.order)), instrument.make_price(row.stop_price)
            self.submit_order(self.order_factory.stop_market(*closing, price))

    def _terms(self, units: float) -> tuple[object, ...]:
        side = OrderSide.BUY if units > 0 else OrderSide.SELL
        return self.instrument.id, side, self.instrument.make_qty(abs(units))
