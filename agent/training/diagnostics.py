"""`diag.jsonl`, and the curves that the report and W&B draw from the same history."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import entr

from agent.constants import DEFAULT_NEG_CAP, DEFAULT_POS_CAP
from agent.core.members import History
from agent.isv import slots as s

Curve = NDArray[np.float32]  # [points, members]

_SHARES = (s.SHARE_SHORT, s.SHARE_HOLD, s.SHARE_LONG, s.SHARE_FLAT)
_HEADLINES = (s.POSITION_CHANGES, s.CRITIC_LOSS)
_DIGITS = 7  # about as many as a float32 holds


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
    moving = {x.name: curve(history, x) for x in s.SETTING_SLOTS.values() if x.writer != s.USER}
    blocks = moving, controller_curves(history), headline_curves(history), signal_curves(history)
    tables = [np.stack(list(block.values()), -1) for block in blocks]
    fixed, outputs = _fixed_settings(history), _outputs()
    with open(path, "w", encoding="ascii", newline="\n") as file:
        for point, step in enumerate(history.steps.tolist()):
            rows = (_records(block, table[point]) for block, table in zip(blocks, tables, strict=True))
            lines = [
                {
                    "step": step,
                    "member": member,
                    "isv_config": fixed[member] | settings,
                    "controllers": {
                        name: values[slots[0].name] if len(slots) == 1 else [values[x.name] for x in slots]
                        for name, slots in outputs.items()
                    },
                    **headlines,
                    "signals": signals,
                }
                for member, (settings, values, headlines, signals) in enumerate(zip(*rows, strict=True))
            ]
            # Twice as quick as the standard library's encoder.
            file.write(pd.DataFrame(lines).to_json(orient="records", lines=True, double_precision=15))


def _outputs() -> dict[str, tuple[s.Slot, ...]]:
    return s.controller_outputs() | {"temperature": (s.TEMPERATURE,)}


def _in_force(slot: s.Slot, values: Curve) -> Curve:
    if not slot.unset:
        return values
    valid = (values >= np.float32(slot.low)) & (values <= np.float32(slot.high))
    return np.where(valid, values, np.float32(DEFAULT_POS_CAP if slot.low > 0 else DEFAULT_NEG_CAP))


def _records(names: Iterable[str], values: NDArray[np.float32]) -> list[dict[str, float]]:
    """A dict for each row, in short decimals."""
    exact = np.where(np.isfinite(values), values, np.nan).astype(np.float64)
    magnitude = np.floor(np.log10(np.abs(exact) + (exact == 0)))
    scale = 10 ** np.maximum(_DIGITS - 1 - magnitude, 0)
    return [dict(zip(names, row, strict=True)) for row in (np.round(exact * scale) / scale).tolist()]


def _fixed_settings(history: History) -> list[dict[str, Any]]:
    """Each member's unchanging settings, in the fewest digits that give the same float32."""
    fixed = {x.name: curve(history, x)[0] for x in s.SETTING_SLOTS.values() if x.writer == s.USER}
    rows = np.stack(list(fixed.values()), -1).astype(str).astype(np.float64).tolist()
    return [
        {name: int(x) if x.is_integer() else x for name, x in zip(fixed, row, strict=True)} for row in rows
    ]
