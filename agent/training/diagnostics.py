"""`diag.jsonl`, and the curves that the report and W&B draw from the same history."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from agent.constants import DEFAULT_NEG_CAP, DEFAULT_POS_CAP
from agent.core.members import History
from agent.isv import slots as s

Curve = NDArray[np.float32]  # [points, members]

_COLUMNS = {name: column for column, name in enumerate(s.SLOTS)}
_SHARES = (s.SHARE_SHORT, s.SHARE_HOLD, s.SHARE_LONG, s.SHARE_FLAT)
_OUTPUTS = [slot for outputs in s.CONTROLLER_OUTPUTS.values() for slot in outputs]
_HEADLINES = (s.POSITION_CHANGES, s.CRITIC_LOSS)
_SIGNALS = [slot for slot in s.SLOTS.values() if not (slot.setting or slot in (*_OUTPUTS, *_HEADLINES))]
_FIXED_SETTINGS = [slot for slot in s.SETTING_SLOTS.values() if slot.writer == s.USER]
_MOVING_SETTINGS = [slot for slot in s.SETTING_SLOTS.values() if slot.writer != s.USER]
_NOT_FINITE = re.compile(r"(?<=[:\[,])-?(?:nan|inf)\b")


def curve(history: History, slot: s.Slot) -> Curve:
    """One slot through training."""
    return history.isv[:, :, _COLUMNS[slot.name]]


def action_entropy(history: History) -> Curve:
    """The entropy, in nats, of the moving average of the directions chosen; 0 before the first step."""
    shares = np.stack([curve(history, slot) for slot in _SHARES]).clip(0)
    with np.errstate(invalid="ignore"):  # a diverged member's shares are not finite
        return entr(shares / np.maximum(shares.sum(0), np.finfo(np.float32).tiny)).sum(0)


def controller_curves(history: History) -> dict[str, Curve]:
    """Every controller's outputs by slot name. A cap that is unset appears as the value in force."""
    return {slot.name: _in_force(slot, curve(history, slot)) for slot in _OUTPUTS}


def headline_curves(history: History) -> dict[str, Curve]:
    """`action_entropy`, `position_changes` and `critic_loss`."""
    return {"action_entropy": action_entropy(history)} | {x.name: curve(history, x) for x in _HEADLINES}


def signal_curves(history: History) -> dict[str, Curve]:
    """The other slots that training writes, by name."""
    return {slot.name: curve(history, slot) for slot in _SIGNALS}


def write_diagnostics(path: Path, history: History) -> None:
    """Write a line of strict JSON for each member at each point. A value that is not finite is null."""
    headlines, signals = headline_curves(history), signal_curves(history)
    curves = (
        *(curve(history, slot) for slot in _MOVING_SETTINGS),
        *controller_curves(history).values(),
        *headlines.values(),
        *signals.values(),
    )
    # Most of a line never changes, so each member has a template with only the moving numbers left open.
    moving = (
        f'{_fields([slot.name for slot in _MOVING_SETTINGS])}}},"controllers":{{{_controllers()}}},'
        f'{_fields(list(headlines))},"signals":{{{_fields(list(signals))}}}}}\n'
    )
    templates = [
        f'{{"step":%d,"member":{member},"isv_config":{{{fixed},{moving}'
        for member, fixed in enumerate(_fixed_settings(history))
    ]
    with open(path, "w", encoding="ascii", newline="\n") as file:
        for step, values in zip(history.steps.tolist(), np.stack(curves, axis=-1), strict=True):
            rows = zip(templates, values.tolist(), strict=True)
            text = "".join(template % (step, *row) for template, row in rows)
            file.write(text if np.isfinite(values).all() else _NOT_FINITE.sub("null", text))


def _in_force(slot: s.Slot, values: Curve) -> Curve:
    if not slot.unset:
        return values
    valid = (values >= np.float32(slot.low)) & (values <= np.float32(slot.high))
    return np.where(valid, values, np.float32(DEFAULT_POS_CAP if slot.low > 0 else DEFAULT_NEG_CAP))


def _fields(names: list[str], number: str = "%.7g") -> str:
    return ",".join(f'"{name}":{number}' for name in names)


def _controllers() -> str:
    """A number for each controller, or `[upper, lower]` for a pair of caps."""
    return ",".join(
        f'"{name}":' + ("%.7g" if len(outputs) == 1 else "[%.7g,%.7g]")
        for name, outputs in s.CONTROLLER_OUTPUTS.items()
    )


def _fixed_settings(history: History) -> list[str]:
    """Each member's unchanging settings as JSON fields, in the fewest digits that give the same float32."""
    template = _fields([slot.name for slot in _FIXED_SETTINGS], "%s")
    rows = history.isv[:1, :, [_COLUMNS[slot.name] for slot in _FIXED_SETTINGS]]
    return [template % tuple(row) for row in rows.reshape(-1, len(_FIXED_SETTINGS)).astype(str).tolist()]
