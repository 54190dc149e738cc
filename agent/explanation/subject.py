"""The study that is explained."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agent.account.desk import Desk
from agent.config import Config
from agent.constants import BASIS_POINT
from agent.dataset.bars import NS_PER_YEAR, Mask
from agent.dataset.doubts import Doubt
from agent.dataset.steps import STEP
from agent.study.windows import calendar_folds


@dataclass(frozen=True, eq=False)
class Subject:
    """A run's bars and settings, and the doubts about those bars."""

    desk: Desk
    config: Config
    doubts: Sequence[Doubt] = ()

    @cached_property
    def tested(self) -> range:
        """In moments of the calendar."""
        universe = self.desk.universe
        return range(calendar_folds(universe, self.config)[0].test.start, len(universe))

    @cached_property
    def judged(self) -> range:
        """The tested moments that no sweep tuned on."""
        tuned = self.config.tuned.last_time
        later = 0 if tuned is None else int(np.searchsorted(self.desk.time, tuned, side="right"))
        return self.tested[max(later - self.tested.start, 0) :]

    @cached_property
    def judged_rows(self) -> Mask:
        """Of the market."""
        return self.desk.market.time >= self.desk.time[self.judged.start]

    @property
    def years(self) -> float:
        """From the first judged bar to the last."""
        return (int(self.desk.time[-1]) - int(self.desk.time[self.judged.start])) / NS_PER_YEAR

    @cached_property
    def cost_bps(self) -> float:
        """What an order pays on the average bar: fee, slippage, half the spread and any fee for each unit."""
        extra = self.desk.market.steps[:, STEP.cost].mean()
        return round(max(float(self.desk.costs.rate + extra), 0.0) / BASIS_POINT, 9)

    @property
    def pays_costs(self) -> bool:
        desk = self.desk
        own = (desk.costs.on(desk.terms(k)) for k in range(len(desk.listings)))
        return self.cost_bps > 0 or any(costs.carry_long or costs.carry_short for costs in own)

    @cached_property
    def volatility(self) -> float:
        """That of the median bar."""
        return float(np.median(self.desk.market.steps[:, STEP.vol]))

    @property
    def columns(self) -> tuple[str, ...]:
        """The user's own features."""
        return tuple(self.desk.universe.instruments[0].extra)

    @property
    def features(self) -> tuple[str, ...]:
        return (*self.desk.venue.features, *self.columns)
