"""Whether 01/02/24 begins with the day, the month or the year: decided for a whole column at once.

One date such as 13/02/2024 settles it. Failing that, it is the only order that keeps the rows in sequence or
puts intraday bars on consecutive days, and 01.02.2024 is day first; each of those draws a warning.
"""

from collections.abc import Callable

import numpy as np

from agent.dataset.bars import Ints
from agent.dataset.reader.dates import MINGUO, MINGUO_ZERO, date_readings
from agent.dataset.reader.table import shown
from agent.errors import DataError

NO_DAY = np.iinfo(np.int32).min
_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_SETTING = "--data.day_first=true or --data.day_first=false"


class UnclearDates(DataError):
    """The column does hold dates, but they cannot be read without the user's word."""


def read_days(
    texts: list[str], day_first: bool | None, intraday: bool, where: Callable[[int], str]
) -> tuple[Ints, str | None]:
    """Days since 1970 (or `NO_DAY`) for distinct dates in file order, and a warning if there was doubt.

    where: names the first row that holds `texts[k]`.
    """
    readings = [date_readings(text) for text in texts]
    minguo = next((k for k, found in enumerate(readings) if "minguo" in found), None)
    if minguo is not None and not any("any" in found for found in readings):
        texts_ad = [MINGUO.sub(lambda year: str(int(year[1]) + MINGUO_ZERO), text) for text in texts]
        doubt = f"{where(minguo)}: the year of {shown(texts[minguo])} was read as Taiwan counts, from 1912."
        return np.array([date_readings(text).get("any", NO_DAY) for text in texts_ad], np.int64), doubt
    readings = [{} if "minguo" in found else found for found in readings]
    days = {
        order: np.array([found.get("any", found.get(order, NO_DAY)) for found in readings], np.int64)
        for order in _NAMES
    }
    open_ones = [k for k, found in enumerate(readings) if found and "any" not in found]
    if not open_ones:
        return days["dmy"], None
    if day_first is not None:
        return days["dmy" if day_first else "mdy"], None
    orders = [order for order in _NAMES if (days[order][open_ones] != NO_DAY).all()]
    if not orders:
        day, month = (int(np.argmax(days[order][open_ones] == NO_DAY)) for order in ("mdy", "dmy"))
        raise UnclearDates(
            f"The dates follow no one order: {where(open_ones[day])} has {shown(texts[open_ones[day]])}, and "
            f"{where(open_ones[month])} has {shown(texts[open_ones[month]])}. Export them as YYYY-MM-DD."
        )
    dated = {order: days[order][days[order] != NO_DAY] for order in orders}
    example = next((k for k in open_ones if len({days[order][k] for order in orders}) > 1), None)
    if example is None:
        return days[orders[0]], None
    order = _likeliest(dated, intraday, texts[example])
    doubt = f"{where(example)}: the date {shown(texts[example])} is ambiguous"
    if order is None:
        raise UnclearDates(
            f"{doubt}: no date in the file shows whether the day or the month is first. Set {_SETTING}."
        )
    if {"dmy", "mdy"} <= set(orders) and (dated["dmy"] != dated["mdy"]).any():
        return days[
            order
        ], f"{doubt}. It was read {_NAMES[order]}, which fits the file best; {_SETTING} decides."
    if len(dated[order]) < 3:
        return days[order], f"{doubt}. It was read {_NAMES[order]}; --data.time_format decides."
    return days[order], None


def _likeliest(days: dict[str, Ints], intraday: bool, example: str) -> str | None:
    """The one order left by the tests below, each of which applies only if some order passes it."""
    steps = {order: np.diff(values) for order, values in days.items()}
    tests: list[Callable[[str], bool]] = [
        lambda order: bool((steps[order] >= 0).all() or (steps[order] <= 0).all()),
        lambda order: not len(steps[order]) or np.median(np.abs(steps[order])) < 360,
        # Intraday bars come from days in a row, not from one day in each month.
        lambda order: intraday and len(steps[order]) > 0 and np.abs(steps[order]).max() <= 5,
        lambda order: order != "ymd",
        lambda order: order == "dmy" and example.count(".") >= 2,  # no country puts the month first with dots
    ]
    orders = list(days)
    for test in tests:
        orders = [order for order in orders if test(order)] or orders
    return orders[0] if all(np.array_equal(days[orders[0]], days[order]) for order in orders) else None
