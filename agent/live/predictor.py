"""The predictor that a live bot calls: one closed bar in, one decision out."""

import math
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import Any, Self

import pandas as pd

from agent.dataset.reader.table import listed
from agent.errors import DataError
from agent.live import arrival, state_file, suitability
from agent.live.feed import COLUMNS, Feed, Timestamp, by_symbol
from agent.live.feed_guards import Now, premature_last_bars
from agent.live.guards import Fault, Waiver, refuse, unwaived, waivers, warn_of
from agent.live.new_bars import LIVE_SETTINGS, read_new_bars, with_settings
from agent.live.orders import OrderRequest, guarded_orders
from agent.live.paper import PaperAccount
from agent.live.positions import Positions, checked_equity, held_units
from agent.live.predict import DIRECTION_NAMES, ruin_text
from agent.live.state_file import PredictorState
from agent.study.model import StoredModel
from agent.study.source import Data

_IRREGULAR = (Waiver("off_grid"), Waiver("long_gap"))


@dataclass(frozen=True)
class Decision:
    """What to hold from the next fill on: one row of `predict`.

    direction: short, hold, long or flat. target_exposure: position value over equity.
    conviction: 0 to 1. in_sample: whether the model trained or validated on this bar.
    forecast: before calibration; None where there is none.
    """

    timestamp: pd.Timestamp
    direction: str
    target_exposure: float
    conviction: float
    in_sample: bool
    forecast: float | None = None


