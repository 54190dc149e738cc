"""Doubts: evidence that a fill price could not have been had, or that an input was not known at its time.

Opens equal to the close before, bars without wicks, absent or constant volume, and momentum or reversion that
fades smoothly are all ordinary, and raise none. So these pass unseen: a faint bounce or smoothing, a few rows
that have changed places, and days whose rows run backward in a file of closes alone.
"""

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
