"""The predictor that a live bot calls: one closed bar in, one decision out."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from agent import constants as c
from agent.data.bars import NS_PER_SECOND, Bars, Floats
from agent.data.features import FeatureStream
from agent.data.steps import STEP, ledger_steps
from agent.errors import DataError
from agent.live import state, suitability
from agent.live.feed import Stamp, one_bar
from agent.live.new_bars import read_new_bars
from agent.live.predict import DIRECTION_NAMES
from agent.live.state import State
from agent.reference.seed_account import SeedAccount
from agent.reference.trade import BLOCK
from agent.reference.trader import Trader
from agent.study.model import Model

MAX_GAPS = 8  # late bars in a row; more look like a feed of larger bars
MAX_LOG_MOVE = 50.0  # from a close to the next bar's prices; far short of where the ledger would overflow


@dataclass(frozen=True)
class Decision:
    """What to hold from the next open on: one row of `predict`.

    direction: short, hold, long or flat. target_exposure: position value over equity.
    conviction: 0 to 1. in_sample: whether the model trained or validated on this bar.
    """

    timestamp: pd.Timestamp
    direction: str
    target_exposure: float
    conviction: float
    in_sample: bool


class Predictor:
    """A run's model and its accounts, fed one bar at a time, in constant time and memory.

    Fed the same bars, it makes the decisions of `predict` and `backtest`. A call that raises changes nothing.
    """

    def __init__(self, run: str | os.PathLike[str]) -> None:
        self._model = Model.load(Path(run).expanduser())
        self._fingerprint = self._model.fingerprint
        self._traders = [Trader(self._model.policies, seed) for seed in range(len(self._model.policies))]
        self._state: State | None = None

    @property
    def decision(self) -> Decision | None:
        """The decision at the latest bar; None before the first."""
        return None if self._state is None else self._decision(self._state)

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
    ) -> Decision:
        """Take the next bar, once it has closed. `features` holds your own columns by name.

        A price that the feed lacks may be None, as may the volume if the model had none.
        Raises `DataError` for a bar that is repeated, out of order, not finite or of another size.
        `irregular` vouches for a bar's spacing, as for a short session or a thin market.
        """
        before = close if self._state is None else self._state.close
        prices = {  # what the reader puts in place of a missing column
            "close": close,
            "open": before if open is None else open,
            "high": close if high is None else high,
            "low": close if low is None else low,
        }
        bar = one_bar(self._model, timestamp, prices, volume, {} if features is None else features)
        gaps = 0
        if self._state is not None:
            self._require_later(self._state, bar)
            gaps = 0 if irregular else self._gaps(self._state, bar)
        elif bar.utc != self._model.utc:
            _warn(suitability.zone_warning(self._model))
        self._state = replace(self._advance(self._state, bar), gaps=gaps)
        return self._decision(self._state)

    def warm_up(
        self, data: str | os.PathLike[str] | pd.DataFrame, *, settings: Mapping[str, Any] | None = None
    ) -> Decision:
        """Take many bars at once, from a file or a DataFrame, and return the decision at the last.

        Bars up to the latest one already taken are skipped, so this also catches up after a pause.
        The bars are read as the run's were; `settings` may change the `data` section.
        """
        source = read_new_bars(self._model, data, settings, ("data.",), _warn)
        bars, now = suitability.suited(self._model, source.bars, _warn), self._state
        if now is None:
            now, bars = self._advance(None, bars[:1]), bars[1:]
        else:
            bars = self._unseen(now, bars)
        for start in range(0, len(bars), BLOCK):
            now = self._advance(now, bars[start : start + BLOCK])
        self._state = now
        return self._decision(now)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state as JSON. The file is replaced in one step, so a crash leaves the one before."""
        state.save(Path(path).expanduser(), self._fingerprint, self._state)

    @classmethod
    def restore(cls, run: str | os.PathLike[str], path: str | os.PathLike[str]) -> Self:
        """The predictor that `save` wrote to `path`. `run` must hold the same model."""
        predictor = cls(run)
        predictor._state = state.load(Path(path).expanduser(), predictor._fingerprint)
        return predictor

    def _decision(self, now: State) -> Decision:
        seen = bool(suitability.in_sample(self._model, np.array(now.time)))
        return Decision(_moment(now), DIRECTION_NAMES[now.direction], now.target, now.conviction, seen)

    def _require_later(self, now: State, bar: Bars) -> None:
        _require_same_clock(now, bar)
        if bar.time[0] <= now.time:
            fault = "repeats" if bar.time[0] == now.time else "is older than"
            raise DataError(f"The bar at {bar.stamps()[0]} {fault} the last, at {_moment(now).isoformat()}.")

    def _gaps(self, now: State, bar: Bars) -> int:
        """The late bars in a row, this one included. Refuses a bar that looks to be of another size."""
        seconds = (int(bar.time[0]) - now.time) / NS_PER_SECOND
        gaps = now.gaps + 1 if suitability.too_late(self._model, seconds) else 0
        if gaps > MAX_GAPS or suitability.too_soon(self._model, seconds):
            again = f", and the {MAX_GAPS} before it came late too" if gaps else ""
            spacing, size = suitability.duration(seconds), suitability.duration(self._model.bar_seconds)
            raise DataError(
                f"The bar at {bar.stamps()[0]} comes {spacing} after the last{again}, but the "
                f"model's bar size is {size}. If the bar is right, pass irregular=True."
            )
        return gaps

    def _unseen(self, now: State, bars: Bars) -> Bars:
        _require_same_clock(now, bars)
        first = int(np.searchsorted(bars.time, now.time, side="right"))
        if first and bars.time[first - 1] == now.time and abs(bars.close[first - 1] / now.close - 1) > 1e-6:
            raise DataError(
                f"These bars close at {bars.close[first - 1]:.10g} at {_moment(now).isoformat()}, where the "
                f"predictor saw {now.close:.10g}. If prices were revised since, warm up a new Predictor."
            )
        return bars[first:]

    def _advance(self, now: State | None, bars: Bars) -> State:
        """The state after these bars. It leaves `now` as it is."""
        steps = _steps_into(bars, now)
        stream = FeatureStream(now.features if now else None, self._model.built_in_features)
        features = stream.push(bars)
        vols = features[:, c.VOL_PROXY_COLUMN].astype(np.float64)
        steps[:, STEP.vol] = np.append(now.vol if now else vols[0], vols[:-1])
        seeds = []
        for seed, trader in enumerate(self._traders):
            trader.account = SeedAccount(self._model.policies.isv[seed], now.accounts[seed] if now else None)
            seeds.append(_follow(trader, features, steps))
        direction, target, conviction = consensus(*zip(*seeds, strict=True))
        return State(
            time=int(bars.time[-1]),
            utc=bars.utc,
            close=float(bars.close[-1]),
            vol=float(vols[-1]),
            gaps=0,
            features=stream.state,
            accounts=[trader.account.state() for trader in self._traders],
            direction=int(direction),
            target=float(target),
            conviction=float(conviction),
        )


