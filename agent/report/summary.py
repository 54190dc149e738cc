"""An assessment as summary.json: its figures, its sentences, and the findings that they were made from."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from agent.dataset.doubts import BLOCKS, condense
from agent.evaluation.assessment import Assessment
from agent.evaluation.findings import Advice, ImplausibleSharpe, Note
from agent.evaluation.notes import notes_on
from agent.io.outputs import plain
from agent.report.sentences.advice import advice_text, command_line
from agent.report.sentences.doubts import doubt_lines
from agent.report.sentences.notes import note_text
from agent.report.sentences.verdict import conclusion


def summarise(
    assessment: Assessment, advice: Advice | None = None, more: Sequence[Note] = (), planted: bool = False
) -> dict[str, Any]:
    """more: notes to add. planted: this is the built-in market, which is meant to be too good to be real."""
    verdict, figures = assessment.verdict, assessment.summary
    notes = [
        one for one in (*notes_on(assessment), *more) if not (planted and type(one) is ImplausibleSharpe)
    ]
    doubts = [*assessment.inherited, *assessment.doubts]
    if assessment.judged and not verdict.doubt:  # so those that block an instrument do not block the account
        doubts = [doubt.outweighed() if doubt.effect == BLOCKS else doubt for doubt in doubts]
    words = {
        "verdict": verdict.outcome,
        "sentence": str(conclusion(assessment)),
        "notes": [note_text(note) for note in notes],
        "doubts": [doubt.public() for doubt in condense(doubts)],
    }
    findings: dict[str, Any] = {
        "reason": verdict.reason.value,
        "blocking_doubt": verdict.doubt.kind if verdict.doubt else None,
        "bars_checked": True,
        "doubt_lines": doubt_lines(doubts),
        "notes": [{"kind": _snake_case(type(note).__name__), **asdict(note)} for note in notes],
        "advice": None,
    }
    if advice:
        words["advice"] = f"{advice_text(advice, verdict, figures)} `{command_line(advice.command)}`"
        findings["advice"] = {
            "diagnosis": advice.diagnosis.value,
            "step": advice.step.value,
            "command": asdict(advice.command),
            "text": advice_text(advice, verdict, figures, alone=False),
        }
    return {**words, **figures, "findings": plain(findings)}


def _snake_case(name: str) -> str:
    return re.sub("(?<!^)(?=[A-Z])", "_", name).lower()
