"""Where a member's lanes may stand: in training, and in a validation. All of it is worked out on the host.

A step of `interval` k leads from row t to row t + k, and none leads past its window's last row.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.core.members import Member
from agent.core.records import Episode, StartRange
from agent.dataset.folds import Fold

Integers = NDArray[np.int64]
_GOLDEN_SHARE = (5**0.5 - 1) / 2  # its multiples spread evenly over 0 to 1, however many are taken


class TrainingPlaces(NamedTuple):
    start_ranges: StartRange  # arrays, with an entry for each window that is long enough for a tick
    places: int  # the rows at which a lane may begin a tick
    independent: float  # steps that do not overlap


class ValidationLanes(NamedTuple):
    episodes: Episode  # arrays, with an entry for each lane
    instrument: Integers
    independent: float  # steps that do not overlap


def _edges(ranges: Sequence[range]) -> tuple[Integers, Integers]:
    return np.array([rows.start for rows in ranges]), np.array([len(rows) for rows in ranges])


@lru_cache(256)
def training_places(windows: tuple[Fold, ...], interval: int, horizon: int) -> TrainingPlaces:
    first, bars = _edges([fold.train for fold in windows])
    usable = bars > horizon * interval
    first, bars = first[usable], bars[usable]
    places = bars - horizon * interval
    start_ranges = StartRange(first=first, last=first + places - 1, places_before=places.cumsum() - places)
    return TrainingPlaces(start_ranges, int(places.sum()), float(bars.sum() / interval))


@lru_cache(256)
def validation_lanes(windows: tuple[Fold, ...], interval: int) -> ValidationLanes:
    """Lanes follow one another through each window, and lanes that are left over take other phases.

    Where there are too few for that, they are spread evenly, and instruments begin at different times.
    """
    start, bars = _edges([fold.validation for fold in windows])
    reach = np.where(bars > interval, bars - 1, 0)  # from a window's first row to its last
    steps = reach // interval
    needed = -(-steps // c.VALIDATION_SPAN)
    total = max(int(needed.sum()), 1)
    given = np.diff(needed.cumsum() * min(total, c.VALIDATION_LANES) // total, prepend=0)
    stride = np.maximum(steps // np.maximum(given, 1), c.VALIDATION_SPAN) * interval
    spare = np.maximum(reach - (given - 1) * stride - c.VALIDATION_SPAN * interval, 0)
    delay = (np.arange(len(windows)) * _GOLDEN_SHARE % 1 * spare * (given < needed)).astype(np.int64)

    instrument = np.repeat(np.arange(len(windows)), given)
    order = np.arange(len(instrument)) - (given.cumsum() - given)[instrument]
    phases = min(max(c.VALIDATION_LANES // total, 1), interval)
    offset = (delay[instrument] + order * stride[instrument]) + np.arange(phases)[
        :, None
    ] * interval // phases
    length = np.minimum((reach[instrument] - offset) // interval, c.VALIDATION_SPAN)
    used, instrument = length > 0, np.broadcast_to(instrument, offset.shape)
    episodes = Episode(first=(start[instrument] + offset)[used], steps=length[used])
    independent = min(float(episodes.steps.sum()), float(reach.sum() / interval))
    return ValidationLanes(episodes, instrument[used], independent)


def validation_t(
    members: Sequence[Member], steps: Integers, validation: NDArray[np.float32], best_step: Integers
) -> NDArray[np.float64]:
    """The t of each member's kept snapshot on its validation windows, from those fields of `Trained`.

    It is 0 for a member that was dropped.
    """
    sharpe = validation[np.searchsorted(steps, best_step), np.arange(len(members))]
    bars = [one.interval * validation_lanes(one.windows, one.interval).independent for one in members]
    return np.nan_to_num(sharpe * np.sqrt(bars))
