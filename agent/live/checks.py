"""What a live bar must pass before a predictor takes it."""

import math
from collections.abc import Iterator

import numpy as np

from agent import constants as c
from agent.account.team import ALWAYS
from agent.dataset.bars import NS_PER_SECOND, Bars, Ints, iso_stamps
from agent.dataset.cross import SETTLING
from agent.dataset.phrases import duration
from agent.dataset.universe import Universe
from agent.errors import DataError
from agent.live.advance import Moment
from agent.live.guards import Alarm, Arrival
from agent.live.roster import Roster
from agent.live.state import State
from agent.live.suitability import too_late, too_soon

MAX_GAPS = 8  # late bars in a row; more look like a feed of larger bars
MAX_LOG_MOVE = 50.0  # from a close to the next bar's prices; far short of where the ledger would overflow


def arrivals(state: State, moment: Moment) -> list[Arrival]:
    """Each of the moment's bars against its instrument's last."""
    bars, found = moment.bars, []
    time, prices = int(bars.time[0]), np.array([bars.close, bars.open, bars.high, bars.low])
    if bars.split is not None or bars.dividend is not None:
        split, paid = (
            1.0 if bars.split is None else bars.split,
            0.0 if bars.dividend is None else bars.dividend,
        )
        prices *= split + paid / bars.close
    kept = state.stamps[-1], state.close, state.own[c.VOL_PROXY_COLUMN], state.age
    stamps, closes, vols, ages = (column.tolist() for column in kept)
    for k, own in zip(moment.numbers, prices.T.tolist(), strict=True):
        before = math.log(closes[k]) if ages[k] >= 0 else math.log(own[0])
        reach = max(math.log(max(own)) - before, before - math.log(min(own)))
        if reach > MAX_LOG_MOVE:
            raise DataError(f"The bar at {bars.stamps()[0]} is impossibly far from the close before.")
        found.append(Arrival(time, time - stamps[k], math.log(own[0]) - before, reach, vols[k], ages[k] + 1))
    return found


def lateness(roster: Roster, state: State, moment: Moment, new: list[Arrival], irregular: bool) -> Ints:
    """Each instrument's late bars in a row, these included. Refuses bars that look to be of another size."""
    model, late, live = roster.model, state.late.tolist(), moment.numbers
    seconds = [bar.pause / NS_PER_SECOND for bar in new]
    for k, pause in zip(live, seconds, strict=True):
        late[k] = late[k] + 1 if too_late(model, pause) and not irregular else 0
    soon = too_soon(model, least := min(seconds))
    if not irregular and (soon or min(late[k] for k in live) > MAX_GAPS):
        name = roster.watches[live[seconds.index(least)]].name(new[0].time, moment.bars.utc)
        again = "" if soon else f", and the {MAX_GAPS} before it came late too"
        raise DataError(
            f"{name} comes {duration(least)} after the last{again}, but the model's bar size is "
            f"{duration(model.bar_seconds)}. If the bar is right, pass irregular=True."
        )
    return np.array(late)


def alarms(roster: Roster, after: State, moment: Moment, new: list[Arrival]) -> Iterator[Alarm]:
    """Those of the bars that led to the state `after`."""
    features = (after.crossed if roster.rules.several else after.own).T
    strange, volumes = roster.ranges.outside(features).any(1).tolist(), moment.bars.volume.tolist()
    surprises = after.own[roster.model.features.index("volume_surprise")].tolist()
    for k, bar, volume in zip(moment.numbers, new, volumes, strict=True):
        watch = roster.watches[k]
        for kind, found in watch.faults(bar).items() if bar.age else ():
            if found:
                yield Alarm(kind, watch.symbol, watch.describe(kind, bar, after.utc))
        if strange[k] and bar.age >= SETTLING:
            text = roster.ranges.describe(watch.name(bar.time, after.utc), features[k])
            yield Alarm("strange_inputs", watch.symbol, text)
        yield from watch.by_the_clock(bar.time, after.utc, surprises[k] if volume else 0.0, fresh=False)


def require_later(state: State, bars: Bars) -> None:
    _require_same_clock(state, bars)
    if bars.time[0] <= state.time:
        fault = "repeats" if bars.time[0] == state.time else "is older than"
        last = iso_stamps(np.array([state.time]), state.utc)[0]
        raise DataError(f"The bar at {bars.stamps()[0]} {fault} the last, at {last}.")


def require_same_history(roster: Roster, state: State, universe: Universe) -> None:
    for bars in universe.instruments:
        _require_same_clock(state, bars)
        if (k := roster.numbers.get(bars.symbol)) is None:
            continue
        for row in np.flatnonzero(bars.time == state.stamps[-1, k]):
            if abs(bars.close[row] / state.close[k] - 1) > 1e-6:
                raise DataError(
                    f"revised_history: {roster.watches[k].name(bars.time[row], bars.utc)} closes at "
                    f"{bars.close[row]:.10g}, where the predictor saw {state.close[k]:.10g}. "
                    "If prices were revised since, warm up a new Predictor."
                )


def passed_over(roster: Roster, state: State, universe: Universe) -> list[str]:
    """The symbols with bars that the state has not had, and whose moments it has gone past."""
    had = dict(zip(roster.symbols, state.stamps[-1].tolist(), strict=True))
    return [
        bars.symbol
        for bars in universe.instruments
        if ((bars.time > had.get(bars.symbol, ALWAYS)) & (bars.time <= state.time)).any()
    ]


def _require_same_clock(state: State, bars: Bars) -> None:
    if bars.utc != state.utc:
        had, has = ("a", "none") if state.utc else ("no", "one")
        raise DataError(
            f"Earlier stamps had {had} time zone, and {bars[:1].stamps()[0]} has {has}. Stamp all bars alike."
        )
