"""When an instrument was really listed: a ticker may be reused, and rows may go on after a delisting."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, Bars, Floats
from agent.dataset.phrases import plural
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.table import Log
from agent.dataset.terms import UNTIL

_OTHER_COMPANY = 8  # times the last price. A fall is always a real loss
_SILENT_DAYS, _SILENT_BARS = 14, 5  # a ticker that comes back was silent for longer than both
_LEAST_FLAT = 10  # rows


def listings(bars: Bars, pooled: bool, log: Log) -> list[slice]:
    """The rows of each company that had this symbol, oldest first. pooled: it is one of several."""
    spacing = np.diff(bars.time)
    returns = np.flatnonzero(spacing > _SILENT_DAYS * DAY) + 1
    if len(returns):
        close = bars.adjusted().close
        returns = returns[spacing[returns - 1] > _SILENT_BARS * bars.bar_seconds * NS_PER_SECOND]
        returns = returns[close[returns] >= _OTHER_COMPANY * close[returns - 1]]
    for row in returns:
        log.warn(
            f"The symbol comes back at {bars[row : row + 1].timestamps()[0]}, far higher, so it is another "
            f"instrument. The earlier bars are {'kept apart' if pooled else 'left out'}."
        )
    found = [slice(*ends) for ends in pairwise([0, *returns.tolist(), len(bars)])]
    return (
        [slice(own.start, own.stop - _flat_tail(bars, own, log)) for own in found] if pooled else found[-1:]
    )


def delisted(bars: Bars, stated: Floats, log: Log) -> Bars:
    """The bars up to a stated delisting return, with it on the last. stated: from their first row on."""
    given = (stated >= -1) & (stated < 100)  # CRSP has codes such as -55 for one that is unknown
    if (stated == 0).sum() > 1:
        given &= stated != 0
    last_move = np.flatnonzero(np.diff(bars.close, prepend=np.nan))[-1]
    rows = last_move + np.flatnonzero(given[last_move:])
    if not len(rows):
        if given.any() or (stated < -1).any():
            log.warn("A delisting return is not applied: prices go on after it, or it is below -1.")
        return bars
    bars = bars[: rows[0] + 1]
    return replace(bars, delisting=np.append(np.full(len(bars) - 1, np.nan), stated[rows[0]]))


def former_symbol(bars: Bars) -> str:
    """The name of an instrument whose ticker went to another."""
    return f"{bars.symbol}{UNTIL}{bars[-1:].timestamps()[0][:10]})"


def _flat_tail(bars: Bars, rows: slice, log: Log) -> int:
    """How many last rows only repeat the price, with no trade, if that is far longer than ever before."""
    closes = bars.close[rows][-_LEAST_FLAT - 1 :]
    if len(closes) <= _LEAST_FLAT or (closes != closes[0]).any():
        return 0
    bars = bars[rows]
    flat = (np.diff(bars.close) == 0) & ((bars.volume[1:] == 0) | (np.diff(bars.volume) == 0))
    *earlier, last = np.diff(np.flatnonzero(np.concatenate(([True], ~flat, [True])))) - 1
    if not earlier or last < max(_LEAST_FLAT, 3 * np.quantile(earlier, 0.99)):
        return 0
    log.rows_dropped += int(last)
    log.warn(
        f"The price stands still without a trade in the last {plural(int(last), 'row')}, so the instrument "
        f"was taken to have delisted at {bars[-last - 1 :].timestamps()[0]}."
    )
    return int(last)
