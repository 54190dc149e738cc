"""How long after its timestamp a side file's row is known."""

import re
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, Ints
from agent.errors import SettingsError

DAY = 86_400 * NS_PER_SECOND
_LONGEST_DAYS = 3660
# Each unit's names, and its months, days and seconds.
_UNITS = {
    "s sec second": (0, 0, 1),
    "m min minute": (0, 0, 60),
    "h hr hour": (0, 0, 3600),
    "d day": (0, 1, 0),
    "w wk week": (0, 7, 0),
    "mo mon month": (1, 0, 0),
    "q quarter": (3, 0, 0),
    "y yr year": (12, 0, 0),
}
_TERM = r"(\d{1,9}(?:\.\d{1,9})?) *([A-Za-z]+) *"


class Delay(NamedTuple):
    """Months and days are the calendar's, and `ns` is time that passes."""

    months: int = 0
    days: int = 0
    ns: int = 0

    @property
    def rough_ns(self) -> int:
        return (31 * self.months + self.days) * DAY + self.ns

    def on_calendar(self, time: Ints) -> Ints:
        """`time` plus the months and days. The last day of a month leads to the last of another."""
        if self.months:
            day = (time // DAY).astype("datetime64[D]")
            month = day.astype("datetime64[M]")
            last = (month + self.months + 1).astype("datetime64[D]") - 1
            same = (month + self.months).astype("datetime64[D]") + (day - month)
            later = np.where((day + 1).astype("datetime64[M]") > month, last, np.minimum(same, last))
            time = time + (later - day).astype(np.int64) * DAY
        return time + self.days * DAY


def parse_delay(text: str) -> Delay | None:
    """Such as `45d`, `1mo15d` or `0`. None for `auto`."""
    text = text.strip()
    if text.lower() == "auto":
        return None
    refusal = SettingsError(
        f"data.join_delay takes auto, 0, or a span of up to 10 years such as 30min, 4h, 45d, 2w or 1mo; "
        f"not {text[:40]!r}."
    )
    if text != "0" and (len(text) > 40 or not re.fullmatch(f"(?:{_TERM})+", text)):
        raise refusal
    total = np.zeros(3)
    for number, unit in re.findall(_TERM, text):
        unit = "mo" if unit == "M" else unit.lower()
        word = unit.removesuffix("s") if len(unit) > 2 else unit
        sizes = [size for names, size in _UNITS.items() if word in names.split()]
        if not sizes:
            raise refusal
        total += float(number) * np.array(sizes[0])
    months, days, seconds = total.tolist()
    if months % 1 or 30 * months + days + seconds / 86_400 > _LONGEST_DAYS:
        raise refusal
    return Delay(int(months), int(days), round((days % 1 * 86_400 + seconds) * NS_PER_SECOND))


def spacing(steps: Ints) -> Delay:
    """The usual one of the `steps` between timestamps, as months or days if that is what they are."""
    usual = int(np.quantile(steps, 0.5, method="lower"))
    months = round(usual / DAY / 30.44)
    if months and abs(usual / DAY - 30.44 * months) < 3:
        return Delay(months=months)
    days = round(usual / DAY)
    return Delay(days=days) if days and abs(usual - days * DAY) <= DAY // 24 else Delay(ns=usual)
