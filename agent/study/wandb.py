"""Logging a run to Weights & Biases.

wandb lives in a child process (`wandb_process.py`) that is fed JSON lines from a thread. So training
never imports it, never waits for it and cannot be prompted by it, whatever the service does.
"""

import importlib.util
import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from agent.config.sections import WANDB_MODES, Config
from agent.core.members import Trained
from agent.io.progress import Observer
from agent.training.diagnostics import controller_curves, headline_curves

CLOSE_SECONDS = 90  # a last resort: the child bounds its own waits for the service, far more tightly
SWEEP_PATIENCE = 8  # a trial waits so many times longer, since without its objective it was run for nothing
OTHER_MODES = {"dryrun": "offline", "run": "online", "shared": "online"}  # that WANDB_MODE may hold
HEADLINES = ("sharpe", "total_return")  # of each baseline and stress test
# Left on, these report errors to wandb's maker and query a cloud metadata address, even offline.
QUIET_ENVIRONMENT = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
}


def chosen_mode(asked: str | None) -> str:
    """`wandb.mode` if it is set, else WANDB_MODE, else online under `wandb agent` and disabled elsewhere."""
    if asked is not None:
        return asked
    named = os.environ.get("WANDB_MODE", "")
    if named in (*WANDB_MODES, *OTHER_MODES):
        return OTHER_MODES.get(named, named)
    return "online" if os.environ.get("WANDB_SWEEP_ID") else "disabled"


class Tracker:
    """What a run logs through. No call blocks or fails; with no `send`, each does nothing."""

    def __init__(self, send: Callable[[dict[str, Any]], None] | None = None) -> None:
        self._send = send
        self.objective: float | None = None

    def log_training(self, trained: Trained) -> None:
        """The learning curve, the controllers' paths and a few signs of health: medians over the members."""
        if self._send:
            for step, row in sorted(_curves(trained).items()):
                self._send({"log": row, "step": step})

    def log_result(self, summary: Mapping[str, Any], report: Path | None = None) -> None:
        """The contents of summary.json, and the report. A trial's `objective` is logged, exactly once."""
        self.objective = summary.get("objective")
        if not self._send:
            return
        if self.objective is not None:  # first, so that nothing can hold it up
            self._send({"log": {"objective": self.objective}, "step": None})
        self._send({"summary": dict(_flatten(summary))})
        if report is not None:
            self._send({"report": str(report.resolve())})


@contextmanager
def track(config: Config, folder: Path, say: Callable[[str], None]) -> Iterator[Tracker]:
    """A W&B run that lasts as long as the block, kept in `folder`/wandb. `say` shows the user a line."""
    mode = chosen_mode(config.wandb.mode)
    if mode != "disabled" and importlib.util.find_spec("wandb") is None:
        say("W&B logging is off: the wandb package is not installed.")
        mode = "disabled"
    in_sweep = bool(os.environ.get("WANDB_SWEEP_ID"))
    tracker, delivered = Tracker(), False
    if mode == "disabled":
        yield tracker
    else:
        settings = config.flat() | {"isv_config": config.slot_values()}
        child = _Child(say, SWEEP_PATIENCE if in_sweep else 1)
        child.send(vars(config.wandb) | {"mode": mode, "dir": str(folder.resolve()), "config": settings})
        tracker = Tracker(child.send)
        try:
            yield tracker
            child.send({"succeeded": True})
        finally:
            delivered = child.close()
    if tracker.objective is not None and not delivered and (in_sweep or mode == "online"):
        Observer().warn(  # shown even where `say` is quiet
            f"W&B may not have this trial's objective, {tracker.objective:.6g}, and a sweep learns nothing "
            f"from a trial without one. It is in {folder / 'summary.json'}."
        )


class _Child:
    """The process that holds wandb. It has a session of its own, and so no terminal to prompt on."""

    def __init__(self, say: Callable[[str], None], patience: int) -> None:
        self._say, self._patience = say, patience
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("wandb_process.py")), str(patience)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=QUIET_ENVIRONMENT | dict(os.environ) | {"PYTHONIOENCODING": "utf-8:backslashreplace"},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows' way to the same
            encoding="utf-8",
            errors="replace",
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        threading.Thread(target=self._feed, daemon=True).start()

    def send(self, message: dict[str, Any]) -> None:
        self._lines.put(json.dumps(message, default=str) + "\n")

    def close(self) -> bool:
        """Whether the service took the whole log."""
        self._lines.put(None)
        try:
            self._process.wait(CLOSE_SECONDS * self._patience)
        except subprocess.TimeoutExpired:
            self._say("W&B did not finish in time, so its log may be incomplete. The run itself is whole.")
        finally:
            if self._process.poll() is None:
                self._kill()
        self._listener.join(1)
        return self._process.returncode == 0

    def _kill(self) -> None:
        with suppress(psutil.Error):
            for helper in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    helper.kill()
        self._process.kill()
        self._process.wait()

    def _feed(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:  # a child that gave up has said why
            while (line := self._lines.get()) is not None:
                pipe.write(line)
                pipe.flush()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for line in pipe:
                self._say(line.rstrip())


def _curves(trained: Trained) -> dict[int, dict[str, float]]:
    rows: dict[int, dict[str, float]] = {}

    def add(name: str, steps: NDArray[np.int64], values: NDArray[np.float32]) -> None:
        for step, members in zip(steps.tolist(), values, strict=True):
            finite = members[np.isfinite(members)]
            if len(finite):
                rows.setdefault(step, {})[name] = float(np.median(finite))

    add("validation/sharpe_per_bar", trained.validation_steps, trained.validation)
    if trained.history is not None:
        sections = {"controllers": controller_curves, "learning": headline_curves}
        for section, curves in sections.items():
            for name, values in curves(trained.history).items():
                add(f"{section}/{name}", trained.history.steps, values)
    return rows


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Single values by path, such as `test/sharpe`. Tables and lesser figures stay in the report."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}/")
        elif not isinstance(value, list | tuple) and (prefix.count("/") < 2 or key in HEADLINES):
            yield f"{prefix}{key}", value
