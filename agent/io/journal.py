"""What a run, a sweep or an explanation has done so far, so that the same command can resume it."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from agent.io.checkpoints import Checkpoints
from agent.io.storage import DamagedFileError, make_folder, read_json, write_json

FORMAT = 2
JOURNAL = "journal"  # the subfolder that a sweep or an explanation keeps it in

Parsed = TypeVar("Parsed")


class Journal:
    """A folder of named JSON entries, and the checkpoints of the task in progress.

    Each file is written whole or not at all, so a kill at any time leaves a journal that can be read.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, name: str) -> bool:
        return os.path.isfile(self.folder / f"{name}.json")

    def names(self, prefix: str) -> list[str]:
        return sorted(path.stem for path in self.folder.glob(f"{prefix}*.json"))

    def read(self, name: str, parse: Callable[[dict[str, Any]], Parsed]) -> Parsed:
        """`parse` of the entry. If that misses a field, the file is reported as damaged."""
        path = self.folder / f"{name}.json"
        try:
            return parse(read_json(path, FORMAT))
        except (KeyError, TypeError, AttributeError, ValueError):
            raise DamagedFileError(f"{path} is damaged: part of it is missing.") from None

    def write(self, name: str, content: Mapping[str, Any]) -> None:
        make_folder(self.folder)
        write_json(self.folder / f"{name}.json", {"format": FORMAT, **content})

    def checkpoints(self, task: str) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints" / task)

    def drop_checkpoints(self) -> None:
        shutil.rmtree(self.folder / "checkpoints", ignore_errors=True)
