"""What a whole account is asked to do over a window, and the record of what it did."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.core.track import RUINED, STOPPED, WAITED
from agent.dataset.bars import Floats, Mask
from agent.dataset.steps import Step

ROUNDING = 1e-9  # of a lot or of a limit
RICHEST = 1e300


class Wish(NamedTuple):
    """What an account is asked for at a close: floats for one instrument, else arrays over instruments."""

    wanted: Any  # exposure
    full: Any  # the exposure of a full position
    band: Any  # the smallest order that is sent, in full positions; infinite where none is asked for
    lot: Any  # the value of one lot over the starting capital; 0 without lots
    live: Any  # whether the instrument takes an order now


class Limits(NamedTuple):
    """An account's costs and limits, as plain numbers."""

    rate: Any  # fee plus slippage
    carry_long: Any
    carry_short: Any
    stop_vols: Any
    cash_rate: Any
    min_order: Any
    drift_limit: Any
    max_leverage: Any


class Mandate(NamedTuple):
    """One account over one window, from flat. The steps and the wish are [moments, instruments].

    years: from each moment to the next. funded: whether each instrument's value ties up cash.
    equity: at the start, over the starting capital. Only lots depend on it.
    """

    steps: Step
    years: Floats
    funded: Mask
    wish: Wish
    limits: Limits
    equity: float = 1.0


class Book(NamedTuple):
    """An account at a close. ordered: the exposure of an order that has yet to fill; else that held."""

    held: Any = 0.0
    ordered: Any = 0.0
    stop: Any = 0.0  # its price over the close, less 1
    equity: Any = 1.0  # over the starting capital; 0 once ruined


class Record(NamedTuple):
    """What a run notes at each moment."""

    exposure: Any
    target: Any
    net: Any
    closing: Any
    turnover: Any
    cost: Any
    stopped: Any
    interest: Any  # the account's, for every instrument


@dataclass(frozen=True, eq=False)
class Holdings:
    """Row t holds the orders at moment t and what they earned by the next, over the equity at t.

    All but `interest` are [moments, instruments], and mean what they do in a `Track`. A row's `net` and
    `interest` add up to the account's return. cost: the fees and spread paid. target: the standing order.
    """

    exposure: Floats
    target: Floats
    net: Floats
    closing: Floats
    turnover: Floats
    cost: Floats
    flags: NDArray[np.int8]
    interest: Floats

    @classmethod
    def idle(cls, moments: int, instruments: int) -> "Holdings":
        exposure, target, net, closing, turnover, cost = np.zeros((6, moments, instruments))
        flags = np.zeros((moments, instruments), np.int8)
        return cls(exposure, target, net, closing, turnover, cost, flags, np.zeros(moments))

    def __len__(self) -> int:
        return len(self.interest)

    @property
    def filled(self) -> Floats:
        """The exposure that each row went on with: an order that waits, or is the last, changes nothing."""
        filled = np.where(self.flags & WAITED, self.exposure, self.target)
        filled[-1:] = self.exposure[-1:]
        return filled


def finished(record: Any, mandate: Mandate) -> Holdings:
    """A run's [fields of `Record`, moments, instruments] as holdings. It loses no more than it has."""
    record[2:, -1:] = 0
    noted = Record(*record)
    flags = (STOPPED * (noted.stopped > 0) + WAITED * (mandate.steps.blocked > 0)).astype(np.int8)
    total = noted.net.sum(1) + noted.interest[:, 0]
    for ruin in np.flatnonzero(total <= -1)[:1]:
        for column in (noted.net, noted.interest):
            column[ruin] /= -total[ruin]
        noted.closing[ruin] = noted.closing[ruin].clip(-1)
        record[:, ruin + 1 :] = 0
        flags[ruin:] |= RUINED
    return Holdings(*noted[:6], flags, noted.interest[:, 0])
