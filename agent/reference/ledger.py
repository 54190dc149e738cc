"""The ledger's formula, for plain floats, numpy arrays and torch tensors alike.

`ops` gives `where`, `minimum` and `sign`: it is `Scalars`, or the module `numpy` or `torch`.
"""

from typing import Any

from agent.core.records import Fill, Flows, LedgerTerms
from agent.dataset.steps import Step


class Scalars:
    """The operations on plain floats."""

    minimum = min

    @staticmethod
    def where(condition: bool, chosen: Any, otherwise: Any) -> Any:
        return chosen if condition else otherwise

    @staticmethod
    def sign(x: float) -> float:
        return 1.0 if x > 0 else -1.0 if x < 0 else 0.0


def flows(exposure: Any, target: Any, stop: Any, step: Step, terms: LedgerTerms, ops: Any = Scalars) -> Flows:
    """One instrument's step, from an order for `target`. `stop` is as in `Lane`."""
    where, gap, move = ops.where, step.gap, step.move
    rate, carry_long, carry_short, stop_vols = terms
    target = where(step.blocked > 0, exposure, target)
    side, size, long, opening, closes = ops.sign(target), abs(target), target > 0, 1 + gap, 1 + move
    turns = exposure * target <= 0

    stop = where(turns, gap - side * stop_vols * step.vol * opening, stop)
    stopped = (stop_vols * size > 0) & where(long, step.low <= stop, step.high >= stop)
    end = where(stopped, side * ops.minimum(side * step.stop_from, side * stop), move)

    rate, inherited = rate + step.cost, exposure * (gap + step.income)
    turnover = abs(target - exposure) * opening + stopped * size * (1 + end)
    gross, cost = inherited + target * (end - gap), rate * turnover
    yearly, charge = where(long, carry_long, carry_short), where(long, step.long_charge, step.short_charge)
    carry, ended = (yearly * step.years + charge) * size, turns & (exposure != 0)
    closing = where(ended, inherited - rate * abs(exposure) * opening, 0.0)
    net, value, stop = gross - cost - carry, where(stopped, 0.0, target * closes), (stop - move) / closes
    return Flows(net, gross, cost, carry, closing, turnover, value, stop, target, ended, stopped)


def compound(value: Any, stop: Any, net: Any, ops: Any = Scalars) -> tuple[Any, Any, Any]:
    """The exposure and the stop at the next close, and whether the account is ruined.

    `value` and `stop` are those of `Flows`. `net` is the whole account's, and broadcasts over instruments.
    """
    where, ruined = ops.where, net <= -1
    exposure = where(ruined, 0.0, value / where(ruined, 1.0, 1 + net))
    return exposure, where(exposure != 0, stop, 0.0), ruined


def settle(exposure: Any, target: Any, stop: Any, step: Step, terms: LedgerTerms, ops: Any = Scalars) -> Fill:
    """Both parts, for an account that holds one instrument."""
    net, gross, cost, carry, closing, turnover, value, stop, target, ended, stopped = flows(
        exposure, target, stop, step, terms, ops
    )
    exposure, stop, ruined = compound(value, stop, net, ops)
    net = ops.where(ruined, -1.0, net)
    return Fill(net, gross, cost, carry, closing, turnover, exposure, stop, target, ended, stopped, ruined)
