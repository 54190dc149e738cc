"""Finds a user's feature that knows the future.

In real markets no honest feature has a rank correlation much above 0.15 with a return that is still to come,
once the returns already seen are allowed for. This finds a column that is shifted the wrong way, a label, a
centred average, and a slower timeframe merged at its start. It cannot find a faint leak, such as a figure
that was revised later.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from agent.data.bars import Bars, Floats, Ints, iso_stamps

MIN_BARS = 30
MAX_BARS = 20_000  # the latest ones: a leak this strong needs no more
MAX_LEAD = 256
# Past returns are allowed for: a price that bounces between bid and ask foretells its own next move, and
# half of a centred average is the past. These many count singly, and then their sums over each horizon.
PAST_RETURNS = 3
HONEST, MARGIN = 0.15, 0.03  # with one return: the most that passes, and the least room left for chance
CERTAIN = 0.5  # from here on, a leak draws a warning even where the user trusts the column
# A column that changes seldom is judged against the return until its next change. A merged return of k bars
# has (k - 1) / k, and the high of those bars about 0.7. An honest daily signal may have 0.45.
UNTIL_CHANGE, HONEST_UNTIL_CHANGE = 0.62, 0.45
SLOW = 0.55  # of the bars, on which it changes at most
MIN_CHANGES, MAX_CHANGES = 12, 5000
# A lasting honest signal correlates more with the sum of many returns than with one, so this bar is higher.
MANY_RETURNS = 0.8
HORIZONS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 24, 30, 48, 60, 100)
STANDARD_ERRORS = 5.0


@dataclass(frozen=True)
class Leak:
    """certain: no signal, however good, is as strong."""

    sentence: str
    certain: bool


def leak_warnings(bars: Bars) -> list[str]:
    """One warning for each of `bars.extra` that is all but sure to leak."""
    return [leak.sentence for leak in find_leaks(bars) if leak.certain]


def find_leaks(bars: Bars) -> list[Leak]:
    """One for each of `bars.extra` that looks as though it leaks."""
    if not bars.extra or len(bars) < MIN_BARS:
        return []
    recent = bars[-MAX_BARS:]
    future = _Future(np.log(recent.close))
    leaks = []
    for name, values in recent.extra.items():
        # An honest signal for the next k bars gives each of them its share.
        changing = np.mean(values[1:] != values[:-1])
        honest = max(HONEST, HONEST_UNTIL_CHANGE * 1.2 * changing**0.5 if changing < SLOW else 0.0)
        findings = [found for view in _views(values, recent.close) for found in future.known_to(view, honest)]
        findings += _merged_early(bars, bars.extra[name])
        correlation, what = max(findings, key=lambda finding: round(abs(finding[0]), 2), default=(0.0, ""))
        seen = _coming_price(bars, bars.extra[name])
        if seen or findings:
            sentence = (
                f"The feature {name!r} looks as though it leaks the future: "
                f"{seen or f'it has a rank correlation of {correlation:+.2f} with {what}'}. A feature may "
                "use only what is known at its bar's close; if this one uses more, every result is false."
            )
            leaks.append(Leak(sentence, bool(seen) or abs(correlation) > CERTAIN))
    return leaks


def _changes(values: Floats) -> Ints:
    """The latest rows at which a slow column changes; none if it is not slow."""
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return changes[-MAX_CHANGES:] if MIN_CHANGES < len(changes) < SLOW * len(values) else changes[:0]


def _coming_price(bars: Bars, values: Floats) -> str:
    """What shows that a slow column is the high, low or close of bars still to come, if anything does."""
    if not len(changes := _changes(values)):
        return ""
    start, span = changes[:-1], slice(changes[0], changes[-1])
    coming = {
        "high": np.maximum.reduceat(bars.high[span], start - start[0]),
        "low": np.minimum.reduceat(bars.low[span], start - start[0]),
        "close": bars.close[changes[1:] - 1],
    }
    for name, price in coming.items():
        same = np.abs(values[start] - price) < 0.03 * np.abs(price - getattr(bars, name)[start])
        if same.mean() > 0.4:
            first = iso_stamps(bars.time[start[same][:1]], bars.utc)[0]
            return (
                f"where it changes, as at {first}, it is already the {name} of the bars until its next change"
            )
    return ""


def _merged_early(bars: Bars, values: Floats) -> Iterator[tuple[float, str]]:
    """The suspect correlations of a slow column, where it changes, with what follows.

    A return runs through the bar of the next change, and is not ranked. Otherwise an honest column that
    changes when the price turns, such as the side of an average, would seem to know that it had not yet.
    """
    if not len(changes := _changes(values)):
        return
    start, close = changes[:-1], bars.close
    bound = min(_bound_for_sums(len(start)), 0.85)
    first = iso_stamps(bars.time[start[:1]], bars.utc)[0]
    cause = f"as a slower timeframe has when it is merged at its start (it changes at {first}, and so on)"
    for end, what in (
        (changes[1:], "the return until its next change"),
        (start + 1, "the next bar's return"),
    ):
        later = np.log(close[end] / close[start])
        reach = 6 * np.abs(later).mean()
        later = _unit(np.clip(later, -reach, reach))
        for view in (values[start], values[start] - values[start - 1], values[start] / close[start]):
            if abs(correlation := float(_ranks(view) @ later)) > bound:
                yield correlation, f"{what}, {cause}"


def _bound_for_sums(count: float) -> float:
    """The least correlation that is suspect, over `count` separate sums of returns."""
    return max(UNTIL_CHANGE, HONEST_UNTIL_CHANGE + 3.5 * (1 - HONEST_UNTIL_CHANGE**2) / count**0.5)


def _views(values: Floats, close: Floats) -> Iterator[Floats]:
    """The column, its changes, and its ratio to the close: a future price shows only in the last two."""
    yield values
    yield np.diff(values, prepend=values[0])
    yield values / close


class _Future:
    """The returns after each bar, ranked."""

    def __init__(self, log_close: Floats) -> None:
        self._bars = len(log_close)
        self._returns = _ranks(np.diff(log_close, prepend=log_close[0]))
        self._spectrum = np.fft.rfft(self._returns, 2 * self._bars)
        horizons = [h for h in HORIZONS if self._bars >= MIN_BARS * h]
        past = [np.pad(self._returns, (lag, 0))[: self._bars] for lag in range(PAST_RETURNS)]
        past += [_ranks(log_close - np.pad(log_close[:-h], (h, 0), "edge")) for h in horizons]
        self._past = np.array(past).T
        self._fit = np.linalg.pinv(self._past)
        self._sums = {h: _ranks(log_close[h:] - log_close[:-h]) for h in horizons}

    def known_to(self, values: Floats, honest: float) -> Iterator[tuple[float, str]]:
        """The suspect correlations of `values`, and what each is with."""
        ranks = _ranks(values)
        news = ranks - self._past @ (self._fit @ ranks)
        if news @ news < 0.01:  # constant, or nothing but past returns
            return
        leads = min(MAX_LEAD, self._bars // 4)
        ahead = np.fft.irfft(np.fft.rfft(_unit(news), 2 * self._bars).conj() * self._spectrum)[1 : leads + 1]
        lead = int(np.abs(ahead).argmax())
        error = self._bars**-0.5
        if abs(ahead[lead]) > min(max(honest + max(MARGIN, 2.5 * error), STANDARD_ERRORS * error), 0.85):
            yield float(ahead[lead]), f"the return {lead + 1} bars ahead" if lead else "the next bar's return"
        for horizon, total in self._sums.items():
            bound = min(_bound_for_sums(self._bars / horizon), MANY_RETURNS)
            if abs(correlation := float(_unit(news[:-horizon]) @ total)) > bound:
                yield correlation, f"the return over the next {horizon} bars"


def _ranks(values: Floats) -> Floats:
    """Ranks, with ties sharing theirs, centred and of length 1."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return _unit((np.cumsum(counts) - counts / 2)[index])


def _unit(values: Floats) -> Floats:
    centred = values - values.mean()
    return centred / max(float(np.linalg.norm(centred)), 1e-12)
