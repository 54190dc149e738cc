"""Runs the tasks of a run, a sweep or an explanation: in this process, or on a Ray cluster.

In this process, training itself spreads over the CPU's cores (`core/cpu.py`).
"""

import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from agent.errors import RunError
from agent.io.journal import Journal
from agent.io.memory import memory_explained
from agent.io.progress import Observer
from agent.io.threads import threads
from agent.study.connection import connect
from agent.study.fit import Engine

if TYPE_CHECKING:
    from agent.backend import Backend

SAME_COMMAND = "Run the same command to go on."
_TRAINING_SHARE = 0.9  # of a task's time, for the progress bar


class Task(NamedTuple):
    """`compute(engine, prepare(shared))`, where `shared` is the data that all the tasks have in common.

    `prepare` needs no device, so it can run while a GPU computes the task before. Both must pickle.
    name: that of its checkpoints. size: its part of the progress bar.
    """

    name: str
    prepare: Callable[[Any], Any]
    compute: Callable[[Engine, Any], Any]
    size: float = 1


class WorkerDiedError(RunError):
    """A task's worker died on every attempt."""


class Executor:
    """Runs tasks one after another in this process. backend, go_on: as for `Engine`."""

    workers = 1

    def __init__(self, backend: "Backend | None", observer: Observer, go_on: str = SAME_COMMAND) -> None:
        self.backend, self.observer, self.go_on = backend, observer, go_on
        self.on_gpu = backend is not None and backend.device.type == "cuda"

    def __str__(self) -> str:
        return str(self.backend.device) if self.backend else "cpu"

    def engine(self, **options: Any) -> Engine:
        """An engine in this process, whose members train where this executor's tasks run."""
        return Engine(self.backend, self.observer, go_on=self.go_on, **options)

    def run(
        self, tasks: Sequence[Task], shared: Any, journal: Journal, label: str, done: float, total: float
    ) -> Iterator[tuple[int, Future[Any]]]:
        """Each task's index and its result or error, as they end. Record one before asking for the next.

        The progress bar has this `label`, and starts at `done` of `total`, in the tasks' sizes.
        """

        def show(in_progress: float) -> None:
            self.observer.progress(label, min((done + in_progress) / total, 0.99))

        for ended in self.poll(tasks, shared, journal, show):
            for index, _ in ended:
                done += tasks[index].size
            show(0)
            yield from ended
        self.observer.progress(label, 1)

    def poll(
        self, tasks: Sequence[Task], shared: Any, journal: Journal | None, show: Callable[[float], None]
    ) -> Iterator[list[tuple[int, Future[Any]]]]:
        """The tasks that have ended since the last yield. A cluster yields every second, if need be none."""

        def progress(task: Task, stage: str, share: float) -> None:
            show(task.size * _TRAINING_SHARE * (share if stage == "Training" else 1))

        with threads() as pool:
            ahead: list[Callable[[], Any]] = []
            for index, task in enumerate(tasks):
                inputs = ahead.pop() if ahead else partial(task.prepare, shared)
                if self.on_gpu:
                    ahead = [pool.submit(after.prepare, shared).result for after in tasks[index + 1 :][:1]]
                checkpoints = journal.checkpoints(task.name) if journal else None
                engine = self.engine(checkpoints=checkpoints, progress=partial(progress, task))
                yield [(index, settled(*attempt(task, engine, inputs)))]
                if journal:
                    journal.drop_checkpoints()


@contextmanager
def open_executor(
    ray: str | None, device: str, backend: "Backend | None", observer: Observer, go_on: str = SAME_COMMAND
) -> Iterator[Executor]:
    """The cluster that `--ray` names, with tasks on `device`; or else this process. backend: this one's."""
    if ray is None:
        yield Executor(backend, observer, go_on)
        return
    with connect(ray):
        from agent.study.cluster import RayExecutor  # Ray reads its environment as it is imported

        yield RayExecutor(device, backend, observer, go_on)


def attempt(task: Task, engine: Engine, inputs: Callable[[], Any]) -> tuple[Any, Exception | None]:
    """The task's result, or its error. A fault of the machine's, and not of the task's, is a `RunError`."""
    try:
        with memory_explained():
            return task.compute(engine, inputs()), None
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # they hold its tensors, and the next task needs room
        try:
            if engine.card:
                import torch

                torch.cuda.synchronize(engine.card)
        except RuntimeError:  # some CUDA errors spoil the process, and every later task would fail too
            return None, RunError(f"The GPU failed: {error} {engine.go_on}".strip())
        return None, error


def settled(result: Any, error: Exception | None) -> Future[Any]:
    future: Future[Any] = Future()
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
    return future
