"""`account.flat_at`: no position from a time of day to the day's end."""

from typing import NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_DAY, NS_PER_SECOND, Bars, Ints, Mask
from agent.dataset.reader.zones import to_local, zone_setting
from agent.errors import SettingsError

SELDOM = 0.5  # of days


class FlatTime(NamedTuple):
    """The setting as it was written, its seconds from midnight, and `data.timezone`."""

    text: str
    seconds: int
    timezone: str | None

    def covers(self, bars: Bars) -> Mask:
        """The bars at which the target is 0."""
        return self._local(bars) % NS_PER_DAY >= self.seconds * NS_PER_SECOND

    def check(self, bars: Bars, fill: str) -> None:
        """Refuse a time whose order could seldom fill before the day ends."""
        day, flat = self._local(bars) // NS_PER_DAY, self.covers(bars)
        fills = flat if fill == "close" else flat & np.append(day[1:] == day[:-1], False)
        share = len(np.unique(day[fills])) / len(np.unique(day))
        name = f" of {bars.symbol}" * bool(bars.symbol)
        zone = f"in {self.timezone}" if self.timezone else "as the bars are stamped"
        if share < SELDOM:
            raise SettingsError(
                f"account.flat_at={self.text} ({zone}) could close the position on the same day on only "
                f"{share:.0%} of the days{name}. It needs intraday bars, with one stamped at or after that "
                "time and another to fill on. Give an earlier time, or set --data.timezone."
            )
        if flat.all():
            raise SettingsError(
                f"account.flat_at={self.text} ({zone}) comes before every bar{name}, so nothing would ever "
                "be held. Give a later time, or set --data.timezone."
            )

    def _local(self, bars: Bars) -> Ints:
        """The timestamps in `data.timezone`, or else as they were written."""
        if self.timezone and bars.utc:
            return to_local(bars.time, zone_setting(self.timezone))
        return bars.time if bars.offset is None else bars.time + bars.offset
