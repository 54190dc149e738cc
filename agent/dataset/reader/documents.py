"""JSON and JSON Lines. The bars may be rows, records or columns, and may lie anywhere in the document."""

import json
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from agent.dataset.reader import limits
from agent.dataset.reader.grid import grid_table, is_value
from agent.dataset.reader.table import Column, Log, SourceTable, shown, text_array
from agent.dataset.reader.words import header_score
from agent.errors import DataError

Columns = dict[str | int, list[Any]]  # a column without a name goes by its position

_MAX_DEPTH = 8
_NAME_KEYS = ("columns", "column_names", "fields", "header", "headers")
_BLANK = re.compile(r"\s*(?:```\s*)?")


def read_json(data: bytearray, start: int, name: str, log: Log) -> SourceTable:
    """The table that looks most like bars, in the document that begins at `start`."""
    limits.check_bytes(len(data), name, limits.MAX_DOCUMENT_BYTES)
    text = "\n" * data.count(b"\n", 0, start) + data[start:].decode(
        errors="replace"
    )  # keeps the line numbers
    document = _parse(text, name)
    if _all(document, list) and _all(document[0], str) and (table := grid_table(document, name, log)):
        return table  # the first row may be a header
    found = [(key, columns) for key, columns in _tables(document, "", name, 0) if len(columns) > 1]
    if not found:
        raise DataError(f"{name} is JSON without a table of bars. It begins {shown(text.strip(), 200)}.")
    best = max((columns for _, columns in found), key=_merit)
    alike = [(key, columns) for key, columns in found if columns.keys() == best.keys()]
    if len(alike) > 1:  # one table under each symbol, or in each page
        best = {label: [value for _, columns in alike for value in columns[label]] for label in best}
        if len({key for key, _ in alike}) > 1:
            best.setdefault("symbol", [key for key, columns in alike for _ in range(_length(columns))])
    columns = [
        Column(label if isinstance(label, str) else "", number, text_array(values))
        for number, (label, values) in enumerate(best.items(), 1)
    ]
    return SourceTable(name, columns, log.origins(name, "record", np.arange(_length(best)) + 1))


def _parse(text: str, name: str) -> Any:
    """The document, or a list of them if several follow one another. Numbers stay as they are written."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str)
    documents, position = [], 0
    try:
        while (blank := _BLANK.match(text, position)) and blank.end() < len(text):
            document, position = decoder.raw_decode(text, blank.end())
            documents.append(document)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{name}, line {error.lineno}: the JSON is damaged or incomplete ({error.msg})."
        ) from error
    except RecursionError as error:
        raise DataError(f"{name} is JSON that is nested too deeply to hold bars.") from error
    return documents[0] if len(documents) == 1 else documents


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def _merit(columns: Columns) -> tuple[bool, int]:
    named = header_score([label for label in columns if isinstance(label, str)]) > 2
    return named and _length(columns) > 1, _length(columns) * len(columns)


def _all(items: Any, kind: type) -> bool:
    """Whether `items` is a list of `kind`, apart from nulls after the first."""
    if not isinstance(items, list) or not items or items[0] is None:
        return False
    return all(item is None or isinstance(item, kind) for item in items)


def _is_flat(items: Any) -> bool:
    return isinstance(items, list) and bool(items) and not any(isinstance(x, list | dict) for x in items[:16])


def _tables(node: Any, key: str, name: str, depth: int) -> Iterator[tuple[str, Columns]]:
    """Every table in `node`, with the key that it lies under."""
    if depth > _MAX_DEPTH or not isinstance(node, list | dict):
        return
    if isinstance(node, list) and _all(node, list) and _is_flat(node[0]):
        yield key, _from_rows(node, name)
    elif isinstance(node, list) and _all(node, dict) and not any(map(_holds_table, node[0].values())):
        yield key, _from_records(node, name)
    elif isinstance(node, dict) and (columns := _from_object(node, name)):
        yield key, columns
    else:
        if isinstance(node, dict) and (columns := _parallel_lists(node)):
            limits.check_shape(_length(columns), len(columns), name)
            yield key, columns
        for label, child in node.items() if isinstance(node, dict) else ((key, item) for item in node):
            yield from _tables(child, label, name, depth + 1)


def _holds_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and (len(value) > 16 or isinstance(value[0], list | dict))


def _from_rows(rows: list[Any], name: str) -> Columns:
    rows = [row or () for row in rows]
    limits.check_shape(len(rows), max(map(len, rows)), name)
    return {k: list(values) for k, values in enumerate(zip_longest(*rows))}


def _from_records(records: list[Any], name: str) -> Columns:
    flat = [_flatten(record or {}) for record in records]
    labels = dict.fromkeys(label for record in flat for label in record)
    limits.check_shape(len(flat), len(labels), name)
    limits.check_bytes(8 * len(flat) * len(labels), name, limits.MAX_DOCUMENT_BYTES)
    return {label: [record.get(label) for record in flat] for label in labels}


def _flatten(record: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for label, value in record.items():
        if isinstance(value, dict) and depth < 2:
            flat |= {f"{label}.{inner}": item for inner, item in _flatten(value, depth + 1).items()}
        elif not isinstance(value, dict | list):
            flat[label] = value
    return flat


def _from_object(node: dict[str, Any], name: str) -> Columns:
    """Rows beside a list of their names, records by timestamp, or columns of values by timestamp."""
    values = list(node.values())
    labels = next((node[key] for key in _NAME_KEYS if _all(node.get(key), str)), None)
    rows = next((value for value in values if _all(value, list)), None)
    if labels and rows:
        columns: Columns = dict(zip(labels, _from_rows(rows, name).values(), strict=False))
        index = node.get("index")
        return {-1: index, **columns} if isinstance(index, list) and len(index) == len(rows) else columns
    if not _all(values, dict) or any(map(_holds_table, values[0].values())):
        return {}
    if all(map(is_value, islice(node, 16))):
        return {-1: list(node), **_from_records(values, name)}
    if all(value and all(map(is_value, islice(value, 16))) for value in values):
        timestamps = list(dict.fromkeys(timestamp for value in values for timestamp in value))
        limits.check_shape(len(timestamps), len(values), name)
        return {
            -1: timestamps,
            **{label: [value.get(timestamp) for timestamp in timestamps] for label, value in node.items()},
        }
    return {}


def _parallel_lists(node: dict[str, Any]) -> Columns:
    """This object's longest lists of values, with any as long that are nested in it."""
    length = max((len(value) for value in node.values() if _is_flat(value)), default=0)
    return {label: value for label, value in _lists(node, 0) if len(value) == length} if length else {}


def _lists(node: dict[str, Any], depth: int) -> Iterator[tuple[str, list[Any]]]:
    for label, value in node.items():
        value = value[0] if _all(value, dict) and len(value) == 1 else value
        if _is_flat(value):
            yield label, value
        elif isinstance(value, dict) and depth < 3:
            yield from _lists(value, depth + 1)
