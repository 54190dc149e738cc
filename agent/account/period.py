"""One fold's seeds over one window, and the accounts that can be run on what they did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agent.account.rules import Rules
from agent.account.stretch import Stretch
from agent.account.team import ALWAYS, Risk, View, log_growth, seed_view, team_view
from agent.core.track import Track


class Stake(NamedTuple):
    """A view, traded with this share of the capital. seed: the number that its trades carry."""

    view: View
    share: float = 1.0
    seed: int = 0


class Brief(NamedTuple):
    """What one account does over one stretch. Each stake pays for its own orders; with none, it is cash."""

    stretch: Stretch
    rules: Rules
    risk: Risk
    stakes: Sequence[Stake]

    def late(self) -> "Brief":
        """Every order a bar later, though the window still ends flat."""
        return self._replace(stakes=[one._replace(view=one.view.late(self.stretch)) for one in self.stakes])


@dataclass(frozen=True, eq=False)
class Period:
    """tracks: each seed's, in each instrument. shares: each seed's, of the capital. A dropped seed has none.

    seen_until: up to this stamp the model has seen the bars, so a seed's gains do not raise its share.
    """

    stretch: Stretch
    rules: Rules
    tracks: Mapping[int, Sequence[Track]]
    shares: Mapping[int, float]
    risk: Risk = Risk()  # noqa: RUF009 (it is immutable)
    seen_until: int = ALWAYS

    @cached_property
    def views(self) -> dict[int, View]:
        return {seed: seed_view(self.stretch, tracks, self.rules) for seed, tracks in self.tracks.items()}

    @cached_property
    def view(self) -> View:
        """The seeds' views as one."""
        if not self.tracks:
            return View.of(np.zeros(self.stretch.rows.shape))
        growth = None
        if not self.rules.by_risk:
            net = np.array([track.net for (track,) in self.tracks.values()])
            growth = log_growth(net * ((self.stretch.time > self.seen_until) | (net <= -1)))
        return team_view(list(self.views.values()), [self.shares[seed] for seed in self.tracks], growth)

    def brief(self) -> Brief:
        """The account's."""
        apart = [Stake(view, self.shares[seed], seed) for seed, view in self.views.items()]
        return Brief(self.stretch, self.rules, self.risk, [Stake(self.view)] if self.rules.netting else apart)

    def alone(self, seed: int) -> Brief:
        """That of an account which follows one seed."""
        stakes = [Stake(self.views[seed], 1.0, seed)] if seed in self.views else []
        return Brief(self.stretch, replace(self.rules, capital=0.0), self.risk, stakes)
