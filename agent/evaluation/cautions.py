"""The general net: what makes a profit hard to believe, whatever its cause. These are notes, not doubts."""

import math

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.dataset.fills import minute_of_day
from agent.evaluation.statistics import newey_west_t, sharpe_per_bar
from agent.evaluation.verdict import T_NEEDED
from agent.io import formats

MOST = 0.5  # of a profit
TOO_GOOD, TOO_GOOD_T = 3.0, 4.0  # a yearly Sharpe ratio, and the t that tells it from a lucky short test
FEW, FEW_SHARE = 5, 0.01  # bars, and of the bars with a position
HOUR_T = 3.5  # how clearly an hour must beat the others, as the best of 24
LEFT_LATE = 0.25  # of the profit
NEIGHBOURS = 2  # bars: a false price enters the return to it and the one from it, and an order takes a bar
MIN_BARS = 30
TOO_GOOD_TO_BE_REAL = "is too good to be real in almost any market"


def cautions(net: Floats, time: Ints, bars_per_year: float, late: Floats, utc: bool = True) -> list[str]:
    """net: each bar's net return. time: the stamps of the bars that earned them.

    late: the net returns with every order a bar late.
    """
    if len(net) < MIN_BARS or not net.sum() > 0:
        return []
    notes = _few_bars(net)
    if (t := newey_west_t(net)) >= T_NEEDED:
        sharpe = sharpe_per_bar(net) * math.sqrt(bars_per_year)
        notes = _too_good(sharpe, t) + notes + _one_hour(net, time, utc) + _one_bar(net, late)
    return notes


def survives(net: Floats, without: Floats) -> bool:
    """Whether `without`, which is `net` less some part, keeps half the profit and any evidence for it."""
    if not net.sum() > 0:
        return True
    return bool(without.sum() >= MOST * net.sum()) and not newey_west_t(without) < T_NEEDED <= newey_west_t(
        net
    )


def _too_good(sharpe: float, t: float) -> list[str]:
    if sharpe <= TOO_GOOD or t < TOO_GOOD_T:
        return []
    return [
        f"A yearly Sharpe ratio of {formats.number(sharpe)} {TOO_GOOD_TO_BE_REAL}. "
        "Look for a flaw in the prices, a feature that knows the future or a missing cost before you trade."
    ]


def _few_bars(net: Floats) -> list[str]:
    """The largest losses go with the largest gains: any faint edge is smaller than its best bars alone."""
    by_size, profit = net[np.argsort(-np.abs(net))], net.sum()
    for count in (1, FEW, max(int(FEW_SHARE * np.count_nonzero(net)), FEW)):
        few, rest = by_size[:count].sum(), by_size[count:]
        if few > MOST * profit and few > 2 * rest.std() * math.sqrt(len(rest)):
            return [
                f"The profit rests on a few bars: {_share(few / profit)} comes from the "
                f"{'largest move' if count == 1 else f'{count:,} largest moves'} among {len(net):,}. "
                "Check that those prices could be had."
            ]
    return []


def _one_hour(net: Floats, time: Ints, utc: bool) -> list[str]:
    hour = minute_of_day(time) // 60
    count, total, square = (np.bincount(hour, net**power, 24) for power in (0, 1, 2))
    used = np.count_nonzero(count >= MIN_BARS)
    best = int(total.argmax())
    # Summer time moves one local hour over two of UTC.
    beside = max((best - 1) % 24, (best + 1) % 24, key=lambda hour: total[hour])
    for hours in ([best], [best, beside]):
        excess = total[hours].sum() - net.mean() * count[hours].sum()
        clear = excess > HOUR_T * math.sqrt(max(square[hours].sum() - excess**2 / count[hours].sum(), 0.0))
        if used >= 3 * len(hours) and clear and total[hours].sum() > MOST * net.sum():
            named = " or ".join(f"{hour:02}:00" for hour in sorted(hours)) + (" UTC" if utc else "")
            return [
                f"The profit rests on one hour of the day: {_share(total[hours].sum() / net.sum())} comes "
                f"from the bars stamped in the hour from {named}. Check the spread at that hour."
            ]
    return []


def _one_bar(net: Floats, late: Floats) -> list[str]:
    left = float(late.sum() / net.sum())
    if left >= LEFT_LATE:
        return []
    remains = f"only {left:.0%} of it is left" if left >= 0.005 else "none of it is left"
    return [
        f"The profit rests on a single bar of delay: with every order one bar late, {remains}. "
        "It needs fills as prompt as the test's, at prices that were really on offer."
    ]


def _share(share: float) -> str:
    return "all of it" if share >= 0.995 else f"{share:.0%} of it"
