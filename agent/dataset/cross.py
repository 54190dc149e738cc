"""Each instrument against the others: the features of a universe, and the returns of neutral training."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.features import RETURN_CLIP, SLOW_SPAN, VOL_FLOOR_SHARE
from agent.dataset.filters import decayed_sum
from agent.dataset.steps import Step

SPANS = (1, 4, 13, 40, 120, 360)
CROSS_NAMES = tuple(f"{kind}_trend_{span}" for kind in ("universe", "relative") for span in SPANS)
SETTLING = 64  # bars; until it has had these, an instrument of a universe is neither traded nor averaged
GONE_DAYS, GONE_BARS = 14, 5  # silent for longer than both, it has delisted; no exchange's holiday is so long
_DAY = 86_400 * 10**9


class Listing(NamedTuple):
    """Where an instrument lies among a market's rows, its stamps, and the number of its group."""

    rows: slice
    time: Ints
    group: int


def gone_after(bar_ns: int) -> int:
    """The silence, in nanoseconds, that shows an instrument to have gone."""
    return max(GONE_DAYS * _DAY, GONE_BARS * bar_ns)


def latest(time: Ints, moments: Ints, bar_ns: int) -> tuple[Ints, Mask]:
    """An instrument's latest bar at each moment (-1 before its first), and whether it then counts."""
    bar = np.searchsorted(time, moments, side="right") - 1
    return bar, counts(bar, moments - time[bar], bar_ns)


def counts(bar: Ints, silence: Ints, bar_ns: int) -> Mask:
    """Whether an instrument has settled and has not gone, from its latest bar's number and the time since."""
    return (bar >= SETTLING) & (silence <= gone_after(bar_ns))


class CrossColumns:
    """Where the trends and the cross features lie among the built-in features `names`."""

    def __init__(self, names: Sequence[str], neutral: bool) -> None:
        self.trends = [k for k, name in enumerate(names) if name.startswith("trend_")]
        self._shared = [self.trends.index(names.index(f"trend_{span}")) for span in SPANS]
        self._cross, self._neutral = [names.index(name) for name in CROSS_NAMES], neutral
        # A neutral account hedges each instrument with the others, so there every input waits.
        self.waiting = slice(None) if neutral else self._cross

    def fill(self, rows: NDArray[np.float32], relative: NDArray[np.floating], overall: Floats) -> None:
        """relative: each row's trends less its group's mean. overall: the mean of all instruments' trends."""
        rows[:, self._cross[: len(SPANS)]] = overall[..., self._shared] * (not self._neutral)
        rows[:, self._cross[len(SPANS) :]] = relative[:, self._shared]
        if self._neutral:
            rows[:, self.trends] = relative

    def lag(self, rows: NDArray[np.float32]) -> None:
        """Move the `waiting` columns of one instrument's rows a bar later."""
        rows[1:, self.waiting] = rows[:-1, self.waiting]
        rows[0, self.waiting] = 0


def add_cross_features(
    features: NDArray[np.float32],
    names: Sequence[str],
    listings: Sequence[Listing],
    calendar: Ints,
    bar_ns: int,
    neutral: bool,
    lagged: bool,
) -> None:
    """Fill the columns of `CROSS_NAMES`, from each instrument's trends as of its latest closed bar.

    `universe_trend` is the mean of all instruments' trends, and `relative_trend` one's own less its group's.
    neutral: every trend becomes relative, and the universe's are 0.
    lagged: they stand a bar later. Bars of one date close hours apart, so a fill at the deciding close
    could otherwise act on a close that was still to come.
    """
    columns = CrossColumns(names, neutral)
    own = [features[listing.rows][:, columns.trends] for listing in listings]
    totals, everyone = np.zeros((len(calendar), len(columns.trends))), np.zeros((len(calendar), 1))
    relative = {}
    for members in _groups(listings):
        total, count = np.zeros_like(totals), np.zeros_like(everyone)
        for k in members:
            bar, counted = latest(listings[k].time, calendar, bar_ns)
            total[counted] += own[k][bar[counted]]
            count[counted] += 1
        mean = total / np.maximum(count, 1)
        for k in members:
            relative[k] = (own[k] - mean[np.searchsorted(calendar, listings[k].time)]).astype(np.float32)
        totals, everyone = totals + total, everyone + count
    overall = totals / np.maximum(everyone, 1)
    for k, listing in enumerate(listings):
        columns.fill(features[listing.rows], relative[k], overall[np.searchsorted(calendar, listing.time)])
        if lagged:
            columns.lag(features[listing.rows])


def residual_steps(steps: Floats, listings: Sequence[Listing], calendar: Ints, bars: Ints) -> Floats:
    """What a position earns once it is hedged with equal risk in its group, and the volatility of that.

    These are rewards, and no input: a step is set against all those that end in the same bar of the clock.
    `bars` numbers those, for each moment of the calendar.
    """
    residual = steps.copy(order="K")
    step = Step(*residual.T)
    for members in _groups(listings):
        settled = [listings[k] for k in members if len(listings[k].time) > SETTLING + 1]
        if not settled:
            continue
        rows = np.concatenate([np.arange(one.rows.start + SETTLING, one.rows.stop - 1) for one in settled])
        ends = np.concatenate([one.time[SETTLING + 1 :] for one in settled])
        bucket = bars[np.searchsorted(calendar, ends)]
        count = np.bincount(bucket).clip(1)
        for columns in ((step.gap, step.stop_from), (step.move, step.low, step.high, step.log_return)):
            moves = np.clip(columns[0][rows] / step.vol[rows], -RETURN_CLIP, RETURN_CLIP)
            common = (np.bincount(bucket, moves) / count)[bucket] * step.vol[rows]
            for column in columns:
                column[rows] = np.maximum(column[rows] - common, -0.99)
    keep = 1 - 2 / (SLOW_SPAN + 1)
    for listing in listings:
        vol = step.vol[listing.rows]
        before, after = (
            decayed_sum(np.minimum(np.abs(move[listing.rows] / vol), RETURN_CLIP) ** 2, keep)
            for move in (Step(*steps.T).move, step.move)
        )
        # The step that has just ended is set against closes of its bar that may be still to come.
        vol[2:] *= np.sqrt((after + 1) / (before + 1))[:-2].clip(VOL_FLOOR_SHARE**2, 1)
    return residual


def _groups(listings: Sequence[Listing]) -> Iterator[list[int]]:
    for group in sorted({listing.group for listing in listings}):
        yield [k for k, listing in enumerate(listings) if listing.group == group]
