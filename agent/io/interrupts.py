"""Holds Ctrl-C and SIGTERM back until the work in hand is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Windows cannot deliver SIGTERM from outside. Its supervisors send Ctrl-Break.
STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)
)


@contextmanager
def deferred_stop() -> Iterator[list[int]]:
    """Yields a list that gains the first stop signal. That signal takes its usual effect after the block.

    A second Ctrl-C takes effect at once. A repeated SIGTERM does not: supervisors send it to a process
    and to its group. If the block raises, its error is the news, and the signal is dropped.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    previous = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    held = [number for number, handler in previous.items() if handler not in (None, signal.SIG_IGN)]

    def hold(number: int, _frame: object) -> None:
        received.append(number)
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, previous[signal.SIGINT])

    for number in held:
        signal.signal(number, hold)
    try:
        yield received
    finally:
        for number in held:
            signal.signal(number, previous[number])
    if received:
        signal.raise_signal(received[0])
