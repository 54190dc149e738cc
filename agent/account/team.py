"""The seeds behind one account: when each decides, its share, and the view that they come to together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, or_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.account.rules import Rules
from agent.account.stretch import Stretch
from agent.core.jobs import DECIDES, FLATTEN, LEARNS, REVIVES, Job
from agent.core.members import Policies
from agent.core.records import Kelly
from agent.core.track import RUINED, STOPPED, Track
from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.steps import STEP
from agent.isv import slots as s

ALWAYS = np.iinfo(np.int64).min


class Clock(NamedTuple):
    """A seed decides on the first bar of each `span` nanoseconds, counted from `offset`; on all, if 0."""

    span: int = 0
    offset: int = 0

    def strikes(self, time: Ints, before: Ints) -> Mask:
        """Which stamps are in another span than the stamps `before` them."""
        if not self.span:
            return np.ones(np.shape(time), bool)
        return (time - self.offset) // self.span != (before - self.offset) // self.span


class Seat(NamedTuple):
    """One seed's place in an account. share: of the capital. kelly: the estimate that it starts with."""

    share: float
    clock: Clock = Clock()
    kelly: Kelly = Kelly()


class Risk(NamedTuple):
    """The scale under a volatility target, fitted before the bars that it sizes.

    level: times the target and an instrument's weight, over its volatility a bar, it gives a full position.
    breadth: how many instruments of equal weight the portfolio then amounted to.
    """

    level: float = 0.0
    breadth: float = 1.0


class Team(NamedTuple):
    """A model's seeds: which of a study's members they are, their seats, and the scale of their account."""

    members: list[int]
    seats: list[Seat]
    risk: Risk


@dataclass(frozen=True, eq=False)
class View:
    """What an account is asked to hold, before sizing. Arrays are [moments, instruments].

    position: in caps. changed: where that is news, and not only drift. The rest describe the seeds:
    their conviction, whether all of them Hold, and the track flags that all of them have.
    """

    position: Floats
    changed: Mask
    conviction: Any = 0.0
    holding: Any = False
    flags: Any = 0

    @classmethod
    def of(cls, position: Floats) -> "View":
        """A view that changes only when its position does."""
        return cls(position, np.diff(position, axis=0, prepend=0) != 0)

    def late(self, stretch: Stretch) -> "View":
        """The same, a bar of each instrument later."""

        def lagged(values: NDArray[Any]) -> NDArray[Any]:
            own = (values[live, k] for k, live in enumerate(stretch.live.T))
            return stretch.spread([np.append(np.zeros(1, values.dtype), column)[:-1] for column in own])

        return View(lagged(self.position), lagged(self.changed) & stretch.live)


def trading_policies(policies: Policies, rules: Rules) -> Policies:
    """The policies at the account's costs. Where risk sizes the positions, every cap is 1."""
    values = {s.SLOTS[name]: value for name, value in vars(rules.costs).items()}
    if rules.by_risk:
        values |= {s.MAX_EXPOSURE: 1, s.KELLY_WARMUP_FLOOR: 1, s.KELLY_MIN_TRADES: np.inf}
    isv = policies.isv.copy()
    for slot, value in values.items():
        isv[:, slot.index] = value
    return replace(policies, isv=isv)


def seed_jobs(stretch: Stretch, member: int, seat: Seat, rules: Rules, seen_until: int = ALWAYS) -> list[Job]:
    """One seed's job in each instrument. Kelly learns only from bars stamped after `seen_until`."""
    market, jobs = stretch.desk.market, []
    for k, own in enumerate(stretch.own):
        time, rows = market.time[own.start : own.stop], np.arange(len(own))
        before = (
            market.time[own.start - 1] if own.start > market.starts[k] else time[:1] - stretch.desk.bar_ns
        )
        struck = seat.clock.strikes(time, np.append(before, time)[: len(time)])
        # A decision whose order could not fill is taken again, until one can.
        filled = np.append(True, market.steps[own.start : own.stop, STEP.blocked] == 0)[:-1]
        since = np.maximum.accumulate(np.where(struck, rows, -1))
        decides = (since >= 0) & (np.maximum.accumulate(rows * filled) <= since)
        cues = cue(decides, stretch.flat[stretch.live[:, k], k], time > seen_until, rules)
        jobs.append(Job(member, own, cues.astype(np.int8), seat.kelly))
    return jobs


def cue(decides: Any, flat: Any, learns: Any, rules: Rules) -> Any:
    """A job's cue for one bar, or for arrays of them."""
    return DECIDES * decides + FLATTEN * flat + LEARNS * learns + REVIVES * rules.by_risk


def capital_shares(shares: Sequence[float], growth: Floats) -> Floats:
    """Each seed's part of the account, given the logarithm of its growth, [seeds, ...]; 0 once ruined."""
    with np.errstate(divide="ignore"):
        logs = np.log(shares).reshape(-1, *[1] * (growth.ndim - 1)) + growth
    parts = np.exp(logs - logs.max(0, initial=-1e300))
    return parts / np.maximum(parts.sum(0), 1)


def log_growth(net: Floats) -> Floats:
    """The logarithm of equity at each close, from returns along the last axis."""
    with np.errstate(divide="ignore"):
        return np.cumsum(np.log1p(np.insert(net[..., :-1], 0, 0.0, axis=-1)), axis=-1)


def seed_view(stretch: Stretch, tracks: Sequence[Track], rules: Rules) -> View:
    """One seed's view, from its track in each instrument."""

    def column(name: str) -> NDArray[Any]:
        return stretch.spread([getattr(track, name) for track in tracks])

    if rules.by_risk:
        view = View.of(stretch.spread([_as_ordered(track) for track in tracks]))
    else:
        view = View(column("target") / rules.max_exposure, stretch.spread(list(map(_orders, tracks))))
    holding = column("direction") == c.HOLD
    return replace(view, conviction=column("conviction"), holding=holding, flags=column("flags"))


def team_view(views: Sequence[View], shares: Sequence[float], growth: Floats | None) -> View:
    """The seeds' views as one.

    growth: [seeds, moments]. With it, each seed trades its own part of the capital, which grows as it gains,
    so the account's order is the sum of theirs. Without it the shares stay as they are.
    """
    parts = capital_shares(shares, np.zeros((len(shares), 1)) if growth is None else growth)[..., None]
    return View(
        np.asarray(sum(part * view.position for part, view in zip(parts, views, strict=True))),
        reduce(or_, [view.changed for view in views]),
        sum(share * view.conviction for share, view in zip(shares, views, strict=True)) / sum(shares),
        reduce(and_, [view.holding for view in views]),
        reduce(and_, [view.flags for view in views]),
    )


def forced_out(flags: Any, exposure: Any, target: Any) -> Any:
    """Whether a stop, or ruin, ended a seed's position on this step. That is an order at the next close."""
    return (flags & (STOPPED | RUINED) != 0) & ((exposure != 0) | (target != 0))


def restates(direction: Any, target: Any) -> Any:
    """Whether a seed's order says anew what it wants to hold."""
    return (direction != c.HOLD) | (target == 0)


def _orders(track: Track) -> Mask:
    ordered = track.target != track.exposure
    ordered[1:] |= forced_out(track.flags, track.exposure, track.target)[:-1]
    return ordered


def _as_ordered(track: Track) -> Floats:
    """A seed's position as it last ordered it, without the drift since."""
    fresh = restates(track.direction, track.target)
    return track.target[np.maximum.accumulate(np.arange(len(track)) * fresh)]
