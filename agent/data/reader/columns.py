"""Which columns hold the prices and the volume: by the settings, by name, and failing that by their values."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from agent.data.reader.inference import infer_prices, infer_volume, numeric_columns
from agent.data.reader.numbers import to_floats
from agent.data.reader.options import ReadOptions
from agent.data.reader.table import Column, Ints, Log, Table, listed, matches
from agent.data.reader.words import PRICES, fold, meaning, words_of
from agent.errors import DataError

Family = dict[str, Column]  # by role: columns whose names agree but for the role, like BidOpen and BidClose
Tags = tuple[str, ...]

_SIDES = {"bid", "ask", "mid"}
_CURRENCIES = {"usd", "usdt", "eur", "gbp", "jpy", "chf", "cny", "inr", "cad", "aud", "rs", "in", "元", "円"}
_DERIVED = {"prev", "previous", "pre", "prior", "next", "avg", "average", "mean", "vwap", "wap", "sma", "ema", "ma",
            "change", "chg", "pct", "return", "returns", "ret", "log", "lag", "diff", "interest", "int", "52", "52w"}  # fmt: skip
_LESSER_VOLUME = {"quote", "taker", "buy", "sell", "to", "tick", *_CURRENCIES}
_ABSENT = "0"  # as a column's number: there is none


@dataclass
class Roles:
    """prices: by role, one column, or the bid and the ask. Only the close is always there."""

    prices: dict[str, list[Column]] = field(default_factory=dict)
    volume: Column | None = None
    adjusted: Column | None = None
    symbol: str | None = None  # where each symbol has its own columns

    def price_columns(self) -> list[Column]:
        return [column for columns in self.prices.values() for column in columns]


def named_column(table: Table, name: str, setting: str, symbol: str | None = None) -> Column:
    """The column that a setting names, exactly or loosely, or numbers from 1; `symbol`'s, if each has one."""
    columns = [
        c for c in table.columns if not (symbol and c.group) or c.group.casefold() == symbol.casefold()
    ]
    name = name.strip()
    for hits in (
        [c for c in columns if name in (c.name, c.label)],
        [c for c in columns if fold(name) in (fold(c.name), fold(c.label), fold(c.name).strip("<>"))],
        [c for c in table.columns if name == str(c.number)],
        [c for c in columns if symbol and sorted(words_of(c.name)) == sorted(words_of(f"{name} {symbol}"))],
    ):
        if name and hits and all(hit.values.equals(hits[0].values) for hit in hits[1:]):
            return hits[0]
        if name and hits:
            numbers = listed(str(hit.number) for hit in hits)
            raise DataError(
                f"{table.name} has several columns {name!r} (--data.{setting}). Give one's number: {numbers}."
            )
    raise DataError(
        f"{table.name} has no column {name!r} (--data.{setting}). Its columns are {table.listing()}."
    )


def find_roles(table: Table, times: list[Column], time: Ints, options: ReadOptions, log: Log) -> Roles:
    """times: the columns that hold times. time: each row's stamp, which puts the values in order."""
    settings = {role: getattr(options, f"{role}_column") for role in (*PRICES, "volume")}
    given = {
        role: named_column(table, name, f"{role}_column", options.symbol)
        for role, name in settings.items()
        if name and name != _ABSENT
    }
    if settings["close"] == _ABSENT:
        raise DataError(
            "--data.close_column cannot be 0: columns are numbered from 1, and the close is needed."
        )
    taken = {column.number for column in times}
    free = [c for c in table.columns if c.number not in taken and _has_digits(c)]
    roles = _by_name(table, free, given.get("close"), options)
    roles.prices = {r: cs for r, cs in roles.prices.items() if not set(cs) & set(given.values())}
    roles.prices |= {role: [column] for role, column in given.items() if role != "volume"}
    spare = [c for c in free if c.name not in options.features and str(c.number) not in options.features]
    spare = [c for c in spare if c is not given.get("volume")]
    if len(roles.prices) < len(PRICES):
        _by_value(roles, table, spare, time, log)
    if "close" not in roles.prices:
        raise DataError(
            f"{table.name}: no column could be told to hold the close. Its columns are {table.listing()}. "
            "Name it with --data.close_column, and the others with --data.open_column and so on."
        )
    roles.prices = {r: roles.prices[r] for r in PRICES if r in roles.prices and settings[r] != _ABSENT}
    if settings["volume"] != _ABSENT:
        roles.volume = given.get("volume") or _volume(roles, table, spare)
    return roles


