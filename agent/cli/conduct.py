"""How a command behaves in a shell: its messages, its exit codes and its answer to signals."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, NoReturn, TextIO

from typer.core import TyperGroup

from agent.errors import IsvAgentError
from agent.io.interrupts import STOP_SIGNALS
from agent.io.memory import memory_explained
from agent.io.progress import ORIGIN, printable, say
from agent.io.threads import quick_switching

BAD_INPUT = 2
SIGNALLED = 128  # plus the signal's number, as shells report it


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds a command just as Ctrl-C does."""


class Commands(TyperGroup):
    """The parser's complaints quote arguments, which may be the names of other people's files."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:  # their class is click's or typer's own, by typer's version
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = printable(message)
            raise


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
    handlers = dict.fromkeys(STOP_SIGNALS, _terminate) | {signal.SIGINT: signal.default_int_handler}
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        with _sound_streams(), quick_switching(), warnings.catch_warnings():
            warnings.filterwarnings("always", module=ORIGIN)
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def _sound_streams() -> Iterator[None]:
    """A stdout that writes everything or fails, and takes any text; and stand-ins for closed streams."""
    with ExitStack() as stack:
        for stream, redirect in ((sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr)):
            if stream is None:  # or messages would be printed among the results
                stack.enter_context(redirect(stack.enter_context(open(os.devnull, "w", errors="replace"))))
        out = sys.stdout
        if isinstance(out, io.TextIOWrapper):
            # Windows would write a redirected CSV in a code page that lacks most symbols' letters.
            chosen = out.isatty() or os.environ.get("PYTHONIOENCODING")
            out.reconfigure(encoding=out.encoding if chosen else "utf-8", errors="backslashreplace")
            if isinstance(out.buffer, io.RawIOBase):  # unbuffered, Python drops the rest of a short write
                lines = open(out.fileno(), "w", 1, out.encoding, out.errors, closefd=False)  # noqa: SIM115
                stack.enter_context(redirect_stdout(stack.enter_context(lines)))
        yield


@contextmanager
def reported(to_go_on: str = "") -> Iterator[None]:
    """Ends in a message and an exit code, not a traceback. `to_go_on` says how to take up a stopped job."""
    out = sys.stdout  # typer replaces it with one that hides a broken pipe
    try:
        with memory_explained():
            try:
                yield
            except SystemExit as end:  # help and the version end so
                if isinstance(end.__context__, BrokenPipeError):  # which typer and rich count as a failure
                    raise end.__context__ from None
                out.flush()
                raise
        out.flush()
    except IsvAgentError as error:
        _leave(f"Error: {error}", BAD_INPUT)
    except KeyboardInterrupt as stop:
        number = signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT
        _leave(f"Stopped. {to_go_on}".strip(), SIGNALLED + number)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        _discard_output(out)
        sys.exit(0)
    except OSError as error:
        _discard_output(out)
        _leave(f"Error: {error}", BAD_INPUT)


def _leave(message: str, code: int) -> NoReturn:
    say(message)
    sys.exit(code)


def _discard_output(out: TextIO) -> None:
    """Python flushes stdout as it exits, and would complain again if it still cannot."""
    try:
        out.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())
