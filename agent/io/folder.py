"""Output folders: one process at a time, and nothing overwritten."""

import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from agent.errors import RunError
from agent.io.storage import PARTIAL, reason

LOCK, RECORD, CONFIG, SUMMARY = ".lock", "run.json", "config.yaml", "summary.json"
SUMMARY_FORMAT = 3
RUN_FILES = (
    *(
        RECORD,
        SUMMARY,
        CONFIG,
        "equity.csv",
        "trades.csv",
        "positions.csv",
        "baselines.csv",
        "diag.jsonl",
        "report.html",
        "tuned.yaml",
    ),
    *(
        "model.safetensors",
        "series.safetensors",
        "checkpoint-*.safetensors",
        "trials.csv",
        "journal/*.json",
        "explain.json",
    ),
)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Make the folder and hold it against other processes. The system lets go if this one is killed."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise RunError(f"Another process is writing to {folder}. Stop it, or give another --out.") from None
    except OSError as error:
        why = "it is a file" if os.path.isfile(folder) else reason(error)
        raise RunError(f"Cannot write to the folder {folder}: {why}.") from None
    try:
        for leftover in folder.glob(f".*{PARTIAL}"):
            shutil.rmtree(leftover, ignore_errors=True)
        yield
    finally:
        lock.release()


def occupants(folder: Path, patterns: Iterable[str]) -> list[str]:
    """The names in `folder` that match one of the patterns."""
    if not os.path.isdir(folder):
        return []
    return [path.name for pattern in patterns for path in sorted(folder.glob(pattern))]


def refuse_overwrite(folder: Path, patterns: Iterable[str]) -> None:
    if taken := occupants(folder, patterns):
        raise RunError(f"{folder} already holds {taken[0]}, which would be overwritten. Give another --out.")


def new_under(parent: Path, kind: str) -> Path:
    """A name under `parent` that sorts by time and that no other run has, on this machine or another."""
    return parent / f"{kind}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
