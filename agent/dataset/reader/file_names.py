"""The symbol that a file's name, its folder's or its sheet's stands in for."""

import re
from collections.abc import Callable
from functools import partial

from agent.dataset.reader.words import plain_name

SURE_SUFFIXES = (
    "csv|tsv|tab|psv|dat|prn|asc|parquet|pq|feather|arrow|ipc|jsonl|ndjson|xls[xm]?|gz|tgz|bz2|xz|zst|zip|tar"
)
SHEET = ", sheet "  # between a workbook's name and its sheet's
FRAME_OF = "the DataFrame of "  # before its key in a dict
_SUFFIXES = re.compile(rf"(?<=.)(?:\.(?:{SURE_SUFFIXES}|txt|json))+$", re.I)
_DATES = re.compile(r"(?<=.)[-_ ]+(?:19|20)\d\d(?:[-_.]?\d\d){0,2}(?![^\W_])")
_LEVELS = 4


def stem(source: str) -> str:
    """The file's name without its folder and its suffixes."""
    if source.startswith(FRAME_OF):
        return source.removeprefix(FRAME_OF)
    return plain_name(_SUFFIXES.sub("", source.partition(SHEET)[0].rpartition("/")[2]))


def undated(source: str) -> str:
    """BTCUSDT-1h-2024-01.csv is one of the files of BTCUSDT-1h."""
    return _DATES.sub("", stem(source))


def _sheet(source: str) -> str:
    return source.partition(SHEET)[2]


def _folder(level: int, source: str) -> str:
    """Partitioned data sets call it `symbol=AAPL`."""
    folders = source.partition(SHEET)[0].split("/")[-2::-1]
    return stem(folders[level]).rpartition("=")[2] if level < len(folders) else ""


def namings(sources: list[str]) -> list[Callable[[str], str]]:
    """The ways to name these files, the likeliest first."""
    folders: list[Callable[[str], str]] = [partial(_folder, level) for level in range(_LEVELS)]
    if sources and all("=" in source for source in sources):
        return [*folders, undated, _sheet]
    return [undated, _sheet, *folders]