def _has_digits(column: Column) -> bool:
    if column.values.null_count == len(column.values):
        return False
    return bool(matches(column.sample(64).text(), r"\pN").any() or matches(column.text(), r"\pN").any())


def _tags(column: Column) -> Tags:
    tags = meaning(column.name).tags
    if not column.group:
        return tags
    side = meaning(column.group).tags
    return (*tags, *(side if len(side) == 1 and side[0] in _SIDES else [column.group.casefold()]))


def _families(columns: list[Column], table: Table, options: ReadOptions) -> dict[Tags, Family]:
    families: dict[Tags, Family] = defaultdict(dict)
    for column in sorted(columns, key=lambda column: meaning(column.name).doubt):
        role = meaning(column.name).role
        if role not in PRICES or "%" in column.name or _DERIVED.intersection(_tags(column)):
            continue
        rival = families[_tags(column)].setdefault(role, column)
        unsettled = not getattr(options, f"{role}_column") and fold(rival.name) == fold(column.name)
        if unsettled and not rival.values.equals(column.values):
            raise DataError(
                f"{table.name}: columns {rival.number} and {column.number} are both named {column.name!r}, and "
                f"differ. Give the right one's number as --data.{role}_column."
            )
    return dict(families)


def _by_name(table: Table, free: list[Column], close: Column | None, options: ReadOptions) -> Roles:
    families = _families(free, table, options)
    if close:
        tags = next((tags for tags, family in families.items() if close in family.values()), ())
        symbol = close.group or None
    else:
        tags, symbol = _instrument(families, free, table, options.symbol)
    family = families.get(tags, {})
    if not family and symbol and not close:  # a column of closes for each symbol
        return Roles({"close": [named_column(table, symbol, "symbol")]}, symbol=symbol)

    def variant(*extra: str) -> Family:
        return next((each for key, each in families.items() if sorted(key) == sorted((*tags, *extra))), {})

    bid, ask, adjusted = variant("bid"), variant("ask"), variant("adj")
    if not close and "close" not in family:
        if "close" in bid and "close" in ask and "close" not in variant("mid"):
            return Roles({role: [bid[role], ask[role]] for role in bid if role in ask}, symbol=symbol)
        priced = [each for each in (variant("mid"), bid, ask, adjusted) if "close" in each]
        priced += [each for key, each in families.items() if "close" in each and set(key) <= _CURRENCIES]
        family = (family | priced[0]) if priced else family
    factor = adjusted.get("close") if adjusted.get("close") is not family.get("close") else None
    return Roles({role: [column] for role, column in family.items()}, adjusted=factor, symbol=symbol)


def _instrument(
    families: dict[Tags, Family], free: list[Column], table: Table, wanted: str | None
) -> tuple[Tags, str | None]:
    """The words that the chosen instrument's columns share, and its symbol if there was a choice."""
    sizes: dict[Tags, int] = {}
    labels: dict[Tags, str] = {}
    for key, family in families.items():
        base = tuple(tag for tag in key if tag not in (*_SIDES, "adj"))
        if "close" in family or not base:
            sizes[base] = max(sizes.get(base, 0), len(family))
            labels[base] = next(iter(family.values())).group or " ".join(base).upper()
    if wanted:
        for base, label in labels.items():
            if base and words_of(label) == words_of(wanted):
                return base, label
        if not sizes and any(fold(column.name) == fold(wanted) for column in free):
            return (), wanted
    fullest = [base for base, size in sizes.items() if size >= min(max(sizes.values()), 3)]
    plain = families.get((), {})
    if not sizes or () in fullest or ("close" in plain and meaning(plain["close"].name).doubt < 3):
        return (), None
    if len(fullest) > 1:
        lead = f"has no symbol {wanted!r}" if wanted else "holds several symbols side by side"
        raise DataError(
            f"{table.name} {lead}. Choose one with --data.symbol: {listed(labels[b] for b in fullest)}."
        )
    return fullest[0], None


