"""The model's paper account on a guarded feed. `orders` and the `Predictor` take their targets from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Bars, Mask
from agent.dataset.panel import Panel
from agent.live.feed import LastBar
from agent.live.feed_guards import short_histories
from agent.live.guards import Fault, Waiver, unwaived
from agent.live.screen import Screen, ScreenState
from agent.pipeline import PipelineState, run
from agent.study.model import StoredModel


class Checkpoint(NamedTuple):
    """The states of the guards and of the stages. The second is None before the first good bar."""

    screen: ScreenState
    pipeline: PipelineState | None


_START = Checkpoint(ScreenState(), None)


@dataclass(frozen=True, eq=False)
class PaperAccount:
    """It is never changed: `after` returns another.

    now: after the latest bar, without those that are in doubt. Later bars may confirm one of them, so the
    `recent` bars from the first such on are kept, with the `settled` checkpoint before them, and are traded
    again. waived: the guards that were accepted for those bars.
    """

    model: StoredModel
    screen: Screen
    now: Checkpoint = _START
    settled: Checkpoint = _START
    recent: Panel | None = None
    waived: tuple[Waiver, ...] = ()

    @classmethod
    def of(cls, model: StoredModel, symbols: Sequence[str] = ()) -> "PaperAccount":
        return cls(model, Screen(model.profile, model.several, tuple(symbols)))

    def after_history(self, panel: Panel, waived: Sequence[Waiver]) -> tuple["PaperAccount", list[Fault]]:
        """Over a whole history. Also returns all that the guards found in it.

        If it continues the model's own bars, the account goes on from the model's state, and else from flat.
        """
        model, screen = self.model, replace(self.screen, symbols=panel.symbols)
        new, state = model.resume(panel)
        if state is not None:
            start = Checkpoint(screen.state_at(panel, model.last_time), state)
            return PaperAccount(model, screen, start, start).after(new if len(new.bars) else None, waived)
        trusted, revised = screen.compare(panel)
        short = tuple(unwaived(short_histories(screen, panel), waived))
        start = Checkpoint(ScreenState(faults=short), None)
        account, faults = replace(self, screen=screen, settled=start).after(panel, waived, trusted)
        return account, [*faults, *short, *unwaived(revised, waived)]

    def after(
        self, panel: Panel | None, waived: Sequence[Waiver], trusted: Mask | None = None
    ) -> tuple["PaperAccount", list[Fault]]:
        """With these later bars, or only with the recent ones judged again. Also returns what was found."""
        parts = [part for part in (self.recent, panel) if part is not None]
        if not parts:
            return self, []
        bars = (parts[0] if len(parts) == 1 else joined(*parts)).ordered(self.screen.symbols)
        screen = (
            self.screen if bars.symbols == self.screen.symbols else replace(self.screen, symbols=bars.symbols)
        )
        taken, faults, state, open_from, before = screen.judge(
            bars, self.settled.screen, (*self.waived, *waived), trusted
        )
        if open_from is None:
            now = Checkpoint(state, self._traded(taken, self.settled.pipeline))
            return PaperAccount(self.model, screen, now, now), faults
        settled = self._traded(taken.where(taken.bars.time < open_from), self.settled.pipeline)
        now = Checkpoint(state, self._traded(taken.after(open_from - 1), settled))
        so_far = (one._replace(last=min(one.last, int(bars.time[-1]))) for one in waived)
        kept = tuple(one for one in (*self.waived, *so_far) if one.last >= open_from)
        recent = bars.after(open_from - 1)
        return PaperAccount(self.model, screen, now, Checkpoint(before, settled), recent, kept), faults

    def before(self, time: int) -> "PaperAccount":
        """Without the recent bars from that time on."""
        if self.recent is None:
            return self
        earlier = self.recent.where(self.recent.bars.time < time)
        return replace(self, now=self.settled, recent=earlier if len(earlier.bars) else None).after(None, ())[
            0
        ]

    @property
    def time(self) -> int:
        """The timestamp of the latest bar, whether or not it is in doubt."""
        return self.now.screen.time if self.recent is None else int(self.recent.time[-1])

    def latest_symbols(self) -> list[str]:
        """Those that have a bar at `time`."""
        if self.recent is None:
            return list(compress(self.screen.symbols, self.now.screen.memory["time"] == self.time))
        return [self.recent.symbols[k] for k in self.recent.instrument[self.recent.bars.time == self.time]]

    @property
    def last_bars(self) -> dict[str, LastBar]:
        """By symbol. The close is the last that came, as a file's reader would copy it for a missing open."""
        if (state := self.now.pipeline) is None:
            return {}
        closes, good = (
            dict(zip(self.screen.symbols, self.now.screen.memory["close"].tolist(), strict=True)),
            state.dataset,
        )
        tradable = good.eligible | (good.age < self.model.execution.settling_bars)
        columns = good.price / good.close, good.spread, good.borrow, good.fx, tradable, good.time
        rows = zip(state.symbols, *(column.tolist() for column in columns), strict=True)
        return {symbol: LastBar(closes[symbol], *values) for symbol, *values in rows}

    def with_model(self, model: StoredModel) -> "PaperAccount":
        """With what was settled on reading a file, but not with the settings by which that was read."""
        model = replace(model, config=self.model.config)
        return replace(self, model=model, screen=replace(self.screen, profile=model.profile))

    def _traded(self, panel: Panel, state: PipelineState | None) -> PipelineState | None:
        return run(self.model.strategy, panel, state)[1] if len(panel.bars) else state


def joined(early: Panel, late: Panel) -> Panel:
    late = late.ordered(early.symbols)
    instrument = np.concatenate((early.instrument, late.instrument))
    bars = Bars.concatenate((early.bars, late.bars))[instrument.argsort(kind="stable")]
    return Panel(
        bars, np.append(0, np.bincount(instrument, minlength=len(late.symbols)).cumsum()), late.symbols
    )
