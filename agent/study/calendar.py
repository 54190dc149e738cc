"""A market's trading hours, learned from its timestamps, so that missing bars can be told from a weekend."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, Floats, Ints

HOUR = 3600 * NS_PER_SECOND
DAY, WEEK = 24 * HOUR, 168 * HOUR
RECENT = 104 * WEEK  # trading hours change, so only the last two years count
USUALLY = 0.75  # of the weeks: Mondays have bars in 9 of 10, and an hour of summer time alone in 2 of 3
LEAST_PAUSE = 3  # bars within a day: a feed may always be so far behind
LONGEST_HOLIDAY = 8  # sessions; a longer silence is a hole in the data
NIGHT = 2 * HOUR  # a market that is shut for longer has ended its session


@dataclass(frozen=True)
class TradingCalendar:
    """Durations are in nanoseconds of trading time, which stands still while the market is usually shut.

    hours: those of the week, counted from the epoch's, that usually have a bar. Empty where they are unknown:
    then all time counts. pause: the longest usual silence within a session. holiday: the same between two.
    """

    bar_ns: int
    hours: tuple[int, ...]
    pause: float
    holiday: float

    @classmethod
    def of(cls, time: Ints, bar_ns: int) -> "TradingCalendar":
        """time: the distinct timestamps of all instruments together, oldest first."""
        time = time[time.searchsorted(time[-1] - RECENT) :]
        hours = _usual_hours(time, bar_ns)
        if len(time) < 2 or not hours.any():
            return cls.unknown(bar_ns)
        learning = cls(bar_ns, tuple(np.flatnonzero(hours).tolist()), 0.0, 0.0)
        silences, closing = learning.silence(time[:-1], time[1:]), learning.ends_session(time[:-1])
        least = bar_ns * (LEAST_PAUSE if bar_ns < DAY else 1)
        pause = max(float(np.quantile(np.append(silences[~closing], 0.0), 0.999)), least)
        holidays = silences[closing & (silences <= LONGEST_HOLIDAY * learning.session)]
        holiday = max(float(holidays.max(initial=0.0)), learning.session, pause)
        return cls(bar_ns, learning.hours, pause, holiday)

    @classmethod
    def unknown(cls, bar_ns: int) -> "TradingCalendar":
        """Any market may shut for a long weekend."""
        longest = max(5 * DAY, bar_ns)
        return cls(bar_ns, (), longest, longest)

    @property
    def never_shuts(self) -> bool:
        return len(self.hours) == WEEK // HOUR

    @property
    def session(self) -> float:
        """The trading time of one day in five."""
        return 0.0 if self.never_shuts else min(len(self.hours) * HOUR / 5, DAY)

    def silence(self, last: Any, until: Any) -> Any:
        """The trading time from the end of the bar that starts at `last`."""
        return self._trading_time(until) - self._trading_time(last + self.bar_ns)

    def ends_session(self, time: Any) -> Any:
        """Whether a holiday could follow the bar that starts then."""
        if self.bar_ns >= DAY:
            return np.full(np.shape(time), not self.never_shuts)
        return self.silence(time, time + self.bar_ns + NIGHT + HOUR // 2) < HOUR // 2

    def is_overdue(self, last: int, now: int) -> bool:
        """Whether more bars should have closed since `last` than a pause or a holiday explains."""
        allowed = self.holiday if self.ends_session(last) else self.pause
        return bool(self.silence(last, now) > allowed + self.bar_ns)

    def missing(self, before: Ints, after: Ints) -> Floats:
        """How many bars are missing between consecutive ones; 0 where that is usual.

        A market may close early on the eve of a holiday, so any gap over a night may be a session longer.
        """
        silence = self.silence(before, after)
        overnight = after - before - self.bar_ns > silence + HOUR // 2
        allowed = np.where(overnight | self.ends_session(before), self.holiday + self.session, self.pause)
        return np.where(silence > allowed + self.bar_ns / 2, silence / self.bar_ns, 0.0)

    def _trading_time(self, time: Any) -> Any:
        weeks, within = np.divmod(time, WEEK)
        hour, rest = np.divmod(within, HOUR)
        elapsed = self._elapsed
        return (weeks * elapsed[-1] + elapsed[hour]) * HOUR + rest * (elapsed[hour + 1] - elapsed[hour])

    @cached_property
    def _elapsed(self) -> Ints:
        """The trading hours before each hour of the week."""
        trading = np.isin(np.arange(WEEK // HOUR), self.hours) | (not self.hours)
        return np.append(0, trading.cumsum())


def _usual_hours(time: Ints, bar_ns: int) -> Any:
    """For each hour of the week, whether a bar usually covers some of it."""
    starts = np.arange(time[0] // HOUR, time[-1] // HOUR + 1) * HOUR
    covered = time[time.searchsorted(starts + HOUR) - 1] + bar_ns > starts
    hour, size = starts % WEEK // HOUR, WEEK // HOUR
    if len(starts) < size:  # too short to show a week
        return np.full(size, covered.all())
    usual = np.bincount(hour, covered, size) > USUALLY * np.bincount(hour, minlength=size)
    if bar_ns >= DAY:
        return usual
    return usual & np.roll(usual, 1) & np.roll(usual, -1)  # the clocks may change either way
