"""Runs groups as Ray tasks. Code, bars and scores travel through Ray, so the nodes share no disk."""

import importlib.util
import logging
import os
import site
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from agent.backend import choose
from agent.config import Config
from agent.data.bars import Bars
from agent.data.features import prepare
from agent.errors import IsvAgentError, RunError, SettingsError
from agent.runs.observer import Observer
from agent.tuning.groups import Bench
from agent.tuning.sealed import sealed_test
from agent.tuning.trials import Group, Score, Trial

LOCAL = "local"
RETRIES = 3  # of a task whose worker or node dies
CONNECT_SECONDS, POLL_SECONDS = 10, 5
_CLUSTER_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # 0 keeps Ray on loopback, on Linux too
# Port 0 can have no listener, so a report that Ray makes regardless goes nowhere.
_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:0"}


def _task(work: Callable[[Bench, Any], Any], bars: Bars, config: Config, trials: Group | Trial) -> Any:
    return work(Bench(bars, prepare(bars), config, choose(config.train.device)), trials)


class RayRunner:
    """A group takes one GPU if the cluster has any, else one CPU. Use it inside `connect`."""

    def __init__(self, seen: Bars, config: Config, observer: Observer) -> None:
        import ray

        self._ray, self._observer = ray, observer
        device = config.train.device
        self.on_gpu = device != "cpu" and self._available("GPU") > 0
        if device.startswith("cuda") and not self.on_gpu:
            raise SettingsError(f"train.device is {device}, but no node of the Ray cluster has a GPU.")
        self._resource = "GPU" if self.on_gpu else "CPU"
        self.workers = self._available(self._resource)
        if not self.workers:
            raise RunError("No node of the Ray cluster offers a CPU or a GPU. Add one with `ray start`.")
        # Ray shows a task its own GPU alone. A GPU's worker is used once, since the next may get another.
        self._config = config.updated({"train.device": "cuda" if self.on_gpu else "cpu"})
        needs: Any = {"num_gpus": 1, "num_cpus": 0, "max_calls": 1} if self.on_gpu else {"num_cpus": 1}
        self._remote = ray.remote(max_retries=RETRIES, **needs)(_task)
        self._seen = ray.put(seen)

    def score(self, groups: Sequence[Group]) -> Iterator[tuple[Group, list[Score]]]:
        tasks = {self._remote.remote(Bench.score, self._seen, self._config, group): group for group in groups}
        try:
            while tasks:
                task = self._wait(list(tasks))
                group = tasks.pop(task)
                yield group, self._scores(task, group)
        finally:
            for task in tasks:  # a connection that the caller made outlives the sweep
                self._ray.cancel(task, force=True)

    def test(self, bars: Bars, trial: Trial) -> dict[str, Any]:
        with _explained():
            return self._ray.get(self._wait([self._remote.remote(sealed_test, bars, self._config, trial)]))

    def _scores(self, task: Any, group: Group) -> list[Score]:
        with _explained():
            try:
                return self._ray.get(task)
            except (self._ray.exceptions.WorkerCrashedError, self._ray.exceptions.OutOfMemoryError):
                if len(group) == 1 and group[0].number == 0:
                    raise
        if len(group) == 1:
            return [Score(error=f"Its worker died {RETRIES + 1} times, perhaps for lack of memory.")]
        alone = {one[0].number: scores[0] for one, scores in self.score([[trial] for trial in group])}
        return [alone[trial.number] for trial in group]

    def _wait(self, tasks: list[Any]) -> Any:
        """The first task to finish. Ray waits in silence for a node that it lacks, so say so."""
        with _explained():
            while not (ready := self._ray.wait(tasks, timeout=POLL_SECONDS)[0]):
                if not self._available(self._resource):
                    self._observer.warn(f"The Ray cluster has no {self._resource} left. Waiting for a node.")
        return ready[0]

    def _available(self, resource: str) -> int:
        return sum(int(node["Resources"].get(resource, 0)) for node in self._ray.nodes() if node["Alive"])


@contextmanager
def _explained() -> Iterator[None]:
    """Ray's errors as ours. Those that reach here are the cluster's or the sweep's, and no trial's."""
    from ray.exceptions import RayError

    try:
        yield
    except RayError as error:
        cause = getattr(error, "cause", None) or error
        if isinstance(cause, IsvAgentError):
            raise cause from None
        raise RunError(
            f"The Ray cluster failed: {_last_line(cause)} Each node needs this Python and Ray, and "
            "isv-agent's dependencies. Run the same command to go on."
        ) from None


def check_address(address: str) -> None:
    """Refuse at once what Ray would retry for minutes."""
    if importlib.util.find_spec("ray") is None:
        raise SettingsError("--ray needs Ray: pip install 'isv-agent[ray]'")
    if address in (LOCAL, "auto"):
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 65_536):
        raise SettingsError(f"--ray takes local, auto or HOST:PORT, not {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise RunError(f"No Ray cluster answers at {address}: {_last_line(error)}") from None


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Join the cluster at `address`, or start a `local` one, for as long as the block lasts."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        raise RunError("This process is already connected to Ray. Call ray.shutdown() before the sweep.")
    with ExitStack() as stack:
        stack.enter_context(_environment({k: v for k, v in _NO_REPORTS.items() if k not in os.environ}))
        options: dict[str, Any] = {"runtime_env": {"py_modules": [str(Path(__file__).parents[1])]}}
        if address == LOCAL:
            stack.enter_context(_loopback())
            options = {"include_dashboard": False}
        import ray

        stack.callback(ray.shutdown)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except Exception as error:  # Ray raises many kinds for a refused token or another version
            raise RunError(f"Cannot use Ray at {address}: {_last_line(error)}") from None
        yield


@contextmanager
def _loopback() -> Iterator[None]:
    """Keeps a new cluster to this machine.

    Ray reads the switch as it is imported. Its head asks cloud metadata addresses where it is, unless
    the home folder holds a cluster's config, so it gets a home of its own, which also takes its token.
    """
    constants = sys.modules.get("ray._private.ray_constants")
    if getattr(constants, "ENABLE_RAY_CLUSTER", False):
        raise RunError(f"Ray is already imported, and would listen on the network. Set {_CLUSTER_SWITCH}=0.")
    with tempfile.TemporaryDirectory(prefix="isv-agent-ray-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        kept = {  # what the workers must still find in the real home
            "TRITON_HOME": os.environ.get("TRITON_HOME", str(Path.home())),
            "PYTHONUSERBASE": site.getuserbase(),
        }
        with _environment({"HOME": home, _CLUSTER_SWITCH: "0", "RAY_USAGE_STATS_ENABLED": "0", **kept}):
            yield


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def _last_line(error: BaseException) -> str:
    return f"{(str(error).strip().splitlines() or [type(error).__name__])[-1].strip().rstrip('.')}."
