"""A model of one instrument as a backtrader strategy.

cerebro.addstrategy(IsvAgentStrategy, predictor=agent.Predictor("runs/first"))
cerebro.broker.setcommission(commission=2e-4, leverage=2)  # with cash alone, a full long is refused

backtrader knows nothing of the run's carry or funding, and where prices gap, a new trade's stop is off by the
gap for one bar. If a guard refuses the feed, nothing is sent and the last stop stays. If the broker refuses
an order, its stop is dropped with it. A daily bar keeps its own date.
"""

import warnings
from datetime import datetime

import backtrader as bt
import pandas as pd

import agent


class IsvAgentStrategy(bt.Strategy):
    """predictor: warmed up on the bars before the feed's. zone: "UTC", or None if the model's had none."""

    params = (("predictor", None), ("zone", "UTC"))

    def start(self) -> None:
        self.sent: list[bt.Order] = []

    def next(self) -> None:
        bar, predictor = self.data, self.p.predictor
        predictor.update(self.timestamp(), bar.open[0], bar.high[0], bar.low[0], bar.close[0], bar.volume[0])
        accept = [] if bar.islive() else ["old_bars"]  # a backtest's bars are old on purpose
        try:
            (row,) = predictor.orders(self.broker.getvalue(), self.position.size, accept=accept).itertuples()
        except agent.DataError as refusal:
            warnings.warn(f"No order, and the last stop stays. {refusal}", stacklevel=1)
            return

        while self.sent:  # these orders replace the last bar's
            if (order := self.sent.pop()).alive():
                self.cancel(order)
        wanted = row.units + row.order if pd.notna(row.stop_price) else 0  # the units that need a stop
        kept = min(row.units, wanted, key=abs) if row.units * wanted > 0 else 0
        stop = {"exectype": bt.Order.Stop, "price": row.stop_price}
        if row.order:
            entry = self.send(row.order, transmit=wanted == kept)
            if wanted != kept:  # the new units' stop is dropped if the broker refuses them
                self.send(kept - wanted, parent=entry, **stop).activate()
        if kept:
            self.send(-kept, **stop)

    def timestamp(self) -> pd.Timestamp:
        """backtrader moves a daily bar to the end of its session, and keeps the time as a float."""
        day = datetime.fromordinal(int(self.data.datetime[0]))
        time = pd.Timestamp(self.data.datetime.datetime(0)).round("ms")
        session_end = pd.Timestamp.combine(day.date(), self.data.p.sessionend).round("ms")
        daily = self.data.p.timeframe >= bt.TimeFrame.Days
        return pd.Timestamp(day if daily and time == session_end else time).tz_localize(self.p.zone)

    def send(self, units: float, **how: object) -> bt.Order:
        self.sent.append((self.buy if units > 0 else self.sell)(size=abs(units), **how))
        return self.sent[-1]

    def notify_order(self, order: bt.Order) -> None:
        if order.status in (order.Margin, order.Rejected):
            warnings.warn(f"The broker refused an order for {order.size:g} units.", stacklevel=1)
