"""How a command behaves in a shell: its messages, its exit codes and its answer to signals."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from agent.errors import IsvAgentError
from agent.io.progress import ORIGIN, say

BAD_INPUT = 2
SIGNALLED = 128  # plus the signal's number, as shells report it


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds a command just as Ctrl-C does."""


def _terminate(_number: int, _frame: object) -> NoReturn:
    raise Terminated


@contextmanager
def process_manners() -> Iterator[None]:
    """Warnings as plain lines, stop signals as exceptions, and output that no locale can break."""
    # torch's threads spin while they wait for each other. Spinning for long is many times slower where
    # another job shares the cores, and not at all is half as fast where none does. OpenMP reads this as
    # torch loads.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    gc.set_threshold(100_000)  # the default's passes take a fifth of the time that torch takes to load
    atexit.register(gc.freeze)  # or Python spends a second collecting torch's objects as it exits
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: _terminate}
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("always", module=ORIGIN)
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def reported(to_go_on: str = "") -> Iterator[None]:
    """Ends in a message and an exit code, not a traceback. `to_go_on` says how to take up a stopped job."""
    try:
        yield
        sys.stdout.flush()
    except IsvAgentError as error:
        _leave(f"Error: {error}", BAD_INPUT)
    except KeyboardInterrupt as stop:
        number = signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT
        _leave(f"Stopped. {to_go_on}".strip(), SIGNALLED + number)
    except MemoryError:
        _leave("Error: Out of memory. Use fewer bars (--data.start) or fewer members.", BAD_INPUT)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        _discard_output()
        sys.exit(0)
    except OSError as error:
        _discard_output()
        _leave(f"Error: {error}", BAD_INPUT)


def _leave(message: str, code: int) -> NoReturn:
    say(message)
    sys.exit(code)


def _discard_output() -> None:
    """Python flushes stdout as it exits, and would complain again if it still cannot."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
