"""Doubts about the data in brief. A doubt's own sentence has the evidence."""

from collections.abc import Sequence
from dataclasses import replace

from agent.dataset.doubts import MENDED, Doubt, condense
from agent.io.formats import plural

_FLAWS = {
    "leak": "a column knows the future",
    "heikin_ashi": "the prices are Heikin-Ashi candles",
    "renko": "the prices are Renko bricks",
    "interpolated": "some rows were interpolated",
    "backfilled": "some rows were copied from later bars",
    "smoothed": "the prices look smoothed",
    "wild_price": "some prices are far off",
    "closes_only": "the bars have only closes",
    "bounce": "closes jump between bid and ask",
    "averaged": "closes are averages, or stale",
    "no_trade": "nothing traded on some bars",
    "limit_lock": "the price stops at a daily limit",
    "wide_spread": "some prices are one side of a wide spread",
}


def flaw(doubt: Doubt) -> str:
    return _FLAWS.get(doubt.kind, doubt.kind)


def doubt_lines(doubts: Sequence[Doubt]) -> list[str]:
    """For a terminal, one of each kind. One that was mended takes a short line, and others are in full."""
    lines = []
    for doubt in condense(doubts):
        if doubt.effect != MENDED:
            lines.append(f"Doubt: {doubt.sentence} {doubt.remedy}")
            continue
        symbols = {one.symbol for one in doubts if one.kind == doubt.kind and one.symbol}
        where = f" ({plural(len(symbols), 'instrument')})" if symbols else ""
        lines.append(f"Doubt: {flaw(doubt)}{where}. {replace(doubt, advice='').remedy}")
    return lines