def _by_value(roles: Roles, table: Table, spare: list[Column], time: Ints, log: Log) -> None:
    """Fills in the prices that no name gave, if the values leave no doubt and agree with the names."""
    known = {role: columns[0] for role, columns in roles.prices.items()}
    if set(known) == {"close"} and known["close"].name and meaning(known["close"].name).doubt < 3:
        return  # beside a lone close, bands and averages would pass for a high, a low and an open
    unknown = [c for c in spare if c not in known.values() and not _DERIVED.intersection(words_of(c.name))]
    unknown = [c for c in unknown if meaning(c.name).role in ("", *(set(PRICES) - set(known)))]
    candidates = numeric_columns(sorted([*known.values(), *unknown], key=lambda column: column.number))
    found = infer_prices(candidates, known, time, table.name)
    if not found and not known:
        varied = [c for c in candidates if not _counts_rows(c)] if len(candidates) > 1 else candidates
        if len(varied) == 1 or (len(varied) == 2 and not any(column.name for column in varied)):
            found = {"close": varied[0]}
        elif len(varied) > 1 and all(column.name for column in varied):
            raise DataError(
                f"{table.name}: no column could be told to hold the close. Choose one with --data.close_column "
                f"(or --data.symbol, if they are symbols): {listed(column.label for column in varied)}."
            )
    guessed = {role: column for role, column in found.items() if role not in known}
    roles.prices |= {role: [column] for role, column in guessed.items()}
    numbers = [found[role].number for role in PRICES if role in found]
    usual = len(numbers) == len(PRICES) and numbers == list(range(numbers[0], numbers[0] + len(PRICES)))
    if guessed and (not usual or any(column.name for column in guessed.values())):
        reading = ", ".join(
            f"{role} from {listed([guessed[role].label])}" for role in PRICES if role in guessed
        )
        log.warn(
            f"Going by the values, since no name told: {reading}. --data.close_column and the like decide."
        )


def _counts_rows(column: Column) -> bool:
    steps = np.diff(to_floats(column, "."))
    return bool(len(steps) and ((steps == 1).all() or (steps == 0).all()))


def _volume(roles: Roles, table: Table, spare: list[Column]) -> Column | None:
    """The best-named volume that is not all zeros. Without names, the one that follows the prices."""
    close = roles.prices["close"][0]
    named = [c for c in table.columns if meaning(c.name).role == "volume" and c.group in ("", close.group)]
    named = [c for c in named if c not in roles.price_columns() and not _DERIVED.intersection(_tags(c))]
    named = [
        c
        for c in named
        if not any(letter.isdigit() for letter in "".join(_tags(c)).replace("".join(_tags(close)), ""))
    ]
    if roles.symbol:
        named = [c for c in named if set(_tags(close)) - _SIDES <= set(_tags(c))]
    if not named:
        unnamed = all(not meaning(column.name).role for column in roles.price_columns())
        return infer_volume(spare, roles.price_columns()) if unnamed and not roles.symbol else None

    def flaws(column: Column) -> tuple[bool, bool, bool, int]:
        tags = set(_tags(column)) - set(_tags(close))
        empty = not matches(column.sample(2000).text(), "[1-9]").any()
        return empty, bool(tags & _LESSER_VOLUME), bool(tags), meaning(column.name).doubt

    return min(named, key=flaws)
