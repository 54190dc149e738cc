"""Whether the test bars show an edge, and the sentence that says so."""

import math
from dataclasses import dataclass

import numpy as np

from agent.account.portfolio import Portfolio
from agent.dataset.bars import Floats, Mask
from agent.dataset.steps import Step
from agent.evaluation.statistics import newey_west_t
from agent.io import formats

T_NEEDED = 2.0
TRADES_NEEDED = 10
HEADINGS = {"edge": "Edge found", "no_edge": "No edge", "collapsed": "Collapsed"}


def timing(exposure: Floats, market: Floats) -> Floats:
    """`(w[t] - mean(w[:t])) * (m[t] - mean(m[t+1:]))`, without its first and last bar.

    w is the exposure decided at a close and m the market's return to the next one. Taking out both means
    leaves nothing for being long in a rising market; taking w's from the past and m's from the future
    keeps a bar's return out of the mean that it is compared with.
    """
    inner = np.arange(1, len(exposure) - 1)
    earlier = np.cumsum(exposure)[:-2] / inner
    later = np.cumsum(market[::-1])[::-1][2:] / inner[::-1]
    return (exposure[1:-1] - earlier) * (market[1:-1] - later)


def portfolio_timing(portfolio: Portfolio, first: int, without: Mask | None = None) -> Floats:
    """Each instrument's `timing` on its own bars from the calendar's moment `first`, summed bar by bar.

    m is the total return that a position earns: from its order's fill to the next order's, with payouts.
    without: [moments from `first`, instruments], the terms to leave out.
    """
    desk, window = portfolio.desk, range(first, portfolio.span.stop)
    skipped = slice(first - portfolio.span.start, None)
    filled = np.concatenate([holdings.filled for holdings in portfolio.holdings])[skipped]
    time, total = desk.time[first : window.stop], np.zeros(max(len(window) - 1, 0))
    for k, rows in enumerate(desk.rows(window)):
        if len(rows) < 4:
            continue
        step = Step(*desk.market.steps[rows.start : rows.stop].T)
        onward = np.append((step.gap + step.income)[1:-1], 0.0)  # the last fill lies beyond the window
        earned = (1 + step.move[:-1]) * (1 + onward) / (1 + step.gap[:-1]) - 1
        earned += (step.short_charge - step.long_charge)[:-1] / 2
        before_next_bar = np.searchsorted(time, desk.market.time[rows.start + 1 : rows.stop]) - 1
        inner, terms = before_next_bar[1:-1], timing(filled[before_next_bar, k], earned)
        total[inner] += terms if without is None else terms * ~without[inner, k]
    return portfolio.curve[skipped].by_bar(total)[1:-1]


@dataclass(frozen=True)
class Evidence:
    """The three numbers that decide the verdict."""

    t_net: float
    t_timing: float
    median_seed_trades: float

    @classmethod
    def of(cls, portfolio: Portfolio, first: int, trades_by_seed: list[float]) -> "Evidence":
        """On the bars from the calendar's moment `first`."""
        return cls(
            newey_west_t(portfolio.curve[first - portfolio.span.start :].bar_excess),
            newey_west_t(portfolio_timing(portfolio, first)),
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


def sentence(evidence: Evidence, sharpe: float, bars: str, costs: str, break_even_bps: float) -> str:
    """The result in one sentence. `bars` names the bars that were judged."""
    heading = HEADINGS[evidence.verdict]
    return f"{heading}: {result(sharpe, bars, costs)}; {_reason(evidence)}; {_break_even(break_even_bps)}."


def result(sharpe: float, bars: str, costs: str) -> str:
    return f"the Sharpe ratio is {formats.number(sharpe)} on {bars}, after {costs}"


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
