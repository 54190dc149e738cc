"""What rules out an edge, whatever the statistics say: a flaw in the data, or an account that lost."""

from collections.abc import Sequence

import numpy as np

from agent.account.portfolio import Portfolio
from agent.account.statement import by_instrument
from agent.dataset.bars import Mask
from agent.dataset.doubts import BLOCKS, ROWS, Doubt, condense
from agent.evaluation.cautions import NEIGHBOURS, survives
from agent.evaluation.statistics import newey_west_t
from agent.evaluation.verdict import T_NEEDED, portfolio_timing
from agent.io import formats

# These tell of later bars through a column or a cross feature, so they reach the other instruments too.
_SPREADING = ("leak", "backfilled", "interpolated")


def blocking_doubt(portfolio: Portfolio, first: int, doubts: Sequence[Doubt]) -> Doubt | None:
    """The gravest doubt that leaves no verdict on the bars from the calendar's moment `first`.

    A doubt about some bars, or about some instruments of a universe, does so if the profit or the timing
    rests on them.
    """
    symbols = portfolio.desk.universe.symbols
    blocks = [doubt for doubt in doubts if doubt.effect == BLOCKS]
    whole = {doubt.symbol or symbols[0] for doubt in blocks}
    if (
        outright := blocks
        if len(whole) == len(symbols)
        else [one for one in blocks if one.kind in _SPREADING]
    ):
        return condense(outright)[0]
    # Nothing fills at a wide spread's prices, but they are still seen, and its edges are not sharp.
    partial = [doubt for doubt in doubts if doubt.effect in (BLOCKS, ROWS) or doubt.kind == "wide_spread"]
    if not partial:
        return None
    curve, parts = portfolio.curve[first - portfolio.span.start :], by_instrument(portfolio, first)
    doubted = _doubted(portfolio, partial)[first - portfolio.span.start :]
    sound = survives(curve.bar_excess, curve.by_bar(curve.excess - (parts * doubted).sum(1)[:-1]))
    if sound and newey_west_t(curve.bar_excess) >= T_NEEDED:  # a rising market may be all that is left
        timing, left = (newey_west_t(portfolio_timing(portfolio, first, one)) for one in (None, doubted))
        sound = not left < T_NEEDED <= timing
    return None if sound else condense(partial)[0]


def outweighed(doubts: Sequence[Doubt]) -> list[Doubt]:
    """The doubts where none blocks the verdict. One that would have, in an instrument alone, says why not."""
    return [doubt.outweighed() if doubt.effect == BLOCKS else doubt for doubt in doubts]


def loss(portfolio: Portfolio, first: int, significant: bool) -> str | None:
    """The start of a sentence, if the account was ruined, or trailed cash despite a `significant` mean."""
    curve, universe = portfolio.curve, portfolio.desk.universe
    if curve.ruined.any():
        stamp = universe.stamp(portfolio.span.start + int(curve.ruined.argmax()) + 1)
        return f"Ruined: the account lost everything by {stamp}, which is no edge, whatever it earned before"
    judged = curve[first - portfolio.span.start :]
    final, cash = judged.equity[-1], float(np.prod(1 + judged.cash[:-1]))
    if significant and final <= cash:
        beside = f" where cash returned {formats.gain(cash - 1)}" if cash != 1 else ""
        return (
            f"No edge at this size: its positions are so large that it returned {formats.gain(final - 1)}"
            f"{beside}, although the average bar gained"
        )
    return None


def _doubted(portfolio: Portfolio, doubts: Sequence[Doubt]) -> Mask:
    """[moments, instruments]: where an instrument's return may come of a flaw."""
    desk = portfolio.desk
    marked = np.zeros(len(desk.market.time), bool)
    for doubt in doubts:
        k = desk.universe.symbols.index(doubt.symbol) if doubt.symbol else 0
        own = marked[desk.listings[k].rows]
        if doubt.effect == BLOCKS:
            own[:] = True
        else:
            rows = np.append(doubt.rows, np.flatnonzero(doubt.rule.widened(desk.universe.instruments[k])))
            near = np.add.outer(rows.astype(int), np.arange(-NEIGHBOURS - 1, NEIGHBOURS))
            own[near.clip(0, len(own) - 1)] = True
    return marked[np.concatenate([brief.stretch.rows for brief in portfolio.briefs])]
