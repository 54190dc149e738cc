"""One date or one time of day, as text. A column has few distinct ones, so these run in plain Python."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from agent.dataset.bars import NS_PER_SECOND
from agent.dataset.reader.months import english_month, foreign_month
from agent.dataset.reader.words import fold

FIRST_YEAR, LAST_YEAR = 1850, 2125  # any two timestamps then differ by less than 2**63 nanoseconds
DAY = 86_400 * NS_PER_SECOND
_CENTURY_PIVOT = 50  # 49 is 2049, and 50 is 1950
MINGUO = re.compile(r"(1[0-4]\d|\d\d)(?=[-/.年]\d\d?[-/.月]\d\d?日?$)")  # Taiwan's years
MINGUO_ZERO = 1911
_EPOCH = date(1970, 1, 1).toordinal()

# Weekdays, and the little words of "1st", "3 de mayo" and "2024年1月31日".
_FILLER = re.compile(
    r"(?:mon|tue|wed|thu|fri|sat|sun|die|mit|don|fre|sam|son|lun|mer|jeu|ven|dim|mie|jue|vie|sab|dom|gio)\w*"
    r"|mo|di|mi|do|fr|sa|so|st|nd|rd|th|de|of|er|[^a-z]+"
)

# Splits a timestamp where its time of day begins. pyarrow runs it too, so it keeps to what RE2 knows.
TIMESTAMP = (
    r"^(?P<date>.*?)(?:(?:[ T_,@-]+|[:]|[ ](?:at|um|à)[ ])"
    r"(?P<clock>(?:(?:上午|下午|午前|午後|오전|오후) ?)?\d\d?(?:[:h]\d\d| ?[AaPp][Mm]\b).*)"
    r"|[ T_](?P<digits>\d{6}\b.*|\d{6}Z|\d\d?\.\d\d(?:\.\d\d)?))?$"
)
_TIMESTAMP = re.compile(TIMESTAMP)
_CLOCK = re.compile(
    r"(?P<before>上午|下午|午前|午後|오전|오후)? ?(?P<h>\d\d?)"
    r"(?:[:h.]?(?P<m>\d\d)(?:[:.]?(?P<s>\d\d)(?:[.,: ](?P<f>\d+))?)?)?"
    r"\s*(?:(?P<after>[ap])\.? ?m\b\.?)?\s*(?:uhr)?\s*(?P<zone>.*?)",
    re.I,
)
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+\u2212])(\d\d?):?(\d\d)?(?::00)?(?: ?[\[(].*| [A-Z]{2,5})?", re.I)
# Abbreviations with one meaning. CST and IST have several, and ET has two offsets.
_ZONE_HOURS = {
    **dict.fromkeys(("Z", "UTC", "GMT", "WET"), 0),
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "BST": 1, "WEST": 1},
    **{"CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9},
    **{"HKT": 8, "SGT": 8, "AEST": 10, "AEDT": 11},
}


class Clock(NamedTuple):
    """since_midnight and offset (from UTC, if known) are in nanoseconds. zone: a name that gave no offset."""

    since_midnight: int
    offset: int | None = None
    zone: str = ""


@lru_cache(maxsize=4096)
def looks_like_date(text: str) -> bool:
    """Whether `text` is a date, with or without a time of day."""
    if len(text) > 80 or not (parts := _TIMESTAMP.match(text)):
        return False
    clock = parts["clock"] or parts["digits"]
    return bool(date_readings(parts["date"])) and (not clock or parse_clock(clock) is not None)


def date_readings(text: str) -> dict[str, int]:
    """Days since 1970 under each order that fits `text`: ymd, dmy or mdy, or `any` if there is no doubt."""
    if len(text) > 48 or re.search(r"[^\w\s./,'()\-]|\d,\d|^-", text):
        return {}
    if period := re.fullmatch(r"(\d{4})[- ]?(?:Q([1-4])|M(\d\d?))", text):
        return _valid({"any": (period[1], period[3] or str(3 * int(period[2]) - 2), "1")})
    numbers = re.findall(r"\d+", text)
    words = re.findall(r"[^\W\d]+", fold(text))
    if len(numbers) == 1 and re.search(r"'\d\d$", text):
        numbers = [str(_year(numbers[0]))]
    dated = len(numbers) == 2 or (len(numbers) == 1 and len(numbers[0]) == 4)
    months = [_month(word, dated) for word in words]
    if not all(month or _FILLER.fullmatch(word) for month, word in zip(months, words, strict=True)):
        return {}
    if any(months) and len(numbers) < 3:
        return _valid(_with_month(numbers, str(next(filter(None, months[::-1])))))
    if (year := MINGUO.match(text)) and len(year[1]) == 3:
        return _valid({"minguo": (str(int(year[1]) + MINGUO_ZERO), *numbers[1:])})
    if len(numbers) == 1 and text.isdigit():
        return _valid(_compact(text))
    if len(numbers) == 2 and re.fullmatch(r"\d{4}[-/]\d\d", text):
        return _valid({"any": (*numbers, "1")})
    if len(numbers) != 3:
        return {}
    a, b, c = numbers
    return _valid(
        {"any": (a, b, c)} if len(a) == 4 else {"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)}
    )


def _month(word: str, dated: bool) -> int | None:
    """dated: the numbers beside it could make a date with a month's name."""
    weekday = word.isascii() and _FILLER.fullmatch(word)
    return english_month(word) or (foreign_month(word) if dated and not weekday else None)


