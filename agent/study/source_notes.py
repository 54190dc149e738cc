"""Notes on how a result's bars were read: which doubts were waived, and what the prices are adjusted for."""

from collections import Counter

from agent.evaluation.findings import DoubtsWaived, Note, PricesAdjusted
from agent.study.source import Source


def source_notes(source: Source) -> list[Note]:
    trust, several = source.config.data.trust, source.universe.several
    adjusted = Counter(source.adjusted_for.values()).items()
    return [
        *([DoubtsWaived(trust)] if trust else []),
        *(PricesAdjusted(kind, count if several else None) for kind, count in adjusted),
    ]
