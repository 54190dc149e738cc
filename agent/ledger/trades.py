"""An account's trades. A trade runs from leaving flat until the position changes sign or goes flat."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.window import Window
from agent.io.outputs import as_datetimes
from agent.ledger.backtest import Backtest
from agent.ledger.curve import Curve
from agent.ledger.flags import KELLY_BOUND, RUINED, STOPPED, WARMING_UP
from agent.ledger.holdings import Holdings

Columns = dict[str, NDArray[Any]]

ENDINGS = ("flat", "flip", "stop", "ruin", "window_end", "open", "delisted")
_FLAT, _FLIP, _STOP, _RUIN, _WINDOW_END, _OPEN, _DELISTED = range(len(ENDINGS))


def find_trades(holdings: Holdings, window: Window) -> Columns:
    """The trades of holdings that start flat, an instrument after another. A last order is not yet filled.

    entered, left: the time indexes by which it had opened and closed; the last, if it is still open.
    exposure: the largest that it had, signed. ending: an index into `ENDINGS`. flags: its first order's.
    profit: in units of the starting equity. entry_equity: what it began with, after the exit before.
    """
    length, instruments = holdings.net.shape
    equity = np.tile(Curve.of(holdings, holdings.interest).equity, instruments)
    held, filled, flags = holdings.exposure.T.ravel(), holdings.filled.T.ravel(), holdings.flags.T.ravel()
    before, after = np.sign(held), np.sign(filled)
    opens, by_order = (after != 0) & (after != before), (before != 0) & (after != before)
    starts = np.flatnonzero(opens)
    # A bar can end two trades: one by the order at its open, and the next by a stop. The next instrument
    # starts flat, so a trade that is still open in the last row ends there as though it were stopped.
    by_force = (after != 0) & (np.roll(held, -1) == 0)
    ends, forced = np.divmod(np.flatnonzero(np.column_stack((by_order, by_force))), 2)
    instrument, entered = np.divmod(starts, length)
    left = ends % length
    at_end = window.ends_flat & (window.rows[left, instrument] >= window.last_order[instrument])
    causes = {
        _OPEN: left == length - 1,
        _FLIP: (forced == 0) & (filled[ends] != 0),
        _RUIN: flags[ends] & RUINED != 0,
        _STOP: flags[ends] & STOPPED != 0,
        _WINDOW_END: at_end | (window.ends_flat & (left == length - 2)),
        _DELISTED: window.written_off[left, instrument],
    }
    # On a flip, the gap and the exit cost go to the old trade, and the rest of the bar to the new one.
    handed_back = np.where(opens & by_order, holdings.closing.T.ravel(), 0.0) * equity
    profit = np.add.reduceat(holdings.net.T.ravel() * equity - handed_back, starts)
    profit[:-1] += handed_back[starts[1:]]
    return {
        "instrument": instrument,
        "entered": entered + 1,
        "left": np.minimum(left + 1, length - 1),
        "exposure": after[starts] * np.maximum.reduceat(np.abs(filled), starts),
        "ending": np.select(list(causes.values()), list(causes), _FLAT).astype(np.int8),
        "profit": profit,
        "entry_equity": (equity + handed_back)[starts],
        "flags": flags[starts],
    }


class TradeBook:
    """Every trade of a backtest, as columns. `entered` and `left` are time indexes.

    first_row, last_row: the dataset's rows at which the trade's first order and its last were placed.
    """

    def __init__(self, backtest: Backtest) -> None:
        self._dataset, parts = backtest.dataset, []
        for window, accounts, _ in backtest.segments:
            capital, equity = (
                backtest.curve.equity[window.span.start - backtest.span.start],
                sum(own.equity[0] for own in accounts.values()),
            )
            for seed, own in accounts.items():
                parts.append(_placed(own, window, seed, capital * own.equity[0] / (equity or 1.0)))
        book = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        # A trade belongs to the fold that decided it.
        book["fold"] = np.searchsorted([spec.window.span.stop for spec in backtest.specs], book["entered"])
        order = np.lexsort([book[name] for name in ("instrument", "entered", "seed", "fold")])
        self.columns = {name: column[order] for name, column in book.items()}

    @property
    def decided(self) -> Ints:
        """The timestamp of the bar that decided each trade."""
        return self._dataset.bars.time[self.columns["first_row"]]

    def closed_after(self, time: int) -> Mask:
        """Which trades were closed by a decision at `time` or later."""
        return (self.columns["ending"] != _OPEN) & (self.columns["left"] > time)

    def tally(self, chosen: Mask | Ints) -> dict[str, float]:
        """How many trades were chosen, the share that gained, and the bars that they lasted on average."""
        bars, returns = self.columns["bars"][chosen], self.columns["return"][chosen]
        return {
            "trades": len(returns),
            "win_rate": float(np.mean(returns > 0)) if len(returns) else 0.0,
            "mean_trade_bars": float(np.mean(bars)) if len(returns) else 0.0,
        }

    def tallies(self, by: str, values: Sequence[int], chosen: Mask) -> list[dict[str, float]]:
        """A tally of the chosen trades for each of these values of the column `by`."""
        rows = np.flatnonzero(chosen)
        rows = rows[np.argsort(self.columns[by][rows], kind="stable")]
        starts, ends = (np.searchsorted(self.columns[by][rows], values, side) for side in ("left", "right"))
        return [self.tally(rows[start:end]) for start, end in zip(starts, ends, strict=True)]

    def limits(self, time: int) -> dict[str, Any]:
        """The trades still held after `time`: all, those that Kelly capped, and those that were stopped."""
        flags, ending = (self.columns[name][self.columns["left"] > time] for name in ("flags", "ending"))
        return {
            "trades": len(flags),
            "kelly_cap": np.count_nonzero(flags & KELLY_BOUND),
            "kelly_warm_up": np.count_nonzero(flags & WARMING_UP),
            "stops": np.count_nonzero(ending == _STOP),
        }

    def frame(self) -> pd.DataFrame:
        """What `trades.csv` holds."""
        book, dataset = self.columns, self._dataset
        ending, (price, time) = book["ending"], self._fills()
        first, last = book["first_row"], book["last_row"]
        by_order = np.isin(ending, (_FLAT, _FLIP, _WINDOW_END, _DELISTED))
        closes = dataset.bars.close
        exit_time = np.where(by_order & book["on_a_bar"], time[last], dataset.time[book["left"]])
        return pd.DataFrame(
            {
                "fold": book["fold"],
                "seed": book["seed"],
                "side": pd.Categorical.from_codes((book["exposure"] > 0).astype(np.int8), ["short", "long"]),
                "entry_time": as_datetimes(time[first], dataset.utc),
                "exit_time": as_datetimes(exit_time, dataset.utc).where(ending != _OPEN),
                "entry_price": price[first],
                "exit_price": np.where(
                    by_order, np.where(book["on_a_bar"], price[last], closes[last]), np.nan
                ),
                "bars": book["bars"],
                "exposure": np.abs(book["exposure"]),
                "return": book["return"],
                "pnl": book["pnl"],
                "ended_by": pd.Categorical.from_codes(ending, ENDINGS),
                "symbol": pd.Categorical.from_codes(book["instrument"], dataset.symbols),
            }
        )

    def _fills(self) -> tuple[Floats, Ints]:
        """For each of the dataset's rows, the price at which its order fills, and that bar's timestamp."""
        dataset, bars = self._dataset, self._dataset.bars
        at_once, at_open = (
            dataset.instruments.fills_at(fill)[dataset.instrument] for fill in ("close", "next_open")
        )
        row = (np.arange(len(bars)) + ~at_once) % len(bars)
        return np.where(at_open, bars.open[row], bars.close[row]), bars.time[row]


def _placed(holdings: Holdings, window: Window, seed: int, capital: float) -> Columns:
    trades = find_trades(holdings, window)
    instrument, entered, left = trades["instrument"], trades["entered"], trades["left"]
    profit, entry_equity, count = trades.pop("profit"), trades.pop("entry_equity"), len(instrument)
    return trades | {
        "seed": np.full(count, seed),
        "entered": entered + window.span.start,
        "left": left + window.span.start,
        "first_row": window.rows[entered - 1, instrument],
        "last_row": window.rows[left - 1, instrument],
        "on_a_bar": window.has_next_bar[left - 1, instrument],
        "bars": window.rows[left, instrument] - window.rows[entered, instrument],
        "return": np.divide(profit, entry_equity, out=np.zeros(count), where=entry_equity > 0),
        "pnl": profit * capital,
    }