def _steps_into(bars: Bars, now: State | None) -> Floats:
    """The ledger's rows that end at these bars. Before the very first there is no position to move."""
    time, close = (now.time, now.close) if now else (bars.time[0], bars.close[0])
    prices = np.array([np.append(close, column) for column in (bars.open, bars.high, bars.low, bars.close)])
    logs = np.log(prices)
    wild = (np.abs(logs[:, 1:] - logs[-1, :-1]) > MAX_LOG_MOVE).any(0)
    if wild.any():
        raise DataError(f"The bar at {bars.stamps()[wild.argmax()]} is impossibly far from the close before.")
    opens, highs, lows, closes = prices
    joined = Bars(np.append(time, bars.time), opens, highs, lows, closes, np.zeros_like(closes))
    return ledger_steps(joined, np.zeros(len(joined)))[:-1]


def _follow(trader: Trader, features: NDArray[Any], steps: Floats) -> tuple[float, int, float, float]:
    """At each bar, fill the last order and place the next. Returns the last bar's equity and decision."""
    account, choices = trader.account, cache(partial(trader.choices, features))
    for bar, (step, vol) in enumerate(
        zip(steps.tolist(), features[:, c.VOL_PROXY_COLUMN].tolist(), strict=True)
    ):
        account.settle(step)
        direction, size, conviction = choices(account.inputs(vol))[bar]
        order = account.decide(direction, size, conviction, vol)
    return account.equity, order.direction, order.target, conviction


def _require_same_clock(now: State, bars: Bars) -> None:
    if bars.utc != now.utc:
        had, has = ("a", "none") if now.utc else ("no", "one")
        raise DataError(
            f"Earlier stamps had {had} time zone, and {bars[:1].stamps()[0]} has {has}. Stamp all bars alike."
        )


def _moment(now: State) -> pd.Timestamp:
    return pd.Timestamp(now.time, tz="UTC" if now.utc else None)


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=3)
