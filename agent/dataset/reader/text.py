"""Bytes as UTF-8, and telling a table from other text."""

import codecs
import re

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes

from agent.dataset.reader.table import Log, shown
from agent.errors import DataError

# Among all that it knows, the library takes a short header for some rare code page.
_ENCODINGS = (
    "utf_8 utf_16 utf_16_le utf_16_be utf_32 utf_32_le utf_32_be cp1252 cp1251 gb18030 cp932 cp949 cp950"
)
_ANY_MESS = 10.0  # it is made for prose, beside which any table of numbers is a mess
_HEAD = 4096
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?(?:\s|(?:```|//|#)[^\n]*\n)*+(?=\{\s*["}]|\[\s*[\[{\]])')


def to_utf8(data: bytearray, encoding: str | None, log: Log) -> bytearray:
    """The text in UTF-8, without a byte-order mark or the padding that ends some files."""
    if not encoding and not _is_utf8(data):
        guess = from_bytes(bytes(data), cp_isolation=_ENCODINGS.split(), threshold=_ANY_MESS).best()
        encoding = log.guessed_encoding = guess.encoding if guess else "utf_8"
    if encoding:
        data = bytearray(data.decode(encoding, errors="replace").encode())
    while data.startswith(codecs.BOM_UTF8):
        del data[:3]
    tail = bytes(data[-_HEAD:])
    del data[len(data) - len(tail) + len(tail.rstrip(b"\0\x1a")) :]
    return data.replace(b"\r\r\n", b"\n") if b"\r\r\n" in data[:_HEAD] else data


def _is_utf8(data: bytearray) -> bool:
    """Such text needs no decoding, which would copy what may be gigabytes."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return b"\0" not in data[:_HEAD].rstrip(b"\0")  # UTF-16 can pass for it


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
