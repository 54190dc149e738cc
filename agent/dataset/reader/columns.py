"""Which columns hold the prices and the volume: by the settings, by name, or failing that by value."""

import numpy as np

from agent.dataset.bars import PRICES, Ints
from agent.dataset.reader.families import Roles, is_derived, prices_by_name, volume_by_name
from agent.dataset.reader.inference import infer_prices, infer_quotes, infer_volume, numeric_columns
from agent.dataset.reader.numbers import evident_mark, to_floats
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.table import Column, Log, SourceTable, listed
from agent.dataset.reader.words import fold, meaning, statement, words_of
from agent.errors import DataError, SettingsError

ABSENT = "0"  # as a column's number: there is none
_BESIDE_THE_CLOSE = ("traded_close", "adjusted_close", "factor")


def named_column(
    table: SourceTable, name: str, setting: str, symbol: str | None = None, section: str = "data"
) -> Column:
    """The column that a setting names, exactly or loosely, or numbers from 1; `symbol`'s if each has one."""
    columns = [c for c in table.columns if not (symbol and c.group) or fold(c.group) == fold(symbol)]
    name = name.strip()
    with_symbol = sorted(words_of(f"{name} {symbol}"))
    for hits in (
        [c for c in columns if name in (c.name, c.label)],
        [c for c in columns if fold(name) in (fold(c.name), fold(c.label), fold(c.name).strip("<>"))],
        [c for c in table.columns if name == str(c.number)],
        [c for c in columns if symbol and sorted(words_of(c.name)) == with_symbol],
    ):
        if name and hits:
            if all(hit.values.equals(hits[0].values) for hit in hits[1:]):
                return hits[0]
            advice = f"Give one's number: {listed(str(hit.number) for hit in hits)}."
            raise DataError(f"{table.name} has several columns {name!r} (--{section}.{setting}). {advice}")
    advice = f"Its columns are {table.listing()}."
    raise DataError(f"{table.name} has no column {name!r} (--{section}.{setting}). {advice}")


def stated_columns(table: SourceTable, symbol: str | None = None) -> dict[str, Column]:
    """The best-named column for each role of `words.statement`; `symbol`'s, if each symbol has its own."""
    found = [
        (statement(f"{c.name} {c.group}", symbol) if symbol else statement(c.name), c) for c in table.columns
    ]
    found = sorted((item for item in found if item[0][0]), key=lambda item: item[0][1])
    return {role: column for (role, _), column in found[::-1] if column.values.null_count < len(table)}


def find_roles(
    table: SourceTable, taken: frozenset[int], time: Ints, options: ReadOptions, log: Log, quotes: bool
) -> Roles:
    """taken: the numbers of columns that are spoken for. quotes: whether to seek unnamed bids and asks."""
    settings = {role: getattr(options, f"{role}_column") for role in (*PRICES, "volume")}
    if settings["close"] == ABSENT:
        raise SettingsError("data.close_column cannot be 0: columns count from 1, and the close is needed.")
    given = {
        role: named_column(table, name, f"{role}_column", options.symbol)
        for role, name in settings.items()
        if name and name != ABSENT
    }
    free = [c for c in table.columns if c.number not in taken and c.has_digits]
    traded = None
    if options.price_column not in (None, ABSENT):
        traded = named_column(table, options.price_column or "", "price_column", options.symbol)
    elif options.price_column is None:
        traded = _plain_price(free, "adjustments_known" in stated_columns(table), options)
    others = [c for c in free if c is not traded and statement(c.name)[0] not in _BESIDE_THE_CLOSE]
    if any(meaning(column.name).role == "close" for column in others) or (traded and others):
        free = others
    if "close" not in given:
        _refuse_returns(table, [column for column in free if column.name not in options.columns])
    if quotes and not any(settings.values()) and (sides := infer_quotes(free)):
        return Roles(sides, quotes=sides["close"])
    roles = prices_by_name(table, free, given.get("close"), options)
    roles.prices = {role: sides for role, sides in roles.prices.items() if not {*sides} & {*given.values()}}
    roles.prices |= {role: [column] for role, column in given.items() if role != "volume"}
    spare = [
        c for c in free if not {c.name, str(c.number)} & {*options.columns} and c is not given.get("volume")
    ]
    if len(roles.prices) < len(PRICES):
        roles.prices |= {role: [column] for role, column in _by_value(roles, table, spare, time, log).items()}
    if "close" not in roles.prices:
        raise DataError(
            f"{table.name}: it is not clear which column holds the close. Its columns are {table.listing()}. "
            "Name it with --data.close_column, and the others with --data.open_column and the like."
        )
    roles.prices = {r: roles.prices[r] for r in PRICES if r in roles.prices and settings[r] != ABSENT}
    if settings["volume"] != ABSENT:
        roles.volume = given.get("volume") or volume_by_name(table, roles) or _unnamed_volume(roles, spare)
    stated, close = stated_columns(table, roles.symbol), roles.prices["close"][0]
    if options.price_column != ABSENT:
        roles.traded = traded or stated.get("traded_close") or roles.traded
    roles.adjusted = roles.adjusted or stated.get("adjusted_close")
    roles.traded, roles.adjusted = (None if c is close else c for c in (roles.traded, roles.adjusted))
    return roles


