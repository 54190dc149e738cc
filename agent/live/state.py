"""All that a predictor remembers, and its file."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from agent.errors import RunError
from agent.io.storage import DamagedFileError, read_json, write_json

FORMAT = 1
KIND = "isv-agent predictor"


@dataclass(frozen=True)
class State:
    """The moment after a bar's decision, with its orders not yet filled. Its size never grows.

    time, utc, close, vol: that bar's. gaps: how many bars in a row have come late.
    features: `FeatureStream.state`. accounts: each seed's `SeedAccount.state()`.
    direction, target, conviction: the ensemble's decision.
    """

    time: int
    utc: bool
    close: float
    vol: float
    gaps: int
    features: dict[str, float]
    accounts: list[dict[str, float]]
    direction: int
    target: float
    conviction: float


def save(path: Path, model: str, state: State | None) -> None:
    """`model` is the model's fingerprint. An earlier state at `path` is replaced; any other file is not."""
    if path.is_file() and path.stat().st_size and not _is_state(path):
        raise RunError(f"{path} is not a predictor's state, and would be overwritten. Give another path.")
    content = None if state is None else asdict(state)
    header = {"kind": KIND, "format": FORMAT, "model": model, "checksum": _checksum(content)}
    write_json(path, header | {"state": content})


def load(path: Path, model: str) -> State | None:
    stored = read_json(path, FORMAT)
    if stored.get("kind") != KIND:
        raise RunError(f"{path} is not a predictor's state. Give the file that Predictor.save wrote.")
    if "state" not in stored or stored.get("checksum") != _checksum(stored["state"]):
        raise DamagedFileError(f"{path} is damaged: its checksum does not match.")
    if stored.get("model") != model:
        raise RunError(f"{path} was saved with another model. Start a new Predictor and warm it up.")
    return None if stored["state"] is None else State(**stored["state"])


def _is_state(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return KIND.encode() in file.read(100)
    except OSError:
        return False


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
