"""The one reader: files, folders and DataFrames in, checked bars out."""

from typing import TYPE_CHECKING, Any

from agent.dataset.reader.options import ReadOptions
from agent.errors import DataError

if TYPE_CHECKING:
    from agent.dataset.reader.reading import Reading
    from agent.dataset.reader.universe import UniverseReading

__all__ = ["ReadOptions", "read_bars", "read_universe"]


def read_universe(
    source: Any,
    options: ReadOptions | None = None,
    spread_column: str | None = "auto",
    funding_column: str | None = None,
    borrow_column: str | None = None,
    offsets: bool = False,
    doubts_follow: bool = False,
) -> "UniverseReading":
    """Read every instrument in a path, a DataFrame or a dict of them by symbol.

    The columns are the `market` settings. offsets: keep `Bars.offset`, where the timestamps have one.
    doubts_follow: the caller reports the doubts, so no warning need repeat one.
    Raises `DataError` or `SettingsError`, which names the cause.
    """
    from agent.dataset.reader import costs, universe  # here, so that the settings load without pyarrow

    columns = costs.CostColumns(spread_column, funding_column, borrow_column, offsets)
    return universe.read(source, options or ReadOptions(), columns, doubts_follow)


def read_bars(
    source: Any,
    options: ReadOptions | None = None,
    spread_column: str | None = "auto",
    funding_column: str | None = None,
) -> "Reading":
    """`read_universe`, where only one instrument will do."""
    from agent.dataset.reader.table import listed

    universe = read_universe(source, options, spread_column, funding_column)
    if universe.several:
        symbols = sorted([*(bars.symbol for bars in universe.bars), *universe.left_out])
        raise DataError(
            f"The data holds {len(symbols):,} symbols that overlap in time, and this takes one. "
            f"Choose it with --data.symbol: {listed(symbols, 200)}."
        )
    return universe.readings[0]
