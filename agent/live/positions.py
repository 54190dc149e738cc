"""What a user says of a real account: its equity and its positions."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from agent.dataset.bars import Floats
from agent.dataset.reader.keyed import read_positions
from agent.dataset.reader.table import listed
from agent.errors import DataError, SettingsError

Positions: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Mapping[str, float] | float | None
UNNAMED = ""  # the symbol of units that are given as a bare number


def checked_equity(equity: Any) -> float:
    if not _is_finite(equity) or equity <= 0:
        raise SettingsError(f"The equity must be a finite number above 0, not {equity!r}.")
    return float(equity)


def held_units(positions: Positions) -> dict[str, float]:
    """By symbol."""
    if isinstance(positions, str | os.PathLike | pd.DataFrame):
        return read_positions(positions)
    given = {} if positions is None else positions if isinstance(positions, Mapping) else {UNNAMED: positions}
    for symbol, units in given.items():
        if not _is_finite(units):
            raise DataError(
                f"The units{f' of {symbol}' * bool(symbol)} must be a finite number, not {units!r:.60}."
            )
    return {str(symbol): float(units) for symbol, units in given.items()}


def units_by_symbol(
    positions: Mapping[str, float], symbols: Sequence[str], aliases: Collection[str]
) -> Floats:
    """In the order of `symbols`. `aliases`: other names of a model's one instrument, if it has one."""
    if aliases and len(positions) == 1 and ({*positions} <= {UNNAMED, *aliases} or symbols == [UNNAMED]):
        return np.array([*positions.values()])
    if UNNAMED in positions:
        raise DataError("This model trades a universe. Give its positions by symbol.")
    if unknown := [symbol for symbol in positions if symbol not in symbols]:
        raise DataError(
            f"The positions name {listed(unknown)}, of which there are no bars. The bars' symbols are "
            f"{listed(symbols)}. Mend the name, or remove the row if the model is not to trade it."
        )
    return np.array([positions.get(symbol, 0.0) for symbol in symbols])


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
