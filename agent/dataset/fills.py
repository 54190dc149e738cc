"""Where an order can fill, and where it must wait.

Each mask judges a bar from itself and the previous bar, so a live feed gets the answers that the file gave.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, PRICES, Bars, Floats, Ints, Mask
from agent.errors import SettingsError

if TYPE_CHECKING:
    from agent.dataset.doubts import Doubt

FILLS = ("next_open", "next_close", "close")
MINUTES = 1440  # in a day
LIMIT_TOLERANCE = 0.03  # of a limit move, whose price is rounded to a tick
LIMIT_ROUNDING = 1e-9  # 9 / 10 - 1 is a little above -0.1
_LONG_RUN = 50  # so many moving bars in a row, all without volume or without range, show a column missing
_ENOUGH = 200_000  # bars, to tell how a file is written


class PreviousPrices(NamedTuple):
    """For each bar, the prices of the same instrument's previous bar."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats

    @classmethod
    def of(cls, bars: Bars) -> "PreviousPrices":
        """Those of one instrument's whole history, whose first bar has none."""
        return cls._make(np.append(np.nan, getattr(bars, name))[:-1] for name in PRICES)


@dataclass(frozen=True)
class FillRule:
    """One instrument's rule. With the defaults, every order fills at the next open, whatever the bar.

    one_price, same_close, zero_volume, repeats: nothing fills on a bar whose high is its low, whose close is
    the one before, that has no volume, or that has all four prices of the one before.
    limits: the returns at which the market locks. wide_opens, wide_closes: the minutes of the day, by
    `Bars.time`, whose bars open or close on one side of a wide spread.
    volume_in_ticks: its volume is not in its own units, and says nothing of how much could be traded.
    wickless: a bar with no wick has no known range. price_limit: `market.price_limit`; 0 is none.
    """

    fill: str = "next_open"
    one_price: bool = False
    same_close: bool = False
    zero_volume: bool = False
    repeats: bool = False
    limits: tuple[float, ...] = ()
    wide_opens: tuple[int, ...] = ()
    wide_closes: tuple[int, ...] = ()
    wickless: bool = False
    volume_in_ticks: bool = False
    price_limit: float = 0.0

    def to_json(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in vars(self).items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "FillRule":
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
        return cls(**fields)

    def no_trade(self, bars: Bars, previous: PreviousPrices | None = None) -> Mask:
        """The bars on which nothing fills. Without `previous`, they are one instrument's whole history."""
        previous = previous or PreviousPrices.of(bars)
        barred = bars.high == bars.low if self.one_price else np.zeros(len(bars), bool)
        if self.same_close:
            barred |= bars.close == previous.close
        if self.zero_volume:
            barred |= bars.volume <= 0
        if self.repeats:
            barred |= _same_range(bars, previous) & (bars.close == previous.close)
        if self.fill != "next_open":
            barred |= _stamped_at(bars, self.wide_closes) | self._at_limit(bars.close, bars, previous)
        return barred

    def no_open(self, bars: Bars, previous: PreviousPrices | None = None) -> Mask:
        """The bars at whose open nothing fills. The order waits for a later open."""
        if self.fill != "next_open":
            return np.zeros(len(bars), bool)
        previous = previous or PreviousPrices.of(bars)
        return _stamped_at(bars, self.wide_opens) | self._at_limit(bars.open, bars, previous)

    def widened(self, bars: Bars) -> Mask:
        """The bars that open or close on one side of a wide spread."""
        return _stamped_at(bars, (*self.wide_opens, *self.wide_closes))

    def no_range(self, bars: Bars) -> Mask:
        """The bars whose range is unknown, so that a crossed stop fills at their close."""
        if not self.wickless:
            return np.zeros(len(bars), bool)
        top, bottom = np.maximum(bars.open, bars.close), np.minimum(bars.open, bars.close)
        return (bars.high <= top) & (bars.low >= bottom)

    def _at_limit(self, price: Floats, bars: Bars, previous: PreviousPrices) -> Mask:
        """An exchange counts its limit from the last close, less any dividend and in a split's new units."""
        locked = np.zeros(len(price), bool)
        if not (self.limits or self.price_limit):
            return locked
        move = price * bars.column("split") / (previous.close - bars.column("dividend")) - 1
        for limit in self.limits:
            locked |= np.abs(move / limit - 1) < LIMIT_TOLERANCE
        return locked | (np.abs(move) >= (self.price_limit or np.inf) - LIMIT_ROUNDING)


def resolve_fill(
    bars: Bars, doubts: Iterable["Doubt"], asked: str = "auto", trust: Collection[str] = ()
) -> FillRule:
    """The rule for these bars: the fill that was `asked` for, and each remedy that is not waived."""
    if asked not in ("auto", *FILLS):
        raise SettingsError(f"market.fill must be auto, next_open, next_close or close, not {asked!r}.")
    rule = FillRule()
    if "all" not in trust:
        rule = rule if "no_trade" in trust else idle_rule(bars)
        rule = replace(rule, wickless="closes_only" not in trust)
        for doubt in doubts:
            if doubt.kind not in trust:
                rule = replace(
                    rule, **{k: v for k, v in vars(doubt.rule).items() if v != getattr(FillRule, k)}
                )
    return rule if asked == "auto" else replace(rule, fill=asked)


def idle_rule(bars: Bars) -> FillRule:
    """How a bar without a trade looks in this file, whether or not it has one yet."""
    alone, volume = closes_only(bars), bars.volume[-_ENOUGH:]
    has_volume = bool(volume.any()) and not _has_long_run((volume[1:] <= 0)[_moving(bars)])
    return FillRule(one_price=not alone, same_close=alone, zero_volume=has_volume)


def closes_only(bars: Bars) -> bool:
    """Whether there is no open, or the close stands for all four prices in most bars or in a long run."""
    if not bars.has_open:
        return True
    one_price = (bars.high[-_ENOUGH:] == bars.low[-_ENOUGH:])[1:][_moving(bars)]
    return 2 * int(np.count_nonzero(one_price)) > len(one_price) or _has_long_run(one_price)


def _moving(bars: Bars) -> Mask:
    """Whether each of the latest bars, but for the first of them, closes at a new price."""
    close = bars.close[-_ENOUGH:]
    return close[1:] != close[:-1]


def same_but_for_close(bars: Bars) -> Mask:
    """[bars - 1]: whether a bar has the open, high and low of the one before, and more than one price."""
    return _same_range(bars, PreviousPrices.of(bars))[1:]


def _same_range(bars: Bars, previous: PreviousPrices) -> Mask:
    same = (bars.high == previous.high) & (bars.low == previous.low)
    return same & (bars.open == previous.open) & (bars.high > bars.low)


def minute_of_day(time: Ints) -> Ints:
    return time // (60 * NS_PER_SECOND) % MINUTES


def _stamped_at(bars: Bars, minutes: tuple[int, ...]) -> Mask:
    if not minutes:
        return np.zeros(len(bars), bool)
    listed = np.zeros(MINUTES, bool)
    listed[list(minutes)] = True
    return listed[minute_of_day(bars.time)]


def _has_long_run(marks: Mask) -> bool:
    if np.count_nonzero(marks) <= _LONG_RUN:
        return False
    return bool(np.diff(np.flatnonzero(~marks), prepend=-1, append=len(marks)).max() > _LONG_RUN)
