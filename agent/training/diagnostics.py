"""`diag.jsonl`, and the curves that the report and W&B draw from the same history."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from agent.constants import DEFAULT_NEG_CAP, DEFAULT_POS_CAP
from agent.core.members import History
from agent.isv import slots as s

Curve = NDArray[np.float32]  # [points, members]

_SHARES = (s.SHARE_SHORT, s.SHARE_HOLD, s.SHARE_LONG, s.SHARE_FLAT)
_HEADLINES = (s.POSITION_CHANGES, s.CRITIC_LOSS)
_DIGITS = 7  # about as many as a float32 holds
_PLACE, _FIXED = "<value>", "<fixed settings>"
_NOT_A_NUMBER = re.compile(r"(?<=[:,\[])nan")


@dataclass(frozen=True)
class _Field:
    curve: Curve


def curve(history: History, slot: s.Slot) -> Curve:
    """One slot through training."""
    return history.isv[:, :, list(s.SLOTS).index(slot.name)]


def action_entropy(history: History) -> Curve:
    """The entropy, in nats, of the moving average of the directions chosen; 0 before the first step."""
    shares = np.stack([curve(history, slot) for slot in _SHARES]).clip(0)
    with np.errstate(invalid="ignore"):  # a diverged member's shares are not finite
        return entr(shares / np.maximum(shares.sum(0), np.finfo(np.float32).tiny)).sum(0)


def controller_curves(history: History) -> dict[str, Curve]:
    """Every controller's outputs by slot name. A cap that is unset appears as the value in force."""
    return {
        slot.name: _in_force(slot, curve(history, slot)) for slots in _outputs().values() for slot in slots
    }


def headline_curves(history: History) -> dict[str, Curve]:
    """`action_entropy`, `position_changes` and `critic_loss`."""
    return {"action_entropy": action_entropy(history)} | {x.name: curve(history, x) for x in _HEADLINES}


def signal_curves(history: History) -> dict[str, Curve]:
    """The other slots that training writes, by name."""
    shown = {*_HEADLINES, *(slot for slots in _outputs().values() for slot in slots)}
    return {x.name: curve(history, x) for x in s.SLOTS.values() if not (x.setting or x in shown)}


def write_diagnostics(path: Path, history: History) -> None:
    """Write a line of strict JSON for each member at each point. A value that is not finite is null."""
    settings = {x.name: curve(history, x) for x in s.SETTING_SLOTS.values() if x.writer != s.USER}
    blocks = settings, controller_curves(history), headline_curves(history), signal_curves(history)
    moving, controlled, headlines, signals = ({name: _Field(x) for name, x in one.items()} for one in blocks)
    controllers = {
        name: controlled[slots[0].name] if len(slots) == 1 else [controlled[x.name] for x in slots]
        for name, slots in _outputs().items()
    }
    # A line's fields are laid out once, and each line only fills them in: many times quicker than encoding.
    curves: list[Curve] = []

    def place(field: _Field) -> str:
        curves.append(field.curve)
        return _PLACE

    line = {"isv_config": {_FIXED: 0} | moving, "controllers": controllers, **headlines, "signals": signals}
    form = '{"step":%d,"member":%d,' + _encode(line, place)[1:] + "\n"
    form = form.replace(f'"{_PLACE}"', f"%.{_DIGITS}g").replace(f'"{_FIXED}":0', "%s")
    fixed = [_encode(settings)[1:-1] for settings in _fixed_settings(history)]
    table = np.stack(curves, -1)
    table[~np.isfinite(table)] = np.nan
    with open(path, "w", encoding="ascii", newline="\n") as file:
        for step, rows in zip(history.steps.tolist(), table, strict=True):
            text = "".join(form % (step, k, fixed[k], *row) for k, row in enumerate(rows.tolist()))
            file.write(_NOT_A_NUMBER.sub("null", text) if np.isnan(rows).any() else text)


def _encode(content: dict[str, Any], default: Callable[[_Field], str] | None = None) -> str:
    return json.dumps(content, default=default, separators=(",", ":"), allow_nan=False)


def _outputs() -> dict[str, tuple[s.Slot, ...]]:
    return s.controller_outputs() | {"temperature": (s.TEMPERATURE,)}


def _in_force(slot: s.Slot, values: Curve) -> Curve:
    if not slot.unset:
        return values
    valid = (values >= np.float32(slot.low)) & (values <= np.float32(slot.high))
    return np.where(valid, values, np.float32(DEFAULT_POS_CAP if slot.low > 0 else DEFAULT_NEG_CAP))


def _fixed_settings(history: History) -> list[dict[str, Any]]:
    """Each member's unchanging settings, in the fewest digits that give the same float32."""
    fixed = {x.name: curve(history, x)[0] for x in s.SETTING_SLOTS.values() if x.writer == s.USER}
    rows = np.stack(list(fixed.values()), -1).astype(str).astype(np.float64).tolist()
    return [
        {name: int(x) if x.is_integer() else x for name, x in zip(fixed, row, strict=True)} for row in rows
    ]
