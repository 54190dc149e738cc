"""A universe's doubts and fill rules: each instrument's own, and those that only all together show."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Bars
from agent.dataset.doubts.clocks import MIN_BARS, clock_doubts, leads_and_lags, opens_are_behind
from agent.dataset.doubts.doubt import BLOCKS, DAILY_SECONDS, ROWS, Doubt
from agent.dataset.doubts.finding import Peers, find_doubts, leak_doubt, under_fill
from agent.dataset.doubts.peers import SharedMoves, middle
from agent.dataset.doubts.pooled import pooled_echoes
from agent.dataset.doubts.price_limits import shared_limits
from agent.dataset.fills import FillRule, closes_only, resolve_fill
from agent.dataset.leaks import find_pooled_leaks
from agent.dataset.universe import Universe

# Shares of the instruments. A blocking doubt that few of them have may be chance, so it must pass a stricter
# test. One that very few have cannot reach the others through their mean, so it counts for their bars alone.
FEW, VERY_FEW = 0.1, 0.01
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
    """Find the doubts, settle each instrument's fill rule, and decide whether cross features wait a bar.

    asked: `market.fill`. stop_vols: `isv.stop_loss_vols`. named: whether the doubts carry their symbols.
    known, lagged: what a trained model has settled already.
    """
    known, instruments = known or {}, universe.instruments
    shown = {bars.symbol: bars if named else replace(bars, symbol="") for bars in instruments}
    found = {symbol: list[Doubt]() for symbol in shown} if "all" in trust else _found(universe, shown, trust)
    known = {s: _adapted(known[s], shown[s], found[s], asked) for s in shown.keys() & known}
    at_the_close = cache(lambda symbol, fill: _fills_at_the_close(shown[symbol], fill))
    # Those whose orders, with no doubt about them, would fill at the deciding close.
    exposed = [
        bars
        for bars in instruments
        if universe.several
        and len(bars) > MIN_BARS
        and at_the_close(bars.symbol, "next_open" if asked == "auto" else asked)
        and not (asked == "auto" and closes_only(bars))
    ]
    for symbol, doubt in pooled_echoes(exposed, universe.time, found).items():
        found[symbol] += [doubt] * (not {"all", doubt.kind} & {*trust})
    fills, doubts = {}, list[Doubt]()
    for symbol, bars in shown.items():
        fills[symbol] = known.get(symbol) or resolve_fill(bars, found[symbol], asked, trust)
        doubts += under_fill(bars, found[symbol], fills[symbol], trust, stop_vols)

    # On daily bars, an order may fill before another instrument's bar of that date has closed.
    new = {symbol: fills[symbol].fill for symbol in fills.keys() - known if len(shown[symbol]) > MIN_BARS}
    new = new if universe.bar_seconds > DAILY_SECONDS and universe.several else {}
    lagged = lagged or any(at_the_close(symbol, fill) for symbol, fill in new.items())
    measured = leads_and_lags(universe, fills, lagged)
    if not lagged and "next_open" in new.values() and opens_are_behind(measured):
        lagged, measured = True, leads_and_lags(universe, fills, True)
    if not {"all", "leak"} & {*trust}:
        doubts += clock_doubts(measured)
    rare = _rare_blocks(doubts, VERY_FEW * len(instruments))
    doubts = [_confined(d, shown[d.symbol]) if d.effect == BLOCKS and d.kind in rare else d for d in doubts]
    return Judgement(fills, lagged, doubts)


def _found(universe: Universe, shown: Mapping[str, Bars], trust: Collection[str]) -> dict[str, list[Doubt]]:
    """Each instrument's doubts, whatever the fill, in the light of the others."""
    instruments = universe.instruments
    moves, limits = SharedMoves(instruments), shared_limits(instruments)

    def doubts_of(bars: Bars, tested: int) -> list[Doubt]:
        peers = Peers(moves, limits.get(bars.symbol), tested)
        return find_doubts(shown[bars.symbol], trust, universe.leaks.get(bars), peers)

    found = {bars.symbol: doubts_of(bars, 1) for bars in instruments}
    rare = _rare_blocks([doubt for own in found.values() for doubt in own], FEW * len(instruments))
    for bars in instruments:
        if any(doubt.effect == BLOCKS and doubt.kind in rare for doubt in found[bars.symbol]):
            found[bars.symbol] = doubts_of(bars, len(instruments))
    for leak in () if "leak" in trust else find_pooled_leaks(instruments):
        for symbol, own in found.items():
            if not any(doubt.kind == "leak" for doubt in own):
                own.append(replace(leak_doubt(leak), symbol=shown[symbol].symbol))
    return found


def _rare_blocks(doubts: Iterable[Doubt], most: float) -> set[str]:
    """The kinds of blocking doubt that no more than `most` instruments have."""
    counts = Counter(kind for kind, _ in {(d.kind, d.symbol) for d in doubts if d.effect == BLOCKS})
    return {kind for kind, count in counts.items() if count <= most}


def _confined(doubt: Doubt, bars: Bars) -> Doubt:
    return replace(doubt, effect=ROWS, rows=tuple(range(len(bars))), action=None)


def _adapted(rule: FillRule, bars: Bars, doubts: Iterable[Doubt], asked: str) -> FillRule:
    """A model's rule, for bars that may lack the opens or the volume that it was trained with."""
    rule = replace(rule, zero_volume=rule.zero_volume and bool(bars.volume.any()))
    if not rule.one_price or not any(doubt.kind == "closes_only" for doubt in doubts):
        return rule
    return replace(
        rule, fill="next_close" if asked == "auto" else rule.fill, one_price=False, same_close=True
    )


def _fills_at_the_close(bars: Bars, fill: str) -> bool:
    """Whether its orders fill at the close that decided them, by that name or at an open that copies it.

    Where a market never shuts, the open is the next trade, and may be a tick away.
    """
    if fill != "next_open":
        return fill == "close"
    gaps, moves = (np.abs(np.log(price[1:] / bars.close[:-1])) for price in (bars.open, bars.close))
    return bool(middle(np.sort(gaps)) <= NO_GAP * middle(np.sort(moves)))
