"""Trades from tracks. A trade runs from leaving flat until the position changes sign or goes flat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from agent.account.ensemble import Ensemble, idle
from agent.core.track import KELLY_BOUND, RUINED, STOPPED, WARMING_UP, Track
from agent.data.bars import Bars, Floats
from agent.io.outputs import moments

ENDINGS = ("flat", "flip", "stop", "ruin", "window_end", "open")
_FLAT, _FLIP, _STOP, _RUIN, _WINDOW_END, _OPEN = range(len(ENDINGS))


@dataclass(frozen=True, eq=False)
class Trades:
    """One account's trades, in order.

    entered, left: the bars (rows of the track) in which it opened and closed; the last, if it is still open.
    exposure: the largest that it had, signed. ending: an index into `ENDINGS`.
    profit: in units of the account's starting equity, so that all of them add up to its gain.
    stake: the equity that it began with, after the previous trade's exit. flags: those of its first order.
    """

    entered: NDArray[np.intp]
    left: NDArray[np.intp]
    exposure: Floats
    ending: NDArray[np.int8]
    profit: Floats
    stake: Floats
    flags: NDArray[np.int8]

    @property
    def closed(self) -> NDArray[np.bool_]:
        return self.ending != _OPEN


def find_trades(track: Track, close: bool = True) -> Trades:
    """The trades of a track that starts flat. An order in its last row has not been filled."""
    before, after, equity = np.sign(track.exposure[:-1]), np.sign(track.target[:-1]), track.equity[:-1]
    opens = (after != 0) & (after != before)
    starts = np.flatnonzero(opens)
    # A bar can end two trades: one by the order at its open, and the next by a stop.
    by_order = (before != 0) & (after != before)
    by_force = (after != 0) & (track.exposure[1:] == 0)
    ends, forced = np.divmod(np.flatnonzero(np.column_stack((by_order, by_force))), 2)
    ending = np.full(len(starts), _OPEN, np.int8)
    ending[: len(ends)] = _endings(track, ends, forced.astype(bool), close)
    left = np.full(len(starts), len(track) - 1)
    left[: len(ends)] = ends + 1

    # On a flip, the gap and the exit cost go to the old trade, and the rest of the bar to the new one.
    handed_back = np.where(opens & by_order, track.closing[:-1], 0.0) * equity
    profit = np.add.reduceat(track.net[:-1] * equity - handed_back, starts)
    profit[:-1] += handed_back[starts[1:]]
    largest = np.maximum.reduceat(np.abs(track.target[:-1]), starts)
    stake = (equity + handed_back)[starts]
    return Trades(starts + 1, left, after[starts] * largest, ending, profit, stake, track.flags[starts])


def _endings(
    track: Track, rows: NDArray[np.intp], forced: NDArray[np.bool_], close: bool
) -> NDArray[np.int8]:
    flags, flipped = track.flags[rows], ~forced & (track.target[rows] != 0)
    causes = [flipped, flags & RUINED != 0, flags & STOPPED != 0, close & (rows == len(track) - 2)]
    return np.select(causes, [_FLIP, _RUIN, _STOP, _WINDOW_END], _FLAT).astype(np.int8)


class TradeBook:
    """Every account's trades in an ensemble, as columns. Bars are counted from the file's first."""

    def __init__(self, ensemble: Ensemble) -> None:
        equity = ensemble.track.equity
        parts = [_columns(find_trades(idle(2)), 0, 0, 0, 0.0)]  # empty, for a book without accounts
        for fold, (window, accounts) in enumerate(zip(ensemble.windows, ensemble.accounts, strict=True)):
            capital = equity[window.start - ensemble.span.start]
            for seed, track in accounts.items() if capital > 0 else ():
                trades = find_trades(track, ensemble.close)
                parts.append(_columns(trades, fold, seed, window.start, capital / len(accounts)))
        self.columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def closed_after(self, bar: int) -> NDArray[np.bool_]:
        """Which trades were closed by a decision at `bar` or later."""
        return self.columns["closed"] & (self.columns["left"] > bar)

    def tally(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> dict[str, float]:
        """How many trades were chosen, the share that gained, and the bars that they lasted on average."""
        entered, left, returns = (self.columns[name][chosen] for name in ("entered", "left", "return"))
        return {
            "trades": len(returns),
            "win_rate": float(np.mean(returns > 0)) if len(returns) else 0.0,
            "mean_trade_bars": float(np.mean(left - entered)) if len(returns) else 0.0,
        }

    def tallies(self, by: str, values: Sequence[int], chosen: NDArray[np.bool_]) -> list[dict[str, float]]:
        """A tally of the chosen trades for each of these values of the column `by`."""
        rows = np.flatnonzero(chosen)
        rows = rows[np.argsort(self.columns[by][rows], kind="stable")]
        starts, ends = (np.searchsorted(self.columns[by][rows], values, side) for side in ("left", "right"))
        return [self.tally(rows[start:end]) for start, end in zip(starts, ends, strict=True)]

    def limits(self, bar: int) -> dict[str, float]:
        """Of the trades still held after `bar`: the shares that Kelly capped, and how many were stopped.

        A trade's cap is fixed as it opens, so trades are counted rather than bars.
        """
        flags, ending = (self.columns[name][self.columns["left"] > bar] for name in ("flags", "ending"))
        return {
            "kelly_cap": np.count_nonzero(flags & KELLY_BOUND) / max(len(flags), 1),
            "kelly_warm_up": np.count_nonzero(flags & WARMING_UP) / max(len(flags), 1),
            "stops": int(np.count_nonzero(ending == _STOP)),
        }

    def frame(self, bars: Bars) -> pd.DataFrame:
        """What `trades.csv` holds."""
        book = self.columns
        entered, left, ending = book["entered"], book["left"], book["ending"]
        at_open = np.isin(ending, (_FLAT, _FLIP, _WINDOW_END))
        return pd.DataFrame(
            {
                "fold": book["fold"],
                "seed": book["seed"],
                "side": pd.Categorical.from_codes((book["exposure"] > 0).astype(np.int8), ["short", "long"]),
                "entry_time": moments(bars.time[entered], bars.utc),
                "exit_time": moments(bars.time[left], bars.utc).where(book["closed"]),
                "entry_price": bars.open[entered],
                "exit_price": np.where(at_open, bars.open[left], np.nan),
                "bars": left - entered,
                "exposure": np.abs(book["exposure"]),
                "return": book["return"],
                "pnl": book["pnl"],
                "ended_by": pd.Categorical.from_codes(ending, ENDINGS),
            }
        )


def _columns(trades: Trades, fold: int, seed: int, first_bar: int, capital: float) -> dict[str, NDArray]:
    count = len(trades.entered)
    return {
        "fold": np.full(count, fold),
        "seed": np.full(count, seed),
        "entered": trades.entered + first_bar,
        "left": trades.left + first_bar,
        "closed": trades.closed,
        "exposure": trades.exposure,
        "ending": trades.ending,
        "flags": trades.flags,
        "return": np.divide(trades.profit, trades.stake, out=np.zeros(count), where=trades.stake > 0),
        "pnl": trades.profit * capital,
    }
