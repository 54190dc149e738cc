"""Finds a user's feature that knows the future.

In real markets no honest feature has a rank correlation much above 0.15 with a return that is still to come,
once the returns already seen are allowed for. This finds a column that is shifted the wrong way, a label, a
centred average, a turning point marked on its own bar, a zigzag, and a slower timeframe merged at its start.
It cannot find a faint leak, such as a figure that was revised later.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agent.data.bars import Bars, Floats, Ints, iso_stamps
from agent.data.delays import DAY
from agent.data.levels import Line, line_behind
from agent.data.phrases import plural

MIN_BARS = 30
WINDOW, WINDOWS = 20_000, 4  # bars, spread over a longer file: a leak this strong needs no more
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
FEW_CHANGES = 40  # among fewer, ranks and a fit to the past would blur even a plain copy of the return
EARLY_AVERAGE = 0.95  # an average that is merged early has 1
MIN_PIECE = 3  # bars, for a line to count as straight
MIN_PERIOD = 12  # bars. A shorter timeframe that is merged early shows in the next bar's return
# A column that marks a few bars has little correlation over all of them, and gives itself away by never
# being wrong. A mark that is followed by a whole deviation is right about 92% of what moves.
RARE, MIN_MARKS, NEVER_WRONG = 0.4, 40, 0.975
NEAR_TURN = 0.75  # mean moves, from a bar's close to its high or low
OFTEN_PASSED = 0.35  # of all highs, by the next two bars: about 0.6 in a fair game
# A lasting honest signal correlates more with the sum of many returns than with one, so this bar is higher.
MANY_RETURNS = 0.8
HORIZONS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 24, 30, 48, 60, 100, 160, 250, 400)
STANDARD_ERRORS = 6.0  # a universe has thousands of columns to try


@dataclass(frozen=True)
class Leak:
    """certain: no signal, however good, is as strong."""

    sentence: str
    certain: bool


def find_leaks(bars: Bars) -> list[Leak]:
    """One for each of `bars.extra` that looks as though it leaks."""
    if not bars.extra or len(bars) < MIN_BARS:
        return []
    written, bars = bars, bars.adjusted()
    starts = np.linspace(max(len(bars) - WINDOW, 0), 0, min(-(-len(bars) // WINDOW), WINDOWS)).astype(int)
    windows = [slice(start, start + WINDOW) for start in starts]
    futures, periods = [_Future(np.log(bars.close[rows])) for rows in windows], list(_periods(bars.time))
    leaks = []
    for name, values in bars.extra.items():
        line = Line() if len(_changes(values)) else line_behind(values, written.close)
        columns = [column for column in (values, line.level, line.slope) if column is not None]
        findings, seen = list[tuple[float, str]](), _drawn_ahead(written, line)
        for column in columns:
            changes = _changes(column)
            if column is not line.level:  # the nearest round price looks early while two take turns
                findings += _merged_early(bars, column, changes)
            findings += _early_average(written, column, changes)
            seen = seen or _coming_price(written, column, changes)
        for rows, future in zip(windows, futures, strict=True):
            findings += future.known_to(values[rows], bars.close[rows])
            findings += () if line.bends is None else future.correlations(line.bends[rows], CERTAIN)
            for marks in (marks for column in columns for marks in _marks(column[rows])):
                seen = seen or _turning_points(bars[rows], marks) or future.never_wrong(marks)
        for period, changes in periods:
            findings += _merged_early(bars, values, changes, period)
        correlation, what = max(findings, key=lambda finding: round(abs(finding[0]), 2), default=(0.0, ""))
        if seen or findings:
            sentence = (
                f"The feature {name!r} looks as though it leaks the future: "
                f"{seen or f'it has a correlation of {correlation:+.2f} with {what}'}. A feature may "
                "use only what is known at its bar's close; if this one uses more, every result is false."
            )
            leaks.append(Leak(sentence, bool(seen) or abs(correlation) > CERTAIN))
    return leaks


def _changes(values: Floats) -> Ints:
    """The latest rows at which a slow column changes; none if it is not slow."""
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return changes[-MAX_CHANGES:] if MIN_CHANGES < len(changes) < SLOW * len(values) else changes[:0]


def _periods(time: Ints) -> Iterator[tuple[str, Ints]]:
    """The latest rows that begin each slower timeframe. Set against the price, its column changes on all."""
    time = time[(skipped := max(len(time) - 50 * WINDOW, 0)) :]
    for name, number in (
        ("hour", time // (DAY // 24)),
        ("4 hours", time // (DAY // 6)),
        ("day", time // DAY),
        ("week", (time // DAY + 3) // 7),
        ("month", time.view("datetime64[ns]").astype("datetime64[M]")),
    ):
        starts = np.flatnonzero(number[1:] != number[:-1]) + 1
        if MIN_CHANGES < len(starts) <= len(time) / MIN_PERIOD:
            yield name, skipped + starts[-MAX_CHANGES:]


def _coming_price(bars: Bars, values: Floats, changes: Ints) -> str:
    """What shows that a slow column is the high, low or close of bars still to come, if anything does."""
    if not len(changes):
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


def _marks(values: Floats) -> Iterator[Floats]:
    """The bars on which a column is above (1) or below (-1) its usual value, or on which it changes."""
    for marks in (np.sign(values - np.median(values)), np.abs(np.sign(np.diff(values, prepend=values[0])))):
        if MIN_MARKS <= np.count_nonzero(marks) < RARE * len(values):
            yield marks


def _turning_points(bars: Bars, marks: Floats) -> str:
    """What shows that the marked bars are peaks or troughs, which only the bars after them can tell.

    Only those count that close near the turn. From there, an honest price goes beyond it half the time.
    """
    reach = NEAR_TURN * np.abs(np.diff(bars.close)).mean()
    for name, side in (("high", 1), ("low", -1)):
        price = side * (getattr(bars, name) if bars.has_open else bars.close)
        near, beyond = (
            (price - side * bars.close < reach)[:-2],
            np.maximum(price[1:-1], price[2:]) - price[:-2],
        )
        if (beyond > 0).mean() < OFTEN_PASSED:  # the price only ever goes one way, as a fund of bills does
            continue
        for mark in (1, -1):
            rows = np.flatnonzero((marks[:-2] == mark) & near)
            rows = rows[-max(MIN_MARKS, len(rows) // 2) :]  # the first may be only how it was started
            if len(rows) >= MIN_MARKS and (beyond[rows] <= 0).all() and (beyond[rows] < 0).mean() > 0.8:
                first = iso_stamps(bars.time[rows[:1]], bars.utc)[0]
                return (
                    f"no {name} that it marks, as at {first}, is passed in the next two bars, so these are "
                    "turning points, which are known only later"
                )
    return ""


def _merged_early(bars: Bars, values: Floats, changes: Ints, period: str = "") -> Iterator[tuple[float, str]]:
    """The suspect correlations of a column with what follows, where it changes or a `period` begins.

    A return runs through the bar of the next change, and is not ranked. Otherwise an honest column that
    changes when the price turns, such as the side of an average, would seem to know that it had not yet.
    Past returns are allowed for, or a price that bounces would make any oscillator look early.
    """
    if not len(changes):
        return
    start, close, few = changes[:-1], bars.close, len(changes) < FEW_CHANGES
    by_chance = np.tanh((STANDARD_ERRORS - 0.5) / (len(start) - 3) ** 0.5)
    bound = max(min(_bound_for_sums(len(start)), 0.85), by_chance)
    first = iso_stamps(bars.time[start[:1]], bars.utc)[0]
    cause = f"as a slower timeframe has when it is merged at its start (it changes at {first}, and so on)"
    past = np.log(close[start, None] / close[np.array([start - 1, np.append(0, start[:-1])]).T])
    for end, what in (
        (
            changes[1:],
            f"the return of the {period} that begins" if period else "the return until its next change",
        ),
        (start + 1, "the next bar's return"),
    ):
        later = np.log(close[end] / close[start])
        reach = 6 * np.abs(later).mean()
        later = _unit(np.clip(later, -reach, reach))
        if not few:
            later = _unit(later - past @ np.linalg.lstsq(past, later, rcond=None)[0])
        for view in (values[start], values[start] - values[start - 1], values[start] / close[start]):
            if abs(correlation := float((_unit if few else _ranks)(view) @ later)) > bound:
                yield correlation, f"{what}, {cause}"


def _early_average(bars: Bars, values: Floats, changes: Ints) -> Iterator[tuple[float, str]]:
    """The suspect correlation of a slow column's steps with the move until its next, if it is an average.

    Most of such a step is old: the move from the close that drops out, or from an exponential average itself.
    """
    if len(changes) < FEW_CHANGES or np.median(np.diff(changes[len(changes) // 2 :])) < 2:
        return
    start, ends = changes[:-1], bars.close[changes - 1]
    close, steps = bars.close[start], values[start] - values[start - 1]
    rises = np.mean(ends[1:] > close)
    if np.median(np.abs(values[start] / close - 1)) > 0.5 or not 0.15 < rises < 0.85:
        return  # it is no price; or the price only goes one way, which the calendar foretells
    echo = np.correlate(np.diff(steps, prepend=steps[0]) / close, np.diff(ends) / close, "full")[len(start) :]
    span = int(np.abs(echo[: len(echo) // 2]).argmax())
    late = slice(len(start) // 2, None)  # an average is another thing while it warms up
    for base in (np.roll(ends[:-1], span), values[start - 1]):
        old, step, move = (_unit((x / close)[late]) for x in (close - base, steps, ends[1:] - close))
        step, move = step - (step @ old) * old, move - (move @ old) * old
        correlation = float(_unit(step) @ _unit(move))
        if min(abs(correlation), abs(float(_ranks(step) @ _ranks(move)))) > EARLY_AVERAGE:
            first = iso_stamps(bars.time[changes[:1]], bars.utc)[0]
            what = (
                "the move until its next change, once past moves are allowed for, as a slower timeframe's "
                f"average has when it is merged at its start (it changes at {first}, and so on)"
            )
            yield correlation, what


def _drawn_ahead(bars: Bars, line: Line) -> str:
    """What shows that a line of straight pieces was drawn toward the prices at their ends."""
    if line.slope is None or (values := line.values) is None:
        return ""
    ends = _changes(line.slope) - 1
    ends = ends[1:][np.diff(ends) >= MIN_PIECE]
    miss = np.min([np.abs(values[ends] - price[ends]) for price in (bars.high, bars.low, bars.close)], axis=0)
    near = miss < 0.03 * np.abs(bars.close[ends] - bars.close[ends - 1])
    hits = ends[near & (values[ends] != values[ends - 1])]
    if len(hits) <= max(MIN_CHANGES, 0.7 * len(ends)):
        return ""
    return (
        f"it follows a line that runs straight to a later bar's price, as to that of "
        f"{iso_stamps(bars.time[hits[:1]], bars.utc)[0]}, which is how a zigzag or an interpolation is drawn"
    )


def _bound_for_sums(count: float) -> float:
    """The least correlation that is suspect, over `count` separate sums of returns."""
    return max(UNTIL_CHANGE, HONEST_UNTIL_CHANGE + 3.5 * (1 - HONEST_UNTIL_CHANGE**2) / count**0.5)


class _Future:
    """The returns after each bar, ranked."""

    def __init__(self, log_close: Floats) -> None:
        self._bars = len(log_close)
        self._returns = _ranks(np.diff(log_close, prepend=log_close[0]))
        self._leads = self._bars // 4
        self._size = 1 << (self._bars + self._leads).bit_length()
        self._spectrum = np.fft.rfft(self._returns, self._size)
        horizons = [h for h in HORIZONS if self._bars >= MIN_BARS * h]
        past = [np.pad(self._returns, (lag, 0))[: self._bars] for lag in range(PAST_RETURNS)]
        past += [_ranks(log_close - np.pad(log_close[:-h], (h, 0), "edge")) for h in horizons]
        self._past = np.array(past).T
        self._fit = np.linalg.pinv(self._past.T @ self._past, 1e-10, hermitian=True) @ self._past.T
        self._sums = {h: _ranks(log_close[h:] - log_close[:-h]) for h in horizons}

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
        ranks = _ranks(values)
        news = ranks - self._past @ (self._fit @ ranks)
        if news @ news < 0.01:  # constant, or nothing but past returns
            return
        ahead = np.fft.irfft(np.fft.rfft(_unit(news), self._size).conj() * self._spectrum)[
            1 : self._leads + 1
        ]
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
