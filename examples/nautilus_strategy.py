"""A model of one instrument as a NautilusTrader strategy, on a margin account that nets its positions.

engine.add_strategy(IsvAgentStrategy(agent.Predictor("runs/first"), bar_type))

Given bars alone, NautilusTrader's simulator fills at the deciding close. To fill at the next open, give it a
latency and a trade at each open, as tests/examples/test_engines.py does. It knows nothing of the run's carry
or funding, and where prices gap, a new trade's stop is off by the gap for one bar.

If a guard refuses the feed, nothing is sent and the last stop stays. If a stop is rejected, the position is
closed. What only live venues do is tested against a stand-in.
"""

import pandas as pd
from nautilus_trader.model import Bar, BarType
from nautilus_trader.model.enums import OrderSide
from nautilus_trader.model.events import OrderDenied, OrderRejected
from nautilus_trader.trading.strategy import Strategy

import agent

NET_LIQUIDATION = ("IB", "INTERACTIVE_BROKERS")  # the brokers whose balance already holds open profit


class IsvAgentStrategy(Strategy):
    """predictor: warmed up on the bars before the feed's.

    Nautilus gives a bar the time of its end, in UTC. The other two arguments say how the model's bars differ.
    stamped_at_start: whether they have the time of their start.
    zone: for timestamps that were written without one, the zone that they are in, such as "America/Chicago".
    """

    def __init__(
        self,
        predictor: agent.Predictor,
        bar_type: BarType,
        stamped_at_start: bool = True,
        zone: str | None = None,
    ) -> None:
        super().__init__()
        self.predictor, self.bar_type, self.zone = predictor, bar_type, zone
        self.shift = bar_type.spec.timedelta * int(stamped_at_start)
        self.accept = [] if stamped_at_start else ["unfinished_bar"]
        self.entry_id = self.stop_id = None
        self.stop_price, self.wanted = float("nan"), 0.0

    def on_start(self) -> None:
        self.instrument = self.cache.instrument(self.bar_type.instrument_id)
        self.subscribe_bars(self.bar_type)

    def on_bar(self, bar: Bar) -> None:
        end = pd.Timestamp(bar.ts_event, tz="UTC").ceil("s")  # Binance ends a bar at 59.999 seconds
        numbers = map(float, (bar.open, bar.high, bar.low, bar.close, bar.volume))
        guards = {"as_of": self.model_time(max(self.clock.utc_now(), end)), "accept": self.accept}
        try:
            self.predictor.update(self.model_time(end - self.shift), *numbers, **guards)
            (row,) = self.predictor.orders(self.equity(bar), self.held(), **guards).itertuples()
        except agent.DataError as refusal:
            self.log.error(f"No order, and the last stop stays. {refusal}")
            return

        self.cancel_all_orders(self.instrument.id)  # these orders replace the last bar's
        self.entry_id = self.stop_id = None
        self.stop_price, self.wanted = row.stop_price, row.units
        if abs(row.order) >= self.instrument.size_increment:
            entry = self.order_factory.market(*self.terms(row.order))
            self.entry_id, self.wanted = entry.client_order_id, row.units + row.order
            self.submit_order(entry)
        if self.stop_id is None:  # an entry that is denied at once has placed it already
            self.place_stop()

    def on_order_rejected(self, event: OrderRejected | OrderDenied) -> None:
        if event.client_order_id == self.stop_id:  # most often, the price has already passed it
            self.log.error("The stop was refused, so the position is closed.")
            self.close_all_positions(self.instrument.id)
        elif event.client_order_id == self.entry_id:  # a stop on units that are not held would open a trade
            self.cancel_all_orders(self.instrument.id)
            self.wanted, self.stop_id = self.held() if self.held() * self.wanted > 0 else 0.0, None
            self.place_stop()

    def on_order_denied(self, event: OrderDenied) -> None:
        self.on_order_rejected(event)

    def place_stop(self) -> None:
        if self.wanted and pd.notna(self.stop_price):
            price = self.instrument.make_price(self.stop_price)
            stop = self.order_factory.stop_market(*self.terms(-self.wanted), price)
            self.stop_id = stop.client_order_id
            self.submit_order(stop)

    def model_time(self, time: pd.Timestamp) -> pd.Timestamp:
        return time.tz_convert(self.zone).tz_localize(None) if self.zone else time

    def equity(self, bar: Bar) -> float:
        account = self.portfolio.account(self.instrument.id.venue)
        balance = float(account.balance_total(self.instrument.quote_currency))
        if account.id.get_issuer() in NET_LIQUIDATION and not account.calculate_account_state:
            return balance
        positions = self.cache.positions_open(instrument_id=self.instrument.id)
        return balance + sum(float(position.unrealized_pnl(bar.close)) for position in positions)

    def held(self) -> float:
        return float(self.portfolio.net_position(self.instrument.id))

    def terms(self, units: float) -> tuple[object, ...]:
        side = OrderSide.BUY if units > 0 else OrderSide.SELL
        return self.instrument.id, side, self.instrument.make_qty(abs(units))
