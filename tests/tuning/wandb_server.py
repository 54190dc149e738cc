"""A stand-in for the W&B service on loopback, and an environment in which wandb can reach nothing else.

It speaks the private protocol of the pinned wandb. It picks a sweep's values itself, so it shows what our
command line and logging do, and nothing of W&B's own search.
"""

import gzip
import json
import os
import re
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

PROJECT = {"id": "p", "name": "isv-agent", "entity": {"id": "e", "name": "team"}}


class StandIn(ThreadingHTTPServer):
    """trials: the values to hand to agents. `outage(path)` says which requests get no answer."""

    def __init__(self, trials=(), outage=lambda path: False):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.trials, self.outage = list(trials), outage
        self.closing = threading.Event()
        self.paths, self.uploads, self.configs, self.rows, self.exit_codes = [], {}, {}, {}, {}
        self.sweep, self.started = None, 0

    def answer(self, operation, variables):
        if operation == "Viewer":
            viewer = {"id": "v", "entity": "team", "username": "user", "flags": "{}", "teams": {"edges": []}}
            return {"viewer": viewer}
        if operation == "UpsertSweep":
            self.sweep = variables["config"]
            sweep = {"name": "sweep1", "project": PROJECT}
            return {"upsertSweep": {"sweep": sweep, "configValidationWarnings": []}}
        if operation == "SweepWithRuns":
            sweep = {"id": "s", "name": "sweep1", "state": "RUNNING", "config": self.sweep}
            return {"project": {"sweep": sweep | {"runs": {"edges": []}}}}
        if operation == "CreateAgent":
            return {"createAgent": {"agent": {"id": "agent1"}}}
        if operation == "Heartbeat":
            commands = [self._next_trial()] if variables["runState"] == "{}" and self.trials else []
            return {"agentHeartbeat": {"agent": {"id": "agent1"}, "commands": json.dumps(commands)}}
        if operation == "UpsertBucket":
            name = variables.get("name")
            if variables.get("config"):
                self.configs[name] = {k: v["value"] for k, v in json.loads(variables["config"]).items()}
            bucket = {"id": name, "name": name, "displayName": name, "project": PROJECT}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if operation == "CreateRunFiles":
            files = [{"name": name, "uploadUrl": f"{self.url}/upload/{name}"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
        return {}

    def _next_trial(self):
        self.started += 1
        values = {key: {"value": value} for key, value in self.trials.pop(0).items()}
        program = yaml.safe_load(self.sweep)["program"]
        return {"type": "run", "run_id": f"run{self.started}", "program": program, "args": values}

    def record_stream(self, run, message):
        lines = message.get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
        self.rows.setdefault(run, []).extend(map(json.loads, lines))
        if message.get("complete"):
            self.exit_codes[run] = message["exitcode"]


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        self.server.paths.append(self.path)
        if self.server.outage(self.path):
            self.server.closing.wait()
            return
        reply = json.dumps(self.reply(body)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = serve

    def reply(self, body):
        if self.path == "/graphql":
            request = json.loads(body)
            operation = re.search(r"(?:query|mutation)\s*(\w*)", request["query"])[1]
            return {"data": self.server.answer(operation, request.get("variables"))}
        if self.path.endswith("/file_stream"):
            self.server.record_stream(self.path.split("/")[-2], json.loads(body))
        elif self.path.startswith("/upload/"):
            self.server.uploads[self.path.removeprefix("/upload/")] = body
        return {}

    def log_message(self, *arguments):
        pass


@contextmanager
def stand_in(**options):
    with StandIn(**options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


def environment(server, home, key=True):
    """Every address that wandb knows is the stand-in's, and it has no settings or key of the user's."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("WANDB_", "XDG_"))}
    inherited.pop("NETRC", None)
    return inherited | {
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "WANDB_BASE_URL": server.url,
        "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": server.url,
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_X_DISABLE_STATS": "true",
        "WANDB_X_DISABLE_MACHINE_INFO": "true",
        **({"WANDB_API_KEY": "0" * 40} if key else {}),
    }
