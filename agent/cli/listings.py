"""The settings and the ISV's slots, listed for people and for programs."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from agent.config.table import SETTINGS
from agent.io import formats
from agent.io.progress import printable
from agent.isv.slots import SLOTS, Slot

_WIDTH_IN_A_PIPE = 200  # so that grep finds whole rows
_HEADERS = ("Setting (--section.key=value)", "Default", "Meaning")
# What `--help` lists, in plainer words than `--help-all`.
FIRST_SETTINGS = {
    "market.fee_bps": "Your fee on each order, in basis points: 10 is 0.1%.",
    "market.slippage_bps": "How much worse than its bar's price an order fills, in basis points.",
    "market.terms": "A CSV with each instrument's own costs, group, multiplier and lot size.",
    "model.kind": "What is traded: agent (the default), ridge, trees, momentum, or your own forecast.",
    "data.features": "Columns of your own for the model to learn from, such as carry,sentiment.",
    "data.members": "A CSV of symbol, start and end: when each instrument may be held.",
    "train.test_start": "The date from which to test, such as 2020-01-01. Unset: the last 40% of the bars.",
    "train.steps": "How long the agent trains, such as 500k or 3M. Unset: from the data's size.",
    "account.allow_short": "false never sells short.",
    "account.target_volatility": "The yearly volatility to stay under, such as 0.1 for 10%.",
    "account.max_weight": "The most to hold of one instrument: 0.05 is 5% of the equity.",
    "account.benchmark": "An index to beat: one of the symbols, or a file of bars.",
}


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
    keys = [key for one in prefixes for key in SETTINGS if one in (key, key[: key.index(".") + 1])]
    rows = [
        (
            f"--{key}",
            formats.setting(setting.default),
            f"{setting.help} {f'({_bounds(setting.slot)})' if setting.slot else ''}",
        )
        for key in keys
        for setting in [SETTINGS[key]]
    ]
    print_rows(rows, _HEADERS)


def print_first_settings(prefixes: tuple[str, ...]) -> None:
    rows = [
        (f"--{key}", formats.setting(SETTINGS[key].default), text) for key, text in FIRST_SETTINGS.items()
    ]
    print_rows(rows, _HEADERS)
    count = sum(key.startswith(prefixes) for key in SETTINGS)
    print(f"\nThese are the settings to start with. `isv-agent train --help-all` lists all {count}.")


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
