"""A member's starting ISV row, from the table's defaults and the user's settings."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from agent.errors import SettingsError
from agent.isv.slots import ISV_SIZE, SETTING_SLOTS, SLOTS, Slot


def setting_slot(name: str) -> Slot:
    """The setting slot of that name, or an error that suggests the nearest."""
    if name in SETTING_SLOTS:
        return SETTING_SLOTS[name]
    if name in SLOTS:
        raise SettingsError(
            f"isv.{name} is not a setting: training writes it. `isv-agent isv` lists the slots."
        )
    raise SettingsError(f"Unknown setting isv.{name}. `isv-agent isv` lists the slots.")


def check_setting(name: str, value: float, key: str = "") -> None:
    """Refuse a name that is no setting slot, or a value that it cannot hold. key: what the user typed."""
    slot, key = setting_slot(name), key or f"isv.{name}"
    if slot.unset and value == 0:
        return
    if not (math.isfinite(value) and slot.low <= value <= slot.high):
        raise SettingsError(f"{key} must lie between {slot.low:g} and {slot.high:g}, not {value:g}.")
    if slot.whole and value != int(value):
        raise SettingsError(f"{key} must be a whole number, not {value:g}.")


def starting_row(settings: Mapping[str, float] | None = None) -> NDArray[np.float32]:
    """The [512] row that a member starts from. Outputs and signals hold the sentinel 0."""
    row = np.zeros(ISV_SIZE, np.float32)
    for slot in SLOTS.values():
        row[slot.index] = slot.default
    for name, value in (settings or {}).items():
        check_setting(name, value)
        row[SLOTS[name].index] = value
    return row
