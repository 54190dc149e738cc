"""Bytes as UTF-8, and telling a table from other text."""

import codecs
import re

import numpy as np
import pyarrow as pa

from agent.data.reader.table import shown
from agent.data.reader.words import header_score
from agent.errors import DataError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODE_PAGES = ("cp1252", "cp1251", "cp1250", "cp1254", "gb18030", "cp932", "cp949", "cp950", "mac_roman")
_HEAD = 4096
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?(?:\s|(?:```|//|#)[^\n]*\n)*+(?=\{\s*["}]|\[\s*[\[{\]])')


def to_utf8(data: bytearray, encoding: str | None) -> bytearray:
    """The text in UTF-8, without a byte-order mark or the padding that ends some files."""
    encoding = encoding or _encoding(data)
    if encoding != "utf-8":
        data = bytearray(data.decode(encoding, errors="replace").encode())
    while data.startswith(codecs.BOM_UTF8):
        del data[:3]
    tail = bytes(data[-_HEAD:])
    del data[len(data) - len(tail) + len(tail.rstrip(b"\0\x1a")) :]
    return data.replace(b"\r\r\n", b"\n") if b"\r\r\n" in data[:_HEAD] else data


def _encoding(data: bytearray) -> str:
    head = bytes(data[:_HEAD])
    if marked := [encoding for mark, encoding in _MARKS if head.startswith(mark)]:
        return marked[0]
    if 4 * head.rstrip(b"\0").count(0) > len(head.rstrip(b"\0")):
        width = 32 if head.count(0) > 0.6 * len(head) else 16
        return f"utf-{width}-{'be' if head[::2].count(0) > head[1::2].count(0) else 'le'}"
    if _is_utf8(data):
        return "utf-8"
    # Digits are the same in every code page, so all that matters is which one makes words of the header.
    return max(
        _CODE_PAGES, key=lambda page: header_score(re.split(r"[,;\t|\r\n]", head.decode(page, "replace")))
    )


def _is_utf8(data: bytearray) -> bool:
    """Checked in place: decoding would copy what may be gigabytes."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def json_start(data: bytes | bytearray) -> int | None:
    """Where JSON begins, after any comment or code fence; None if this is not JSON."""
    match = _JSON.match(data, 0, _HEAD)
    return match.end() if match else None


def refuse_other_text(data: bytearray, name: str) -> None:
    """Name what a file is, if it is plainly not a table."""
    head = data[:_HEAD].decode(errors="replace")
    if not re.search(rb"\S", data):
        raise DataError(f"{name} is empty.")
    if re.match(
        r"\s*<(?:!doctype|!--|\?xml|html|head|body|div|h1|table|error|script|title|meta)\b", head, re.I
    ):
        title = re.search(r"<(?:title|h1|message)[^>]*>([^<]+)", head, re.I)
        saying = f", saying {shown(title[1].strip())}" if title else ""
        raise DataError(
            f"{name} is a web page (HTML or XML){saying}, not a table of bars. "
            "The download probably failed: fetch the data again, as CSV."
        )
    if head.startswith("version https://git-lfs"):
        raise DataError(f"{name} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if 20 * len(re.findall(r"[\0\x02-\x08\x0e-\x1b\ufffd]", head)) > len(head):
        raise DataError(f"{name} is a binary file of an unknown kind. Save the bars as CSV or Parquet.")
