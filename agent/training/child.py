"""A `Trainer` in a child process, on the CPU. Calls and their results travel through its pipes."""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from torch import Tensor

from agent.backend import choose
from agent.core.device_market import DeviceMarket
from agent.core.layout import Layout
from agent.core.market import Market
from agent.core.members import Member
from agent.core.shape import Shape
from agent.errors import RunError
from agent.io.interrupts import STOP_SIGNALS
from agent.training.trainer import Trainer

BEGIN = "begin"  # the call that makes a new trainer, with the arguments of `_trainer`


class Child:
    """The process ends with this object, or with its parent."""

    def __init__(self) -> None:
        # Not `multiprocessing`, whose children would run the user's script again.
        self.process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # out of Ctrl-C's reach, even while it starts
        )
        assert process.stdin and process.stdout
        self._calls, self._results = process.stdin, process.stdout
        weakref.finalize(self, _end, process)

    def ask(self, method: str, *arguments: Any) -> None:
        """Start a call of one of the trainer's methods. `answer` waits for its result."""
        with _death_explained():
            pickle.dump((method, arguments), self._calls, pickle.HIGHEST_PROTOCOL)
            self._calls.flush()

    def answer(self) -> Any:
        with _death_explained():
            result = pickle.load(self._results)
        if isinstance(result, Exception):
            raise result
        return result


@contextmanager
def _death_explained() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, pickle.UnpicklingError):
        raise RunError(
            "A training process died, perhaps for lack of memory. Set OMP_NUM_THREADS=1 to train in one."
        ) from None


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # part of a call may be left in the pipe
        process.kill()


def _trainer(
    markets: Sequence[Market],
    shape: Shape,
    ticks: int,
    diagnostics: bool,
    members: Sequence[Member],
    saved: dict[str, Tensor] | None,
) -> Trainer:
    cpu, inputs = choose("cpu"), Layout(markets[0].features.shape[1], shape.hidden).inputs
    tables = DeviceMarket(markets, members, inputs, cpu.device)
    return Trainer(tables, members, shape, ticks, cpu, diagnostics, saved)


def _serve() -> None:
    """Until the parent's end of a pipe closes."""
    for number in STOP_SIGNALS:  # a scheduler signals every process, and the parent still has to save
        signal.signal(number, signal.SIG_IGN)
    trainer = None
    while True:
        method, arguments = pickle.load(sys.stdin.buffer)
        try:
            if method == BEGIN:
                trainer = result = None  # so that the old tables and the new are never held together
                trainer = _trainer(*arguments)
            else:
                result = getattr(trainer, method)(*arguments)
        except Exception as error:
            result = error
        pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
