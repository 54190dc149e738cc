"""How a study cuts its calendar, and whether it fits in memory. Both are known before anything is trained."""

from dataclasses import replace

import numpy as np

from agent.config import Config
from agent.data.folds import WARM_UP, Fold, plan_folds
from agent.data.reader.span import moment_of
from agent.data.universe import Universe
from agent.io.memory import require_memory

# Bytes: of a bar's steps and their copies; of an instrument at a tested moment, in one account and in one
# seed's track; and of what is kept of a member.
_BAR, _CELL, _TRACK, _MEMBER = 300, 110, 70, 300_000
_ACCOUNTS = 6  # the agent's own, the late one and the baselines


def calendar_folds(universe: Universe, config: Config) -> list[Fold]:
    """The folds, cut by time. The last has no test, and gives the model."""
    train, first = config.train, None
    if train.test_start is not None:
        start = moment_of("train.test_start", train.test_start, universe.utc, config.data.timezone)
        first = int(np.searchsorted(universe.time, start))
    *tested, last = plan_folds(len(universe), train.folds, train.test_share, first)
    return [*tested, replace(last, train=range(WARM_UP, len(universe))) if train.learn_to_end else last]


def require_room(universe: Universe, config: Config, built_in: int) -> None:
    """Refuse a study that the host's memory will not hold."""
    train = config.train
    tested = sum(len(fold.test) for fold in calendar_folds(universe, config)) * len(universe.instruments)
    needed = (
        universe.bars * (_BAR + 4 * (built_in + len(config.data.features)))
        + tested * (_CELL * _ACCOUNTS + _TRACK * train.seeds)
        + train.members * _MEMBER
    )
    require_memory(needed, "Use fewer bars (--data.start), instruments (--data.symbols) or --train.seeds.")
