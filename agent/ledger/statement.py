"""Where an account's return came from and went: by kind of cost, by instrument and by month."""

import math
from typing import Any

import numpy as np
import pandas as pd

from agent.dataset.bars import NS_PER_DAY, NS_PER_YEAR, Floats, Ints
from agent.dataset.steps import STEP
from agent.dataset.window import Window
from agent.io.outputs import as_datetimes
from agent.ledger.backtest import Backtest
from agent.ledger.holdings import Holdings

FLOWS = ("fees", "spread", "impact", "funding", "carry", "dividends", "interest")


def statement(backtest: Backtest, first: int, unrounded: Backtest | None = None) -> dict[str, float]:
    """Yearly shares of equity from the time index `first` on, not compounded, so that they add up:

    `net = gross + rounding + dividends + interest - fees - spread - impact - funding - carry`.
    `gross` is what prices alone would have earned without lots; `unrounded` is that account, if it differs.
    Ruin cuts the last loss short of what was owed, so a ruined account has no `gross`.
    """
    time = backtest.dataset.time[first : backtest.span.stop]
    years = (int(time[-1]) - int(time[0])) / NS_PER_YEAR
    sums, ideal = _sums(backtest, first), _sums(unrounded, first) if unrounded else None
    rounding = sums["gross"] - ideal["gross"] if ideal else 0.0
    sums |= {"gross": sums["gross"] - rounding, "rounding": rounding}
    orders, leverage = sums.pop("orders"), backtest.curve.leverage[first - backtest.span.start : -1]
    return {name: total / years for name, total in sums.items()} | {
        "orders": int(orders),
        "orders_a_day": orders / len(np.unique(time // NS_PER_DAY)),
        "mean_leverage": float(leverage.mean()),
        "max_leverage": float(leverage.max()),
    }


def by_month(net: Floats, time: Ints) -> dict[str, float]:
    """Compounded returns by `YYYY-MM`. A return belongs to the month in which it ends."""
    months, index = np.unique(time[1:].astype("datetime64[ns]").astype("datetime64[M]"), return_inverse=True)
    with np.errstate(divide="ignore", over="ignore"):
        returns = np.expm1(np.bincount(index, np.log1p(net[:-1])))
    return dict(zip(map(str, months), returns.tolist(), strict=True))


def positions(backtest: Backtest) -> pd.DataFrame:
    """What `positions.csv` holds: a row for each bar of each instrument."""
    dataset, (time, instrument) = backtest.dataset, np.nonzero(backtest.has_bar)
    columns: dict[str, Any] = {
        "timestamp": as_datetimes(backtest.time[time], dataset.utc),
        "symbol": pd.Categorical.from_codes(instrument, dataset.symbols),
        "target_exposure": backtest.holdings.target[backtest.has_bar],
    }
    return pd.DataFrame(columns)


def _sums(backtest: Backtest, first: int) -> dict[str, float]:
    sums = dict.fromkeys(("orders", *FLOWS), 0.0)
    for window, accounts, total in backtest.segments:
        rows = slice(max(first - window.span.start, 0), None)
        for name, flow in _flows(total, window).items():
            sums[name] += float(flow[rows].sum())
        sums["orders"] += sum(
            np.count_nonzero((own.filled != own.exposure)[rows]) for own in accounts.values()
        )
    net = float(backtest.curve.net[first - backtest.span.start :].sum())
    paid = sum(sums[name] * (-1 if name in ("dividends", "interest") else 1) for name in FLOWS)
    return {"gross": math.nan if backtest.curve.ruined.any() else net + paid, **sums, "net": net}


def _flows(holdings: Holdings, window: Window) -> dict[str, Floats]:
    """The flows that the ledger's steps merge, taken apart again by the bars' own columns."""
    dataset, held, filled = window.dataset, holdings.exposure, holdings.filled
    bars, own, costs = dataset.bars, dataset.instruments, dataset.costs
    yearly = np.where(filled > 0, costs.carry_long + own.carry_long, costs.carry_short + own.carry_short)
    flows = {
        "fees": holdings.cost.sum(1) - holdings.impact,
        "impact": holdings.impact,
        "carry": np.abs(filled) * yearly * window.upcoming(dataset.step_table[STEP.years]),
        "interest": holdings.interest,
    }
    if bars.spread is not None:
        now = own.fills_at("close") | ~window.has_next_bar
        quoted = np.where(now, dataset.with_before("spread")[window.rows], window.upcoming(bars.spread))
        flows["spread"] = holdings.turnover * quoted / 2
        flows["fees"] -= flows["spread"].sum(1)
    if bars.funding is not None:
        flows["funding"] = np.where(own.fills_at("next_close"), held, filled) * window.upcoming(bars.funding)
    if bars.dividend is not None:
        paid = window.upcoming(bars.dividend) / dataset.with_before("close")[window.rows]
        flows["dividends"] = np.where(own.fills_at("close"), filled, held) * paid
    return flows
