"""One stamp's live bars, from a bot's loose values to checked `Bars`."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import date
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from agent.dataset.bars import NS_PER_SECOND, PRICES, Bars
from agent.dataset.joins import BarTimes, Sides
from agent.dataset.reader.costs import SHARES
from agent.dataset.reader.rows import HAS_OPEN
from agent.dataset.reader.zones import moment_in_utc
from agent.errors import DataError
from agent.live.roster import Roster
from agent.live.state import Row, State
from agent.live.suitability import require_features, uses_volume
from agent.study.model import Model

Stamp = str | date | np.datetime64
_LARGEST = float(np.finfo(np.float32).max)  # features are float32
# Each one's value on an ordinary bar, and the bounds that the reader holds it to.
_EVENTS = {"dividend": (0.0, 0.0, _LARGEST), "split": (1.0, 1e-4, 1e4), "funding": (0.0, -0.1, 0.1)}
COLUMNS = ("dividend", "split", *SHARES.values(), HAS_OPEN, "symbol")  # what else a row of `load` may have


class Feed:
    """Reads rows that have the arguments of `Predictor.update` as their keys."""

    def __init__(self, model: Model, warn: Callable[[str], None]) -> None:
        self._model, self._warn, self._needs_volume = model, warn, uses_volume(model)
        self._sides: Sides | None = None
        adjusted = model.config.data.adjusted
        self._ignored = {"all": ("dividend", "split"), "splits": ("split",)}.get(adjusted, ())

    def read(self, rows: Mapping[str, Mapping[str, Any]], roster: Roster, state: State | None) -> Bars:
        """A bar for each of `rows`, which are by symbol."""
        model, stamps = self._model, {_hashable(row.get("timestamp")) for row in rows.values()}
        moment, *others = {_moment(stamp, model.config.data.timezone) for stamp in stamps}
        if others:
            raise DataError(f"These bars have several stamps, {moment} and {others[0]}. Give one at a time.")
        kept = [] if state is None else state.bars[-1].T.tolist()
        numbers = []
        for symbol, row in rows.items():
            last = Row(*kept[roster.numbers[symbol]]) if symbol in roster.numbers else None
            rule = roster.fills.get(symbol) or roster.usual_fill(symbol)
            try:
                numbers.append(self._bar(row, last, rule.zero_volume) + self._own(row, symbol, moment))
            except DataError as error:
                whose = f" of {symbol}" * model.venue.several
                raise DataError(f"The bar{whose} at {moment.isoformat()}: {error}") from None
        table = np.array(numbers).T
        given, own = len(Row._fields), len(table) - len(model.user_features)
        events: dict[str, Any] = {
            name: column
            for (name, (nothing, _, _)), column in zip(_EVENTS.items(), table[given:own], strict=True)
            if name not in self._ignored and set(column.tolist()) != {nothing}
        }
        opens, highs, lows, closes, volume, spread = table[:given]
        events |= {"spread": spread, "extra": dict(zip(model.user_features, table[own:], strict=True))}
        if offset := moment.utcoffset():
            events["offset"] = np.full(len(rows), round(offset.total_seconds()) * NS_PER_SECOND)
        time, utc = np.array([moment.value] * len(rows)), moment.tz is not None
        return Bars(time, opens, highs, lows, closes, volume, utc, **events)

    def _bar(self, row: Mapping[str, Any], last: Row | None, counts_trades: bool) -> list[float]:
        """The fields of `Row`, then the events. What is missing is what the reader would put there."""
        given = {name: row.get(name) for name in ("close", *PRICES[:-1])}
        prices = {
            name: _price(name, value) for name, value in given.items() if value is not None or name == "close"
        }
        close = prices["close"]
        opened = prices.get("open", last.close if last else close)
        volume = row.get("volume")
        if volume is None and (counts_trades or (self._needs_volume and not self._model.venue.several)):
            raise DataError("the model was trained with volume, and needs it on every bar.")
        spread = _optional(row, SHARES["spread"], last.spread if last else 0.0, 0.0, 1.0)
        return [
            *(opened, prices.get("high", max(opened, close)), prices.get("low", min(opened, close)), close),
            max(_number("volume", 0.0 if volume is None else volume), 0.0),
            spread if self._model.config.market.spread_column else 0.0,
            *(_optional(row, SHARES.get(name, name), *bounds) for name, bounds in _EVENTS.items()),
        ]

    def _own(self, row: Mapping[str, Any], symbol: str, moment: pd.Timestamp) -> list[float]:
        """The user's features: from `features`, from the row itself, or from the side files."""
        model, features = self._model, row.get("features")
        if not (names := model.user_features):
            return []
        given = {name: row[name] for name in names if name in row}
        given |= {name: features[name] for name in names if features is not None and name in features}
        if len(given) < len(names) and model.config.data.join:
            given = self._joined(symbol, moment) | given
        require_features(model, given)
        return [_number(f"the feature {name!r}", given[name]) for name in names]

    def _joined(self, symbol: str, moment: pd.Timestamp) -> dict[str, float]:
        options = self._model.config.data
        if self._sides is None:
            self._sides = Sides(options)
        offset = moment.utcoffset()
        offsets = None if offset is None else np.array([round(offset.total_seconds()) * NS_PER_SECOND])
        clock = BarTimes(np.array([moment.value]), offset is not None, options.timezone, offsets)
        return self._sides.at(clock, symbol, self._model.venue.several or bool(options.symbols), self._warn)


