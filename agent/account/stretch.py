"""A window of the calendar as an account meets it: a row for each moment, a column for each instrument."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.account.costs import OwnCosts
from agent.account.desk import Desk
from agent.dataset.bars import NS_PER_YEAR, Floats, Ints, Mask
from agent.dataset.cross import gone_after, latest
from agent.dataset.folds import WARM_UP
from agent.dataset.steps import Step

_NEVER = np.iinfo(np.int64).max


def standing_still(vol: Floats, cost: Floats) -> Step:
    """The step of an instrument with no bar at the next moment: it stands, and orders wait."""
    return Step(*[0.0] * len(Step._fields))._replace(
        low=np.inf, high=-np.inf, vol=vol, cost=cost, blocked=1.0
    )


def measured(risk: Floats, age: Ints) -> Floats:
    """The volatility that sizes a position. It is infinite until there have been moves to measure."""
    return np.where((age >= WARM_UP) & (risk > 0), risk, np.inf)


@dataclass(frozen=True, eq=False)
class Stretch:
    """Arrays are [moments, instruments]. With `close`, the account ends the window flat.

    own: each instrument's rows of the market in the window. rows: its latest row at each moment.
    live: it has a bar at that moment. counted: it has settled and has not gone, so it takes a share of risk.
    flat: its target must be 0. written_off: with no bar to fill on, it is closed at its last price.
    last_order: [instruments], the row whose order closes the window, if there is one.
    """

    desk: Desk
    window: range
    close: bool
    own: list[range]
    rows: Ints
    live: Mask
    counted: Mask
    flat: Mask
    written_off: Mask
    last_order: Ints

    @classmethod
    def of(cls, desk: Desk, window: range, close: bool) -> "Stretch":
        if (window, close) not in desk.memo:
            desk.memo[window, close] = cls._laid_out(desk, window, close)
        return desk.memo[window, close]

    @classmethod
    def _laid_out(cls, desk: Desk, window: range, close: bool) -> "Stretch":
        time, own = desk.time[window.start : window.stop], desk.rows(window)
        found = [latest(listing.time, time, desk.bar_ns) for listing in desk.listings]
        bar, counted = (np.stack(columns, 1) for columns in zip(*found, strict=True))
        rows = bar.clip(0) + desk.market.starts[:-1]
        silence = time[:, None] - desk.market.time[rows]
        live, written_off = silence == 0, silence > gone_after(desk.bar_ns)
        if not desk.venue.several:
            counted = np.ones_like(live)
        last_order = np.full(len(own), _NEVER)
        if close:
            last_order[:] = [_last_order(desk, k, own[k], time[-1]) for k in range(len(own))]
            written_off[-2:, last_order == _NEVER] = True
        flat = desk.flat[rows] | ~counted | (rows >= last_order) | written_off
        return cls(desk, window, close, own, rows, live, counted, flat, written_off, last_order)

    @property
    def time(self) -> Ints:
        return self.desk.time[self.window.start : self.window.stop]

    @cached_property
    def years(self) -> Floats:
        """From each moment to the next."""
        return np.append(np.diff(self.time), 0) / NS_PER_YEAR

    @property
    def ends_in(self) -> Ints:
        """The bar of the clock that each moment's step ends in."""
        bars = self.desk.bar_numbers[self.window.start + 1 : self.window.stop + 1]
        return np.append(bars, self.desk.bar_numbers[-1] + 1)[: len(self.window)]

    @cached_property
    def arrives(self) -> Mask:
        """Where the instrument's step ends at the next moment."""
        return np.diff(self.rows, axis=0, append=self.rows[-1:]) > 0

    @cached_property
    def steps(self) -> Step:
        """What each instrument does by the next moment."""
        step = Step(*(column[self.rows] for column in self.desk.market.steps.T))
        cost = step.cost
        if self.written_off.any():  # the step's own cost is that of a later bar, if one ever comes
            own = [OwnCosts.of(self.desk.terms(k), self.desk.costs) for k in range(len(self.own))]
            cost = OwnCosts(*np.transpose(own)).at_close(self.column("close"), self.column("spread"))
        still = standing_still(step.vol, cost)
        step = Step(*(np.where(self.arrives, *pair) for pair in zip(step, still, strict=True)))
        step.blocked[:-1][self.written_off[:-1]] = 0
        return step

    @cached_property
    def risk(self) -> Floats:
        return measured(self.desk.risk[self.rows], self.rows - self.desk.market.starts[:-1])

    def column(self, name: str, default: float = 0.0) -> Floats:
        """A column of the bars at each moment's latest bar, or `default` where an instrument has none."""
        values = np.full(self.rows.shape, default)
        for k, bars in enumerate(self.desk.universe.instruments):
            if (column := getattr(bars, name)) is not None:
                values[:, k] = column[self.rows[:, k] - self.desk.market.starts[k]]
        return values

    def spread(self, columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Values for each instrument's `own` rows, carried over the moments between them; 0 before them."""
        values = np.zeros(self.rows.shape, columns[0].dtype)
        for k, (own, column) in enumerate(zip(self.own, columns, strict=True)):
            begun = np.maximum.accumulate(self.live[:, k])
            values[begun, k] = column[self.rows[begun, k] - own.start]
        return values


def _last_order(desk: Desk, instrument: int, own: range, end: int) -> int:
    """The last row whose order fills within the window, if the instrument trades to its end."""
    market, stamps = desk.market, desk.listings[instrument].time
    fillable = np.flatnonzero(Step(*market.steps[own.start : max(own.stop - 1, own.start)].T).blocked == 0)
    if not len(fillable) or end - stamps[-1] >= desk.bar_ns:
        return _NEVER
    last = own.start + int(fillable[-1])
    return last if end - market.time[last + 1] <= gone_after(desk.bar_ns) else _NEVER
