"""Sweeps on a local Ray cluster, with a trial that kills its worker, and says where Ray listens."""

import json
import os
import sys
from pathlib import Path

import psutil

from agent.tuning import driver
from tests.tuning import tiny

hosts = set()


def fatal_task(group, journal, group_task=driver.group_task):
    sockets = [one for child in psutil.Process().children(recursive=True) for one in child.net_connections()]
    hosts.update(one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN)
    task = group_task(group, journal)
    return task._replace(prepare=lambda _: os._exit(1)) if 1 in [one.number for one in group] else task


if __name__ == "__main__":
    file, bars, out = map(Path, sys.argv[1:])
    driver.group_task = fatal_task
    tiny.sweep(file, bars, out, 3, ray="local", group=2)
    (out / "hosts.json").write_text(json.dumps(sorted(hosts)))
