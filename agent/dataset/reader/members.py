"""The file of `data.members`: when each symbol belonged to the universe."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from agent.dataset.bars import Ints, Mask
from agent.dataset.phrases import plural
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.extras import is_missing
from agent.dataset.reader.keyed import read_keyed
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.table import listed, matches
from agent.dataset.reader.timestamps import read_timestamps, written_offsets
from agent.errors import DataError

_ENDS = {
    "start": ("start", "start_date", "from", "from_date", "date_added", "added", "in_date"),
    "end": ("end", "end_date", "to", "to_date", "thru", "date_removed", "removed", "out_date", "ending"),
}
_OPEN_END = r"(?i)^(?:present|current|now)$|\b(?:9999|2[2-9]\d\d)[-/.]|[-/.]9999\b|^9999\d{4}$"
_ALWAYS = 1 << 40  # days


@dataclass(frozen=True)
class Members:
    """spans: by symbol, the first and last day of each membership, in days since 1970."""

    name: str
    spans: dict[str, list[tuple[int, int]]]

    @classmethod
    def read(cls, path: str, options: ReadOptions) -> "Members":
        """An empty start or end is open. The dates' order of day and month follows `data.day_first`."""
        keyed = read_keyed(path, "data.members", repeats=True)
        table, count = keyed.table, len(keyed.symbols)
        keys = [next((key for key in names if key in keyed.columns), "") for names in _ENDS.values()]
        if not all(keys) or not count:
            raise DataError(
                f"{keyed.where_header()}: data.members needs rows of symbol, start and end. "
                f"It has {plural(count, 'row')} of {table.listing()}."
            )
        start, end = (keyed.columns[key] for key in keys)
        text = pa.chunked_array([*start.text().chunks, *end.text().chunks])  # together, they settle the order
        both = replace(start, values=text)
        blank = is_missing(both) | matches(text, _OPEN_END)
        dates = replace(both, values=text.filter(pa.array(~blank)))
        origins, days = np.tile(table.origins, 2)[~blank], np.repeat([-_ALWAYS, _ALWAYS], count)
        if len(origins):
            answers = ReadOptions(day_first=options.day_first)
            timestamps = read_timestamps([dates], answers, lambda row: keyed.log.where(origins[row]))
            bad = np.zeros(2 * count, bool)
            bad[~blank] = ~timestamps.valid
            for key, rows in zip(keys, bad.reshape(2, -1), strict=True):
                keyed.refuse(rows.tolist(), key, "is not a date. Write it as 2024-01-31, or leave it empty.")
            days[~blank] = (
                timestamps.time + (written_offsets([dates], timestamps) if timestamps.utc else 0)
            ) // DAY
        first, last = days.reshape(2, -1)
        keyed.refuse((last < first).tolist(), keys[1], "lies before the start.")
        spans = defaultdict(list)
        for symbol, *ends in zip(keyed.symbols, first.tolist(), last.tolist(), strict=True):
            spans[_key(symbol)].append((ends[0], ends[1]))
        return cls(table.name, dict(spans))

    def on(self, symbol: str, days: Ints) -> Mask:
        """Whether the symbol is a member on each of these days."""
        member = np.zeros(len(days), bool)
        for first, last in self.spans.get(_key(symbol), ()):
            member |= (first <= days) & (days <= last)
        return member

    def check(self, symbols: Collection[str], first: int, last: int, whole: bool) -> list[str]:
        """Warnings about these symbols' bars, from the `first` day to the `last`. whole: none was chosen."""
        keys = set(map(_key, symbols))
        if not keys & self.spans.keys():
            raise DataError(
                f"{self.name} (--data.members) names none of the instruments. It has "
                f"{listed(self.spans, 5)}, and the bars have {listed(symbols, 5)}."
            )
        due = {key for key, own in self.spans.items() if any(a <= last and first <= b for a, b in own)}
        warnings = []
        if whole and (unpriced := sorted(due - keys)):
            warnings.append(
                f"{self.name} has {plural(len(unpriced), 'member')} without bars ({listed(unpriced, 5)}). "
                "If they failed, results are flattered by survival."
            )
        if (end := max(b for own in self.spans.values() for _, b in own)) < last:
            warnings.append(
                f"Every membership in {self.name} has ended by {np.datetime64(end, 'D')}, so nothing is held "
                "after that. Leave the end empty for those that go on."
            )
        return warnings


def _key(symbol: str) -> str:
    """Spreadsheets drop a number's leading zeros."""
    return symbol.lstrip("0") if symbol.isdigit() else symbol.upper().rstrip(".")
