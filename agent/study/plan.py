"""Which members a study trains."""

import hashlib

from agent.config import Config
from agent.core.members import Member, Role
from agent.data.folds import plan_folds


def member_seed(seed: int, fold: int, number: int) -> int:
    """A 63-bit seed that depends on nothing else, so adding seeds or trials changes no member."""
    digest = hashlib.sha256(f"{seed} {fold} {number}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def plan_members(config: Config, n_bars: int) -> list[Member]:
    """`train.seeds` members for each fold, fold by fold. The last fold's, which have no test, come last."""
    train, row = config.train, config.isv_row()
    return [
        Member((fold,), member_seed(train.seed, index, number), row, Role(index, number))
        for index, fold in enumerate(plan_folds(n_bars, train.folds, train.test_share))
        for number in range(train.seeds)
    ]
