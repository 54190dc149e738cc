"""The predictor that a live bot calls: one closed bar in, one decision out."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from agent.data.bars import NS_PER_SECOND, Bars, Ints
from agent.data.fills import FillRule
from agent.data.universe import Universe
from agent.errors import DataError
from agent.live import state_file, suitability
from agent.live.advance import Moment, advance, welcome
from agent.live.feed import COLUMNS, Feed, Stamp, by_symbol
from agent.live.history import moments_after, state_after
from agent.live.new_bars import LIVE_SETTINGS, read_new_bars, with_settings
from agent.live.predict import DIRECTION_NAMES, ruin_warning
from agent.live.roster import Roster
from agent.live.state import State
from agent.study.model import Model
from agent.study.source import Data

MAX_GAPS = 8  # late bars in a row; more look like a feed of larger bars
MAX_LOG_MOVE = 50.0  # from a close to the next bar's prices; far short of where the ledger would overflow


@dataclass(frozen=True)
class Decision:
    """What to hold from the next fill on: one row of `predict`.

    direction: short, hold, long or flat. target_exposure: position value over equity.
    conviction: 0 to 1. in_sample: whether the model trained or validated on this bar.
    """

    timestamp: pd.Timestamp
    direction: str
    target_exposure: float
    conviction: float
    in_sample: bool


class Predictor:
    """A run's model and its account, fed one bar at a time, in constant time and memory.

    Fed the same bars, it makes the decisions of `predict` and `backtest`. A call that raises changes nothing.
    A universe's model takes `update_many`, and gives a `Decision` for each symbol, in a dict.
    `settings` may change the `account` section and the four costs of `market`.
    """

    def __init__(self, run: str | os.PathLike[str], *, settings: Mapping[str, Any] | None = None) -> None:
        stored = Model.load(Path(run).expanduser())
        model = with_settings(stored, settings, LIVE_SETTINGS)
        was, now = stored.config.flat(), model.config.flat()
        self._settings = {key: value for key, value in now.items() if value != was[key]}
        self._feed = Feed(model, _warn)
        self._now: tuple[Roster, State | None] = (
            Roster.of(model),
            None,
        )  # one name, so that both change at once

    @property
    def decision(self) -> Any:
        """The decision at the latest bar, or those of the latest stamp by symbol; None before the first."""
        roster, state = self._now
        if state is None:
            return None
        moment, seen = _moment(state), bool(suitability.in_sample(roster.model, np.int64(state.time)))
        columns = state.stamps[-1], state.direction, state.overall(state.target), state.conviction
        decisions = {
            symbol: Decision(moment, DIRECTION_NAMES[direction], target, conviction, seen)
            for symbol, stamp, direction, target, conviction in zip(
                roster.symbols, *(column.tolist() for column in columns), strict=True
            )
            if stamp == state.time
        }
        return decisions if roster.rules.several else decisions.popitem()[1]

    @property
    def ruined(self) -> bool:
        """Whether the model's account has lost everything. Every target is then 0."""
        state = self._now[1]
        return state is not None and state.ruined

    def update(
        self,
        timestamp: Stamp,
        open: float | None,
        high: float | None,
        low: float | None,
        close: float,
        volume: float | None = None,
        features: Mapping[str, float] | None = None,
        *,
        irregular: bool = False,
        **columns: Any,
    ) -> Decision:
        """Take the next bar, once it has closed. `features` holds your own columns by name.

        A price that the feed lacks may be None, as may the volume if the model had none.
        `columns` are the others of a row of `load`, such as dividend, split and spread_share.
        Raises `DataError` for a bar that is repeated, out of order, not finite or of another size.
        `irregular` vouches for a bar's spacing, as for a short session or a thin market.
        """
        roster = self._now[0]
        if roster.rules.several:
            raise DataError("This model trades a universe. Give all the bars of one stamp to update_many.")
        if unknown := columns.keys() - {*COLUMNS, *roster.model.user_features}:
            raise TypeError(f"update() got an unexpected keyword argument {unknown.pop()!r}")
        row = {"timestamp": timestamp, "open": open, "high": high, "low": low, "close": close}
        row |= {"volume": volume, "features": features, **columns}
        self._take({next(iter(roster.fills or roster.model.venue.fills)): row}, irregular)
        return self.decision

    def update_many(
        self, bars: pd.DataFrame | Sequence[Mapping[str, Any]], *, irregular: bool = False
    ) -> dict[str, Decision]:
        """Take all the bars of the next stamp, as rows with `symbol` and the arguments of `update`.

        A symbol that has no bar at this stamp is left out, and one that is new joins the universe.
        """
        if not self._now[0].rules.several:
            raise DataError("This model trades one instrument. Give its bars to update.")
        self._take(by_symbol(bars), irregular)
        return self.decision

    def warm_up(self, data: Data, *, settings: Mapping[str, Any] | None = None) -> Any:
        """Take many bars at once, from a file or a DataFrame, and return `decision`.

        Bars up to the latest one already taken are skipped, so this also catches up after a pause.
        The bars are read as the run's were; `settings` may change the `data` section.
        """
        roster, state = self._now
        new = read_new_bars(roster.model, data, settings, ("data.",), _warn)
        universe, fills = new.source.universe, new.model.venue.fills
        if state is None:
            roster = roster.joined_by(fills)
            state, _ = state_after(roster, universe)
        else:
            if not roster.rules.several:  # its one instrument may go by another name in another file
                universe = Universe((replace(universe.instruments[0], symbol=roster.symbols[0]),))
            _require_same_history(roster, state, universe)
            for symbols, bars in moments_after(universe, state.time):
                roster, state, moment = _seated(roster, state, symbols, bars, fills)
                state = advance(roster, state, moment, np.zeros_like(state.late))
        self._keep(roster, state)
        return self.decision

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state as JSON. The file is replaced in one step, so a crash leaves the one before."""
        state_file.save(Path(path).expanduser(), self._now[0], self._settings, self._now[1])

    @classmethod
    def restore(cls, run: str | os.PathLike[str], path: str | os.PathLike[str]) -> Self:
        """The predictor that `save` wrote to `path`. `run` must hold the same model."""
        predictor = cls(run)
        roster, predictor._settings, state = state_file.load(Path(path).expanduser(), predictor._now[0].model)
        predictor._keep(roster, state)
        return predictor

    def _take(self, rows: Mapping[str, Mapping[str, Any]], irregular: bool) -> None:
        roster, state = self._now
        bars = self._feed.read(rows, roster, state)
        if state is not None:
            _require_later(state, bars)
        elif bars.utc != roster.model.utc:
            _warn(suitability.zone_warning(roster.model))
        roster, state, moment = _seated(roster, state, list(rows), bars, {})
        self._keep(roster, advance(roster, state, moment, _late(roster, state, moment, irregular)))

    def _keep(self, roster: Roster, state: State | None) -> None:
        if state is not None and state.ruined and not self.ruined:
            _warn(ruin_warning(_moment(state).isoformat()))
        self._now = roster, state


def _seated(
    roster: Roster, state: State | None, symbols: list[str], bars: Bars, fills: Mapping[str, FillRule]
) -> tuple[Roster, State, Moment]:
    """Room for any symbol that is new, and the bars as a moment."""
    new = [symbol for symbol in symbols if symbol not in roster.fills]
    if new or state is None:
        state = welcome(roster, state, bars[np.isin(symbols, new)])
        roster = roster.joined_by({symbol: fills.get(symbol) or roster.usual_fill(symbol) for symbol in new})
    live = np.array([roster.numbers[symbol] for symbol in symbols])
    moves = np.log([bars.open, bars.high, bars.low, bars.close]) - np.log(state.close[live])
    if np.abs(moves).max() > MAX_LOG_MOVE:
        raise DataError(f"The bar at {bars.stamps()[0]} is impossibly far from the close before.")
    return roster, state, Moment(live, bars)


def _late(roster: Roster, state: State, moment: Moment, irregular: bool) -> Ints:
    """Each instrument's late bars in a row, these included. Refuses bars that look to be of another size."""
    model, late, (live, bars) = roster.model, state.late.copy(), moment
    seconds = (bars.time - state.stamps[-1, live]) / NS_PER_SECOND
    late[live] = counted = (late[live] + 1) * (suitability.too_late(model, seconds) & (not irregular))
    soon = suitability.too_soon(model, seconds.min())
    if not irregular and (soon or counted.min() > MAX_GAPS):
        again = "" if soon else f", and the {MAX_GAPS} before it came late too"
        whose = f" of {roster.symbols[live[seconds.argmin()]]}" * roster.rules.several
        spacing, size = suitability.duration(seconds.min()), suitability.duration(model.bar_seconds)
        raise DataError(
            f"The bar{whose} at {bars.stamps()[0]} comes {spacing} after the last{again}, but the "
            f"model's bar size is {size}. If the bar is right, pass irregular=True."
        )
    return late


