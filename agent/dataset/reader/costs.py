"""Costs that change from bar to bar, in columns: the spread and funding, as shares of the price."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, NS_PER_YEAR, Bars, Floats, Ints, Mask
from agent.dataset.phrases import duration
from agent.dataset.reader.columns import named_column
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.screening import Flaws
from agent.dataset.reader.table import Column, Log, Table, matches
from agent.dataset.reader.words import words_of

AUTO = "auto"
SHARES = {"spread": "spread_share", "funding": "funding_share"}  # as `load` names them
_UNITS = {"bp": 1e-4, "bps": 1e-4, "pct": 0.01, "percent": 0.01, "share": 1.0, "relative": 1.0}
_WIDEST, _USUAL_WIDEST = 1.0, 0.05  # spreads: on any bar, and on most
_MOST_FUNDING, _USUAL_MOST_FUNDING, _MOST_YEARLY = 0.5, 0.1, 1.0


class CostColumns(NamedTuple):
    """`market.spread_column` and `market.funding_column`; and whether to keep the stamps' UTC offsets."""

    spread: str | None = AUTO
    funding: str | None = None
    offsets: bool = False

    def find(self, table: Table, symbol: str | None) -> dict[str, Column]:
        found = {}
        for role, name in (("spread", self.spread), ("funding", self.funding)):
            loaded = next((column for column in table.columns if column.name == SHARES[role]), None)
            if loaded and (name or role == "funding"):
                found[role] = loaded
            elif name and name != AUTO:
                found[role] = named_column(table, name, f"{role}_column", symbol, "market")
        return found


def _unit(column: Column) -> float | None:
    """What makes shares of the column's numbers, if its name or its cells say."""
    if column.is_text and matches(column.sample(400).text(), "%").any():
        return 1.0  # the sign was allowed for when they were read
    words = words_of(column.name.replace("%", " pct "))
    return next((_UNITS[word] for word in words if word in _UNITS), None)


def spread_shares(
    column: Column, values: Floats, close: Floats, keep: Mask, flaws: Flaws, symbols: Ints
) -> Floats:
    """A spread is in the price's own units, unless its name has another or it is MetaTrader's."""
    unit, given = _unit(column), values[keep & ~np.isnan(values)]
    whole = unit is None and given.any() and (given == np.round(given)).all()
    metatrader = any("".join(words_of(c.name)) in ("tickvol", "tickvolume") for c in flaws.table.columns)
    if whole and (metatrader or column.name == "<SPREAD>"):
        owners = np.unique((flaws.table.origins >> 32 << 32) + symbols, return_inverse=True)[1]
        points = np.array([_point(close[keep & (owners == k)]) for k in range(owners.max() + 1)])
        values, sizes = values * points[owners], ", ".join(f"{point:g}" for point in np.unique(points))
        flaws.log.warn(f"{column.label} was read as MetaTrader writes it, in points of {sizes}.")
    elif whole and _point(close[keep]) < 0.1:
        flaws.log.warn(
            f"{column.label} holds whole numbers, and was read in the price's own units. "
            "If they are points or ticks, multiply them by the size of one."
        )
    shares = values * unit if unit else values / np.where(close > 0, close, np.nan)
    mostly = 2 * (shares[keep] > _USUAL_WIDEST).sum() > len(given)
    flaws.refuse(
        keep & ((shares < 0) | (shares > (_USUAL_WIDEST if mostly else _WIDEST))),
        column,
        "cannot be the ask less the bid, in the price's own units (--market.spread_column). "
        "Convert points or pips; for basis points, end the column's name in _bps.",
    )
    return shares


def _point(prices: Floats) -> float:
    """The last decimal place that the prices use."""
    fits = (d for d in range(9) if np.allclose(prices, np.round(prices, d), rtol=1e-12, atol=0))
    return 10.0 ** -next(fits, 8)


def funding_shares(
    column: Column, values: Floats, close: Floats, keep: Mask, flaws: Flaws, symbols: Ints
) -> Floats:
    """A few huge rates are real, as in a run on an exchange. Many are in another unit."""
    shares = values * (_unit(column) or 1.0)
    sizes = np.abs(shares[keep & (np.abs(shares) > 0)])
    plausible = len(sizes) and np.median(sizes) < _USUAL_MOST_FUNDING / 20
    flaws.refuse(
        keep & (np.abs(shares) > (_MOST_FUNDING if plausible else _USUAL_MOST_FUNDING)),
        column,
        "cannot be the share of its value that a long pays on one bar (--market.funding_column). "
        "0.0001 is 0.01%; for other units, end the column's name in _pct or _bps.",
    )
    return shares


AS_SHARES: dict[str, Callable[..., Floats]] = {"spread": spread_shares, "funding": funding_shares}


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
