"""The table of every setting, by `section.key`, and the checks on a value for one."""

import difflib
import reprlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from agent.config.casting import TRUTH, cast
from agent.config.formulas import FORMULAS, formula_texts, gathered
from agent.config.sections import SECTIONS
from agent.errors import SettingsError
from agent.isv import slots
from agent.isv.bootstrap import check_setting, setting_slot

CLOSE = 0.82  # a likeness of names: one letter in six may be wrong
# Slots that go by another section than `isv`, under the names that a trader looks for.
SLOT_SECTIONS = {slot.name: "market" for slot in (*slots.COST_SLOTS, slots.IMPACT, slots.PRICE_LIMIT)}
SLOT_SECTIONS |= {slot.name: "account" for slot in slots.ACCOUNT_SLOTS}
_SHAPE_HELP = {
    "lanes": "Accounts that a member trades side by side.",
    "horizon": "Bars that each lane moves in a tick.",
    "hidden": "Width of the critic's two hidden layers.",
    "batch": "Replay rows that the critic learns from in a tick.",
    "replay": "Rows in a member's replay ring.",
}


@dataclass(frozen=True)
class Setting:
    """One key. `slot` is set where its value lives in the ISV."""

    kind: Any
    default: Any
    help: str
    slot: slots.Slot | None = None


def _table() -> dict[str, Setting]:
    table = {}
    for section, kind in SECTIONS.items():
        for item in (item for item in fields(kind) if "derived" not in item.metadata):
            text = item.metadata.get("help") or _SHAPE_HELP.get(item.name, "")
            table[f"{section}.{item.name}"] = Setting(item.type, item.default, text)
    for name, slot in slots.SETTING_SLOTS.items():
        key, number = f"{SLOT_SECTIONS.get(name, 'isv')}.{name}", int if slot.whole else float
        plain = Setting(number, number(slot.default), "")
        own = table[key] if key in table and table[key].default is None else plain
        table[key] = replace(own, help=f"{slot.meaning[0].upper()}{slot.meaning[1:]}.", slot=slot)
    return table


SETTINGS = _table()


def canonical(key: str) -> str:
    """The table's name for a key, or an error that suggests the nearest. Some slots have two."""
    section, _, name = key.replace("-", "_").partition(".")
    known = f"{SLOT_SECTIONS.get(name, section) if section == 'isv' else section}.{name}"
    if known in SETTINGS:
        return known
    if section == "isv" and name in slots.SLOTS:
        setting_slot(name)  # refuses a slot that training writes
    nearest = _close_to(section, (name or section)[:100])
    hint = f"Did you mean {nearest}?" if nearest else "`isv-agent train --help-all` lists the settings."
    raise SettingsError(f"Unknown setting {key if len(key) < 100 else reprlib.repr(key)}. {hint}")


def _close_to(section: str, name: str) -> str | None:
    """The setting that was probably meant. Only the names are compared, since many share each section."""

    def closeness(key: str) -> tuple[float, bool]:
        own_section, _, own = key.partition(".")
        swapped = sorted(name) == sorted(own)
        shortened = own_section == section and name in (own.partition("_")[2], own.rpartition("_")[0])
        one_letter = len(name) == len(own) > 4 and sum(map(str.__ne__, name, own)) == 1
        ratio = difflib.SequenceMatcher(None, name, own).ratio()
        return max(
            ratio, CLOSE * (swapped or one_letter or (shortened and bool(name)))
        ), own_section == section

    best = max(SETTINGS, key=closeness)
    return best if closeness(best)[0] >= CLOSE else None


def _checked(key: str, value: object) -> Any:
    setting = SETTINGS[key]
    slot = setting.slot
    if key == FORMULAS:
        return formula_texts(value)
    if slot is None:
        return cast(key, value, setting.kind)
    if slot.whole and (slot.low, slot.high) == (0, 1) and isinstance(value, str | bool):
        value = {word: int(truth) for word, truth in TRUTH.items()}.get(str(value).lower(), value)
    number = cast(key, value, setting.kind)
    check_setting(slot.name, number or 0, key)
    return number


def checked(values: Mapping[str, object]) -> dict[str, Any]:
    """`section.key` values under the table's names, cast and within their bounds."""
    result: dict[str, Any] = {}
    for written, raw in gathered(values).items():
        if written.startswith("isv.") and (default := slots.RETIRED.get(written.removeprefix("isv."))):
            if cast(written, raw, float) != default:
                warnings.warn(f"{written} no longer has any effect.", stacklevel=2)
            continue
        key = canonical(written)
        value = _checked(key, raw)
        if result.setdefault(key, value) != value:
            raise SettingsError(f"{key} is given twice, as {result[key]} and (through {written}) as {value}.")
    return result
