"""Instrument specifications, each with its own costs and contract: the file that `market.terms` names."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from agent.errors import DataError

if TYPE_CHECKING:
    from agent.dataset.reader.keyed import Keyed

UNTIL = " (until "  # and a date: how the reader names an instrument whose ticker went to another
_CENTS = {"GBp": "GBP", "GBX": "GBP", "ZAc": "ZAR", "ZAC": "ZAR", "ILA": "ILS", "USX": "USD", "USd": "USD"}
_LEAST = 1e-12  # of a size, which is divided by
_BOUNDS = {
    "fee_bps": (0, 1000),
    "slippage_bps": (0, 1000),
    "carry_long": (-10, 10),
    "carry_short": (-10, 10),
    "multiplier": (_LEAST, 1e12),
    "lot": (_LEAST, 1e12),
    "fee_per_unit": (0, 1e12),
}
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "истина"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "0.0", "falsch", "faux", "falso", "ложь"), False)


@dataclass(frozen=True)
class InstrumentSpec:
    """One instrument's specification. None is not given.

    The first four numbers are in the units of the `market` settings of their names.
    multiplier: the money that a unit gains when the price rises by 1. lot: the units in the smallest order.
    fee_per_unit: in money. funded: false for a future, whose value ties up no cash.
    """

    group: str | None = None
    fee_bps: float | None = None
    slippage_bps: float | None = None
    carry_long: float | None = None
    carry_short: float | None = None
    multiplier: float | None = None
    lot: float | None = None
    fee_per_unit: float | None = None
    funded: bool | None = None
    currency: str | None = None


def in_whole_units(currency: str) -> tuple[str, float]:
    """A currency's code, and how much of it one unit of the price is: GBp is a hundredth of GBP."""
    return (_CENTS[currency], 0.01) if currency in _CENTS else (currency.upper(), 1.0)


def ticker(symbol: str) -> str:
    """The symbol that an instrument had in its file."""
    return symbol.partition(UNTIL)[0]


def read_terms(source: Any) -> dict[str, InstrumentSpec]:
    """The terms by symbol, from a file or a DataFrame. A bad row is refused, and named."""
    from agent.dataset.reader.keyed import read_keyed  # here, so that `InstrumentSpec` loads without pyarrow

    table = read_keyed(source, "market.terms")
    known = [item.name for item in fields(InstrumentSpec)]
    for name, column in table.columns.items():
        if name not in known:
            raise DataError(
                f"{table.where_header()}: the column {column.label!r} is unknown. "
                f"Beside symbol, terms may have {', '.join(known)}."
            )
    columns = {name: _values(table, name) for name in table.columns}
    return {
        symbol: InstrumentSpec(**{name: values[row] for name, values in columns.items()})
        for row, symbol in enumerate(table.symbols)
    }


def _values(table: "Keyed", name: str) -> list[Any]:
    cells = table.cells(name)
    if name in _BOUNDS:
        if not name.startswith("carry"):
            hint = ": 0.05% is 5 basis points" if name.endswith("_bps") else ""
            table.refuse(["%" in cell for cell in cells], name, f"cannot be a percentage{hint}.")
        low, high = _BOUNDS[name]
        numbers = table.numbers(name)
        least = "above 0" if low == _LEAST else f"at least {low:g}"
        outside = [number is not None and not low <= number <= high for number in numbers]
        table.refuse(outside, name, f"must be {least}, and at most {high:g}.")
        return numbers
    if name == "funded":
        unclear = [bool(cell) and cell.casefold() not in _TRUTH for cell in cells]
        table.refuse(unclear, name, "must be true or false.")
        return [_TRUTH.get(cell.casefold()) for cell in cells]
    if name == "currency":  # GBp is not GBP
        return [cell or None for cell in cells]
    spellings: dict[str, str] = {}  # Bonds and bonds are one group
    return [spellings.setdefault(cell.casefold(), cell) or None for cell in cells]


def terms_to_json(terms: Mapping[str, InstrumentSpec]) -> dict[str, dict[str, Any]]:
    """What is given of each symbol's terms, as plain values."""
    return {
        symbol: {name: value for name, value in vars(own).items() if value is not None}
        for symbol, own in terms.items()
    }


def terms_from_json(stored: Mapping[str, Mapping[str, Any]]) -> dict[str, InstrumentSpec]:
    return {symbol: InstrumentSpec(**values) for symbol, values in stored.items()}
