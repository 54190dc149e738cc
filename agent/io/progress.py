"""Progress, notes and warnings. All go to stderr, so stdout holds results alone."""

import re
import sys
import time
import warnings
from contextlib import suppress
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

ORIGIN = "isv-agent"
SECONDS_BETWEEN_LINES = 10
# Control characters, line separators, marks that reverse the text, and the bytes of a name that is not UTF-8.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNDECODED = range(0xDC80, 0xDD00)  # how Python holds the bytes 0x80 to 0xff of such a name


def printable(text: str) -> str:
    """`text` as one harmless line that any file can hold, since messages quote the user's names and files."""
    return _CONTROL.sub(lambda match: _spelt(ord(match[0])), text)


def _spelt(code: int) -> str:
    return f"\\x{code & 0xFF:02x}" if code < 0x100 or code in _UNDECODED else f"\\u{code:04x}"


def say(text: str) -> None:
    """One line on stderr. A closed terminal or pipe must not end a run."""
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


class Observer:
    """Shows a bar on a terminal, and a line now and then anywhere else. `quiet` leaves only the warnings."""

    def __init__(self, quiet: bool = False) -> None:
        self.warnings: list[str] = []
        self._quiet = quiet
        self._bar: Progress | None = None
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close_bar()

    def warn(self, text: str) -> None:
        text = printable(text)
        if text not in self.warnings:
            self.warnings.append(text)
            # `warnings.warn` would show a text once a process, and so hide it from a notebook's second run.
            warnings.warn_explicit(text, UserWarning, ORIGIN, 0)

    def note(self, text: str) -> None:
        if not self._quiet:
            say(text)

    def progress(self, label: str, share: float) -> None:
        if self._quiet:
            return
        if share >= 1:
            self._close_bar()
        elif sys.stderr.isatty():
            bar = self._bar or self._open_bar()
            bar.update(bar.task_ids[0], description=printable(label), completed=share)
        elif share > 0 and time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say(f"{label}: {share:.0%}")

    def _open_bar(self) -> Progress:
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            *(BarColumn(), TaskProgressColumn(), TimeRemainingColumn()),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._bar.add_task("", total=1)
        self._bar.start()
        return self._bar

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
