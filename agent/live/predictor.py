"""The predictor that a live bot calls: one closed bar in, one decision out."""

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from agent.dataset.bars import Bars
from agent.dataset.cross import gone_after
from agent.dataset.fills import FillRule
from agent.dataset.reader.table import listed
from agent.dataset.universe import Universe
from agent.errors import DataError
from agent.live import checks, state_file, suitability
from agent.live.advance import Moment, advance, welcome
from agent.live.feed import COLUMNS, Feed, Stamp, by_symbol
from agent.live.guards import UNSAFE, Alarm, accepted, check_file, heed
from agent.live.history import moments_after, state_after
from agent.live.new_bars import LIVE_SETTINGS, read_new_bars, with_settings
from agent.live.orders import orders_at
from agent.live.positions import Positions, checked_equity, held_units, units_by_symbol
from agent.live.predict import DIRECTION_NAMES, ruin_warning
from agent.live.roster import Roster
from agent.live.state import State
from agent.live.state_file import Kept
from agent.study.model import Model
from agent.study.source import Data
from agent.study.venue import require_one_currency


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
    The guards on the feed warn, or with `strict` refuse. `accept` names those that are to let bars pass.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        *,
        settings: Mapping[str, Any] | None = None,
        strict: bool = False,
        accept: Collection[str] = (),
    ) -> None:
        stored = Model.load(Path(run).expanduser())
        model = with_settings(stored, settings, LIVE_SETTINGS)
        was, now = stored.config.flat(), model.config.flat()
        self._kept = Kept(Roster.of(model), {key: value for key, value in now.items() if value != was[key]})
        self._feed, self._strict, self._accept = Feed(model, _warn), strict, accepted(accept)

    @property
    def decision(self) -> Any:
        """The decision at the latest bar, or those of the latest stamp by symbol; None before the first."""
        roster, _, state, _ = self._kept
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
        state = self._kept.state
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
        accept: Collection[str] = (),
        **columns: Any,
    ) -> Decision:
        """Take the next bar, once it has closed. `features` holds your own columns by name.

        A price that the feed lacks may be None, as may the volume if the model had none.
        `columns` are the others of a row of `load`, such as dividend, split and spread_share.
        Raises `DataError` for a bar that is repeated, out of order, not finite or of another size.
        `irregular` vouches for a bar's spacing, as for a short session or a thin market.
        """
        roster = self._kept.roster
        if roster.rules.several:
            raise DataError("This model trades a universe. Give all the bars of one stamp to update_many.")
        if unknown := columns.keys() - {*COLUMNS, *roster.model.user_features}:
            raise TypeError(f"update() got an unexpected keyword argument {unknown.pop()!r}")
        row: dict[str, Any] = {"timestamp": timestamp, "open": open, "high": high, "low": low, "close": close}
        row |= {"volume": volume, "features": features, **columns}
        return self._take({next(iter(roster.fills or roster.model.venue.fills)): row}, irregular, accept)

    def update_many(
        self,
        bars: pd.DataFrame | Sequence[Mapping[str, Any]],
        *,
        irregular: bool = False,
        accept: Collection[str] = (),
    ) -> dict[str, Decision]:
        """Take all the bars of the next stamp, as rows with `symbol` and the arguments of `update`.

        A symbol that has no bar at this stamp is left out, and one that is new joins the universe.
        """
        if not self._kept.roster.rules.several:
            raise DataError("This model trades one instrument. Give its bars to update.")
        return self._take(by_symbol(bars), irregular, accept)

    def warm_up(
        self, data: Data, *, settings: Mapping[str, Any] | None = None, accept: Collection[str] = ()
    ) -> Any:
        """Take many bars at once, from a file or a DataFrame, and return `decision`.

        Bars up to the latest one already taken are skipped, so this also catches up after a pause.
        The bars are read as the run's were; `settings` may change the `data` section.
        """
        (roster, _, state, _), accept = self._kept, self._accepting(accept)
        new = read_new_bars(roster.model, data, settings, ("data.",), _warn)
        universe, fills = new.source.universe, new.model.venue.fills
        roster = roster.lagging(new.model.venue.lagged)
        if state is None:
            roster = roster.joined_by(fills)
            state, desk = state_after(roster, universe)
            alarms = check_file(roster.model, desk, accept, fresh=False)
            heed(alarms, lambda _: self._strict, _warn)
            return self._keep(
                self._kept._replace(roster=roster, state=state, alarms=[one for one in alarms if one.latest])
            )
        if not roster.rules.several:  # its one instrument may go by another name in another file
            universe = Universe((replace(universe.instruments[0], symbol=roster.symbols[0]),))
        checks.require_same_history(roster, state, universe)
        if missed := checks.passed_over(roster, state, universe):
            _warn(
                f"Some bars of {listed(missed)} are new, but no later than the last stamp taken, and are "
                "skipped. Targets will differ from those of `predict`, unless you warm up a new Predictor."
            )
        kept, raised = self._kept._replace(roster=roster), dict[tuple[str, str], Alarm]()
        for symbols, bars in moments_after(universe, state.time):
            kept, alarms = _after(kept, symbols, bars, fills, True, accept)
            raised |= {(alarm.kind, alarm.symbol): alarm for alarm in alarms}
        heed(raised.values(), lambda _: self._strict, _warn)
        return self._keep(kept)

    def orders(
        self, equity: float, positions: Positions = None, *, accept: Collection[str] = ()
    ) -> pd.DataFrame:
        """The orders that take a real account to the latest targets, as `agent.orders` gives them.

        positions: the units held, by symbol, or for one instrument as a number. It changes no state.
        """
        (roster, _, state, alarms), accept = self._kept, self._accepting(accept)
        if state is None:
            raise DataError("There is no target before the first bar. Call warm_up or update first.")
        require_one_currency(roster.terms)
        aliases = () if roster.rules.several else roster.model.venue.fills
        equity, units = (
            checked_equity(equity),
            units_by_symbol(held_units(positions), roster.symbols, aliases),
        )
        timely = roster.watches[state.stamps[-1].argmax()].by_the_clock(
            state.time, state.utc, 0.0, fresh=True
        )
        alarms = [
            *(one for one in alarms if one.kind in UNSAFE),
            *(one for one in timely if one.kind == "old_bars"),
        ]
        heed(
            (one for one in alarms if one.kind not in accept),
            lambda one: self._strict or one.kind in UNSAFE,
            _warn,
        )
        return orders_at(roster, state, equity, units, _warn)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state as JSON. The file is replaced in one step, so a crash leaves the one before."""
        state_file.save(Path(path).expanduser(), self._kept)

    @classmethod
    def restore(
        cls,
        run: str | os.PathLike[str],
        path: str | os.PathLike[str],
        *,
        strict: bool = False,
        accept: Collection[str] = (),
    ) -> Self:
        """The predictor that `save` wrote to `path`.

        `run` must hold the same model, or the one that `retrain` made of it, which takes over the position.
        """
        predictor = cls(run, strict=strict, accept=accept)
        predictor._keep(state_file.load(Path(path).expanduser(), predictor._kept.roster.model))
        return predictor

    def _accepting(self, accept: Collection[str]) -> frozenset[str]:
        return self._accept | accepted(accept) if accept else self._accept

    def _take(self, rows: Mapping[str, Mapping[str, Any]], irregular: bool, accept: Collection[str]) -> Any:
        (roster, _, state, before), accept = self._kept, self._accepting(accept)
        bars = self._feed.read(rows, roster, state)
        if state is not None:
            checks.require_later(state, bars)
        elif bars.utc != roster.model.utc:
            _warn(suitability.zone_warning(roster.model))
        accept = accept | {"off_grid", "long_gap"} if irregular else accept
        kept, alarms = _after(self._kept, list(rows), bars, {}, irregular, accept)
        if unjudged := kept.roster is not roster and rows.keys() - {*roster.fills, *roster.model.venue.fills}:
            _warn(
                f"The model never saw {listed(sorted(unjudged))}, whose orders are taken to fill as most of "
                "its instruments' do. To have that judged from the bars, warm up a new Predictor on them."
            )
            suitability.warn_of_missing_terms(roster.model.venue.terms, sorted(unjudged), _warn)
        if alarms:  # a fault that lasts is told of once
            lasting = set() if self._strict else {one[:2] for one in before if one.kind != "wild_price"}
            heed((one for one in alarms if one[:2] not in lasting), lambda _: self._strict, _warn)
        return self._keep(kept)

    def _keep(self, kept: Kept) -> Any:
        """The one place that changes a predictor."""
        if kept.state is not None and kept.state.ruined and not self.ruined:
            _warn(ruin_warning(_moment(kept.state).isoformat()))
        self._kept = kept
        return self.decision


def _after(
    kept: Kept,
    symbols: list[str],
    bars: Bars,
    fills: Mapping[str, FillRule],
    irregular: bool,
    accept: Collection[str],
) -> tuple[Kept, list[Alarm]]:
    """What a predictor keeps after one stamp's bars, and their alarms. `fills` are for new symbols."""
    roster, settings, state, standing = kept
    unmet = [symbol for symbol in symbols if symbol not in roster.fills]
    if unmet or state is None:
        state = welcome(roster, state, bars[np.isin(symbols, unmet)])
        roster = roster.joined_by(
            {symbol: fills.get(symbol) or roster.usual_fill(symbol) for symbol in unmet}
        )
    moment = Moment.of([roster.numbers[symbol] for symbol in symbols], bars)
    arrivals = checks.arrivals(state, moment)
    state = advance(roster, state, moment, checks.lateness(roster, state, moment, arrivals, irregular))
    alarms = [alarm for alarm in checks.alarms(roster, state, moment, arrivals) if alarm.kind not in accept]
    counted = (
        one
        for one in standing
        if state.time - state.stamps[-1, roster.numbers[one.symbol]] <= gone_after(roster.bar_ns)
    )
    return Kept(
        roster, settings, state, [*(one for one in counted if one.symbol not in symbols), *alarms]
    ), alarms


def _moment(state: State) -> pd.Timestamp:
    return pd.Timestamp(state.time, tz="UTC" if state.utc else None)


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=4)
