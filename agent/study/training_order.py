"""The members of several plans, in the order that they train: every plan's leaders, then the followers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from agent.core.members import Member, Trained
from agent.study.plan import Plan


class TrainingOrder:
    """markets: each distinct one that the plans train on. steps: a member's, in whole ticks."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self.config = config = plans[0].config
        self.steps = config.model.ticks(config.steps) * config.model.steps_per_tick
        self.markets = list(dict.fromkeys(plan.market for plan in plans))
        self._plans, self._size = plans, sum(len(plan.members) for plan in plans)
        self._leading = spans([len(plan.leading) for plan in plans])

    def after(self, done: Trained | None) -> list[Member]:
        """The members that train next, once those `done` have; none at the end."""
        if _count(done) == self._size:
            return []
        numbers = {market: number for number, market in enumerate(self.markets)}
        return [
            replace(member, market=numbers[plan.market])
            for plan, span in zip(self._plans, self._leading, strict=True)
            for member in (plan.following(done.take(span)) if done else plan.leading)
        ]

    def share(self, done: Trained | None, members: Sequence[Member]) -> tuple[float, float]:
        """How much of the training lies before these members, and how much before the next."""
        return _count(done) / self._size, (_count(done) + len(members)) / self._size

    def by_plan(self, trained: Trained) -> list[Trained]:
        rest = [len(plan.members) - len(plan.leading) for plan in self._plans]
        following, rows = spans(rest, self._leading[-1].stop), range(self._size)
        return [trained.take([*rows[a], *rows[b]]) for a, b in zip(self._leading, following, strict=True)]


def resumed(plans: Sequence[Plan], intervals: Sequence[int]) -> list[Plan]:
    """Members keep the `intervals` that they began with, in training order, whatever the ladder is today."""
    found = []
    for plan, span in zip(plans, spans([len(plan.leading) for plan in plans]), strict=True):
        begun = tuple(intervals[span])
        same = begun == tuple(member.role.interval for member in plan.leading[: len(begun)])
        found.append(plan if same else replace(plan, begun_with=begun))
    return found


def spans(lengths: Sequence[int], start: int = 0) -> list[slice]:
    """Where parts of these lengths lie, one after another."""
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=start))]


def _count(done: Trained | None) -> int:
    return len(done.dropped) if done else 0
