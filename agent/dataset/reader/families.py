"""Prices by name. Columns whose names agree but for the role, like BidOpen and BidClose, are a family."""

from collections import defaultdict
from dataclasses import dataclass, field

from agent.dataset.bars import PRICES
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.table import Column, SourceTable, listed, matches
from agent.dataset.reader.words import SIDES, fold, meaning, words_of
from agent.errors import DataError

Family = dict[str, Column]  # by role
Tags = tuple[str, ...]

_CURRENCIES = {"usd", "usdt", "eur", "gbp", "jpy", "chf", "cny", "inr", "cad", "aud", "rs", "in", "元", "円"}
_DERIVED = {
    *("prev", "previous", "pre", "prior", "next", "lag", "avg", "average", "mean", "vwap", "wap", "sma"),
    *("ema", "change", "chg", "pct", "return", "returns", "ret", "log", "diff", "interest", "52", "52w"),
}
_LESSER_VOLUME = {"quote", "currency", "taker", "buy", "sell", "to", "tick", *SIDES, *_CURRENCIES}


@dataclass
class Roles:
    """prices: by role, one column, or the bid and the ask. symbol: where each symbol has its own columns.

    quotes: the closing bid and ask, if there are both. adjusted, traded: a second series of closes.
    """

    prices: dict[str, list[Column]] = field(default_factory=dict)
    volume: Column | None = None
    adjusted: Column | None = None
    traded: Column | None = None
    symbol: str | None = None
    quotes: list[Column] = field(default_factory=list)

    def price_columns(self) -> list[Column]:
        return [column for columns in self.prices.values() for column in columns]


def is_derived(column: Column) -> bool:
    """Whether the name says that this is worked out from prices, or belongs to another bar."""
    return "%" in column.name or bool(_DERIVED.intersection(words_of(column.name)))


def prices_by_name(
    table: SourceTable, free: list[Column], close: Column | None, options: ReadOptions
) -> Roles:
    """The family of `close` if that is given; else the plain one, the middle of bid and ask, or another."""
    families = _families(free, table, options)
    if close:
        tags = next((tags for tags, family in families.items() if close in family.values()), ())
        symbol = close.group or None
    elif not families and (own := [c for c in free if fold(c.name) == fold(options.symbol or "\0")]):
        return Roles({"close": own[:1]}, symbol=own[0].name)  # a column of closes for each symbol
    else:
        tags, symbol = _instrument(families, table, options.symbol)

    def variant(*more: str) -> Family:
        return next((each for key, each in families.items() if sorted(key) == sorted((*tags, *more))), {})

    family, bid, ask, adjusted = variant(), variant("bid"), variant("ask"), variant("adj")
    quotes = [bid["close"], ask["close"]] if "close" in bid and "close" in ask else []
    if not close and "close" not in family:
        if quotes and "close" not in variant("mid"):
            return Roles(
                {role: [bid[role], ask[role]] for role in bid if role in ask}, symbol=symbol, quotes=quotes
            )
        priced = [each for each in (variant("mid"), bid, ask, adjusted) if "close" in each]
        priced += [each for key, each in families.items() if "close" in each and set(key) <= _CURRENCIES]
        family = family | priced[0] if priced else family
    scale = None if adjusted.get("close") is family.get("close") else adjusted.get("close")
    unadjusted = families.get(tuple(tag for tag in tags if tag != "adj"), {}) if "adj" in tags else {}
    prices = {role: [column] for role, column in family.items()}
    return Roles(prices, adjusted=scale, traded=unadjusted.get("close"), symbol=symbol, quotes=quotes)


def _tags(column: Column) -> Tags:
    tags = meaning(column.name).tags
    if not column.group:
        return tags
    side = meaning(column.group).tags
    return (*tags, *(side if len(side) == 1 and side[0] in SIDES else [column.group.casefold()]))


def _families(columns: list[Column], table: SourceTable, options: ReadOptions) -> dict[Tags, Family]:
    families: dict[Tags, Family] = defaultdict(dict)
    for column in sorted(columns, key=lambda column: meaning(column.name).doubt):
        role, doubt, _ = meaning(column.name)
        feature = column.name in options.columns and doubt and role != "close"  # one called `h` or `max`
        if role not in PRICES or feature or is_derived(column):
            continue
        other = families[_tags(column)].setdefault(role, column)
        twin = other is not column and fold(other.name) == fold(column.name)
        if twin and not getattr(options, f"{role}_column") and not other.values.equals(column.values):
            raise DataError(
                f"{table.name}: columns {other.number} and {column.number} are both named {column.name!r}, "
                f"and differ. Give the right one's number as --data.{role}_column."
            )
    return dict(families)


def _instrument(
    families: dict[Tags, Family], table: SourceTable, wanted: str | None
) -> tuple[Tags, str | None]:
    """The words that the chosen instrument's columns share, and its symbol if there was a choice."""
    sizes: dict[Tags, int] = {}
    labels: dict[Tags, str] = {}
    for key, family in families.items():
        base = tuple(tag for tag in key if tag not in (*SIDES, "adj"))
        if "close" in family or not base:
            sizes[base] = max(sizes.get(base, 0), len(family))
            labels[base] = next(iter(family.values())).group or " ".join(base).upper()
    fullest = [base for base, size in sizes.items() if size >= min(max(sizes.values()), 3)]
    plain = families.get((), {}).get("close")
    if not sizes or () in fullest or (plain and meaning(plain.name).doubt < 3):
        return (), None
    if chosen := [base for base in labels if wanted and words_of(labels[base]) == words_of(wanted)]:
        return chosen[0], labels[chosen[0]]
    if len(fullest) > 1:
        lead = f"has no symbol {wanted!r}" if wanted else "holds several symbols side by side"
        if not wanted and all(
            meaning(families[b]["close"].name).doubt == 3 for b in fullest if "close" in families.get(b, {})
        ):
            first = next((c for c in table.columns if c.name and not meaning(c.name).role), table.columns[-1])
            raise DataError(
                f"{table.name}: it is not clear which column holds the close. Its columns are "
                f"{table.listing()}. Name it, as in --data.close_column={first.label}."
            )
        choices = listed((labels[base] for base in fullest), 200)
        raise DataError(f"{table.name} {lead}. Choose one with --data.symbol: {choices}.")
    return fullest[0], None


def volume_by_name(table: SourceTable, roles: Roles) -> Column | None:
    """The best-named volume that is not all zeros."""
    close = roles.prices["close"][0]
    shared = set(_tags(close))

    def suits(column: Column) -> bool:
        own = set(_tags(column))
        windowed = any(letter.isdigit() for letter in "".join(own - shared))  # as in vol_20
        foreign = roles.symbol and not shared - SIDES <= own
        return not (windowed or foreign or is_derived(column) or column in roles.price_columns())

    def flaws(column: Column) -> tuple[bool, bool, bool, int]:
        tags = set(_tags(column)) - (shared - SIDES)
        empty = not matches(column.sample(2000).text(), "[1-9]").any()
        return empty, bool(tags & _LESSER_VOLUME), bool(tags), meaning(column.name).doubt

    named = [column for column in table.columns if meaning(column.name).role == "volume" and suits(column)]
    return min(named, key=flaws, default=None)
