"""When public figures come out: the columns that say so, and the schedules of FRED's daily series."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from pandas.tseries.holiday import USFederalHolidayCalendar

from agent.dataset.bars import Ints
from agent.dataset.delays import DAY

KNOWN_AT = "knownat"
# In lower case, and without spaces or punctuation. A `report_date` is as often the period's end.
_RELEASE = re.compile(
    r"(first|original|actual)?"
    r"(known|released?|filing|filed?|accept(ed|ance)|publi(c|sh|shed|cation)?|pub|announce(d|ment)?"
    r"|disclos(ed|ure)|reported|availab(le|ility)|vintage)(at|on|from|date|time|datetime|timestamp|dt)(utc)?"
    r"|(date|time)(of)?(released?|filed|filing|published|publication|announced|announcement|available)"
    r"|released|filed|accepted|published|announced|vintage"
    r"|realtimestart"  # ALFRED
    r"|rdq|fdate|anndats|datekey|f?anndate"  # Compustat, WRDS, I/B/E/S, Sharadar, Tushare
    r"|公告日期?|发布日期|披露日期"
)


def tells_release(name: str) -> bool:
    """Whether a column of this name, written as `plain_name` gives it, says when its row came out."""
    return bool(_RELEASE.fullmatch(name))


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


class ReleaseSchedule(NamedTuple):
    """A daily series comes out so many US business days after the first of `weekdays` from its date on."""

    in_words: str
    business_days: int
    weekdays: str = "1111100"

    def release_dates(self, dates: Ints) -> Ints:
        days = np.busday_offset((dates // DAY).astype("datetime64[D]"), 0, "forward", self.weekdays)
        due = np.busday_offset(days, self.business_days, "backward", holidays=_federal_holidays())
        return due.astype(np.int64) * DAY


_NEXT_DAY = ReleaseSchedule("the next US business day", 1)
_SCHEDULES = {
    r"DEX[A-Z]{4}|DTWEX[A-Z]+": ReleaseSchedule(
        "the first US business day of the next week", 1, "0000100"
    ),  # H.10
    r"DCOIL[A-Z]+|DHHNGSP": ReleaseSchedule("the seventh US business day after", 7),  # the EIA's, once a week
    r"DGS\d+(MO)?|DFII\d+|DTB\d+(WK|YR)?|DFF|DPRIME|DAAA|DBAA|T\d+Y(\d[YM]|IE|IFR|FF)|SOFR|EFFR|VIXCLS"
    r"|BAML[A-Z0-9]+": _NEXT_DAY,
}


def fred_schedule(series: str, header: Sequence[str], file_name: str) -> ReleaseSchedule | None:
    """That of a daily column, if its name or its file's layout shows that it comes from FRED."""
    columns = set(map(plain_name, header))
    from_api = {"realtimestart", "realtimeend"} <= columns  # there the column is `value`, for any series
    for names, schedule in _SCHEDULES.items():
        if re.fullmatch(f"({names})([_.].*)?", (file_name if from_api else series).upper()):
            return schedule
    downloaded = "observationdate" in columns or (
        "DATE" in header and file_name.startswith((series, "fredgraph"))
    )
    return _NEXT_DAY if from_api or (downloaded and re.fullmatch(r"[A-Z][A-Z0-9_]+", series)) else None


@cache
def _federal_holidays() -> np.ndarray:
    return np.asarray(USFederalHolidayCalendar().holidays("1950", "2100"), "datetime64[D]")
