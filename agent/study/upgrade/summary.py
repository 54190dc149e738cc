"""Gives a summary of format 1 or 2 the findings that today's has. This alone reads a sentence back."""

from collections.abc import Mapping
from typing import Any

from agent.evaluation.findings import Evidence, Reason

_BLOCKED = "The result may come of a flaw in the data ("


def todays_summary(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run's or a backtest's summary. Format 1 had no doubts and no advice, and neither had typed notes."""
    if stored["format"] > 2:
        return dict(stored)
    summary = {"advice": "", "doubts": [], **stored}
    advice = summary["advice"]
    blocking = advice.removeprefix(_BLOCKED).partition(")")[0] if advice.startswith(_BLOCKED) else None
    findings: dict[str, Any] = {
        "reason": _reason(summary, bool(blocking)).value,
        "blocking_doubt": blocking,
        "bars_checked": "doubts" in stored,
        "doubt_lines": [
            f"Doubt: {doubt['sentence']} {doubt['remedy']}"
            for doubt in summary["doubts"]
            if doubt["sentence"] not in summary["sentence"]
        ],
        "notes": [],
        "advice": _advice(advice, summary["notes"]) if advice else None,
    }
    return summary | {"findings": findings}


def _reason(summary: Mapping[str, Any], blocked: bool) -> Reason:
    """Format 1 called an account an edge on its t values alone, even one that lost by its size."""
    test, statistical = summary["test"], Evidence(**summary["evidence"]).reason
    total = test["total_return"]
    if not test["bars"]:
        return Reason.TOO_FEW_BARS
    if summary["account"]["ruined"] if "account" in summary else total is not None and total <= -1:
        return Reason.RUINED
    behind_cash = total is not None and total <= 0 and "account" not in summary
    if statistical is Reason.SIGNIFICANT and (behind_cash or summary["sentence"].startswith("No edge at")):
        return Reason.OVERSIZED
    return Reason.DOUBTFUL_DATA if blocked else statistical


def _advice(advice: str, notes: list[str]) -> dict[str, Any]:
    """Format 2's ended with its command in backticks, whose settings were numbers."""
    text, _, line = advice.removesuffix("`").rpartition(" `isv-agent ")
    for note in notes:
        text = text.replace(f"{note} ", "")
    name, *words = line.split()
    settings = {key: float(value) for key, _, value in (word[2:].partition("=") for word in words) if value}
    command = {"name": name, "arguments": [word for word in words if "=" not in word], "settings": settings}
    return {"diagnosis": None, "step": None, "command": command, "text": text}
