"""An echo that is too faint to prove in one instrument, and plain in all of them together.

One policy learns from all their bars, so it earns a bounce between bid and ask that each alone would hide.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from agent.dataset.bars import Bars, Ints
from agent.dataset.doubts.clocks import MAX_BARS, MIN_BARS, bounded
from agent.dataset.doubts.doubt import Doubt, filled_late
from agent.dataset.doubts.echoes import STEP_COPIED

STANDARD_ERRORS = 4.0
KNOWN_SHARE, KNOWN_ERRORS = 0.1, 2.0  # where so many instruments have the flaw, a sign in the rest is enough
_SEEN = {"bounce": "bounce between bid and ask", "averaged": "be averages, or stale"}


def pooled_echoes(
    instruments: Sequence[Bars], calendar: Ints, own: Mapping[str, Sequence[Doubt]]
) -> dict[str, Doubt]:
    """A doubt for each of `instruments`, which would fill at the deciding close, that lacks its `own`."""
    kinds = {bars.symbol: {doubt.kind for doubt in own[bars.symbol]} for bars in instruments}
    rest = [
        bars
        for bars in instruments
        if len(bars) >= MIN_BARS and not kinds[bars.symbol] & {*_SEEN, "smoothed"}
    ]
    if len(instruments) < 2 or not rest:
        return {}
    products = np.zeros((3, len(calendar)))  # at lags 0 to 2, summed by time: instruments share their luck
    for bars in rest:
        recent = bars[-MAX_BARS:].adjusted()
        moves = bounded(np.diff(np.log(recent.close)))
        moves -= moves.mean()
        products[:, np.searchsorted(calendar, recent.time[3:])] += moves[2:] * [
            moves[2:],
            moves[1:-1],
            moves[:-2],
        ]
    products /= max(products[0].sum(), 1e-12)
    _, first, second = products.sum(1)
    kind, step = "bounce" if first < 0 else "averaged", abs(first) - max(np.sign(first) * second, 0)
    known = sum(kind in found for found in kinds.values()) >= max(KNOWN_SHARE * len(instruments), 2)
    error = np.linalg.norm(products[1] - products[2])
    if step <= (KNOWN_ERRORS * error if known else max(STANDARD_ERRORS * error, STEP_COPIED)):
        return {}
    sentence = (
        f"Taken together, {len(rest):,} instruments have closes that seem to {_SEEN[kind]}: a move has a "
        f"correlation of {first:+.2f} with the next, and {second:+.2f} with the one after."
    )
    return {bars.symbol: filled_late(kind, sentence, symbol=bars.symbol) for bars in rest}
