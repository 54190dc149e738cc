"""The child process of `agent.study.wandb`: JSON lines in, wandb calls out, lines for the user on stdout.

It runs as a script and imports nothing of the package. If its parent dies, the input ends, and it
closes the run as failed. It exits 0 only if an online run finished in time.
"""

import json
import os
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

START_VARIABLE = "ISV_AGENT_WANDB_RUN"  # the arguments of `start`, as JSON
CONNECT_SECONDS = 10
FINISH_SECONDS = 15


def say(line: str) -> None:
    with suppress(OSError):  # the parent may be gone
        os.write(1, f"{line}\n".encode(errors="backslashreplace"))


def start(patience: int, mode: str, project: str | None, **details: Any) -> Any:
    """The run. One that cannot go online is kept offline, so that it can be uploaded later.

    patience: multiplies every wait for the service.
    """
    import wandb

    def init(mode: Any, **limits: Any) -> Any:
        settings = wandb.Settings(console="off", silent=True, disable_git=True, **limits)
        return wandb.init(mode=mode, project=project, settings=settings, **details)

    project = project or os.environ.get("WANDB_PROJECT") or "isv-agent"
    if mode == "online":
        try:
            return init("online", init_timeout=CONNECT_SECONDS * patience)
        except Exception as error:
            say(f"W&B is not available, so this run is logged offline. {_first_line(error)}")
    return init("offline")


def relay(run: Any, messages: Iterable[dict[str, Any]]) -> bool:
    """Log each message, and tell whether the last said that the run succeeded."""
    import wandb

    for message in messages:
        if "log" in message:
            run.log(message["log"], step=message["step"])
        elif "summary" in message:
            run.summary.update(message["summary"])
        elif "report" in message:
            run.log({"report": wandb.Html(Path(message["report"]).read_text("utf-8"), inject=False)})
        else:
            return bool(message["succeeded"])
    return False


def finish(run: Any, succeeded: bool, patience: int) -> bool:
    """Close the run, and tell whether that ended in time."""
    finished: list[object] = []
    thread = threading.Thread(target=lambda: finished.append(run.finish(int(not succeeded))), daemon=True)
    thread.start()
    thread.join(FINISH_SECONDS)
    if thread.is_alive() and succeeded and patience > 1:
        more = FINISH_SECONDS * (patience - 1)
        say(f"W&B is slow. Waiting up to {more} s more, since the sweep needs this trial's objective.")
        thread.join(more)
    return bool(finished)


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def main() -> bool:
    details = json.loads(os.environ.pop(START_VARIABLE))
    run = start(**details)
    upload = f"`wandb sync {Path(run.dir).parent}` uploads it."
    say(f"W&B: logging offline. {upload}" if run.offline else f"W&B: logging to {run.url}")
    online = not run.offline
    if finish(run, relay(run, map(json.loads, sys.stdin)), details["patience"]):
        return online
    say(f"W&B did not take the whole log. {upload}")
    return False


if __name__ == "__main__":
    delivered = False
    try:
        delivered = main()
    except Exception as failure:
        say(f"W&B logging stopped; training goes on. {_first_line(failure)}")
    # wandb's exit hook would wait for the service. Its own process ends with this one.
    os._exit(int(not delivered))
