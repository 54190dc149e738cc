"""The child process of `agent.study.wandb`: JSON lines in, wandb calls out, lines for the user on stdout.

It runs as a script and imports nothing of the package. If its parent dies, the input ends, and it
closes the run as failed.
"""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

CONNECT_SECONDS = 10
FINISH_SECONDS = 15


def say(line: str) -> None:
    with suppress(OSError):  # the parent may be gone
        print(line, flush=True)


def start(mode: str, project: str | None, **details: Any) -> Any:
    """The run. One that cannot go online is kept offline, so that it can be uploaded later."""
    import wandb

    def init(mode: Any, **limits: Any) -> Any:
        settings = wandb.Settings(console="off", silent=True, disable_git=True, **limits)
        return wandb.init(mode=mode, project=project, settings=settings, **details)

    project = project or os.environ.get("WANDB_PROJECT") or "isv-agent"
    if mode == "online":
        try:
            return init("online", init_timeout=CONNECT_SECONDS)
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


def finishes_within(seconds: float, work: Callable[[], object]) -> bool:
    finished: list[object] = []
    thread = threading.Thread(target=lambda: finished.append(work()), daemon=True)
    thread.start()
    thread.join(seconds)
    return bool(finished)


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def main() -> None:
    messages = (json.loads(line) for line in sys.stdin)
    run = start(**next(messages))
    upload = f"`wandb sync {Path(run.dir).parent}` uploads it."
    say(f"W&B: logging offline. {upload}" if run.offline else f"W&B: logging to {run.url}")
    succeeded = relay(run, messages)
    if not finishes_within(FINISH_SECONDS, lambda: run.finish(exit_code=0 if succeeded else 1)):
        say(f"W&B did not take the whole log in {FINISH_SECONDS} s. {upload}")


if __name__ == "__main__":
    try:
        main()
    except Exception as failure:
        say(f"W&B logging stopped; training goes on. {_first_line(failure)}")
    os._exit(0)  # wandb's exit hook would wait for the service; its own process ends with this one
