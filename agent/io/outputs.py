"""CSV and JSON as other programs read them: exact numbers, ISO 8601 stamps, and text that stays text."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from agent.dataset.bars import in_coarsest_unit
from agent.io.progress import printable

# A spreadsheet runs a cell that starts like this as a formula, unless the cell is a plain number.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+\-]?(\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?$"
_TICKER = r"^[@+]\w[\w.#/]*$"  # such as @ES or +CL#, which can call no function
_NEEDS_QUOTES = r'[",\r\n]'


def as_datetimes(time: NDArray[np.int64], utc: bool) -> pd.DatetimeIndex:
    """Nanosecond stamps as a DataFrame's column. `csv_bytes` writes them back as the bars' own."""
    index = pd.DatetimeIndex(time.view("datetime64[ns]"))
    return index.tz_localize("UTC") if utc else index


def csv_bytes(frame: pd.DataFrame, for_program: bool = False) -> bytes:
    """The frame without its index. Floats keep every digit, and a missing value is an empty cell.

    for_program: it is printed for a script, which needs each ticker as it is, and each row on one line.
    """
    names = _text(frame.columns, for_program).to_pylist()
    columns = [_column(frame.iloc[:, k], for_program) for k in range(frame.shape[1])]
    quoted = any(map(_needs_quotes, columns))
    sink = pa.BufferOutputStream()
    sink.write(pd.DataFrame(columns=names).to_csv(index=False, lineterminator="\n").encode())
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    pyarrow.csv.write_csv(pa.Table.from_arrays(columns, names), sink, options)
    return sink.getvalue().to_pybytes()


def _column(values: pd.Series, for_program: bool) -> pa.Array:
    if pd.api.types.is_numeric_dtype(values):
        return pa.array(values, from_pandas=True)
    # Stamps and labels repeat, so only the distinct ones are turned into text.
    codes, distinct = pd.factorize(values)
    text = _timestamps(distinct) if isinstance(distinct, pd.DatetimeIndex) else _text(distinct, for_program)
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), text)


def _timestamps(times: pd.DatetimeIndex) -> pa.Array:
    """As `iso_timestamps` writes them, which takes several times as long."""
    written = pa.array(in_coarsest_unit(times.as_unit("ns").asi8)).cast(pa.string())
    return pc.binary_join_element_wise(
        pc.replace_substring(written, " ", "T"), "Z" * (times.tz is not None), ""
    )


def _text(values: Iterable[Any], for_program: bool) -> pa.Array:
    """Cells that neither a terminal nor a spreadsheet would obey."""
    part = re.compile(".+" if for_program else r"[^\t\r\n]+", re.DOTALL)
    text = pa.array(
        [part.sub(lambda found: printable(found[0]), str(value)) for value in values], pa.string()
    )
    harmless = pc.match_substring_regex(text, f"{_NUMBER}|{_TICKER}" if for_program else _NUMBER)
    risky = pc.and_not(pc.match_substring_regex(text, _FORMULA), harmless)
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def _needs_quotes(column: pa.Array) -> bool:
    is_text = pa.types.is_dictionary(column.type)
    return is_text and bool(pc.any(pc.match_substring_regex(column.dictionary, _NEEDS_QUOTES)).as_py())


def plain(value: Any) -> Any:
    """The value in JSON's own types. NaN and the infinities, which JSON lacks, become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
