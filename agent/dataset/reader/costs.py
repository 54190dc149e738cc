"""Costs that change from bar to bar, in columns: the spread, funding and borrow, as shares of the price."""

from typing import NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, NS_PER_YEAR, Bars, Floats, Ints, Mask
from agent.dataset.phrases import duration
from agent.dataset.reader.columns import named_column
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.screening import Flaws
from agent.dataset.reader.table import Column, Log, SourceTable, matches
from agent.dataset.reader.words import words_of
from agent.errors import DataError

AUTO = "auto"
SHARES = {"spread": "spread_share", "funding": "funding_share", "borrow": "borrow_share"}  # in `load`
ROLES = tuple(SHARES)
_UNITS = {"bp": 1e-4, "bps": 1e-4, "pct": 0.01, "percent": 0.01, "share": 1.0, "relative": 1.0}
_MOST_YEARLY = 1.0  # of funding
_IN_PERCENT = "for other units, end the column's name in _pct or _bps."


class _Bounds(NamedTuple):
    """A few huge values are real, as in a run on an exchange. If most are above `usual`, `most` holds."""

    least: float
    usual: float
    most: float
    most_of_a_few: float
    meaning: str
    advice: str


_BOUNDS = {
    "spread": _Bounds(
        *(0.0, 0.05, 0.05, 1.0),
        "the ask less the bid, in the price's own units",
        "Convert points or pips; for basis points, end the column's name in _bps.",
    ),
    "funding": _Bounds(
        *(-np.inf, 0.005, 0.1, 0.5),
        "the share of its value that a long pays on one bar",
        f"0.0001 is 0.01%; {_IN_PERCENT}",
    ),
    "borrow": _Bounds(*(-1.0, 1.0, 1.0, 100.0), "the yearly cost of a short", f"0.03 is 3%; {_IN_PERCENT}"),
}


class CostColumns(NamedTuple):
    """The columns that the `market` settings name.

    offsets: keep the timestamps' UTC offsets. elsewhere: the roles whose columns a side file has.
    """

    spread: str | None = AUTO
    funding: str | None = None
    borrow: str | None = None
    offsets: bool = False
    elsewhere: tuple[str, ...] = ()

    @property
    def named(self) -> dict[str, str]:
        """The columns that are named, by role."""
        return {role: name for role in ROLES if (name := getattr(self, role)) not in (None, AUTO)}

    def find(self, table: SourceTable, symbol: str | None) -> dict[str, Column]:
        found = {}
        for role in ROLES:
            name, loaded = getattr(self, role), [c for c in table.columns if c.name == SHARES[role]]
            if loaded and (name or role != "spread"):
                found[role] = loaded[0]
            elif name and name != AUTO:
                try:
                    found[role] = named_column(table, name, f"{role}_column", symbol, "market")
                except DataError:
                    if role not in self.elsewhere:
                        raise
        return found


def unit_of(name: str) -> float | None:
    """What makes shares of a column's numbers, if its name says."""
    return next((_UNITS[word] for word in words_of(name.replace("%", " pct ")) if word in _UNITS), None)


def impossible(role: str, shares: Floats) -> tuple[Mask, str]:
    """The shares that must be in another unit, and what to say of one."""
    bounds, sizes = _BOUNDS[role], np.abs(shares)
    mostly = 2 * (sizes > bounds.usual).sum() > (sizes > 0).sum()
    bad = (shares < bounds.least) | (sizes > (bounds.most if mostly else bounds.most_of_a_few))
    return bad, f"cannot be {bounds.meaning} (--market.{role}_column). {bounds.advice}"


def cost_shares(
    role: str, column: Column, values: Floats, close: Floats, symbols: Ints, flaws: Flaws
) -> Floats:
    """The column's `values` as shares of the price. close: NaN on rows that are no bars."""
    percent = column.is_text and matches(column.sample(400).text(), "%").any()  # allowed for when read
    unit = 1.0 if percent else unit_of(column.name)
    if role == "spread" and not unit:
        values = _in_price_units(column, values, close, symbols, flaws) / np.where(close > 0, close, np.nan)
    shares = values * (unit or 1.0)
    bad, problem = impossible(role, np.where(np.isnan(close), np.nan, shares))
    flaws.refuse(bad, column, problem)
    return shares


def _in_price_units(column: Column, spreads: Floats, close: Floats, symbols: Ints, flaws: Flaws) -> Floats:
    """MetaTrader writes a spread in points, whose size each file and each symbol has for itself."""
    keep = ~np.isnan(close)
    given = spreads[keep & ~np.isnan(spreads)]
    if not given.any() or (given != np.round(given)).any():
        return spreads
    names = {"".join(words_of(other.name)) for other in flaws.table.columns}
    if names & {"tickvol", "tickvolume"} or column.name == "<SPREAD>":
        owners = np.unique((flaws.table.origins >> 32 << 32) + symbols, return_inverse=True)[1]
        points = np.array([_point(close[keep & (owners == k)]) for k in range(owners.max() + 1)])
        sizes = ", ".join(f"{point:g}" for point in np.unique(points))
        flaws.log.warn(f"{column.label} was read as MetaTrader writes it, in points of {sizes}.")
        return spreads * points[owners]
    if _point(close[keep]) < 0.1:
        flaws.log.warn(
            f"{column.label} holds whole numbers, and was read in the price's own units. "
            "If they are points or ticks, multiply them by the size of one."
        )
    return spreads


def _point(prices: Floats) -> float:
    """The last decimal place that the prices use."""
    fits = (d for d in range(9) if np.allclose(prices, np.round(prices, d), rtol=1e-12, atol=0))
    return 10.0 ** -next(fits, 8)


def quoted_spread(bid: Floats, ask: Floats) -> Floats:
    """A crossed quote pays nobody to trade."""
    bid, ask = (np.where((side > 0) & (side < 1e30), side, np.nan) for side in (bid, ask))
    return np.maximum(2 * (ask - bid) / (ask + bid), 0.0)


def paid_once(time: Ints, funding: Floats, log: Log) -> Floats:
    """Without the copies of a rate that was filled forward, which then changes only every few bars."""
    changes = np.flatnonzero(np.diff(funding)) + 1
    runs = np.diff(time[changes])
    if len(runs) < 3 or 2 * np.count_nonzero(funding) <= len(funding):
        return funding
    lengths, counts = np.unique(runs, return_counts=True)
    interval = lengths[(counts >= 0.2 * counts.max()).argmax()]
    if not 1.5 * np.median(np.diff(time)) < interval <= DAY or (runs % interval == 0).mean() < 0.8:
        return funding
    since = np.append(time[changes[0]], time[changes])[
        np.searchsorted(changes, np.arange(len(time)), "right")
    ]
    payment = (time - since) // interval
    due = np.append((time[0] - since[0]) % interval == 0, (np.diff(payment) > 0) | (np.diff(funding) != 0))
    log.warn(
        f"The funding rate changes only every {duration(interval / NS_PER_SECOND)}, and repeats in between, "
        "so it was filled forward. It is charged once in that time."
    )
    return np.where(due, funding, 0.0)


def check_funding(bars: Bars, log: Log) -> None:
    if bars.funding is None or len(bars) < 30:
        return
    yearly = np.abs(bars.funding).sum() * NS_PER_YEAR / (bars.time[-1] - bars.time[0])
    if yearly > _MOST_YEARLY:
        log.warn(
            f"Funding comes to {yearly:,.0%} a year. Each row's value is paid in full, as a share of the "
            "position: leave the rows between payments empty, and end a percentage's name in _pct."
        )
