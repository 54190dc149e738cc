"""Several accounts as one: equal capital in each seed at the start of a fold, and the folds joined."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.core.track import RUINED, Track

DIRECTION_NAMES = ("short", "hold", "long", "flat")  # by the values in `constants`
_HUGE = 1e300
_COLUMNS = tuple(field.name for field in fields(Track))


def weighted(equity: Sequence[Any], values: Iterable[Any]) -> NDArray[np.float64]:
    """The seeds' values weighted by their equity; 0 where all are ruined.

    Each seed gives a number or an array of bars. The sums run seed by seed, so both agree to the last bit.
    """
    total = np.asarray(sum(equity), np.float64)
    held = sum(weight * value for weight, value in zip(equity, values, strict=True))
    return np.divide(held, total, out=np.zeros_like(total), where=total > 0)


def consensus(
    equity: Sequence[Any], direction: Sequence[Any], target: Sequence[Any], conviction: Sequence[Any]
) -> tuple[NDArray[np.int8], NDArray[np.float64], NDArray[np.float64]]:
    """The ensemble's (direction, target exposure, conviction). Each seed gives numbers or arrays of bars."""
    exposure = weighted(equity, target)
    all_hold = sum(np.not_equal(chosen, c.HOLD) for chosen in direction) == 0
    side = np.select([all_hold, exposure > 0, exposure < 0], [c.HOLD, c.LONG, c.SHORT], c.FLAT)
    return side.astype(np.int8), exposure, np.asarray(sum(conviction) / len(conviction))


def combine(tracks: Sequence[Track]) -> Track:
    """Accounts over the same bars, started with equal capital and never rebalanced.

    Orders are not netted: each account pays its own costs. A flag is set where every account has it.
    """
    equity = _weights(tracks)
    columns = {name: [getattr(track, name) for track in tracks] for name in _COLUMNS}
    direction, target, conviction = consensus(
        equity, columns["direction"], columns["target"], columns["conviction"]
    )
    return Track(
        **{name: weighted(equity, columns[name]) for name in ("exposure", "net", "closing", "turnover")},
        target=target,
        conviction=conviction,
        direction=direction,
        flags=np.bitwise_and.reduce(columns["flags"]),
    )


def _weights(tracks: Sequence[Track]) -> list[NDArray[np.float64]]:
    """Each account's equity; or, where a feature that leaks has compounded past float64, its proportion."""
    with np.errstate(over="ignore", divide="ignore"):
        equity = [track.equity for track in tracks]
        if max(curve.max() for curve in equity) < _HUGE:
            return equity
        logs = np.array([np.append(0.0, np.cumsum(np.log1p(track.net[:-1]))) for track in tracks])
    return list(np.exp(logs - logs.max(0).clip(0)))


def idle(bars: int) -> Track:
    """An account that stays in cash."""
    numbers = {name: np.zeros(bars) for name in _COLUMNS if name not in ("direction", "flags")}
    return Track(**numbers, direction=np.full(bars, c.FLAT, np.int8), flags=np.zeros(bars, np.int8))


def join(tracks: Sequence[Track]) -> Track:
    """Consecutive windows as one account. Once it is ruined, later windows have nothing to trade."""
    parts, ruined = [], False
    for track in tracks:
        parts.append(idle(len(track)) if ruined else track)
        ruined = ruined or bool((track.flags & RUINED).any())
    return Track(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS})


def rows_from(track: Track, start: int) -> Track:
    """The track from row `start` on, with its equity counted from 1 again."""
    return Track(**{name: getattr(track, name)[start:] for name in _COLUMNS})


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Consecutive windows of bars and, for each, the accounts that traded it, by seed (from 0).

    A dropped member has no account: the other seeds share its capital. A window with none stays in cash.
    `close` says whether the accounts paid to close at each window's end.
    """

    windows: Sequence[range]
    accounts: Sequence[dict[int, Track]]
    close: bool = True

    @classmethod
    def of(
        cls, windows: Sequence[range], tracks: Sequence[Track], dropped: Sequence[bool] | NDArray[np.bool_]
    ) -> "Ensemble":
        """From members' tracks in fold-major order, with a window a fold and a `dropped` flag a member."""
        seeds = len(tracks) // len(windows)
        starts = range(0, len(tracks), seeds)
        return cls(windows, [{s: tracks[k + s] for s in range(seeds) if not dropped[k + s]} for k in starts])

    @property
    def span(self) -> range:
        return range(self.windows[0].start, self.windows[-1].stop)

    @property
    def seeds(self) -> list[int]:
        """The seeds that traded at least one window."""
        return sorted({seed for accounts in self.accounts for seed in accounts})

    @cached_property
    def folds(self) -> list[Track]:
        """Each window's seeds, combined."""
        return [
            combine(list(accounts.values())) if accounts else idle(len(window))
            for window, accounts in zip(self.windows, self.accounts, strict=True)
        ]

    @cached_property
    def track(self) -> Track:
        """The headline account, over `span`."""
        return join(self.folds)

    def seed_track(self, seed: int) -> Track:
        """One seed's accounts joined, over `span`."""
        pairs = zip(self.windows, self.accounts, strict=True)
        return join([accounts[seed] if seed in accounts else idle(len(window)) for window, accounts in pairs])

    def altered(self, change: Callable[[Track, range], Track]) -> Track:
        """The headline account, had each member's track been `change(track, window)`."""
        folds = []
        for window, accounts in zip(self.windows, self.accounts, strict=True):
            changed = {seed: change(track, window) for seed, track in accounts.items()}
            folds.append(Ensemble([window], [changed]).track)
        return join(folds)
