"""Sweeps on Ray, and the care with which it is joined."""

import json
import os
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import agent
from agent.study import connection
from tests.clusters import losing_a_node, needs_ray
from tests.tuning import tiny


def assert_same_sweep(folder, local):
    trials, expected = tiny.read_trials(folder), tiny.read_trials(local.folder)
    columns = ["trial", "state", *tiny.PARAMETERS]
    assert trials[columns].equals(expected[columns])
    # A worker has one thread, so its sums may round differently from this process's.
    assert list(trials["objective"]) == pytest.approx(list(expected["objective"]), rel=1e-6)
    summary = tiny.read_summary(folder)
    assert summary["winner"]["sealed"]["test"] == pytest.approx(local.summary["winner"]["sealed"]["test"])


@pytest.mark.slow
@needs_ray
def test_a_sweep_that_loses_a_worker_ends_with_the_local_objectives(
    random_file, bars_file, tmp_path, loopback
):
    local = tiny.sweep(random_file, bars_file, tmp_path / "local", 8, group=2)
    options = ["--out", tmp_path / "ray", "--trials=8", "--group=2", *tiny.flags({"train.device": "auto"})]
    losing_a_node("trials done", "sweep", random_file, bars_file, *options, env=loopback)
    assert_same_sweep(tmp_path / "ray", local)


@pytest.mark.slow
@needs_ray
def test_a_trial_that_kills_its_worker_fails_alone(swept, random_file, bars_file, loopback, tmp_path):
    line = [sys.executable, "-m", "tests.tuning.fatal_trial", random_file, bars_file, tmp_path / "out"]
    tiny.run(line, env=loopback, cwd=tiny.ROOT)
    trials, hosts = tiny.read_trials(tmp_path / "out"), json.loads((tmp_path / "out/hosts.json").read_text())
    assert list(trials["state"]) == ["complete", "failed", "complete"] and "died" in trials["error"][1]
    assert list(trials["objective"][::2]) == pytest.approx(list(swept.trials["objective"][:3:2]), rel=1e-4)
    assert hosts and all(host.endswith("127.0.0.1") or host == "::1" for host in hosts)


def test_ray_local_sets_all_that_keeps_it_on_loopback(monkeypatch):
    seen, before = {}, dict(os.environ)

    def init(address, **options):
        seen.update(
            os.environ | options, config=Path.home().joinpath("ray_bootstrap_config.yaml").read_text()
        )

    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=init, shutdown=dict, is_initialized=bool))
    with connection.connect("local"):
        pass
    assert seen["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == seen["RAY_USAGE_STATS_ENABLED"] == "0"
    assert seen["RAY_AUTH_MODE"] == "token"
    assert seen["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1:")
    assert (seen["include_dashboard"], seen["config"]) == (False, "{}\n")
    assert dict(os.environ) == before


@needs_ray
def test_an_address_where_nothing_listens_is_refused_at_once(random_file, bars_file, tmp_path):
    with socket.socket() as held, pytest.raises(agent.RunError, match="No Ray cluster answers"):
        held.bind(("127.0.0.1", 0))
        tiny.sweep(random_file, bars_file, tmp_path, 2, ray=f"127.0.0.1:{held.getsockname()[1]}")


def test_without_the_extra_the_error_names_it(random_file, bars_file, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(agent.SettingsError, match='pip install "ray>='):
        tiny.sweep(random_file, bars_file, tmp_path, 2, ray="local")


@needs_ray
def test_ray_without_authentication_is_refused(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    with pytest.raises(agent.SettingsError, match="RAY_AUTH_MODE=disabled lets anyone"):
        connection.check_address("local")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    connection.check_address("local")
    monkeypatch.setattr("importlib.metadata.version", lambda _: "2.9.3")
    with pytest.raises(agent.SettingsError, match=r"Ray 2\.9\.3 lets anyone.*pip install"):
        connection.check_address("auto")


_JOIN_AN_OPEN_CLUSTER = """
import os, subprocess, sys
from ray.cluster_utils import Cluster

cluster = Cluster(enable_token_auth=False)
try:
    cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=100 * 2**20)
    join = f"from agent.study.connection import connect; connect({cluster.address!r}).__enter__()"
    subprocess.run([sys.executable, "-c", join], env=os.environ | {"RAY_AUTH_TOKEN": "0" * 64})
finally:
    cluster.shutdown()
"""


@pytest.mark.slow
@needs_ray
def test_a_cluster_that_asks_for_no_token_is_not_joined(loopback):
    done = tiny.run([sys.executable, "-c", _JOIN_AN_OPEN_CLUSTER], env=loopback, cwd=tiny.ROOT)
    assert "the cluster must ask for a token" in done.stderr
