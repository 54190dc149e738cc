"""A ledger in units and cash, which shares no code with the product's, and universes to try it on."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from agent.dataset.terms import InstrumentSpec
from tests.evaluation.scripted import HOUR, START, gapped_bars, rescaled

DAY = 24 * HOUR
YEAR = 365.25 * DAY


def ragged_universe(days=420, seed=0):
    """Daily bars. B closes later and keeps other holidays, C lists late, and D delists."""
    random, instruments = np.random.default_rng(seed), []
    for k, symbol in enumerate("ABCDE"):
        bars = gapped_bars(days, [seed, k], vol=0.004 * (k + 1))
        bars = replace(bars, symbol=symbol, time=START + DAY * np.arange(days) + 5 * HOUR * (symbol == "B"))
        open_on = random.random(days) > (0.1 if symbol in "BE" else 0)
        open_on[: days // 2] &= symbol != "C"
        open_on[days * 4 // 5 :] &= symbol != "D"
        instruments.append(bars[open_on])
    return instruments


def drifting_universe(days):
    """The same, with drifts that the agent can find, so that it trades."""
    drifts = lfilter([0.001], [1, -0.9], np.random.default_rng(0).standard_normal((5, days)))
    return [
        rescaled(bars, np.exp(drift[: len(bars)].cumsum()))
        for bars, drift in zip(ragged_universe(days), drifts, strict=True)
    ]


TERMS = {
    "A": InstrumentSpec(group="x", fee_bps=2, carry_long=0.03),
    "B": InstrumentSpec(group="x", slippage_bps=7, funded=False),
    "C": InstrumentSpec(group="y", fee_per_unit=0.02, multiplier=5),
    "D": InstrumentSpec(group="y", carry_short=0.2),
    "E": InstrumentSpec(),
}


def equity_from_positions(instruments, positions, market, terms, fill="next_open", cash_rate=0.0, ends=()):
    """Equity at each stamp of positions.csv. `ends`: the stamps at which a fold ends."""
    bars_of = {bars.symbol: bars for bars in instruments}
    stamps = positions["timestamp"].array.asi8
    units, orders, last = dict.fromkeys(bars_of, 0.0), {}, {}
    equity, curve, moments = 1.0, [], np.unique(stamps)

    def own(symbol, name):
        value = getattr(terms.get(symbol, InstrumentSpec()), name)
        return getattr(market, name, 0) if value is None else value

    def cost(symbol, amount, price):
        rate = (own(symbol, "fee_bps") + own(symbol, "slippage_bps")) * 1e-4
        return abs(amount) * (price * rate + own(symbol, "fee_per_unit") / (own(symbol, "multiplier") or 1))

    for k, now in enumerate(moments):
        rows = positions[stamps == now]
        before, today = moments[max(k - 1, 0)], set(rows["symbol"])
        gone = [
            s for s, (time, _) in last.items() if s not in today and (before - time > 14 * DAY or now in ends)
        ]
        after = {s: 0.0 if s in gone else orders.get(s, units[s]) if s in today else units[s] for s in last}
        silent = [s for s, (time, _) in last.items() if s not in today and now - time > 14 * DAY]
        tied_up = sum(
            after[s] * last[s][1]
            for s in last.keys() - silent
            if terms.get(s, InstrumentSpec()).funded is not False
        )
        equity += (equity - tied_up) * cash_rate * (now - before) / YEAR
        for symbol in gone:
            if symbol not in silent:  # a delisting is no trade, and has no fee
                equity -= cost(symbol, units[symbol], last[symbol][1])
            units[symbol] = orders[symbol] = 0.0
        for symbol in today:
            bars = bars_of[symbol]
            row = np.searchsorted(bars.time, now)
            if symbol in last:
                (time, close), held, new = last[symbol], units[symbol], after[symbol]
                price = {"next_open": bars.open[row], "next_close": bars.close[row], "close": close}[fill]
                equity += (
                    held * (price - close) + new * (bars.close[row] - price) - cost(symbol, new - held, price)
                )
                yearly = own(symbol, "carry_long" if new > 0 else "carry_short")
                equity -= abs(new) * close * yearly * (now - time) / YEAR
                units[symbol] = new
            last[symbol] = now, bars.close[row]
        for symbol, target in zip(rows["symbol"], rows["target_exposure"], strict=True):
            orders[symbol] = target * equity / last[symbol][1]
        curve.append(equity)
    return np.array(curve)
