"""The record of an account over a window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Floats
from agent.ledger.flags import WAITED


@dataclass(frozen=True, eq=False)
class Holdings:
    """Row t holds the orders at time t and what they earned by the next, over the equity at t.

    These are [times, instruments]:
    exposure: position value over equity, before the order. target: the same, as the standing order has it.
    net: the instrument's part of the account's return, after costs. With `interest`, a row's add up to it.
    closing: where the order ended a trade, that trade's part of `net` (its gap, income and exit cost).
    turnover: the value traded, stops included. cost: the fees, spread and impact paid.
    flags: see `ledger.flags`.

    These are [times]:
    interest. equity: over the whole account's starting capital. impact: its part of the row's `cost`.
    bound, passed: the `LimitFlag`s of the limits that held the orders back, and of those that could not hold.
    variance, factor_variance: the optimiser's forecast for a bar, relative to any benchmark, and the factors'
    part of it. factor_net: what the factors earned. These three are 0 without the optimiser.
    """

    exposure: Floats
    target: Floats
    net: Floats
    closing: Floats
    turnover: Floats
    cost: Floats
    flags: NDArray[np.int8]
    interest: Floats
    equity: Floats
    impact: Floats
    variance: Floats
    factor_variance: Floats
    factor_net: Floats
    bound: NDArray[np.int8]
    passed: NDArray[np.int8]

    @classmethod
    def empty(cls, times: int, instruments: int) -> "Holdings":
        tables = dict(zip(cls.__match_args__, np.zeros((6, times, instruments)), strict=False))
        flags = np.zeros((times, instruments), np.int8)
        totals = dict(zip(cls.__match_args__[7:], np.zeros((6, times)), strict=False))
        return cls(
            **tables, flags=flags, **totals, bound=np.zeros(times, np.int8), passed=np.zeros(times, np.int8)
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Holdings"]) -> "Holdings":
        """Those of consecutive windows."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            **{name: np.concatenate([vars(part)[name] for part in parts]) for name in cls.__match_args__}
        )

    @classmethod
    def total(cls, accounts: Sequence["Holdings"]) -> "Holdings":
        """Sub-accounts as one, each by its equity. A flag is set where all of them have it."""
        if len(accounts) == 1:
            return accounts[0]
        equity = np.sum([account.equity for account in accounts], 0)
        weights = [account.equity / np.where(equity > 0, equity, 1) for account in accounts]
        sums: dict[str, Any] = {
            name: sum(
                (vars(account)[name].T * weight).T for account, weight in zip(accounts, weights, strict=True)
            )
            for name in cls.__match_args__
            if name not in ("flags", "equity", "bound", "passed")
        }
        sums |= {
            name: np.bitwise_or.reduce([vars(one)[name] for one in accounts]) for name in ("bound", "passed")
        }
        return cls(
            **sums, flags=np.bitwise_and.reduce([account.flags for account in accounts]), equity=equity
        )

    def __len__(self) -> int:
        return len(self.interest)

    @property
    def filled(self) -> Floats:
        """The exposure that each row went on with: an order that waits, or is the last, changes nothing."""
        return np.where(self.flags & WAITED, self.exposure, self.target)
