"""Whether the test bars show an edge, and the sentence that says so."""

import math
from dataclasses import dataclass

import numpy as np

from agent.account.costs import Costs
from agent.core.track import Track
from agent.data.bars import Floats
from agent.evaluation.statistics import newey_west_t
from agent.io import formats

T_NEEDED = 2.0
TRADES_NEEDED = 10
HEADINGS = {"edge": "Edge found", "no_edge": "No edge", "collapsed": "Collapsed"}


def timing(exposure: Floats, market: Floats) -> Floats:
    """`(w[t] - mean(w[:t])) * (m[t] - mean(m[t+1:]))`, without its first and last bar.

    w is the exposure decided at a close and m the market's return to the next. Taking out both means
    leaves nothing for being long in a rising market; taking w's from the past and m's from the future
    keeps a bar's return out of the mean that it is compared with.
    """
    inner = np.arange(1, len(exposure) - 1)
    earlier = np.cumsum(exposure)[:-2] / inner
    later = np.cumsum(market[::-1])[::-1][2:] / inner[::-1]
    return (exposure[1:-1] - earlier) * (market[1:-1] - later)


@dataclass(frozen=True)
class Evidence:
    """The three numbers that decide the verdict."""

    t_net: float
    t_timing: float
    median_seed_trades: float

    @classmethod
    def of(cls, track: Track, market: Floats, trades_by_seed: list[int]) -> "Evidence":
        """`market` has a row for each of the track's: the return from that close to the next."""
        return cls(
            newey_west_t(track.net[:-1]),
            newey_west_t(timing(track.target[:-1], market[:-1])),
            float(np.median(trades_by_seed)) if trades_by_seed else 0.0,
        )

    @property
    def verdict(self) -> str:
        if self.t_net >= T_NEEDED and self.t_timing >= T_NEEDED:
            return "edge"
        return "collapsed" if self.median_seed_trades < TRADES_NEEDED else "no_edge"


def t_text(t: float) -> str:
    """Rounded down where rounding up would print the threshold for a t that missed it."""
    return formats.number(min(t, T_NEEDED - 0.01) if t < T_NEEDED else t)


def sentence(evidence: Evidence, sharpe: float, bars: str, costs: Costs, break_even_bps: float) -> str:
    """The result in one sentence. `bars` names the bars that were judged."""
    result = f"the Sharpe ratio is {formats.number(sharpe)} on {bars}, after {costs}"
    heading = HEADINGS[evidence.verdict]
    return f"{heading}: {result}; {_reason(evidence)}; {_break_even(break_even_bps)}."


def _reason(evidence: Evidence) -> str:
    net, timed = t_text(evidence.t_net), t_text(evidence.t_timing)
    scores = f"(t = {net} for net returns and {timed} for timing, where both must reach {T_NEEDED:g})"
    if evidence.verdict == "edge":
        return f"that is unlikely to be luck {scores}"
    if evidence.verdict == "collapsed":
        trades = formats.plural(evidence.median_seed_trades, "trade")
        return f"the median seed closed {trades}, too few to show any skill"
    if evidence.t_net >= T_NEEDED:
        return f"the profit cannot be told from riding the market's drift {scores}"
    if evidence.t_timing >= T_NEEDED:
        return f"it times the market, but shows no reliable profit {scores}"
    return f"it shows neither a reliable profit nor timing {scores}"


def _break_even(bps: float) -> str:
    if math.isnan(bps):
        return "there is no break-even cost"
    if bps <= 0:
        return f"it would not profit even at zero cost (its break-even cost is {formats.basis_points(bps)})"
    return f"its break-even cost is {formats.basis_points(bps)}"
