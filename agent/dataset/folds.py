"""Walk-forward windows: train, embargo, validate, embargo, test."""

import math
from dataclasses import dataclass

from agent.errors import DataError

WARM_UP = 32  # the first bars only feed the features' averages
EMBARGO = 8
VALIDATION_SHARE = 0.15  # of the bars before a fold's test
MIN_HISTORY = 256  # bars before the first test
MIN_TEST = 16  # bars in each test window


@dataclass(frozen=True)
class Fold:
    """Bar indices. Nothing done in a window reads a bar past its end. The last fold has no test."""

    train: range
    validation: range
    test: range


def bars_needed(folds: int, test_share: float) -> int:
    """The fewest bars that `plan_folds` accepts."""
    return math.ceil(max(MIN_HISTORY / (1 - test_share), (MIN_TEST * folds + 0.5) / test_share))


def plan_folds(bars: int, folds: int, test_share: float, first: int | None = None) -> list[Fold]:
    """`folds` folds whose consecutive tests cover the last `test_share` of the bars, then the last fold.

    `first`, the first bar to test, takes the place of the share.
    """
    if first is None:
        needed = bars_needed(folds, test_share)
        if bars < needed:
            raise DataError(
                f"Too few bars: {bars:,}, where {folds} fold(s) with a test share of {test_share:g} need at "
                f"least {needed:,}. Give more bars, or change --train.folds or --train.test_share."
            )
        first = bars - round(bars * test_share)
    elif first < MIN_HISTORY or bars - first < MIN_TEST * folds:
        raise DataError(
            f"train.test_start leaves {first:,} bars before it and {bars - first:,} from it on, where "
            f"{folds} fold(s) need at least {MIN_HISTORY:,} and {MIN_TEST * folds:,}. Give another date."
        )
    edges = [first + (bars - first) * k // folds for k in range(folds + 1)]
    tested = [fold_before(range(edges[k], edges[k + 1])) for k in range(folds)]
    return [*tested, fold_before(range(bars, bars))]


def fold_before(test: range) -> Fold:
    """The fold that learns from all bars before `test`. With no test, validation ends at the final bar."""
    end = test.start - EMBARGO if test else test.start
    validation = range(end - round(end * VALIDATION_SHARE), end)
    return Fold(range(WARM_UP, validation.start - EMBARGO), validation, test)
