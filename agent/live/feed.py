"""One timestamp's live bars, from a bot's loose values to a checked `Panel`."""

import math
from collections.abc import Hashable, Mapping, Sequence
from datetime import date
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from agent.dataset.bars import ABSENT, NS_PER_SECOND, Bars
from agent.dataset.joins import BarTimes, Sides
from agent.dataset.panel import Panel
from agent.dataset.reader.cells import HAS_OPEN, KNOWN
from agent.dataset.reader.long_table import NAMES
from agent.dataset.reader.zones import timestamp_in_utc
from agent.errors import DataError
from agent.live.guards import Warn
from agent.live.side_values import SideValues
from agent.live.suitability import require_features
from agent.study.model import StoredModel

Timestamp = str | date | np.datetime64
_LARGEST = float(np.finfo(np.float32).max)  # features are float32
_FARTHEST = 1e20  # times the last close; far short of where the ledger would overflow
# The bounds of each. The gap at a future's roll is a dividend, of either sign.
_EVENTS = {
    "dividend": (-_LARGEST, _LARGEST),
    "split": (1e-4, 1e4),
    "funding": (-0.5, 0.5),
    "delisting": (-1.0, 100.0),
}
# The bounds of those for which the last value stands.
_LEVELS = {"spread": (0.0, 1.0), "borrow": (-1.0, 100.0), "fx": (1e-12, 1e12), "tradable": (0.0, 1.0)}
# What else a row of `load` may have.
COLUMNS = (
    "dividend",
    "split",
    "tradable",
    *NAMES.values(),
    "price",
    "traded_close",
    KNOWN,
    HAS_OPEN,
    "symbol",
)
_FIELDS = ("open", "high", "low", "close", "volume", "price", *_LEVELS, *_EVENTS)


class LastBar(NamedTuple):
    """What a bar may leave unsaid. traded: the price as traded, over the close."""

    close: float
    traded: float = 1.0
    spread: float = 0.0
    borrow: float = 0.0
    fx: float = 1.0
    tradable: bool = True
    time: int | None = None


