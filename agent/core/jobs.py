"""What a trained member is asked to trade, and what comes of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.core.records import Kelly
from agent.core.track import Track

# Bits of a cue.
DECIDES = 1  # without it the bar is a Hold, the networks are not run, and conviction stays as last decided
FLATTEN = 2  # order 0, whatever else holds
LEARNS = 4  # Kelly's sums take the trades that close on this row
REVIVES = 8  # ruin on this row only makes the account flat
ORDINARY = DECIDES | LEARNS
NO_TRADES = Kelly()


@dataclass(frozen=True, eq=False)
class Job:
    """One account, from flat. member: a row of the policies. rows: of the market. cues: one for each row.

    The last row's order is placed and not filled, so nothing after that row's close is read.
    """

    member: int
    rows: range
    cues: NDArray[np.int8]
    kelly: Kelly = NO_TRADES

    def __post_init__(self) -> None:
        if len(self.cues) != len(self.rows):
            raise ValueError(f"A job of {len(self.rows)} rows has {len(self.cues)} cues.")


class Traded(NamedTuple):
    track: Track
    kelly: Kelly  # the sums at the end
