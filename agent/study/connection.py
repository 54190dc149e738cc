"""Joins a Ray cluster, or starts one that stays on this machine."""

import importlib.metadata
import importlib.util
import logging
import os
import re
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from agent.errors import RunError, SettingsError
from agent.io.extras import install_command

LOCAL = "local"
CONNECT_SECONDS = 10
OLDEST_RAY = (2, 61)  # before it, a cluster runs anyone's code unless it is told to ask for a token
_AUTHENTICATION = "RAY_AUTH_MODE"
_NO_TOKEN = (  # Ray's own advice is to turn authentication off
    "the cluster must ask for a token, and this machine must have it. Run `ray get-auth-token --generate`, "
    f"copy ~/.ray/auth_token to every node and to here, and start the nodes with {_AUTHENTICATION}=token."
)
_CLUSTER_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # 0 keeps Ray on loopback, on Linux too
# Port 0 can have no listener, so a report that Ray makes regardless goes nowhere.
_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:0"}


def check_address(address: str | None) -> None:
    """Refuse at once what Ray would retry for minutes."""
    if address is None:
        return
    if importlib.util.find_spec("ray") is None:
        raise SettingsError(f"--ray needs Ray: {install_command('ray')}")
    _require_authentication()
    if address in (LOCAL, "auto"):
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 65_536):
        raise SettingsError(f"--ray takes local, auto or HOST:PORT, not {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise RunError(f"No Ray cluster answers at {address}: {last_line(error)}") from None


def _require_authentication() -> None:
    version, risk = importlib.metadata.version("ray"), "lets anyone who can reach a cluster run code on it"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_RAY:
        raise SettingsError(f"By default, Ray {version} {risk}. On every node: {install_command('ray')}")
    if (mode := os.environ.get(_AUTHENTICATION, "token")).lower() != "token":
        raise SettingsError(
            f"{_AUTHENTICATION}={mode} {risk}. Set it to token, here and on every node, "
            "and share the token that `ray get-auth-token --generate` makes."
        )


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Join the cluster at `address`, or start a `local` one, for as long as the block lasts."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        raise RunError("This process is already connected to Ray. Call ray.shutdown() first.")
    with ExitStack() as stack:
        stack.enter_context(_environment({k: v for k, v in _NO_REPORTS.items() if k not in os.environ}))
        stack.enter_context(_environment({_AUTHENTICATION: "token"}))
        options: dict[str, Any] = {"runtime_env": {"py_modules": [str(Path(__file__).parents[1])]}}
        if address == LOCAL:
            stack.enter_context(_loopback())
            options = {"include_dashboard": False}
        import ray

        stack.callback(ray.shutdown)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except Exception as error:  # Ray raises many kinds for a refused token or another version
            why = _NO_TOKEN if "authentication" in str(error).lower() else last_line(error)
            raise RunError(f"Cannot use Ray at {address}: {why}") from None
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
    with tempfile.TemporaryDirectory(prefix="isv-agent-ray-", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        kept = {  # what the workers must still find in the real home
            "TRITON_HOME": os.environ.get("TRITON_HOME", str(Path.home())),
            "PYTHONUSERBASE": site.getuserbase(),
        }
        homes = {"HOME": home, "USERPROFILE": home}  # the second is Windows'
        with _environment({**homes, _CLUSTER_SWITCH: "0", "RAY_USAGE_STATS_ENABLED": "0", **kept}):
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


def last_line(error: BaseException) -> str:
    return f"{(str(error).strip().splitlines() or [type(error).__name__])[-1].strip().rstrip('.')}."
