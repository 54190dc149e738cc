"""Many instruments' warnings in a few lines."""

import re
from collections import defaultdict
from collections.abc import Iterable

from agent.dataset.reader.table import listed

_NAMED = 5  # symbols that a warning lists


def condensed(warnings: Iterable[tuple[str, str]]) -> list[str]:
    """One line for each kind of warning: the first symbol's text, and who else has one like it."""
    kinds: dict[str, dict[str, str]] = defaultdict(dict)
    for symbol, text in warnings:
        kinds[_kind(text)].setdefault(symbol or text, text)
    lines = []
    for texts in kinds.values():
        (first, text), *others = texts.items()
        if first == text:  # about the source, and no one symbol
            lines.append(text + f" There are {len(others):,} more like this." * bool(others))
        elif len(set(texts.values())) == 1:
            lines.append(
                f"{listed(texts, _NAMED)}{f' ({len(texts):,} in all)' * (len(texts) > _NAMED)}: {text}"
            )
        else:
            rest = listed(list(texts)[1:], _NAMED)
            lines.append(f"{listed([first])}: {text} Likewise {len(others):,} more ({rest}).")
    return lines


def _kind(text: str) -> str:
    """A warning's first words, less its figures, its files and its quoted cells."""
    if not text.startswith("The feature"):
        text = re.sub(r"^.{0,300}?, (?:line|row|record) \d+:|'[^']*'|\S+[./]\w\S*", "", text)
    most = 12 if text.startswith(("Applied", "The feature")) else 5
    return " ".join(re.sub(r"[-+]?\d[\d,.%]*|s\b", "", text).split()[:most]).partition(" it has a rank")[0]
