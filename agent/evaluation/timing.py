"""Market timing: whether an account held more before the better bars."""

import numpy as np

from agent.account.portfolio import Portfolio
from agent.dataset.bars import Floats, Mask
from agent.dataset.steps import Step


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


def account_timing(backtest: Portfolio, first: int, without: Mask | None = None) -> Floats:
    """Each instrument's `timing` on its own bars from the calendar's moment `first`, summed bar by bar.

    m is the total return that a position earns: from its order's fill to the next order's, with payouts.
    without: [moments from `first`, instruments], the terms to leave out.
    """
    desk, window = backtest.desk, range(first, backtest.span.stop)
    skipped = slice(first - backtest.span.start, None)
    filled = np.concatenate([holdings.filled for holdings in backtest.holdings])[skipped]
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
    return backtest.curve[skipped].by_bar(total)[1:-1]