def _plain_price(free: list[Column], loaded: bool, options: ReadOptions) -> Column | None:
    """`price` is the close as traded in a table that `load` wrote, and beside a close that goes below 0."""
    price, close = (next((c for c in free if fold(c.name) == name), None) for name in ("price", "close"))
    if not (price and close) or price.name in options.columns:
        return None
    return price if loaded or (to_floats(close, ".") < 0).any() else None


def _refuse_returns(table: SourceTable, free: list[Column]) -> None:
    """Refuses a table whose closes, or without any most of its numbers, keep changing sign and size."""

    def flips(column: Column) -> bool:
        values = to_floats(sample := column.sample(400), evident_mark([sample]) or ".")
        values = values[np.abs(values) > 0]
        if len(values) < 10 or np.mean(np.diff(np.sign(values)) != 0) < 0.2:
            return False
        return bool(np.median(np.abs(np.diff(np.log(np.abs(values))))) > 0.2)

    closes = [column for column in free if meaning(column.name).role == "close"][:3]
    others = [column for column in free if not meaning(column.name).role][:12]
    if all(map(flips, closes)) if closes else 3 * sum(map(flips, others)) > 2 * len(others):
        raise DataError(
            f"{table.name} seems to hold returns, not prices: its numbers keep changing sign. Compound them "
            "into an index, such as 100 * (1 + returns).cumprod(), with percentages divided by 100 first."
        )


def _by_value(
    roles: Roles, table: SourceTable, spare: list[Column], time: Ints, log: Log
) -> dict[str, Column]:
    """The prices that no name gave, if the values leave no doubt and agree with the names."""
    known = {role: columns[0] for role, columns in roles.prices.items()}
    if set(known) == {"close"} and known["close"].name and meaning(known["close"].name).doubt < 3:
        return {}  # beside a lone close, bands and averages would pass for a high, a low and an open
    open_roles = {"", *PRICES} - set(known)
    unknown = [c for c in spare if meaning(c.name).role in open_roles and not is_derived(c)]
    candidates = numeric_columns(sorted({*known.values(), *unknown}, key=lambda column: column.number))
    found = infer_prices(candidates, known, time, table.name, log)
    if not found and not known:
        found = _lone_close(candidates, table)
    guessed = {role: found[role] for role in PRICES if role in found and role not in known}
    numbers = [found[role].number for role in PRICES if role in found]
    usual = np.diff(numbers).tolist() == [1, 1, 1] and not any(column.name for column in guessed.values())
    if guessed and not usual:
        reading = listed(f"{role} from {column.label}" for role, column in guessed.items())
        log.warn(
            f"Going by the values, the reader took {reading}. --data.close_column and the like decide. "
            "If the names look garbled, set --data.encoding."
        )
    return guessed


def _lone_close(candidates: list[Column], table: SourceTable) -> dict[str, Column]:
    """The only column of numbers; or, without a header, the first of two."""
    varied = [c for c in candidates if not _counts_rows(c)] if len(candidates) > 1 else candidates
    if len(varied) == 1 or (len(varied) == 2 and not any(column.name for column in varied)):
        return {"close": varied[0]}
    if varied and all(column.name for column in varied):
        raise DataError(
            f"{table.name}: it is not clear which column holds the close. Choose with --data.close_column, "
            f"or with --data.symbol if these are symbols: {table.listing()}."
        )
    return {}


def _counts_rows(column: Column) -> bool:
    values = to_floats(column, ".")
    return len(values) > 1 and any((values[1:] == values[:-1] + step).all() for step in (0, 1))


def _unnamed_volume(roles: Roles, spare: list[Column]) -> Column | None:
    """Where the prices' names said nothing, the volume's will not either."""
    prices = roles.price_columns()
    if roles.symbol or any(meaning(column.name).role for column in prices):
        return None
    if len(prices) == 1 and prices[0].name and len(spare) > 2:
        return None  # one of several figures
    return infer_volume(spare, prices)
