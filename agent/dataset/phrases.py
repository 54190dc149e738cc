"""Counts, dates and lengths of time, as messages give them."""

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def plural(amount: float, noun: str) -> str:
    return f"{amount:,.12g} {noun}{'' if amount == 1 else 's'}"


def duration(seconds: float) -> str:
    """In words, such as `5 minutes` or `2.1 days`."""
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= size), _UNITS[-1])
    return plural(round(seconds / size, 1 if seconds >= 1 else 9), unit)


def period(*timestamps: str) -> str:
    """ISO timestamps as people read them, joined by "to", without the parts that are zero in all."""
    ends = [text.removesuffix("Z").replace("T", " ") for text in timestamps]
    for zeros in (":00", " 00:00"):
        if all(end.endswith(zeros) for end in ends):
            ends = [end.removesuffix(zeros) for end in ends]
    return " to ".join(ends)
