"""The month that a word names."""

from functools import cache

from agent.dataset.reader.words import fold

_ENGLISH = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LANGUAGES = "de de_AT fr es es_PE pt it nl pl tr ru uk cs sv da nb hu ro el id bg"
_SHORTEST = 3


def english_month(word: str) -> int | None:
    """Also the many names in other languages that start alike. `word` is folded."""
    return _ENGLISH.index(word[:3]) + 1 if word[:3] in _ENGLISH else None


def foreign_month(word: str) -> int | None:
    return _foreign().get(word) if len(word) >= _SHORTEST else None


@cache
def _foreign() -> dict[str, int | None]:
    """Each name, and each start of one that no other month of its language shares."""
    try:
        from babel import Locale  # here, since few files need it
    except ModuleNotFoundError:  # a footer such as "Copyright 2024" must not need it either
        return {}
    found: dict[str, int | None] = {"mrz": 3}  # Excel's German, which the library lacks
    for language in _LANGUAGES.split():
        own: dict[str, int | None] = {}
        for context in Locale.parse(language).months.values():
            for month, name in (*context["wide"].items(), *context["abbreviated"].items()):
                word = fold(name).rstrip(".")
                for start in (word[:length] for length in range(_SHORTEST, len(word) + 1)):
                    own[start] = month if own.get(start, month) == month else None
        found = {start: month for start, month in own.items() if month} | found
    return found
