"""Where an account's return came from and went: by kind of cost, by instrument and by month."""

import math
from typing import Any

import numpy as np
import pandas as pd

from agent.account.portfolio import Portfolio
from agent.account.stretch import Stretch
from agent.core.holdings import Holdings
from agent.dataset.bars import NS_PER_YEAR, Floats, Ints
from agent.io.outputs import moments

FLOWS = ("fees", "spread", "funding", "carry", "dividends", "interest")


def statement(portfolio: Portfolio, first: int, unrounded: Portfolio | None = None) -> dict[str, float]:
    """Yearly shares of equity from the calendar's moment `first` on, not compounded, so that they add up:

    `net = gross + rounding + dividends + interest - fees - spread - funding - carry`.
    `gross` is what prices alone would have earned without lots; `unrounded` is that account, if it differs.
    Ruin cuts the last loss short of what was owed, so a ruined account has no `gross`.
    """
    time = portfolio.desk.time[first : portfolio.span.stop]
    years = (int(time[-1]) - int(time[0])) / NS_PER_YEAR
    sums, ideal = _sums(portfolio, first), _sums(unrounded, first) if unrounded else None
    rounding = sums["gross"] - ideal["gross"] if ideal else 0.0
    sums |= {"gross": sums["gross"] - rounding, "rounding": rounding}
    orders, leverage = sums.pop("orders"), portfolio.curve.leverage[first - portfolio.span.start : -1]
    return {name: total / years for name, total in sums.items()} | {
        "orders": int(orders),
        "orders_a_day": orders / len(np.unique(time.astype("datetime64[ns]").astype("datetime64[D]"))),
        "mean_leverage": float(leverage.mean()),
        "max_leverage": float(leverage.max()),
    }


def by_instrument(portfolio: Portfolio, first: int) -> Floats:
    """[moments from `first`, instruments]: each one's part of the account's return."""
    return np.concatenate([holdings.net for holdings in portfolio.holdings])[first - portfolio.span.start :]


def by_month(net: Floats, time: Ints) -> dict[str, float]:
    """Compounded returns by `YYYY-MM`. A return belongs to the month in which it ends."""
    months, index = np.unique(time[1:].astype("datetime64[ns]").astype("datetime64[M]"), return_inverse=True)
    with np.errstate(divide="ignore", over="ignore"):
        returns = np.expm1(np.bincount(index, np.log1p(net[:-1])))
    return dict(zip(map(str, months), returns.tolist(), strict=True))


def positions(portfolio: Portfolio) -> pd.DataFrame:
    """What `positions.csv` holds: a row for each bar of each instrument."""
    universe = portfolio.desk.universe
    live = np.concatenate([brief.stretch.live for brief in portfolio.briefs])
    moment, instrument = np.nonzero(live)
    columns: dict[str, Any] = {
        "timestamp": moments(universe.time[portfolio.span.start + moment], universe.utc),
        "symbol": pd.Categorical.from_codes(instrument, universe.symbols),
        "target_exposure": np.concatenate([holdings.target for holdings in portfolio.holdings])[live],
    }
    return pd.DataFrame(columns)


def _sums(portfolio: Portfolio, first: int) -> dict[str, float]:
    sums = dict.fromkeys(("orders", *FLOWS), 0.0)
    for brief, parts, holdings in zip(portfolio.briefs, portfolio.parts, portfolio.holdings, strict=True):
        rows = slice(max(first - brief.stretch.window.start, 0), None)
        for name, flow in _flows(holdings, brief.stretch).items():
            sums[name] += float(flow[rows].sum())
        sums["orders"] += sum(np.count_nonzero((part.filled != part.exposure)[rows]) for part in parts)
    net = float(portfolio.curve.net[first - portfolio.span.start :].sum())
    paid = sum(sums[name] * (-1 if name in ("dividends", "interest") else 1) for name in FLOWS)
    return {"gross": math.nan if portfolio.curve.ruined.any() else net + paid, **sums, "net": net}


def _flows(holdings: Holdings, stretch: Stretch) -> dict[str, Floats]:
    """The flows that the ledger's steps merge, taken apart again by the bars' own columns."""
    desk, held, filled = stretch.desk, holdings.exposure, holdings.filled
    fills = np.array([desk.fill(k) for k in range(held.shape[1])])
    costs = [desk.costs.on(desk.terms(k)) for k in range(held.shape[1])]

    def coming(name: str) -> Floats:
        return np.roll(stretch.column(name), -1, axis=0) * stretch.arrives

    now = (fills == "close") | ~stretch.arrives
    spread = holdings.turnover * np.where(now, stretch.column("spread"), coming("spread")) / 2
    yearly = np.where(filled > 0, [one.carry_long for one in costs], [one.carry_short for one in costs])
    return {
        "fees": holdings.cost - spread,
        "spread": spread,
        "funding": np.where(fills == "next_close", held, filled) * coming("funding"),
        "carry": np.abs(filled) * yearly * stretch.steps.years,
        "dividends": np.where(fills == "close", filled, held) * coming("dividend") / stretch.column("close"),
        "interest": holdings.interest,
    }
