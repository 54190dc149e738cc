"""Typed tables: DataFrames, Parquet and Arrow (Feather)."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from agent.dataset.reader import limits
from agent.dataset.reader.file_names import FRAME_OF
from agent.dataset.reader.grid import Header, columns_of, lone_symbol, merge_levels
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.symbols import choose, named_symbol_column
from agent.dataset.reader.table import Column, Log, SourceTable, array_of, decoding, plain
from agent.errors import DataError


def read_frames(frames: Mapping[Any, Any], options: ReadOptions, log: Log) -> list[SourceTable]:
    """DataFrames by symbol, each with its key as its column of symbols."""
    by_name = {str(key).strip(): frame for key, frame in frames.items()}
    if len(by_name) < len(frames) or "" in by_name:
        raise DataError("The keys of a dict of DataFrames must be distinct symbols.")
    chosen, tables = choose(list(by_name), options), []
    limits.check_instruments(len(chosen), "The dict of DataFrames")
    for symbol in chosen:
        table = read_object(by_name[symbol], log, f"{FRAME_OF}{symbol}")
        if not len(table):
            log.left_out[symbol] = "Its DataFrame is empty."
            continue
        while own := named_symbol_column(table):
            table = replace(table, columns=[column for column in table.columns if column is not own])
        tables.append(table.of_symbol(symbol))
    return tables


def read_object(source: Any, log: Log, name: str = "the DataFrame") -> SourceTable:
    """A pandas DataFrame or Series, or anything that offers Arrow's stream interface."""
    if isinstance(source, pd.Series):
        source = source.to_frame("close" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        return _from_pandas(source, name, log)
    if hasattr(source, "__arrow_c_stream__"):
        with decoding(name, "a table"):
            return _from_arrow(pa.table(source), name, log)
    raise DataError(f"The data must be a path or a pandas DataFrame, not {type(source).__name__}.")


def read_parquet(data: bytearray, name: str, log: Log) -> SourceTable:
    import pyarrow.parquet

    with decoding(name, "Parquet"):
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(pa.py_buffer(data)))
        about = file.metadata
        limits.check_shape(about.num_rows, about.num_columns, name)
        limits.check_bytes(sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups)), name)
        for batch in islice(
            file.iter_batches(256), 1
        ):  # repeated values are stored once, and swell when read
            limits.check_bytes(batch.nbytes * about.num_rows / max(batch.num_rows, 1), name)
        return _from_arrow(file.read(), name, log)


def read_arrow(data: bytearray, name: str, log: Log) -> SourceTable:
    import pyarrow.dataset
    import pyarrow.feather

    buffer = pa.py_buffer(data)
    with decoding(name, "Feather"):
        if data.startswith(b"\xff"):
            return _from_arrow(pa.ipc.open_stream(buffer).read_all(), name, log)
        if data.startswith(b"ARROW1"):  # may be compressed, so count before unpacking
            fragment = pyarrow.dataset.IpcFileFormat().make_fragment(buffer)
            limits.check_shape(fragment.count_rows(), len(fragment.physical_schema), name)
        return _from_arrow(pyarrow.feather.read_table(pa.BufferReader(buffer)), name, log)


def _from_arrow(table: pa.Table, name: str, log: Log) -> SourceTable:
    table.validate(full=True)
    limits.check_shape(table.num_rows, table.num_columns, name)
    if table.schema.pandas_metadata:  # only pandas can restore its index and levels of column names
        return _from_pandas(table.to_pandas(split_blocks=True), name, log)
    table = table.flatten()
    columns = [Column(label, k, plain(table.column(k - 1))) for k, label in enumerate(table.column_names, 1)]
    return SourceTable(name, columns, log.origins(name, "row", np.arange(table.num_rows) + 1))


def _from_pandas(frame: pd.DataFrame, name: str, log: Log) -> SourceTable:
    """The index comes last, so that the columns keep their numbers."""
    limits.check_shape(len(frame), len(frame.columns), name)
    levels = [
        [_label(label) for label in frame.columns.get_level_values(k)] for k in range(frame.columns.nlevels)
    ]
    header = Header(0, *merge_levels(levels))
    if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        header = Header(0, [], [])
    columns = columns_of(header, [_values(frame.iloc[:, k]) for k in range(frame.shape[1])])
    for k, label in enumerate(frame.index.names):
        index = frame.index.get_level_values(k)
        if label is not None or not (isinstance(index, pd.RangeIndex) and index.step in (1, -1)):
            dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
            columns.append(Column(_label(label) or "time index" * dated, len(columns) + 1, _values(index)))
    named = [[_label(title), *level] for title, level in zip(frame.columns.names, levels, strict=True)]
    table = SourceTable(name, columns, log.origins(name, "row", np.arange(len(frame)) + 1))
    return table.of_symbol(lone_symbol(named))


def _label(label: Any) -> str:
    text = "" if label is None else str(label).strip()
    return "" if text.startswith("Unnamed: ") else text


def _values(values: Any) -> pa.ChunkedArray:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp()
    if values.dtype == object:  # as text, so that timestamps with and without a zone are not made alike
        cells = np.where(pd.isna(values), None, values.to_numpy())
        all_text = pd.api.types.infer_dtype(cells) == "string"
        values = cells if all_text else [None if cell is None else str(cell) for cell in cells]
    return array_of(values)
