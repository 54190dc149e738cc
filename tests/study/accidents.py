"""Runs the command in a child process that meets with an accident at a chosen moment.

The child saves a checkpoint every other tick. It is forked from a server that has loaded torch, to save time.
"""

import multiprocessing
import os
import resource
import signal
import sys
from pathlib import Path

from agent.cli import main
from agent.io import storage
from agent.study import fit
from agent.training import population

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "agent.api", "agent.study.run", "agent.study.publish"])


def killed_mid_write(path):
    os.truncate(path, path.stat().st_size // 2)
    os.kill(os.getpid(), signal.SIGKILL)


def interrupted(_path):
    os.kill(os.getpid(), signal.SIGINT)


def terminated(_path):
    os.kill(os.getpid(), signal.SIGTERM)


def disk_fills(_path):
    """From here on the system itself fails any large write."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))


def _child(arguments, accident, name, log):
    sync = storage._sync

    def sync_with_accident(path):
        if name == path.name:
            accident(path)
        sync(path)

    storage._sync, fit.SECONDS_BETWEEN_CHECKPOINTS, population.SLICE_TICKS = sync_with_accident, 0, 2
    with open(log, "w", buffering=1) as sys.stderr:
        main(arguments)


def suffer(accident, name, arguments, log: Path):
    """`accident` strikes as the file `name` is being written. Returns the exit code and stderr."""
    child = _CONTEXT.Process(target=_child, args=(list(map(str, arguments)), accident, name, log))
    child.start()
    child.join()
    return child.exitcode, log.read_text()
