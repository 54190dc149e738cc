"""What a result's notes say of its bars' source: what was waived, and what the prices allow for."""

from collections import Counter
from collections.abc import Sequence

from agent.evaluation.cautions import TOO_GOOD_TO_BE_REAL
from agent.io import formats
from agent.study.source import Source

_ADJUSTED = {
    "none": "be as traded, so dividends are paid and splits applied",
    "splits": "allow for splits already, so only dividends are paid",
    "all": "allow for dividends and splits already, so neither is applied",
}


def notes_on(source: Source, found: Sequence[str]) -> list[str]:
    """An assessment's notes, and how the bars were read. The built-in market is meant to be too good."""
    notes = [note for note in found if not (source.planted and TOO_GOOD_TO_BE_REAL in note)]
    trust = source.config.data.trust
    if trust:
        kinds = "every kind" if "all" in trust else ", ".join(trust)
        notes.append(f"data.trust waives doubts of {kinds}: no such flaw was looked for, or mended.")
    for allowed, count in Counter(source.adjusted_for.values()).items():
        whose = f" of {formats.plural(count, 'instrument')}" if source.universe.several else ""
        notes.append(f"The prices{whose} were taken to {_ADJUSTED[allowed]} (data.adjusted={allowed}).")
    return notes