def by_symbol(bars: pd.DataFrame | Sequence[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    if isinstance(bars, pd.DataFrame):  # several times quicker than `to_dict`
        bars = [dict(zip(bars.columns.tolist(), row, strict=True)) for row in bars.to_numpy(object).tolist()]
    rows: dict[str, Mapping[str, Any]] = {}
    for row in bars:
        if not isinstance(row, Mapping) or pd.isna(row.get("symbol")):
            raise DataError(f"Each bar must be a row with a `symbol`, not {row!r:.80}.")
        if rows.setdefault(str(row["symbol"]), row) is not row:
            raise DataError(f"There are two bars of {row['symbol']}. Give one stamp's bars at a time.")
    if not rows:
        raise DataError("There are no bars. Give at least one.")
    return rows


def _hashable(stamp: Any) -> Any:
    return stamp if isinstance(stamp, Hashable) else repr(stamp)


def _moment(timestamp: Stamp, zone: str | None) -> pd.Timestamp:
    if isinstance(timestamp, Number):
        raise DataError(
            f"The timestamp {timestamp} is a number, which could be in any unit. "
            "Convert it, as with pandas.Timestamp(number, unit='ms', tz='UTC')."
        )
    try:
        # Text must be ISO 8601: one stamp is too little to tell a day from a month.
        moment = pd.to_datetime(timestamp, format="ISO8601") if isinstance(timestamp, str) else timestamp
        moment = pd.Timestamp(moment).as_unit("ns")
    except (ValueError, TypeError, AttributeError, OverflowError):
        moment = pd.NaT
    if moment is pd.NaT:
        raise DataError(f"The timestamp {timestamp!r} is neither a datetime nor ISO 8601 text.")
    if zone and moment.tz is None:
        moment = pd.Timestamp(moment_in_utc(moment.value, zone, f"The bar at {timestamp}"), tz="UTC")
    return moment


def _float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _number(name: str, value: Any) -> float:
    if not abs(number := _float(value)) <= _LARGEST:
        raise DataError(f"{name} must be a finite number, not {value!r}.")
    return number


def _price(name: str, value: Any) -> float:
    if not 0 < (number := _float(value)) <= _LARGEST:
        raise DataError(f"{name} must be a finite number above 0, not {value!r}.")
    return number


def _optional(row: Mapping[str, Any], name: str, nothing: float, low: float, high: float) -> float:
    """Vendors write 0 for no split."""
    value = row.get(name)
    if value is None or pd.isna(value) or (name == "split" and value == 0):
        return nothing
    if not low <= (number := _float(value)) <= high:
        raise DataError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return number
