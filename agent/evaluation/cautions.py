"""Notes on a profit that is hard to believe, whatever its cause."""

import math
from collections.abc import Iterator

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.dataset.fills import minute_of_day
from agent.evaluation.findings import (
    T_NEEDED,
    ImplausibleSharpe,
    Note,
    ProfitInFewBars,
    ProfitInOneHour,
    ProfitLostToDelay,
)
from agent.evaluation.statistics import newey_west_t, sharpe_per_bar

MOST = 0.5  # of a profit
TOO_GOOD, TOO_GOOD_T = 3.0, 4.0  # a yearly Sharpe ratio, and the t that tells it from a lucky short test
FEW, FEW_SHARE = 5, 0.01  # bars, and of the bars with a position
HOUR_T = 3.5  # how clearly an hour must beat the others, as the best of 24
LEFT_LATE = 0.25  # of the profit
MIN_BARS = 30


def cautions(net: Floats, time: Ints, bars_per_year: float, late: Floats, utc: bool = True) -> Iterator[Note]:
    """net: each bar's net return. time: their timestamps. late: the same, with every order a bar late."""
    if len(net) < MIN_BARS or not net.sum() > 0:
        return
    t, sharpe = newey_west_t(net), sharpe_per_bar(net) * math.sqrt(bars_per_year)
    if sharpe > TOO_GOOD and t >= TOO_GOOD_T:
        yield ImplausibleSharpe(sharpe)
    if few := _few_bars(net):
        yield few
    if t >= T_NEEDED and (hour := _one_hour(net, time, utc)):
        yield hour
    if t >= T_NEEDED and (left := float(late.sum() / net.sum())) < LEFT_LATE:
        yield ProfitLostToDelay(left)


def _few_bars(net: Floats) -> ProfitInFewBars | None:
    """The largest losses go with the largest gains: any faint edge is smaller than its best bars alone."""
    by_size, profit = net[np.argsort(-np.abs(net))], net.sum()
    for count in (1, FEW, max(int(FEW_SHARE * np.count_nonzero(net)), FEW)):
        few, rest = by_size[:count].sum(), by_size[count:]
        if few > MOST * profit and few > 2 * rest.std() * math.sqrt(len(rest)):
            return ProfitInFewBars(few / profit, count, len(net))
    return None


def _one_hour(net: Floats, time: Ints, utc: bool) -> ProfitInOneHour | None:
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
            return ProfitInOneHour(total[hours].sum() / net.sum(), sorted(hours), utc)
    return None
