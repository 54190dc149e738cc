"""Logs a run to Weights & Biases.

wandb lives in a child process (`wandb_process.py`), which opens the run while training goes on, and gets the
log when that has ended. So training never imports wandb or waits for it, whatever the service does.
"""

import json
import os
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

from agent.config.config import Config
from agent.config.sections import WANDB_MODES
from agent.core.members import Trained
from agent.io.progress import Observer
from agent.study.wandb_process import START_VARIABLE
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
    """Collects a run's log, as the messages that `wandb_process.relay` takes."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self.messages: list[dict[str, Any]] = []
        self.objective: float | None = None

    def log_training(self, trained: Trained) -> None:
        """The learning curve, the controllers' paths and a few signs of health: medians over the members."""
        if self._enabled:
            self.messages += [{"log": row, "step": step} for step, row in sorted(_curves(trained).items())]

    def log_result(self, summary: Mapping[str, Any], report: Path | None = None) -> None:
        """The contents of summary.json, and the report. A trial's `objective` is logged, exactly once."""
        self.objective = summary.get("objective")
        if self.objective is not None:
            self.messages.append({"log": {"objective": self.objective}, "step": None})
        self.messages.append({"summary": dict(_flatten(summary))})
        if report is not None:
            self.messages.append({"report": str(report.resolve())})


@contextmanager
def track(config: Config, folder: Path, say: Callable[[str], None]) -> Iterator[Tracker]:
    """A W&B run that lasts as long as the block, kept in `folder`/wandb. `say` shows the user a line."""
    mode, in_sweep = chosen_mode(config.wandb.mode), bool(os.environ.get("WANDB_SWEEP_ID"))
    tracker, delivered = Tracker(mode != "disabled"), False
    if mode == "disabled":
        yield tracker
    else:
        patience = SWEEP_PATIENCE if in_sweep else 1
        settings = config.flat() | {"isv_config": config.slot_values()}
        start = {"mode": mode, "dir": str(folder.resolve()), "config": settings, "patience": patience}
        with _child(vars(config.wandb) | start, say) as child:
            try:
                yield tracker
                tracker.messages.append({"succeeded": True})
            finally:
                lines = "".join(json.dumps(message, default=str) + "\n" for message in tracker.messages)
                try:
                    child.communicate(lines.encode(), CLOSE_SECONDS * patience)
                except subprocess.TimeoutExpired:
                    say("W&B did not finish in time, so its log may be incomplete. The run itself is whole.")
        delivered = child.returncode == 0
    if tracker.objective is not None and not delivered and (in_sweep or mode == "online"):
        Observer().warn(  # shown even where `say` is quiet
            f"W&B may not have this trial's objective, {tracker.objective:.6g}, and a sweep learns nothing "
            f"from a trial without one. It is in {folder / 'summary.json'}."
        )


@contextmanager
def _child(start: Mapping[str, Any], say: Callable[[str], None]) -> Iterator[subprocess.Popen[bytes]]:
    """The process that holds wandb. It has a session of its own, and so no terminal to prompt on.

    It is a script, because `multiprocessing` would run the user's own script again.
    """
    reading, writing = os.pipe()
    child = subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("wandb_process.py"))],
        stdin=subprocess.PIPE,
        stdout=writing,
        stderr=subprocess.DEVNULL,
        env=QUIET_ENVIRONMENT | dict(os.environ) | {START_VARIABLE: json.dumps(start, default=str)},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows' way to the same
    )
    os.close(writing)

    def listen() -> None:
        with open(reading, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                say(line.rstrip())

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        yield child
    finally:
        if child.poll() is None:
            with suppress(psutil.Error):
                for helper in psutil.Process(child.pid).children(recursive=True):
                    helper.kill()
            child.kill()
            child.wait()
        listener.join(1)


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
