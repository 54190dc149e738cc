"""The one reader: files, folders and DataFrames in, checked bars out."""

from pathlib import Path
from typing import TYPE_CHECKING

from agent.data.reader.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

    from agent.data.reader.reading import Reading

__all__ = ["ReadOptions", "read_bars"]


def read_bars(source: "str | Path | pd.DataFrame", options: ReadOptions | None = None) -> "Reading":
    """Read one instrument's bars. Raises `DataError` or `SettingsError`, whose message names the cause."""
    from agent.data.reader.reading import read  # here, so that the settings load without pyarrow

    return read(source, options or ReadOptions())
