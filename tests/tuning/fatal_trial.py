"""Scores a group on a local Ray cluster, with a trial that kills its worker, and says where Ray listens."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from agent.config import Config
from agent.dataset.synthetic import demo_market
from agent.dataset.universe import Universe
from agent.io.progress import Observer
from agent.study.connection import connect
from agent.study.record import Record
from agent.study.source import Source
from agent.tuning.groups import Bench
from agent.tuning.trials import Score, Trial


def score_or_die(bench, group):
    if group[0].number == 1:
        os._exit(1)
    return [Score(trial.number) for trial in group]


def listening():
    import psutil  # Ray's own copy

    sockets = [
        found for child in psutil.Process().children(recursive=True) for found in child.net_connections()
    ]
    return sorted({found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN})


if __name__ == "__main__":
    with connect("local"):
        from agent.study import cluster
        from agent.tuning.cluster import RayRunner

        Bench.score, cluster.RETRIES = score_or_die, 0
        hosts = listening()
        source = Source(Universe((demo_market().bars[:500],)), Config.of({}), [], "walk")
        runner = RayRunner(cluster.Cluster("cpu", Observer(), ""), source.universe, Record.of(source, None))
        ((_, scores),) = runner.score([[Trial(1, {}), Trial(2, {})]])
        seen = {"scores": [asdict(score) for score in scores], "listening": hosts}
        Path(sys.argv[1]).write_text(json.dumps(seen))  # not stdout, where Ray reports the death at any time
