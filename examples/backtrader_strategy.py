"""A model of one instrument as a backtrader strategy.

cerebro.addstrategy(IsvAgentStrategy, predictor=agent.Predictor("runs/first"))
"""

import backtrader as bt
import pandas as pd


class IsvAgentStrategy(bt.Strategy):
    """predictor: warmed up on the bars before the feed's. zone: "UTC", or None if the model's had none."""

    params = (("predictor", None), ("zone", "UTC"))

    def next(self) -> None:
        bar, predictor = self.data, self.p.predictor
        stamp = pd.Timestamp(bar.datetime.datetime(0), tz=self.p.zone).round("ms")  # it was kept as a float
        predictor.update(stamp, bar.open[0], bar.high[0], bar.low[0], bar.close[0], bar.volume[0])
        (row,) = predictor.orders(self.broker.getvalue(), self.position.size).itertuples()

        for order in self.broker.get_orders_open():  # these orders replace the last bar's
            self.cancel(order)
        if row.order:
            self._send(row.order)
        if pd.notna(row.stop_price):
            self._send(-(row.units + row.order), exectype=bt.Order.Stop, price=row.stop_price)

    def _send(self, units: float, **how: object) -> None:
        (self.buy if units > 0 else self.sell)(size=abs(units), **how)