class Predictor:
    """A run's model and its paper account, fed one bar at a time, in constant time and memory.

    Fed the same bars, it makes the decisions of `predict` and `backtest`. A call that raises changes nothing.
    A universe's model takes `update_many`, and gives a `Decision` for each symbol, in a dict.
    `settings` may change the `account` section and the four costs of `market`.
    The guards on the feed warn, or with `strict` refuse. `accept` names those that are to let bars pass.
    On a doubtful bar the decision is to hold, until later bars confirm it or undo it.
    `model` is the fitted estimator, if the run's model is your own.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        *,
        settings: Mapping[str, Any] | None = None,
        strict: bool = False,
        accept: Collection[str] = (),
        model: Any = None,
    ) -> None:
        stored = StoredModel.load(Path(run).expanduser(), model)
        own = with_settings(stored, settings, LIVE_SETTINGS)
        was, now = stored.config.flat(), own.config.flat()
        changed = {key: value for key, value in now.items() if value != was[key]}
        self._state = PredictorState(PaperAccount.of(own), changed)
        self._feed, self._strict, self._waived = Feed(own, _warn), strict, waivers(accept)

    @property
    def decision(self) -> Any:
        """The latest bar's decision, or those of the latest timestamp by symbol; None before the first."""
        account = self._state.account
        if (state := account.now.pipeline) is None:
            return None
        time, seen = account.time, bool(suitability.in_sample(account.model, account.time))
        timestamp = pd.Timestamp(time, tz=UTC if account.now.screen.utc else None)
        targets = state.ledger.total(state.ledger.target)
        columns = [column.tolist() for column in (state.dataset.time, *state.decisions, targets)]
        rows = dict(zip(state.symbols, zip(*columns, strict=True), strict=True))
        decisions = {}
        for symbol in account.latest_symbols():
            taken_at, direction, conviction, forecast, target = rows.get(
                symbol, (None, 0, 0.0, math.nan, 0.0)
            )
            name = DIRECTION_NAMES[direction] if taken_at == time else "hold"
            forecast = forecast if taken_at == time and not math.isnan(forecast) else None
            decisions[symbol] = Decision(timestamp, name, target, conviction, seen, forecast)
        return decisions if account.screen.several else decisions.popitem()[1]

    @property
    def ruined(self) -> bool:
        """Whether the model's account has lost everything. Every target is then 0."""
        state = self._state.account.now.pipeline
        return state is not None and state.ruined

    def update(
        self,
        timestamp: Timestamp,
        open: float | None,
        high: float | None,
        low: float | None,
        close: float,
        volume: float | None = None,
        features: Mapping[str, float] | None = None,
        *,
        irregular: bool = False,
        accept: Collection[str] = (),
        as_of: Timestamp | None = None,
        **columns: Any,
    ) -> Decision:
        """Take the next bar, once it has closed. `features` holds your own columns by name.

        A price that the feed lacks may be None, as may the volume if the model had none.
        `columns` are the others of a row of `load`, such as dividend, split and price.
        Raises `DataError` for a bar that is repeated, out of order, not finite or of another size.
        `irregular` vouches for a bar's spacing, as for a short session. `as_of` stands in for the clock.
        """
        screen, model = self._state.account.screen, self._state.account.model
        if screen.several:
            raise DataError(
                "This model trades a universe. Give all the bars of one timestamp to update_many."
            )
        if unknown := columns.keys() - {*COLUMNS, *model.feature_set.extra_columns}:
            raise TypeError(f"update() got an unexpected keyword argument {unknown.pop()!r}")
        row: dict[str, Any] = {"timestamp": timestamp, "open": open, "high": high, "low": low, "close": close}
        row |= {"volume": volume, "features": features, **columns}
        return self._take({next(iter(screen.symbols or model.fills)): row}, irregular, accept, as_of)

    def update_many(
        self,
        bars: pd.DataFrame | Sequence[Mapping[str, Any]],
        *,
        irregular: bool = False,
        accept: Collection[str] = (),
        as_of: Timestamp | None = None,
    ) -> dict[str, Decision]:
        """Take all the bars of the next timestamp, as rows with `symbol` and the arguments of `update`.

        A symbol that has no bar at this timestamp is left out, and one that is new joins the universe.
        """
        if not self._state.account.screen.several:
            raise DataError("This model trades one instrument. Give its bars to update.")
        return self._take(by_symbol(bars), irregular, accept, as_of)

    def warm_up(
        self,
        data: Data,
        *,
        settings: Mapping[str, Any] | None = None,
        accept: Collection[str] = (),
        as_of: Timestamp | None = None,
    ) -> Any:
        """Take many bars at once, from a file or a DataFrame, and return `decision`.

        Bars up to the latest one already taken are skipped, so this also catches up after a pause. Those
        in doubt are replaced. The bars are read as the run's were; `settings` may change the `data` section.
        """
        state, waived = self._state, self._waivers(accept)
        new = read_new_bars(state.account.model, data, settings, ("data.",), _warn)
        account = state.account.with_model(new.model)
        if account.now.pipeline is None:
            account, faults = account.after_history(new.panel, waived)
            state = state._replace(unwanted=new.unwanted)
        else:
            account, faults = arrival.caught_up(account, new.panel, waived, _warn)
        return self._keep(state._replace(account=account, late={}), faults, waived, as_of)

    def orders(
        self,
        equity: float,
        positions: Positions = None,
        *,
        accept: Collection[str] = (),
        as_of: Timestamp | None = None,
    ) -> pd.DataFrame:
        """The orders that take a real account to the latest targets, as `agent.orders` gives them.

        positions: the units held, by symbol, or for one instrument as a number. It changes no state.
        """
        state, waived = self._state, (*self._waivers(accept), *self._state.unwanted)
        if state.account.now.pipeline is None:
            raise DataError("There is no target before the first bar. Call warm_up or update first.")
        account = state.account.after(None, waived)[0] if accept else state.account
        aliases = () if account.screen.several else tuple(account.model.fills)
        now = self._now(account, as_of)
        request = OrderRequest(checked_equity(equity), held_units(positions), waived, now, aliases)
        unfinished = [fault for fault in state.found if fault.guard == "unfinished_bar" and as_of is None]
        return guarded_orders(account, request, unfinished, _warn, self._strict)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state as JSON. The file is replaced in one step, so a crash leaves the one before."""
        state_file.save(Path(path).expanduser(), self._state)

    @classmethod
    def restore(
        cls,
        run: str | os.PathLike[str],
        path: str | os.PathLike[str],
        *,
        strict: bool = False,
        accept: Collection[str] = (),
        model: Any = None,
    ) -> Self:
        """The predictor that `save` wrote to `path`.

        `run` must hold the same model, or the one that `retrain` made of it, which takes over the position.
        """
        predictor = cls(run, strict=strict, accept=accept, model=model)
        predictor._replace(state_file.load(Path(path).expanduser(), predictor._state.account.model))
        return predictor

    def _waivers(self, accept: Collection[str]) -> tuple[Waiver, ...]:
        return self._waived + waivers(accept) if accept else self._waived

    def _now(self, account: PaperAccount, as_of: Timestamp | None) -> Now:
        return Now.of(as_of, account.now.screen.utc, account.model.config.data.timezone)

    def _take(
        self,
        rows: Mapping[str, Mapping[str, Any]],
        irregular: bool,
        accept: Collection[str],
        as_of: Timestamp | None,
    ) -> Any:
        state, account = self._state, self._state.account
        panel, model = self._feed.read(rows, account.screen.symbols, account.last_bars), account.model
        if account.now.pipeline is not None:
            account = arrival.ready_for(account, panel)
        elif panel.utc != model.utc:
            _warn(suitability.zone_warning(model))
        late = {} if irregular else arrival.late_bars(account, panel, state.late)
        execution = model.execution
        if strangers := sorted({*panel.symbols[len(account.screen.symbols) :]} - execution.fills.keys()):
            _warn(
                f"The model never saw {listed(strangers)}, whose orders are taken to fill as most of "
                "its instruments' do. To have that judged from the bars, warm up a new Predictor on them."
            )
            suitability.warn_of_missing_terms(execution.terms, strangers, _warn)
        waived = self._waivers(accept) + _IRREGULAR * irregular
        account, faults = account.after(panel, waived)
        return self._keep(state._replace(account=account, late=late), faults, waived, as_of)

    def _keep(
        self, state: PredictorState, faults: list[Fault], waived: Sequence[Waiver], as_of: Timestamp | None
    ) -> Any:
        """Keep a state, unless its faults are refused. One that lasts from bar to bar is told of once."""
        account = state.account
        premature = premature_last_bars(account.screen, account.now.screen, self._now(account, as_of))
        if faults := faults + unwaived(premature, waived):
            if self._strict:
                refuse(faults)
            told = {_identity(fault) for fault in state.found}
            warn_of([fault for fault in faults if _identity(fault) not in told], _warn)
        self._replace(state._replace(found=tuple(faults)))
        return self.decision

    def _replace(self, state: PredictorState) -> None:
        """The one place that changes a predictor."""
        screen, after = state.account.now
        if after is not None and after.ruined and not self.ruined:
            _warn(ruin_text(after.time, screen.utc))
        self._state = state


def _identity(fault: Fault) -> tuple[Any, ...]:
    """Each wild price is news, and so is each bar that it waits for."""
    return fault.guard, fault.symbol, (fault.time, fault.until) if fault.guard == "wild_price" else None


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=4)
