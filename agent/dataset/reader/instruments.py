"""Which rows are whose: one series, or instruments told apart by their symbols or their files' names."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.dataset.reader.file_names import namings
from agent.dataset.reader.rows import Rows
from agent.dataset.reader.screening import DROPPED
from agent.dataset.reader.table import Log
from agent.dataset.reader.zones import NO_TIME

_SHARED_BARS = 3  # fewer in a common span are a seam between two downloads


class Instruments(NamedTuple):
    """rows: by symbol, where "" has those that should name one and do not. name_of: a file's symbol."""

    rows: dict[str, list[Rows]]
    name_of: Callable[[str], str]


class _Piece(NamedTuple):
    """One symbol's rows, or one file's if it names none. time and close: of those that are bars."""

    rows: Rows
    symbol: str
    source: str
    time: Ints
    close: Floats


def tell_apart(parts: list[Rows], apart: bool, log: Log) -> Instruments | None:
    """None if the rows are one series, as consecutive files and contracts are unless taken `apart`."""
    apart = apart or any(part.apart for part in parts)
    if not apart and len(parts) == 1 and _is_one_piece(parts[0]):
        return None
    pieces = [piece for part in parts for piece in _pieces(part, log)]
    files = [piece for piece in pieces if piece.source]
    named = [piece for piece in pieces if piece.symbol]
    if not (apart or _symbols_overlap(named) or (files and _conflict(files + named))):
        return None
    name_of = _naming(files)
    rows = defaultdict(list)
    for piece in pieces:
        rows[name_of(piece.source) if piece.source else piece.symbol].append(piece.rows)
    return Instruments(dict(rows), name_of) if apart or len(rows) > 1 else None


def _is_one_piece(rows: Rows) -> bool:
    return len(rows.symbol_names) == 1 and len(set(rows.origins[[0, -1]] >> 32)) == 1


def _pieces(rows: Rows, log: Log) -> list[_Piece]:
    names, places = rows.symbol_names, rows.origins >> 32
    named = np.array([bool(name) for name in names])[rows.symbols]
    keys = rows.symbols
    if not named.all():
        keys = np.where(np.isin(places, places[named]), keys, len(names) + places)
    if (np.diff(keys) < 0).any():
        order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")  # a radix sort
        rows, keys = rows[order], keys[order]
    pieces = []
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(keys)) + 1, len(keys)]):
        own, by_file = rows[start:stop], keys[start] >= len(names)
        symbol, source = ("", log.source(own.origins[0])) if by_file else (names[keys[start]], "")
        own = replace(own, symbol_names=[symbol], symbols=np.broadcast_to(np.int64(0), stop - start))
        bars = own[(own.flaws != DROPPED) & (own.time != NO_TIME)]
        pieces.append(_Piece(own, symbol, source, bars.time, bars.values["close"]))
    return pieces


def _symbols_overlap(pieces: list[_Piece]) -> bool:
    ends: dict[str, list[int]] = defaultdict(list)
    for piece in pieces:
        if len(piece.time):
            ends[piece.symbol] += [piece.time.min(), piece.time.max()]
    spans = sorted((min(times), max(times)) for times in ends.values())
    return any(later[0] <= earlier[1] for earlier, later in pairwise(spans))


def _conflict(pieces: list[_Piece]) -> bool:
    """Whether any two cover the same time with different bars."""
    spans = [(piece.time.min(), piece.time.max(), k) for k, piece in enumerate(pieces) if len(piece.time)]
    reach, longest = NO_TIME, 0
    for first, last, k in sorted(spans):
        if first <= reach and _disagree(pieces[k], pieces[longest], first, min(last, reach)):
            return True
        if last > reach:
            reach, longest = last, k
    return False


def _disagree(a: _Piece, b: _Piece, first: int, last: int) -> bool:
    in_a, in_b = ((first <= piece.time) & (piece.time <= last) for piece in (a, b))
    _, rows_a, rows_b = np.intersect1d(a.time[in_a], b.time[in_b], return_indices=True)
    same = np.isclose(a.close[in_a][rows_a], b.close[in_b][rows_b], rtol=1e-6, atol=0).sum()
    fewest = min(in_a.sum(), in_b.sum())
    return bool(fewest >= _SHARED_BARS and 2 * same < fewest)


def _naming(files: list[_Piece]) -> Callable[[str], str]:
    """The part of their paths that sorts the files into the fewest instruments with no conflict in any."""
    sound = {}
    candidates = namings([piece.source for piece in files])
    for name_of in candidates:
        groups = defaultdict(list)
        for piece in files:
            groups[name_of(piece.source)].append(piece)
        if "" not in groups and not any(map(_conflict, groups.values())):
            sound[name_of] = len(groups)
    several = {name_of: count for name_of, count in sound.items() if count > 1}
    return min(several, key=lambda name_of: several[name_of], default=candidates[0])
