"""Tables with several instruments side by side: columns of each one's own, or a column of closes for each."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from agent.dataset.bars import Floats
from agent.dataset.reader.families import is_derived
from agent.dataset.reader.numbers import evident_mark, to_floats
from agent.dataset.reader.table import Column, SourceTable
from agent.dataset.reader.words import SIDES, meaning

_ROWS = 400
_CONTAINED = 0.75  # of rows; a file may have many bars whose range is wrong
_MANY = 20  # among this many symbols, NAV and PX are symbols too
_TICKER = re.compile(r"[\^A-Z0-9][-A-Z0-9 .=/:_!&]*")
_CLOSE = r"(?:(?i:(?:adj|adjusted|bid|ask|mid)[_. ]?)?(?P<word>(?i:close|price)))"
_MARKS = "_. -:/|,'()"
_NAMED = (
    re.compile(rf"\W*{_CLOSE}(?:[-_. :/|]+|', ')(?P<symbol>[^(']+)(?:'\))?"),
    re.compile(rf"(?:\(')?(?P<symbol>.+?)(?:[-_. :/|]+|', '){_CLOSE}\W*"),
)


def own_columns(table: SourceTable, taken: frozenset[int]) -> dict[str, list[Column]]:
    """Each symbol's columns, with the symbol taken out of their names. Under "" are those that all share."""
    found = defaultdict(list)
    if len({column.group.casefold() for column in table.columns} - {"", *SIDES}) > 1:
        for column in table.columns:
            found["" if column.number in taken else column.group].append(replace(column, group=""))
        return dict(found)
    symbols, first = max(((_symbols(table, form), bool(k)) for k, form in enumerate(_NAMED)), key=_count)
    for column in table.columns:
        symbol, rest = _part(column.name.strip("()'"), symbols, first)
        found[symbol].append(replace(column, name=rest) if symbol else column)
    return dict(found)


def _count(candidate: tuple[set[str], bool]) -> int:
    return len(candidate[0])


def _symbols(table: SourceTable, form: re.Pattern[str]) -> set[str]:
    """`Real Price` names no symbol, where `real_close` and `XOM Price` do."""
    hits = [hit for column in table.columns if (hit := form.fullmatch(column.name[:200]))]
    symbols = {h["symbol"] for h in hits if h["word"].lower() == "close" or _TICKER.fullmatch(h["symbol"])}
    return {s for s in symbols if s.casefold() not in {"adj", "adjusted", "price", "time", "prev", *SIDES}}


def _part(name: str, symbols: set[str], first: bool) -> tuple[str, str]:
    """The longest of `symbols` that begins (if `first`) or ends `name`, and the rest of the name."""
    cuts = [k for k, letter in enumerate(name[:200]) if letter in _MARKS]
    for cut in cuts[::-1] if first else cuts:
        symbol, rest = (name[:cut], name[cut:]) if first else (name[cut + 1 :], name[:cut])
        if symbol in symbols:
            return symbol, rest.strip(_MARKS)
    return "", name


def closes(free: list[Column]) -> list[Column]:
    """The columns that each hold a symbol's closes, or none if these are one instrument's columns."""
    named = [c for c in free if c.name and not c.group]
    unknown = [c for c in named if not meaning(c.name).role and not is_derived(c)]
    tickers = 2 * sum(bool(_TICKER.fullmatch(c.name)) for c in unknown) > len(unknown)

    def is_symbol(column: Column) -> bool:
        """C, LOW and V are listed companies."""
        role, doubt, _ = meaning(column.name)
        if not (tickers and len(column.name) <= 4 and _TICKER.fullmatch(column.name)):
            return not role and not is_derived(column)
        if role == "close" or is_derived(column):
            return column.name == "C" or (len(unknown) >= _MANY and column.name != "LAST")
        return not doubt or len(column.name) == 1 or len(unknown) > 1

    members = [column for column in named if is_symbol(column)]
    others = [meaning(column.name).role for column in set(named) - set(members)]
    if not unknown or len(members) < 2 or set(others) - {"", "time"}:
        return []
    samples = {column: _numbers(column) for column in members}
    priced = [c for c, values in samples.items() if 2 * (values > 0).sum() > (~np.isnan(values)).sum()]
    priced = [c for c in priced if not (np.diff(samples[c]) == 1).all() or len(samples[c]) < 3]
    if len(priced) < 2 or _one_instrument([samples[column] for column in priced[:12]]):
        return []
    if not tickers and any((values <= 0).any() for values in samples.values()):
        return []  # a table of figures, of which some are no prices
    return [c for c in members if c in priced or c.values.null_count == len(c.values)]


def _numbers(column: Column) -> Floats:
    sample = column.sample(_ROWS)
    values = to_floats(sample, ".")
    if np.isnan(values).sum() > sample.values.null_count:
        values = to_floats(sample, evident_mark([sample]) or ".")
    return values if (values > 0).any() or len(values) == len(column.values) else to_floats(column, ".")


def _one_instrument(columns: list[Floats]) -> bool:
    """Whether one lies between two others, and within a few moves of them, as in a bar's range."""
    logs = [np.log(np.where(v > 0, v, np.nan)) for v in columns if len(v) == len(columns[0])]

    def size(values: Floats) -> float:
        known = np.abs(values[~np.isnan(values)])
        return float(known.mean()) if len(known) else np.nan

    def sides(a: Floats) -> set[int]:
        reach = 2 * size(np.diff(a)) if len(a) > 1 else 0.1
        gaps = [gap[~np.isnan(gap)] for b in logs if b is not a and size(gap := b - a) <= reach]
        found = {sign for gap in gaps for sign in (1, -1) if (sign * gap >= 0).mean() >= _CONTAINED}
        return found if len(gaps) > 1 else set()

    return any(len(sides(a)) == 2 for a in logs)
