"""The slot table of docs/isv.md. `python -m tests.isv.isv_table` brings that page up to date."""

from math import isinf
from pathlib import Path

from agent.config.table import SLOT_SECTIONS
from agent.isv.slots import SLOTS

PAGE = Path(__file__).parents[2] / "docs" / "isv.md"
MARKER = "<!-- Generated from agent/isv/slots.py by `python -m tests.isv.isv_table`. -->"


def number(value):
    return f"{int(value):,}" if value == int(value) else f"{value:g}"


def bounds(slot):
    if isinf(slot.low):
        return ""
    return ("0, or " if slot.unset else "") + f"{number(slot.low)} to {number(slot.high)}"


def table(title, header, rows):
    lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
    return f"\n\n### {title}\n\n" + "\n".join(lines)


def current_page():
    prose, _ = PAGE.read_text().split(MARKER)
    slots = sorted((slot for slot in SLOTS.values() if slot.name not in SLOT_SECTIONS), key=lambda x: x.index)
    settings = table(
        "Settings",
        ("Index", "Name", "Default", "Bounds", "Meaning"),
        [(str(x.index), f"`{x.name}`", number(x.default), bounds(x), x.meaning) for x in slots if x.setting],
    )
    written = table(
        "Outputs and signals",
        ("Index", "Name", "Meaning"),
        [
            (str(x.index), f"`{x.name}`", f"{x.meaning} ({bounds(x)})" if bounds(x) else x.meaning)
            for x in slots
            if not x.setting
        ],
    )
    return f"{prose}{MARKER}{settings}{written}\n"


if __name__ == "__main__":
    PAGE.write_text(current_page())
