"""The settings and the ISV's slots, listed for people and for programs."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from agent.config.sections import SETTINGS
from agent.io import formats
from agent.io.progress import printable
from agent.isv.slots import SLOTS, Slot

_WIDTH_IN_A_PIPE = 200  # so that grep finds whole rows
FIRST_SETTINGS = (
    *("market.fee_bps", "market.slippage_bps", "market.terms", "data.features", "data.symbols"),
    *("train.steps", "train.test_start", "train.device", "account.target_volatility", "account.allow_short"),
)


def print_rows(rows: Iterable[Sequence[str]], headers: Sequence[str] = ()) -> None:
    """Aligned columns on stdout. Only the last one wraps."""
    lines = [[Text(printable(cell)) for cell in row] for row in rows]
    table = Table(box=None, show_header=bool(headers), pad_edge=False)
    last = len(lines[0]) - 1
    for number in range(last + 1):
        table.add_column(headers[number] if headers else "", no_wrap=number < last, overflow="fold")
    for line in lines:
        table.add_row(*line)
    console = Console()
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def _bounds(slot: Slot) -> str:
    return f"{slot.low:g} to {slot.high:g}" if math.isfinite(slot.low) else ""


def print_settings(prefixes: tuple[str, ...]) -> None:
    """In the order of `prefixes`, each of which is a key, or a section with its dot."""
    _print_settings([key for one in prefixes for key in SETTINGS if one in (key, key[: key.index(".") + 1])])


def print_first_settings(prefixes: tuple[str, ...]) -> None:
    _print_settings(FIRST_SETTINGS)
    count = sum(key.startswith(prefixes) for key in SETTINGS)
    print(f"\nThese are the settings to start with. `isv-agent train --help-all` lists all {count}.")


def _print_settings(keys: Sequence[str]) -> None:
    rows = [
        (
            f"--{key}",
            formats.setting(setting.default),
            f"{setting.help} {f'({_bounds(setting.slot)})' if setting.slot else ''}",
        )
        for key in keys
        for setting in [SETTINGS[key]]
    ]
    print_rows(rows, ("Setting (--section.key=value)", "Default", "Meaning"))


def slot_records() -> list[dict[str, Any]]:
    """What `isv --json` prints. An unbounded side is null."""
    return [
        {
            "index": slot.index,
            "name": slot.name,
            "default": slot.default,
            "low": slot.low if math.isfinite(slot.low) else None,
            "high": slot.high if math.isfinite(slot.high) else None,
            "setting": slot.setting,
            "writer": slot.writer,
            "reset": slot.reset.value,
            "meaning": slot.meaning,
        }
        for slot in sorted(SLOTS.values(), key=lambda slot: slot.index)
    ]


def print_slots() -> None:
    rows = [
        (str(slot.index), slot.name, formats.setting(slot.default) if slot.setting else "", _meaning(slot))
        for slot in sorted(SLOTS.values(), key=lambda slot: slot.index)
    ]
    print_rows(rows, ("Index", "Name", "Default", "Meaning"))
    print("\nA slot with a default is a setting: --isv.NAME=VALUE. Training writes the others.")


def _meaning(slot: Slot) -> str:
    return f"{slot.meaning} ({_bounds(slot)})" if _bounds(slot) else slot.meaning