def _year(digits: str) -> int:
    return int(digits) + (0 if len(digits) == 4 else 2000 if int(digits) < _CENTURY_PIVOT else 1900)


def _with_month(numbers: list[str], month: str) -> dict[str, tuple[str, ...]]:
    if len(numbers) == 2 and len(numbers[0]) == len(numbers[1]) == 2:
        a, b = numbers
        return {"dmy": (b, month, a), "mdy": (b, month, a), "ymd": (a, month, b)}
    if len(numbers) == 2:
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        return {"any": (year, month, day)}
    return {"any": (numbers[0], month, "1")} if len(numbers) == 1 and len(numbers[0]) == 4 else {}


def _compact(text: str) -> dict[str, tuple[str, ...]]:
    if len(text) == 6:
        a, b, c = text[:2], text[2:4], text[4:]
        return {"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)}
    if len(text) != 8:
        return {}
    if text[4:6] <= "12":
        return {"any": (text[:4], text[4:6], text[6:])}
    return {"dmy": (text[4:], text[2:4], text[:2]), "mdy": (text[4:], text[:2], text[2:4])}


def _valid(readings: dict[str, tuple[str, ...]]) -> dict[str, int]:
    days = {}
    for order, (year, month, day) in readings.items():
        if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
            continue
        try:
            number = _year(year)
            if FIRST_YEAR <= number <= LAST_YEAR:
                days[order] = date(number, int(month), int(day)).toordinal() - _EPOCH
        except ValueError:
            continue
    return days


def parse_clock(text: str) -> Clock | None:
    """A time of day on a 12- or 24-hour clock, with its zone. No text is midnight."""
    if not text:
        return Clock(0)
    if len(text) > 80 or not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second = (int(match[part] or 0) for part in "hms")
    if half := match["after"] or match["before"]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (half in ("p", "P", "下午", "午後", "오후"))
    seconds = 3600 * hour + 60 * minute + second
    if minute > 59 or second > 59 or seconds > 86_400:
        return None
    moment = seconds * NS_PER_SECOND + int((match["f"] or "")[:9].ljust(9, "0"))
    zone = match["zone"].strip()
    if not zone or (offset := parse_offset(zone)) is not None:
        return Clock(moment, offset if zone else None)
    return Clock(moment, None, zone) if re.fullmatch(r"[A-Z]{2,5}|[A-Za-z]+(?:/[\w+-]+)+", zone) else None


def parse_offset(zone: str) -> int | None:
    """Nanoseconds ahead of UTC, for +01:00, GMT-0500, Z or EST."""
    if zone.upper() in _ZONE_HOURS:
        return _ZONE_HOURS[zone.upper()] * 3600 * NS_PER_SECOND
    match = _OFFSET.fullmatch(zone)
    if not match or int(match[2]) > 14 or int(match[3] or 0) > 59:
        return None
    return (1 if match[1] == "+" else -1) * (3600 * int(match[2]) + 60 * int(match[3] or 0)) * NS_PER_SECOND
