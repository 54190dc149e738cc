"""How a text file's lines split into fields."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from agent.dataset.reader import limits
from agent.dataset.reader.grid import filled_width, is_value, tidy
from agent.dataset.reader.words import header_score

Text = bytes | bytearray

USUAL_SEPARATORS = ",;\t|"
_SAMPLE_LINES, _SAMPLE_BYTES = 24, 2048
_BEYOND_DOUBT = 1.25  # of the 1.4 that a perfect table with a header earns
# Columns set apart by blanks: by two or more, by any, or by any that do not lie inside a timestamp.
_BLANKS = (
    rb"[ \t]{2,}|\t",
    rb"(?<![ \t])[ \t]++(?![AaPp][Mm]\b|(?<=[Aa]dj )[Cc]lose)",
    rb"(?<![ \t])[ \t]++(?![AaPp][Mm]\b|(?<=[Aa]dj )[Cc]lose|\d\d?:\d\d)",
)
_MARGINS = re.compile(rb"(?m)^[ \t]+|(?<![ \t])[ \t]++(?=\r?$)")


@dataclass(frozen=True)
class Dialect:
    """rewrite: if `separator` alone does not split the text, turns it into one that it does."""

    separator: str
    rewrite: Callable[[Text], Text] | None = None

    def split(self, line: Text) -> list[str]:
        return split((self.rewrite(line) if self.rewrite else line).decode(errors="replace"), self.separator)


def split(line: str, separator: str) -> list[str]:
    line = line.rstrip("\r\n")
    try:
        cells = next(csv.reader([line], delimiter=separator), [])
    except csv.Error:  # a field too long for the csv module, and so no value of ours
        cells = line.split(separator)
    return [tidy(cell) for cell in cells]


def sniff(lines: list[bytes], name: str) -> Dialect:
    """The dialect that makes the best table of these lines. Ties go to the more usual one."""
    filled = [line for line in lines if line.strip()]
    sample = filled[:: len(filled) // _SAMPLE_LINES + 1]
    for separator in USUAL_SEPARATORS.encode():
        limits.check_shape(0, min((line.count(separator) + 1 for line in sample), default=0), name)
    sample, top = ([line[:_SAMPLE_BYTES] for line in some] for some in (sample, filled[:_SAMPLE_LINES]))
    usual = [Dialect(mark) for mark in USUAL_SEPARATORS if any(mark.encode() in line for line in sample)]
    merits = {dialect: _merit(dialect, sample, top) for dialect in usual or [Dialect(",")]}
    if max(merits.values()) < _BEYOND_DOUBT:
        merits |= {dialect: _merit(dialect, sample, top) - 0.1 for dialect in _unusual_dialects(sample)}
    return max(merits, key=lambda dialect: merits[dialect])


def _merit(dialect: Dialect, sample: list[bytes], top: list[bytes]) -> float:
    """The share of the text that reads as values, plus something for even rows and a header that fits."""
    rows = [row for row in map(dialect.split, sample) if sum(map(bool, row)) > 1]
    shares = [sum(map(len, filter(is_value, row))) / sum(map(len, row)) for row in rows]
    if not any(shares):
        return 0.0
    width, count = Counter(map(len, rows)).most_common(1)[0]
    headers = [row for row in map(dialect.split, top) if filled_width(row) <= width <= len(row)]
    fits = any(header_score(row) > 1 for row in headers)
    return round((sum(shares) + 0.2 * count) / len(sample) + 0.2 * fits, 2)


def _unusual_dialects(sample: list[bytes]) -> list[Dialect]:
    """Blanks, whole lines in quotes, and any mark that most lines have."""

    def common(pattern: bytes) -> list[bytes]:
        marks = Counter(mark for line in sample for mark in set(re.findall(pattern, line)))
        return [mark for mark, count in sorted(marks.items()) if 2 * count > len(sample)][:8]

    wide = common(rb"(?<=\d)(?:[\x80-\xff]{2,3}|::|\|\|)(?=\d)")  # such as a full-width comma
    # Single spaces need no rewriting, which is slow, so they come first where they can.
    aligned = any(re.search(rb"^ |  |\t| $", line.rstrip(b"\r\n")) for line in sample)
    return [
        *([] if aligned else [Dialect(" ")]),
        *(Dialect("\t", _tabs_for(pattern)) for pattern in (*_BLANKS, *map(re.escape, wide))),
        *(Dialect(mark.decode()) for mark in common(rb"[^\w\s\"'.+\-,;|\x80-\xff\0]")),
        *(Dialect(separator, _unquote_lines) for separator in USUAL_SEPARATORS),
        Dialect(" "),
    ]


def _tabs_for(separator: bytes) -> Callable[[Text], Text]:
    plain, quoted = re.compile(separator), re.compile(rb'("[^"\r\n]*")|' + separator)

    def rewrite(text: Text) -> Text:
        text = _MARGINS.sub(b"", text)
        return quoted.sub(lambda match: match[1] or b"\t", text) if b'"' in text else plain.sub(b"\t", text)

    return rewrite


def _unquote_lines(text: Text) -> Text:
    """Undoes a spreadsheet that took each whole line for one cell."""
    return re.sub(rb'(?m)^"(.*)"(?=\r?$)', rb"\1", text).replace(b'""', b'"')
