"""How a study cuts its calendar, and whether it fits in memory. Both are known before anything is trained."""

from dataclasses import replace

import numpy as np

from agent.config import Config
from agent.dataset.bars import NS_PER_SECOND
from agent.dataset.execution import SETTLING
from agent.dataset.folds import MIN_TEST, WARM_UP, Fold, plan_folds
from agent.dataset.reader.span import time_of
from agent.dataset.universe import Universe, bar_numbers
from agent.errors import DataError
from agent.io.memory import require_memory

# Bytes: of a bar's steps and their copies; of an instrument at a tested moment, in one account and in one
# seed's track; and of what is kept of a member.
_BAR, _CELL, _TRACK, _MEMBER = 300, 110, 70, 300_000
_ACCOUNTS = 6  # the agent's own, the late one and the baselines


def calendar_folds(universe: Universe, config: Config) -> list[Fold]:
    """The folds, cut by time. The last has no test, and gives the model."""
    train, first = config.train, None
    if train.test_start is not None:
        start = time_of("train.test_start", train.test_start, universe.utc, config.data.timezone)
        first = int(np.searchsorted(universe.time, start))
    *tested, last = plan_folds(len(universe), train.folds, train.test_share, first)
    if universe.several:
        _require_whole_bars(universe, tested[0].test.start, train.folds)
    return [*tested, replace(last, train=range(WARM_UP, len(universe))) if train.learn_to_end else last]


def _require_whole_bars(universe: Universe, first: int, folds: int) -> None:
    """Instruments that close hours apart give the calendar many moments for each bar."""
    stamps, bar_ns = (bars.time for bars in universe.instruments), round(universe.bar_seconds * NS_PER_SECOND)
    numbers = bar_numbers(universe.time, stamps, bar_ns)
    before, tested = int(numbers[first]), int(numbers[-1] - numbers[first]) + 1
    if before < 2 * SETTLING or tested < MIN_TEST * folds:
        raise DataError(
            f"Too few bars: counting closes that are hours apart as one, there are {before:,} bars before "
            f"the test and {tested:,} in it, where {folds} fold(s) need at least {2 * SETTLING} and "
            f"{MIN_TEST * folds:,}. Give more bars, or change --train.test_share or --train.test_start."
        )


def require_room(universe: Universe, config: Config, built_in: int) -> None:
    """Refuse a study that the host's memory will not hold."""
    train = config.train
    tested = sum(len(fold.test) for fold in calendar_folds(universe, config)) * len(universe.instruments)
    needed = (
        universe.bars * (_BAR + 4 * (built_in + len(config.data.columns) + len(config.data.formulas)))
        + tested * (_CELL * _ACCOUNTS + _TRACK * train.seeds)
        + train.members * _MEMBER
    )
    require_memory(needed, "Use fewer bars (--data.start), instruments (--data.symbols) or --train.seeds.")
