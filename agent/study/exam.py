"""The tests of several plans as one piece of trading, whether or not they share a desk."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from agent.account.team import trading_policies
from agent.backend import Backend
from agent.core.jobs import Job
from agent.core.members import Policies, Trained
from agent.core.trading import SlicedTrading
from agent.dataset.features import Market
from agent.io.storage import Arrays
from agent.study.crowd import spans
from agent.study.outcome import Effort, Outcome
from agent.study.plan import Plan

BYTES_AT_ONCE = 400_000_000
_TRACK_BYTES = 50  # of one member's test bar


def batches(plans: Sequence[Plan]) -> Iterator[slice]:
    """Runs of plans that are tested together. Tracks are large, and so are the markets that are joined."""
    first, taken = 0, 0
    for number, plan in enumerate(plans):
        market = plan.desk.market
        needs = _TRACK_BYTES * sum(len(one.test) for member in plan.members for one in member.windows)
        if number and market is not plans[number - 1].desk.market:
            needs += market.features.nbytes + market.steps.nbytes
        if number > first and taken + needs > BYTES_AT_ONCE:
            yield slice(first, number)
            first, taken = number, 0
        taken += needs
    yield slice(first, len(plans))


class Exam:
    """Drive `trading` until it is done, then take the `outcomes`. saved: a state of `trading`, if any."""

    def __init__(
        self, plans: Sequence[Plan], trained: Sequence[Trained], backend: Backend, saved: Arrays
    ) -> None:
        self._plans, self._trained = plans, trained
        self._jobs = [plan.jobs(own) for plan, own in zip(plans, trained, strict=True)]
        policies = [
            trading_policies(own.policies, plan.rules) for plan, own in zip(plans, trained, strict=True)
        ]
        market, shifts = _joined([plan.desk.market for plan in plans], self._jobs)
        jobs = [
            replace(job, member=span.start + job.member, rows=_shifted(job.rows, shift))
            for span, shift, own in zip(spans(list(map(len, policies))), shifts, self._jobs, strict=True)
            for job in own
        ]
        trade = backend.module("trade")
        self.trading: SlicedTrading = trade.Trading(market, Policies.joined(policies), jobs, backend.device)
        if saved:
            self.trading.load_state_dict(saved)

    def outcomes(self, effort: Effort) -> list[Outcome]:
        traded = iter(self.trading.results())
        return [
            Outcome(plan, own, *plan.results(own, list(islice(traded, len(jobs)))), effort)
            for plan, own, jobs in zip(self._plans, self._trained, self._jobs, strict=True)
        ]


def _joined(markets: Sequence[Market], jobs: Sequence[Sequence[Job]]) -> tuple[Market, list[int]]:
    """One market with the rows that these jobs trade, and how far each of `markets` has moved in it."""
    used: dict[Market, list[range]] = {}
    for market, own in zip(markets, jobs, strict=True):
        used.setdefault(market, []).extend(job.rows for job in own if job.rows)
    if len(used) == 1:
        return markets[0], [0] * len(markets)
    kept = {
        market: range(min((x.start for x in rows), default=0), max((x.stop for x in rows), default=0))
        for market, rows in used.items()
    }
    places = dict(zip(kept, spans(list(map(len, kept.values()))), strict=True))
    features, steps, time = (
        np.concatenate([getattr(market, name)[rows.start : rows.stop] for market, rows in kept.items()])
        for name in ("features", "steps", "time")
    )
    starts = (0, *(place.stop for place in places.values()))
    return Market(features, steps, starts, time), [places[one].start - kept[one].start for one in markets]


def _shifted(rows: range, by: int) -> range:
    return range(rows.start + by, rows.stop + by)
