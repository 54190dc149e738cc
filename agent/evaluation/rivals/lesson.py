"""What a rival is given for one fold: the same as the agent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.account.desk import Desk
from agent.account.rules import Rules
from agent.account.stretch import Stretch
from agent.account.team import Clock
from agent.config import Config
from agent.data.folds import Fold


@dataclass(frozen=True, eq=False)
class Lesson:
    """windows: each instrument's, in the market's rows. intervals, clocks: those of the fold's seeds.

    mean, scale: standardise the features; a masked one has a scale of 0.
    """

    desk: Desk
    config: Config
    rules: Rules
    windows: Sequence[Fold]
    intervals: Sequence[int]
    clocks: Sequence[Clock]
    mean: NDArray[np.float32]
    scale: NDArray[np.float32]
    calibration: Stretch
    test: Stretch

    def design(self, rows: range) -> NDArray[np.float32]:
        """The features as the networks see them, and a column of ones."""
        design = np.ones((len(rows), len(self.mean) + 1), np.float32)
        features = self.desk.market.features[rows.start : rows.stop]
        np.clip((features - self.mean) * self.scale, -c.FEATURE_CLIP, c.FEATURE_CLIP, out=design[:, :-1])
        return design
