"""All that a predictor remembers."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.features import MEMORY, MIN_VOL
from agent.live.roster import Roster
from agent.reference.seed_account import SeedAccount


class Row(NamedTuple):
    """What is kept of a bar: `Row(*state.bars[-1])` is each instrument's latest."""

    open: Any
    high: Any
    low: Any
    close: Any
    volume: Any
    spread: Any


KEPT = 2  # bars: a fill at the deciding close is judged by that bar and the one before
_WHOLE = ("time", "utc", "growth", "equity")  # the fields that have no axis of instruments


@dataclass(frozen=True, eq=False)
class State:
    """The moment after a decision, with its orders not yet filled. It is never changed, and never grows.

    The last axis of each array is the instrument. A stake is an account that pays for its own orders.
    """

    time: int
    utc: bool
    growth: Floats  # [seeds]: the logarithm of each one's gain, where that sets its share
    equity: Floats  # [stakes, 1], over the starting capital

    stamps: Ints  # [KEPT, ...]
    bars: Floats  # [KEPT, fields of `Row`, ...]
    age: Ints  # the number of the latest bar, from 0
    late: Ints  # how many bars in a row have come late
    memory: Floats  # [keys of `MEMORY`, ...]
    own: NDArray[np.float32]  # [features, ...]: of the latest bar, before the cross features
    crossed: NDArray[np.float32]  # the same after them, and before any lag

    accounts: NDArray[np.object_]  # [seeds, ...] of `SeedAccount`
    deciding: Mask  # [seeds, ...]: whether it decided at the latest bar
    asked: Floats  # [seeds, ...]: its view, in caps

    weight: Floats
    flat: Mask
    full: Floats  # the exposure of a full position
    news: Mask  # [stakes, ...]: a change of view that waits for the instrument's next bar
    held: Floats  # this, `stop` and `target` are [stakes, ...], as in `Book`
    stop: Floats
    target: Floats

    direction: Ints  # this and `conviction` hold where the instrument has a bar at `time`
    conviction: Floats

    @classmethod
    def blank(cls, roster: Roster, time: int, utc: bool, first: Ints, closes: Floats) -> "State":
        """Instruments just before their first bars, which have the stamps `first` and these closes."""
        count, seeds, stakes = len(closes), len(roster.shares), len(roster.stakes)
        bars = np.zeros((KEPT, len(Row._fields), count))
        bars[:, :4] = closes / 1000  # so that no rule takes the first bar for a repeat
        own = np.zeros((len(roster.model.features), count), np.float32)
        own[c.VOL_PROXY_COLUMN] = MIN_VOL
        memory = MEMORY | {"last_close": closes}
        return cls(
            time,
            utc,
            growth=np.zeros(seeds),
            equity=np.array(roster.stakes)[:, None],
            stamps=first - roster.bar_ns * np.arange(KEPT, 0, -1)[:, None],
            bars=bars,
            age=np.full(count, -1),
            late=np.zeros(count, int),
            memory=np.array(np.broadcast_arrays(*memory.values())),
            own=own,
            crossed=np.zeros_like(own),
            accounts=np.array([roster.new_accounts() for _ in closes], object).T,
            deciding=np.zeros((seeds, count), bool),
            asked=np.zeros((seeds, count)),
            flat=np.zeros(count, bool),
            news=np.zeros((stakes, count), bool),
            direction=np.full(count, c.HOLD),
            **{name: np.zeros(count) for name in ("weight", "full", "conviction")},
            **{name: np.zeros((stakes, count)) for name in ("held", "stop", "target")},
        )

    def joined_by(self, new: "State") -> "State":
        names = (field.name for field in fields(self) if field.name not in _WHOLE)
        joined: dict[str, Any] = {
            name: np.concatenate((getattr(self, name), getattr(new, name)), -1) for name in names
        }
        return replace(self, **joined)

    @property
    def close(self) -> Floats:
        return Row(*self.bars[-1]).close

    @property
    def vol(self) -> Floats:
        return self.own[c.VOL_PROXY_COLUMN].astype(np.float64)

    @property
    def ruined(self) -> bool:
        return not self.equity.any()

    def overall(self, exposures: Floats) -> Floats:
        """The stakes' exposures as those of the whole account."""
        return exposures[0] if len(exposures) == 1 else together(exposures, self.equity)

    def to_json(self) -> dict[str, Any]:
        content = {name: np.asarray(value).tolist() for name, value in vars(self).items()}
        return content | {
            "growth": [value if value > -np.inf else None for value in content["growth"]],
            "memory": dict(zip(MEMORY, content["memory"], strict=True)),
            "accounts": [[account.state() for account in own] for own in self.accounts],
        }

    @classmethod
    def from_json(cls, roster: Roster, stored: dict[str, Any]) -> "State":
        """What `stored` lacks is as before the first bar."""
        count = len(roster.fills)
        blank = cls.blank(roster, stored["time"], stored["utc"], np.zeros(count, int), np.ones(count))
        memory = dict(zip(MEMORY, blank.memory, strict=True)) | stored["memory"]
        stored = stored | {"memory": [memory[key] for key in MEMORY]}
        if "accounts" in stored:
            seeds = zip(roster.isv, stored["accounts"], strict=True)
            stored["accounts"] = [[SeedAccount(row, one) for one in own] for row, own in seeds]
            stored["growth"] = [-np.inf if value is None else value for value in stored["growth"]]
        arrays: dict[str, Any] = {
            name: np.array(stored[name], like.dtype).reshape(like.shape)
            for name, like in vars(blank).items()
            if name in stored and isinstance(like, np.ndarray)
        }
        return replace(blank, **arrays)


def together(exposures: Floats, equity: Floats) -> Floats:
    """[stakes, instruments], weighted by each stake's equity."""
    return (exposures * (equity / (equity.sum() or 1.0))).sum(0)
