"""What a column knows of the returns that follow each bar."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from agent.dataset.bars import Bars, Floats, Ints
from agent.dataset.leaks.measures import (
    HONEST_UNTIL_CHANGE,
    MIN_BARS,
    MIN_MARKS,
    SLOW,
    STANDARD_ERRORS,
    bound_for_sums,
    ranked,
    unit,
)
from agent.dataset.phrases import plural

# Past returns are allowed for: a price that bounces between bid and ask foretells its own next move, and
# half of a centred average is the past. These many count singly, and then their sums over each horizon.
PAST_RETURNS = 3
HONEST, MARGIN = 0.15, 0.03  # with one return: the most that passes, and the least room left for chance
# A column that marks a few bars has little correlation over all of them, and gives itself away by never
# being wrong. A mark that is followed by a whole standard deviation is right about 92% of it.
NEVER_WRONG = 0.975
# A lasting honest signal correlates more with the sum of many returns than with one, so this bar is higher.
MANY_RETURNS = 0.8
HORIZONS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 24, 30, 48, 60, 100, 160, 250, 400)


class Future:
    """The returns after each bar, ranked."""

    def __init__(self, log_close: Floats) -> None:
        self._bars = len(log_close)
        self._returns = ranked(np.diff(log_close, prepend=log_close[0]))
        self._leads = self._bars // 4
        self._size = 1 << (self._bars + self._leads).bit_length()
        self._spectrum = np.fft.rfft(self._returns, self._size)
        horizons = [h for h in HORIZONS if self._bars >= MIN_BARS * h]
        past = [np.pad(self._returns, (lag, 0))[: self._bars] for lag in range(PAST_RETURNS)]
        past += [ranked(log_close - np.pad(log_close[:-h], (h, 0), "edge")) for h in horizons]
        self._past = np.array(past).T
        self._fit = np.linalg.pinv(self._past.T @ self._past, 1e-10, hermitian=True) @ self._past.T
        self._sums = {h: ranked(log_close[h:] - log_close[:-h]) for h in horizons}

    def known_to(self, values: Floats, close: Floats) -> Iterator[tuple[float, str]]:
        """The suspect correlations of a column, and what each is with.

        A future price shows only in the column's changes, or in its ratio to the close.
        """
        # An honest signal for the next k bars gives each of them its share.
        changing = np.mean(values[1:] != values[:-1])
        honest = max(HONEST, HONEST_UNTIL_CHANGE * 1.2 * changing**0.5 if changing < SLOW else 0.0)
        for view in (values, np.diff(values, prepend=values[0]), values / close):
            yield from self.correlations(view, honest)

    def never_wrong(self, marks: Floats) -> str:
        """What shows that the marked bars were picked in hindsight, as a rare label's are."""
        for horizon, later in self._surprises.items():
            rows = np.flatnonzero(marks[: len(later)])
            gains = marks[rows] * later[rows]
            right = 0.5 + 0.5 * abs(gains.sum()) / max(np.abs(gains).sum(), 1e-12)
            if right > NEVER_WRONG and len(np.unique(rows // horizon)) >= MIN_MARKS:
                return (
                    f"the {len(rows):,} bars that it marks foretell {right:.0%} of what the price does over "
                    f"the next {plural(horizon, 'bar')}"
                )
        return ""

    @cached_property
    def _surprises(self) -> dict[int, Floats]:
        """By horizon: the sums, less what past returns foretell of them."""
        sums = {1: self._returns[1:], **self._sums}
        return {h: x - self._past[:-h] @ (self._fit[:, :-h] @ x) for h, x in sums.items()}

    def correlations(self, values: Floats, honest: float) -> Iterator[tuple[float, str]]:
        ranks = ranked(values)
        news = ranks - self._past @ (self._fit @ ranks)
        if news @ news < 0.01:  # constant, or nothing but past returns
            return
        ahead = np.fft.irfft(np.fft.rfft(unit(news), self._size).conj() * self._spectrum)[1 : self._leads + 1]
        lead = int(np.abs(ahead).argmax())
        error = self._bars**-0.5
        if abs(ahead[lead]) > min(max(honest + max(MARGIN, 2.5 * error), STANDARD_ERRORS * error), 0.85):
            yield float(ahead[lead]), f"the return {lead + 1} bars ahead" if lead else "the next bar's return"
        for horizon, total in self._sums.items():
            bound = min(bound_for_sums(self._bars / horizon), MANY_RETURNS)
            if abs(correlation := float(unit(news[:-horizon]) @ total)) > bound:
                yield correlation, f"the return over the next {horizon} bars"


def pooled_foresight(columns: Sequence[Floats], instruments: Sequence[Bars], time: Ints) -> str:
    """What shows that a column knows the next return, where each history is too short to prove it alone.

    time: that of all their rows. Instruments share their luck, so the products are summed by timestamp.
    """
    short = [len(bars) < (STANDARD_ERRORS / (HONEST + MARGIN)) ** 2 for bars in instruments]
    products = np.zeros(len(time))
    starts = np.cumsum([0, *map(len, instruments)])
    for k in np.flatnonzero(short).tolist():
        returns = np.diff(np.log(instruments[k].adjusted().close))
        last, news = ranked(returns[:-1]), ranked(columns[k][1:-1])
        news = unit(news - (news @ last) * last)
        products[starts[k] + 1 : starts[k + 1] - 1] = len(news) * news * ranked(returns[1:])
    if not (count := np.count_nonzero(products)):
        return ""
    _, place = np.unique(time, return_inverse=True)
    correlation = products.sum() / count
    error = np.linalg.norm(np.bincount(place, products - correlation * (products != 0))) / count
    # A column that follows the price has this much by itself, since both are centred on a short history.
    bias = 2 * (sum(short) / count) ** 0.5
    if abs(correlation) <= max(HONEST + max(MARGIN, 2.5 * error), STANDARD_ERRORS * error + bias):
        return ""
    return f"it has a correlation of {correlation:+.2f} with the next bar's return"
