"""The run that is explained."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from agent.config import Config
from agent.config.model_kinds import COLUMN_KINDS
from agent.constants import BASIS_POINT
from agent.dataset.bars import NS_PER_YEAR, Mask
from agent.dataset.dataset import Dataset
from agent.dataset.doubts import Doubt
from agent.dataset.steps import STEP
from agent.study.study_data import StudyData
from agent.study.windows import calendar_folds


@dataclass(frozen=True, eq=False)
class Subject:
    """A run's prepared bars and its settings, the doubts about those bars, and the user's estimator."""

    data: StudyData
    config: Config
    doubts: Sequence[Doubt] = ()
    estimator: Any = None

    @property
    def dataset(self) -> Dataset:
        return self.data.dataset

    @property
    def learns(self) -> bool:
        """Whether its model is fitted on the features. Momentum and a column of the user's are not."""
        return not {"momentum", *COLUMN_KINDS}.issuperset(self.config.kinds)

    @cached_property
    def tested(self) -> range:
        """The time indexes of all the folds' tests."""
        return range(calendar_folds(self.data.universe, self.config)[0].test.start, len(self.dataset.time))

    @cached_property
    def judged(self) -> range:
        """The tested time indexes that no sweep tuned on."""
        tuned = self.config.tuned.last_time
        later = 0 if tuned is None else int(np.searchsorted(self.dataset.time, tuned, side="right"))
        return self.tested[max(later - self.tested.start, 0) :]

    @cached_property
    def judged_rows(self) -> Mask:
        """For each row of the dataset, whether it is judged."""
        return self.dataset.time_index >= self.judged.start

    @property
    def years(self) -> float:
        """From the first judged bar to the last."""
        return (int(self.dataset.time[-1]) - int(self.dataset.time[self.judged.start])) / NS_PER_YEAR

    @cached_property
    def cost_bps(self) -> float:
        """What an order pays on the average bar: fee, slippage, half the spread and any fee for each unit."""
        extra = self.dataset.steps[:, STEP.cost].mean()
        return round(max(float(self.dataset.costs.rate + extra), 0.0) / BASIS_POINT, 9)

    @property
    def pays_costs(self) -> bool:
        dataset = self.dataset
        own = (dataset.costs.on(dataset.execution.terms_of(symbol)) for symbol in dataset.symbols)
        return self.cost_bps > 0 or any(costs.carry_long or costs.carry_short for costs in own)

    @property
    def features(self) -> tuple[str, ...]:
        return self.data.feature_set.names

    @property
    def columns(self) -> tuple[str, ...]:
        """The user's own features: columns, then formulas."""
        return self.features[len(self.data.feature_set.built_in) :]

    @cached_property
    def volatility(self) -> float:
        """That of the median bar."""
        return float(np.median(self.data.features.volatility))