class Feed:
    """Reads rows that have the arguments of `Predictor.update` as their keys."""

    def __init__(self, model: StoredModel, warn: Warn) -> None:
        self._model, self._warn, self._execution = model, warn, model.execution
        self._needs_volume = model.profile.has_volume and not self._execution.several
        self._columns = model.feature_set.extra_columns
        self._sides: Sides | None = None
        self._side_values = SideValues(model)
        self._ignored = {"all": ("dividend", "split"), "splits": ("split",)}.get(
            model.config.data.adjusted, ()
        )

    def read(
        self, rows: Mapping[str, Mapping[str, Any]], symbols: Sequence[str], last: Mapping[str, LastBar]
    ) -> Panel:
        """A bar for each of `rows`, which are by symbol. The panel has `symbols` first, and then new ones."""
        zone = self._model.config.data.timezone
        given = {_hashable(row.get("timestamp")) for row in rows.values()}
        time, *others = {parse_timestamp(timestamp, zone) for timestamp in given}
        if others:
            raise DataError(
                f"These bars have several timestamps, {time} and {others[0]}. Give one at a time."
            )
        symbols, numbers, starts = tuple(dict.fromkeys((*symbols, *rows))), [], [0]
        for symbol in symbols:
            try:
                if (row := rows.get(symbol)) is not None:
                    row = self._completed(row, symbol, time, last.get(symbol))
                    numbers.append(self._bar(row, symbol, last.get(symbol)) + self._extra(row, symbol, time))
            except DataError as error:
                whose = f" of {symbol}" * self._execution.several
                raise DataError(f"The bar{whose} at {time.isoformat()}: {error}") from None
            starts.append(len(numbers))
        table = np.array(numbers).T.copy()
        columns: dict[str, Any] = dict(zip(_FIELDS, table, strict=False))
        ignored = () if any(row.get(KNOWN) for row in rows.values()) else self._ignored
        columns["tradable"] = columns["tradable"] > 0
        for name in (*_EVENTS, "borrow", "fx", "tradable"):
            if name in ignored or all(v == ABSENT[name] or v != v for v in columns[name].tolist()):
                del columns[name]
        if offset := time.utcoffset():
            columns["offset"] = np.full(len(rows), round(offset.total_seconds()) * NS_PER_SECOND)
        extra = dict(zip(self._columns, table[len(_FIELDS) :], strict=True))
        bars = Bars(np.array([time.value] * len(rows)), **columns, utc=time.tz is not None, extra=extra)
        return Panel(bars, np.array(starts), symbols)

    def _completed(
        self, row: Mapping[str, Any], symbol: str, time: pd.Timestamp, last: LastBar | None
    ) -> Mapping[str, Any]:
        if not self._side_values.needed:
            return row
        before = last.time if last and last.time else time.value - self._execution.bar_ns
        clock = self._clock(time, [min(before, time.value - 1), time.value])
        return self._side_values.completed(dict(row), symbol, clock, _price("close", row.get("close")))

    def _clock(self, time: pd.Timestamp, times: list[int]) -> BarTimes:
        """These `times`, written as `time` is."""
        offset = time.utcoffset()
        offsets = (
            None if offset is None else np.full(len(times), round(offset.total_seconds()) * NS_PER_SECOND)
        )
        return BarTimes(np.array(times), offset is not None, self._model.config.data.timezone, offsets)

    def _bar(self, row: Mapping[str, Any], symbol: str, last: LastBar | None) -> list[float]:
        """The values of `_FIELDS`. What is missing is what the reader would put there."""
        close = _price("close", row.get("close"))
        last = last or LastBar(close)
        opened = last.close if row.get("open") is None else _price("open", row["open"])
        high = max(opened, close) if row.get("high") is None else _price("high", row["high"])
        low = min(opened, close) if row.get("low") is None else _price("low", row["low"])
        if (
            not last.close / _FARTHEST
            < min(opened, low, close)
            <= max(opened, high, close)
            < last.close * _FARTHEST
        ):
            raise DataError("it is impossibly far from the close before.")
        volume, traded = row.get("volume"), row.get("traded_close" if "price" in self._columns else "price")
        if volume is None and (self._needs_volume or self._execution.fill_of(symbol).zero_volume):
            raise DataError("the model was trained with volume, and needs it on every bar.")
        levels = {
            name: _optional(row, NAMES.get(name, name), getattr(last, name), *ends)
            for name, ends in _LEVELS.items()
        }
        levels["spread"] *= bool(self._model.config.market.spread_column)
        return [
            *(opened, high, low, close, max(_number("volume", 0.0 if volume is None else volume), 0.0)),
            close * last.traded if traded is None else _price("price", traded),
            *levels.values(),
            *(_optional(row, NAMES.get(name, name), ABSENT[name], *ends) for name, ends in _EVENTS.items()),
        ]

    def _extra(self, row: Mapping[str, Any], symbol: str, time: pd.Timestamp) -> list[float]:
        """The user's columns: from `features`, from the row itself, or from the side files."""
        if not (names := self._columns):
            return []
        given, features = {name: row[name] for name in names if name in row}, row.get("features")
        given |= {name: features[name] for name in names if features is not None and name in features}
        if len(given) < len(names) and self._model.config.data.join:
            given = self._joined(symbol, time, row.get("tradable") != 0) | given
        require_features(self._model, given)
        complete = self._model.feature_set.columns  # formulas take a missing value of any other
        return [
            math.nan
            if name not in complete and pd.isna(given[name])
            else _number(f"the feature {name!r}", given[name])
            for name in names
        ]

    def _joined(self, symbol: str, time: pd.Timestamp, member: bool) -> dict[str, float]:
        options = self._model.config.data
        if self._sides is None:
            self._sides = Sides(options)
        clock, pooled = self._clock(time, [time.value]), self._execution.several or bool(options.symbols)
        return self._sides.at(clock, symbol, pooled, self._warn, member)


def by_symbol(bars: pd.DataFrame | Sequence[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    if isinstance(bars, pd.DataFrame):  # several times quicker than `to_dict`
        bars = [dict(zip(bars.columns.tolist(), row, strict=True)) for row in bars.to_numpy(object).tolist()]
    rows: dict[str, Mapping[str, Any]] = {}
    for row in bars:
        if not isinstance(row, Mapping) or pd.isna(row.get("symbol")):
            raise DataError(f"Each bar must be a row with a `symbol`, not {row!r:.80}.")
        if rows.setdefault(str(row["symbol"]), row) is not row:
            raise DataError(f"There are two bars of {row['symbol']}. Give one timestamp's bars at a time.")
    if not rows:
        raise DataError("There are no bars. Give at least one.")
    return rows


def parse_timestamp(timestamp: Timestamp, zone: str | None) -> pd.Timestamp:
    """zone: `data.timezone`, for one that has none."""
    if isinstance(timestamp, Number):
        raise DataError(
            f"The timestamp {timestamp} is a number, which could be in any unit. "
            "Convert it, as with pandas.Timestamp(number, unit='ms', tz='UTC')."
        )
    try:
        # Text must be ISO 8601: one timestamp is too little to tell a day from a month.
        time = pd.to_datetime(timestamp, format="ISO8601") if isinstance(timestamp, str) else timestamp
        time = pd.Timestamp(time).as_unit("ns")
    except (ValueError, TypeError, AttributeError, OverflowError):
        time = pd.NaT
    if time is pd.NaT:
        raise DataError(f"The timestamp {timestamp!r} is neither a datetime nor ISO 8601 text.")
    if zone and time.tz is None:
        time = pd.Timestamp(timestamp_in_utc(time.value, zone, f"The bar at {timestamp}"), tz="UTC")
    return time


def _hashable(timestamp: Any) -> Any:
    return timestamp if isinstance(timestamp, Hashable) else repr(timestamp)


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