def _require_later(state: State, bars: Bars) -> None:
    _require_same_clock(state, bars)
    if bars.time[0] <= state.time:
        fault = "repeats" if bars.time[0] == state.time else "is older than"
        raise DataError(f"The bar at {bars.stamps()[0]} {fault} the last, at {_moment(state).isoformat()}.")


def _require_same_history(roster: Roster, state: State, universe: Universe) -> None:
    for bars in universe.instruments:
        _require_same_clock(state, bars)
        if (k := roster.numbers.get(bars.symbol)) is None:
            continue
        for row in np.flatnonzero(bars.time == state.stamps[-1, k]):
            if abs(bars.close[row] / state.close[k] - 1) > 1e-6:
                whose = f" of {bars.symbol}" * roster.rules.several
                raise DataError(
                    f"revised_history: These bars{whose} close at {bars.close[row]:.10g} at "
                    f"{bars[row : row + 1].stamps()[0]}, where the predictor saw {state.close[k]:.10g}. "
                    "If prices were revised since, warm up a new Predictor."
                )


def _require_same_clock(state: State, bars: Bars) -> None:
    if bars.utc != state.utc:
        had, has = ("a", "none") if state.utc else ("no", "one")
        raise DataError(
            f"Earlier stamps had {had} time zone, and {bars[:1].stamps()[0]} has {has}. Stamp all bars alike."
        )


def _moment(state: State) -> pd.Timestamp:
    return pd.Timestamp(state.time, tz="UTC" if state.utc else None)


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=4)
