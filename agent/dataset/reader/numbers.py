"""Numbers as people write them: either decimal mark, thousands marks, currencies, and K, M or B."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agent.dataset.bars import Floats, Mask
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.table import Column, Log, SourceTable, matches
from agent.errors import DataError

_SAMPLE = 2000
_PADDING = " \t\"'$€£¥\u00a0"
_CURRENCY = r"(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3,4}|Rs\.?|Rp|Fr\.?|kr\.?|zł|Kč|Ft|TL|\p{Cyrillic}{1,3}\.?|円|元|원)"
_SCALES = {"[kK]|Tsd\\.?": 3, "万": 4, "M|m|Mio\\.?": 6, "亿|億": 8, "B|bn|Mrd\\.?": 9, "T": 12, "%": -2}
_GRAMMAR = {
    mark: rf"^[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d\d\d?)*{group}\d{{3}})(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:[eE][-+]?\d{1,3})?$"
    for mark, group in ((".", "[, ']"), (",", "[. ']"))
}


def to_floats(column: Column, mark: str) -> Floats:
    """The column's numbers under the decimal `mark`, with NaN for anything else, infinity included."""
    if column.is_numeric:
        chunks = column.values.cast(pa.float64(), safe=False).chunks
    elif column.is_text:
        chunks = [_parse(chunk, mark) for chunk in column.values.chunks]
    else:
        return np.full(len(column.values), np.nan)
    values = np.concatenate([np.empty(0), *(chunk.to_numpy(zero_copy_only=False) for chunk in chunks)])
    values[np.isinf(values)] = np.nan
    return values


def garbled(column: Column, values: Floats) -> Mask:
    """The cells that have digits and yet are no number. Blanks, `n/a` and `#DIV/0!` are merely missing."""
    failed = np.isnan(values)
    if column.is_text and failed.any():
        failed[failed] = matches(column.values.filter(pa.array(failed)), r"^[^#]*\pN[^#]*$")
        return failed
    return np.zeros_like(failed)


def _parse(text: pa.Array, mark: str) -> pa.Array:
    """One chunk, by the cheapest step that reads all of it."""
    if mark == ".":
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    if code := re.fullmatch(
        r"([A-Z]{3}) ?[\d.,]+|[\d.,]+ ?([A-Z]{3})", (text[:1].to_pylist() or [""])[0] or ""
    ):
        text = pc.replace_substring(text, code[1] or code[2], " ")  # many times faster than `_undress`
    text = pc.utf8_trim(text, _PADDING)
    valid = pc.match_substring_regex(text, _GRAMMAR[mark])
    if not pc.all(valid, min_count=0).as_py():
        text = _undress(text)
        valid = pc.match_substring_regex(text, _GRAMMAR[mark])
    text = pc.if_else(valid, text, pa.scalar(None, pa.string()))
    for sign, replacement in (
        (" ", ""),
        ("'", ""),
        *(((",", ""),) if mark == "." else ((".", ""), (",", "."))),
    ):
        if sign.encode() in _bytes(text):
            text = pc.replace_substring(text, sign, replacement)
    return text.cast(pa.float64())


def _bytes(text: pa.Array) -> bytes:
    return bytes(text.buffers()[2] or b"")


def _undress(text: pa.Array) -> pa.Array:
    """Digits, marks and an exponent: currencies go, and signs and suffixes take their plain form."""
    if not _bytes(text).translate(None, b"0123456789.,"):  # each pattern takes longer to compile than to run
        return text
    if not _bytes(text).isascii():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2019", "'")
        text = pc.replace_substring_regex(text, "[\u2212\u2013]", "-")
    text = pc.utf8_trim(text, _PADDING + "=")
    steps = [
        (r"^\((.*)\)$", r"-\1"),
        (r"^(.*\d)-$", r"-\1"),
        (rf"^([-+]?){_CURRENCY} ?", r"\1"),
        (rf" ?{_CURRENCY}$", ""),
        *((rf"(\d) ?(?:{suffix})$", rf"\1e{power}") for suffix, power in _SCALES.items()),
    ]
    for pattern, replacement in steps:
        if pc.any(pc.match_substring_regex(text, pattern)).as_py():
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _sample(columns: list[Column]) -> pa.Array:
    chunks = [chunk for c in columns if c.is_text for chunk in c.sample(_SAMPLE).values.chunks]
    return _undress(pa.concat_arrays([pa.array([], pa.string()), *chunks]))


def evident_mark(columns: list[Column]) -> str | None:
    """The decimal mark that these columns give away, as 1.5 and 1,234,567 do and 1,234 does not."""
    text = _sample(columns)
    point, comma = (matches(text, _GRAMMAR[mark]) for mark in ".,")
    lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
    return None if not lead else "." if lead > 0 else ","


def decimal_mark(prices: list[Column], table: SourceTable, options: ReadOptions, log: Log) -> str:
    """The decimal mark of the prices: from the setting, their own form, their path, or the other columns."""
    _refuse_fractions(prices, table)
    if options.decimal:
        return "." if options.decimal in ("point", ".") else ","
    if mark := evident_mark(prices):
        return mark
    text = _sample(prices)
    commas = matches(text, r"^[\d ']+,\d{3}$")
    if not commas.any() and not matches(text, r"^[\d ']+\.\d{3}$").any():
        return evident_mark(table.columns[:64]) or "."
    # 999 beside 1,001 is a thousand; 2 beside 1,999 is not.
    spreads = {mark: _log_spread(_parse(text, mark)) for mark in ".,"}
    if abs(spreads["."] - spreads[","]) > np.log(30):
        return min(spreads, key=lambda mark: spreads[mark])
    if mark := evident_mark([column for column in table.columns[:64] if column not in prices]):
        return mark
    if not commas.any():
        return "."
    example = text[int(commas.argmax())].as_py()
    question = f"{table.name}: a price such as {example} could have a decimal comma or a thousands comma."
    if table.separator != ";":
        raise DataError(
            f"{question} Set --data.decimal=comma if it is a decimal comma, else --data.decimal=point."
        )
    log.warn(
        f"{question} It was read as a decimal comma, as is usual with semicolons; --data.decimal decides."
    )
    return ","


def _log_spread(numbers: pa.Array) -> float:
    values = numbers.to_numpy(zero_copy_only=False)
    values = values[(values > 0) & np.isfinite(values)]
    return float(np.ptp(np.log(values))) if len(values) else 0.0


def _refuse_fractions(prices: list[Column], table: SourceTable) -> None:
    """110'165 is a bond's 110 and 16.5 thirty-seconds, and would pass for a Swiss 110,165."""
    if b"'" not in _bytes(text := _sample(prices)):
        return
    marked = matches(text, r"^\d+'\d{3}$")
    if marked.sum() >= 20 and matches(text, r"^\d+'(?:[012]\d|3[01])[0-35-8]$")[marked].all():
        example = text[int(marked.argmax())].as_py()
        raise DataError(f"{table.name}: prices such as {example} look like 32nds. Export them as decimals.")
