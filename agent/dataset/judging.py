"""A universe's doubts and fill rules: each instrument's own, and those that only all together show."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Bars
from agent.dataset.clocks import clock_doubts, opens_are_behind
from agent.dataset.doubts import Doubt, find_doubts, under_fill
from agent.dataset.doubts.doubt import DAILY_SECONDS
from agent.dataset.execution import SETTLING
from agent.dataset.fills import FillRule, closes_only, resolve_fill
from agent.dataset.pooled import pooled_echoes
from agent.dataset.universe import Universe

NO_GAP = 0.05  # of a typical move: a daily bar goes so far in four minutes


class Judgement(NamedTuple):
    """lagged: whether the cross features wait a bar. doubts: as they stand under these rules."""

    fills: dict[str, FillRule]
    lagged: bool
    doubts: list[Doubt]


def judge(
    universe: Universe,
    asked: str = "auto",
    trust: Collection[str] = (),
    stop_vols: float = 0.0,
    *,
    known: Mapping[str, FillRule] | None = None,
    named: bool = True,
    lagged: bool = False,
) -> Judgement:
    """asked: `market.fill`. known, lagged: what a model has settled. named: doubts have symbols."""
    known = known or {}
    shown = {bars.symbol: bars if named else replace(bars, symbol="") for bars in universe.instruments}
    leaks = {bars.symbol: universe.leaks.get(bars) for bars in universe.instruments}
    found = {symbol: find_doubts(bars, trust, leaks[symbol]) for symbol, bars in shown.items()}
    if universe.several and "all" not in trust:
        exposed = [bars for bars in universe.instruments if _would_earn_an_echo(bars, asked)]
        for symbol, doubt in pooled_echoes(exposed, universe.time, found).items():
            found[symbol] += [doubt] * (doubt.kind not in trust)
    fills, doubts = {}, list[Doubt]()
    for symbol, bars in shown.items():
        fills[symbol] = known.get(symbol) or resolve_fill(bars, found[symbol], asked, trust)
        doubts += under_fill(bars, found[symbol], fills[symbol], trust, stop_vols)
    lagged = lagged or _must_lag(universe, fills, fills.keys() - known.keys())
    if not {"all", "leak"} & {*trust}:
        doubts += clock_doubts(universe, fills, lagged)
    return Judgement(fills, lagged, doubts)


def _would_earn_an_echo(bars: Bars, asked: str) -> bool:
    """Whether, with no doubt about them, its orders would fill at the deciding close."""
    if asked == "auto":
        asked = "next_close" if closes_only(bars) else "next_open"
    return len(bars) > SETTLING and _fills_at_the_close(bars, FillRule(asked))


def _must_lag(universe: Universe, fills: Mapping[str, FillRule], symbols: Collection[str]) -> bool:
    """Whether an order in one of `symbols` could fill before another instrument's bar of that date closes."""
    if not universe.several or universe.bar_seconds <= DAILY_SECONDS:
        return False
    chosen = [bars for bars in universe.instruments if bars.symbol in symbols and len(bars) > SETTLING]
    if any(_fills_at_the_close(bars, fills[bars.symbol]) for bars in chosen):
        return True
    return any(fills[bars.symbol].fill == "next_open" for bars in chosen) and opens_are_behind(
        universe, fills
    )


def _fills_at_the_close(bars: Bars, rule: FillRule) -> bool:
    """Whether its orders fill at the close that decided them, by that name or at an open that copies it.

    Where a market never shuts, the open is the next trade, and may be a tick away.
    """
    if rule.fill != "next_open":
        return rule.fill == "close"
    gaps, moves = (np.abs(np.log(price[1:] / bars.close[:-1])) for price in (bars.open, bars.close))
    return bool(np.median(gaps) <= NO_GAP * np.median(moves))
