"""A predictor's state as a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent.dataset.fills import FillRule
from agent.errors import RunError
from agent.io.storage import DamagedFileError, read_json, write_json
from agent.live.guards import Alarm
from agent.live.handover import taken_over
from agent.live.new_bars import LIVE_SETTINGS, with_settings
from agent.live.roster import Roster
from agent.live.state import State
from agent.study import upgrade
from agent.study.model import StoredModel

FORMAT = 2
KIND = "isv-agent predictor"


class Kept(NamedTuple):
    """All that a predictor keeps. settings: those that differ from the run's. alarms: of the latest bars."""

    roster: Roster
    settings: Mapping[str, Any]
    state: State | None = None
    alarms: Sequence[Alarm] = ()


def save(path: Path, kept: Kept) -> None:
    """An earlier state at `path` is replaced; any other file is not."""
    roster, settings, state, alarms = kept
    if path.is_file() and path.stat().st_size and not _is_state(path):
        raise RunError(f"{path} is not a predictor's state, and would be overwritten. Give another path.")
    header = {"kind": KIND, "format": FORMAT, "model": roster.model.fingerprint, "settings": dict(settings)}
    fills = {symbol: rule.to_json() for symbol, rule in roster.fills.items()}
    venue = {"shares": roster.shares, "fills": fills, "lagged": roster.model.venue.lagged}
    write_json(path, header | venue | {"alarms": alarms, "state": state and state.to_json()})


def load(path: Path, model: StoredModel) -> Kept:
    """What was saved with this model, or with the one that it was retrained from."""
    stored = read_json(path, FORMAT)
    if stored.get("kind") != KIND:
        raise RunError(f"{path} is not a predictor's state. Give the file that Predictor.save wrote.")
    if not upgrade.intact_predictor(stored):
        raise DamagedFileError(f"{path} is damaged: its checksum does not match.")
    if (saver := stored.get("model")) not in (model.fingerprint, model.succeeds):
        raise RunError(f"{path} was saved with another model. Start a new Predictor and warm it up.")
    stored = upgrade.predictor_state(stored, len(model.features))
    roster = Roster.of(with_settings(model, stored["settings"], LIVE_SETTINGS))
    fills = {symbol: FillRule.from_json(rule) for symbol, rule in stored["fills"].items()}
    own = saver == model.fingerprint
    if not own:  # the new model's bars were judged anew
        known = (
            model.venue.fills if model.venue.several else dict.fromkeys(fills, *model.venue.fills.values())
        )
        fills = {symbol: known.get(symbol, rule) for symbol, rule in fills.items()}
    roster = roster.joined_by(fills).lagging(own and stored.get("lagged", False))
    if (state := stored["state"]) is not None:
        state = State.from_json(roster, state) if own else taken_over(roster, state, stored["shares"])
    return Kept(roster, stored["settings"], state, list(map(Alarm._make, stored["alarms"])))


def _is_state(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return KIND.encode() in file.read(100)
    except OSError:
        return False
