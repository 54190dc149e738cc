"""A predictor's state, and its file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Bars
from agent.dataset.fills import FillRule
from agent.dataset.panel import Panel
from agent.errors import RunError
from agent.io.storage import DamagedFileError, read_json, write_json
from agent.live.guards import Fault, Waiver
from agent.live.handover import taken_over
from agent.live.new_bars import LIVE_SETTINGS, with_settings
from agent.live.paper import Checkpoint, PaperAccount
from agent.live.screen import ScreenState
from agent.study.model import StoredModel
from agent.study.stored_state import state_from_arrays, state_to_arrays
from agent.study.upgrade.predictor import intact_predictor, predictor_file

FORMAT = 3
KIND = "isv-agent predictor"


class PredictorState(NamedTuple):
    """settings: those that differ from the run's. found: the faults of the latest call.

    late: by symbol, how many bars in a row have come late. unwanted: see `NewBars`.
    """

    account: PaperAccount
    settings: Mapping[str, Any]
    found: tuple[Fault, ...] = ()
    late: Mapping[str, int] = {}
    unwanted: tuple[Waiver, ...] = ()


def save(path: Path, state: PredictorState) -> None:
    """An earlier state at `path` is replaced; any other file is not."""
    if path.is_file() and path.stat().st_size and not _is_state(path):
        raise RunError(f"{path} is not a predictor's state, and would be overwritten. Give another path.")
    account = state.account
    model, (screen, pipeline) = account.model, account.settled
    arrays = {} if pipeline is None else state_to_arrays(pipeline, model.strategy)
    content = {
        "kind": KIND,
        "format": FORMAT,
        "model": model.fingerprint,
        "settings": dict(state.settings),
        "features": model.feature_set.names,
        "lagged": model.feature_set.lagged,
        "fills": {symbol: model.execution.fill_of(symbol).to_json() for symbol in account.screen.symbols},
        "symbols": pipeline and pipeline.symbols,
        "state": {name: _to_json(array) for name, array in arrays.items()},
        "screen": screen.to_json(),
        "recent": account.recent and _panel_to_json(account.recent),
        "waived": account.waived,
        **{name: getattr(state, name) for name in ("found", "late", "unwanted")},
    }
    write_json(path, content)


def load(path: Path, model: StoredModel) -> PredictorState:
    """What was saved with this model, or with the one that it was retrained from."""
    stored = read_json(path, FORMAT)
    if stored.get("kind") != KIND:
        raise RunError(f"{path} is not a predictor's state. Give the file that Predictor.save wrote.")
    if not intact_predictor(stored):
        raise DamagedFileError(f"{path} is damaged: its checksum does not match.")
    if stored.get("model") not in (model.fingerprint, model.succeeds):
        raise RunError(f"{path} was saved with another model. Start a new Predictor and warm it up.")
    own, stored = stored["model"] == model.fingerprint, predictor_file(stored, model.strategy)
    if tuple(stored["features"]) != model.feature_set.names:
        raise RunError("The retrained model has other features. Start a new Predictor and warm it up.")
    model = with_settings(model, stored["settings"], LIVE_SETTINGS)
    if model.several:  # with what was settled for the symbols that it never saw
        fills = {symbol: FillRule.from_json(rule) for symbol, rule in stored["fills"].items()}
        feature_set = replace(
            model.feature_set, lagged=model.feature_set.lagged or (own and stored["lagged"])
        )
        model = replace(model, fills={**fills, **model.fills}, feature_set=feature_set)

    pipeline = None
    if arrays := {name: np.array(values, kind) for name, (kind, values) in stored["state"].items()}:
        symbols, strategy = stored["symbols"], model.strategy
        pipeline = state_from_arrays(arrays, symbols, strategy) if own else taken_over(model, arrays, symbols)
    settled = Checkpoint(ScreenState.from_json(stored["screen"]), pipeline)
    account = replace(
        PaperAccount.of(model, list(stored["fills"])),
        now=settled,
        settled=settled,
        recent=stored["recent"] and _panel_from_json(stored["recent"], tuple(stored["fills"])),
        waived=tuple(map(Waiver._make, stored["waived"])),
    )
    found, unwanted = tuple(map(Fault._make, stored["found"])), tuple(map(Waiver._make, stored["unwanted"]))
    return PredictorState(account.after(None, ())[0], stored["settings"], found, stored["late"], unwanted)


def _to_json(array: NDArray[Any]) -> tuple[str, Any]:
    """Its type and its values. JSON has no NaN or infinity, so those are text."""
    finite = np.isfinite(array)
    values = array if finite.all() else np.where(finite, array.astype(object), array.astype(str))
    return array.dtype.name, values.tolist()


def _panel_to_json(panel: Panel) -> dict[str, Any]:
    columns = {name: _to_json(one) for name, one in vars(panel.bars).items() if isinstance(one, np.ndarray)}
    extra = {name: column.tolist() for name, column in panel.bars.extra.items()}
    return {"starts": panel.starts.tolist(), "utc": panel.utc, "columns": columns, "extra": extra}


def _panel_from_json(stored: Mapping[str, Any], symbols: tuple[str, ...]) -> Panel:
    columns: dict[str, Any] = {
        name: np.array(values, kind) for name, (kind, values) in stored["columns"].items()
    }
    extra = {name: np.array(values) for name, values in stored["extra"].items()}
    return Panel(Bars(**columns, utc=stored["utc"], extra=extra), np.array(stored["starts"]), symbols)


def _is_state(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return KIND.encode() in file.read(100)
    except OSError:
        return False
