"""Doubts: evidence that a fill price could not have been had, or that an input was not known at its time."""

from agent.dataset.doubts.doubt import BLOCKS, KINDS, MENDED, ROWS, Action, Doubt, check_trust, condense
from agent.dataset.doubts.finding import find_doubts, under_fill
from agent.dataset.doubts.peers import SharedMoves
from agent.dataset.doubts.wild import jump_warnings

__all__ = [
    "BLOCKS",
    "KINDS",
    "MENDED",
    "ROWS",
    "Action",
    "Doubt",
    "SharedMoves",
    "check_trust",
    "condense",
    "find_doubts",
    "jump_warnings",
    "under_fill",
]
