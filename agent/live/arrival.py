"""Whether new bars can follow those that a predictor has had."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, iso_timestamps
from agent.dataset.panel import Panel
from agent.dataset.phrases import duration
from agent.dataset.reader.table import listed
from agent.errors import DataError
from agent.live.guards import EARLIEST, Fault, Waiver, Warn
from agent.live.paper import PaperAccount
from agent.live.suitability import too_late, too_soon

MOST_LATE_BARS = 8  # in a row; more look like a feed of larger bars


def ready_for(account: PaperAccount, panel: Panel) -> PaperAccount:
    """The account that one timestamp's bars follow. They undo any later bars that a gap has put in doubt."""
    _require_same_clock(account, panel)
    if (time := int(panel.time[0])) > account.time:
        return account
    if account.recent is not None and time > account.settled.screen.time:
        following = account.recent.time[account.recent.time >= time][0]
        gaps = [fault.time for fault in account.now.screen.faults if fault.guard == "long_gap"]
        if time < following and following in gaps:
            return account.before(time)
    last, fault = (
        iso_timestamps(np.array([account.time]), panel.utc)[0],
        "repeats" if time == account.time else "is older than",
    )
    raise DataError(f"The bar at {panel.timestamp(0)} {fault} the last, at {last}.")


def late_bars(account: PaperAccount, panel: Panel, before: Mapping[str, int]) -> dict[str, int]:
    """How many bars in a row have come late, by symbol. Refuses bars that look to be of another size."""
    size, time, late = account.screen.bar_ns, int(panel.time[0]), dict(before)
    last = account.now.screen.memory["good_time"].tolist()
    pauses = {k: time - last[k] if k < len(last) else size for k in panel.instrument.tolist()}
    for k, pause in pauses.items():
        late[panel.symbols[k]] = late.get(panel.symbols[k], 0) + 1 if too_late(size, pause) else 0
    k = min(pauses, key=pauses.__getitem__)
    if (soon := too_soon(size, pauses[k])) or min(late[panel.symbols[j]] for j in pauses) > MOST_LATE_BARS:
        name = replace(account.screen, symbols=panel.symbols).name(k, time, panel.utc)
        again = "" if soon else f", and the {MOST_LATE_BARS} before it came late too"
        raise DataError(
            f"{name} comes {duration(pauses[k] / NS_PER_SECOND)} after the last{again}, but the model's bar "
            f"size is {duration(size / NS_PER_SECOND)}. If the bar is right, pass irregular=True."
        )
    return late


def caught_up(
    account: PaperAccount, panel: Panel, waived: Sequence[Waiver], warn: Warn
) -> tuple[PaperAccount, list[Fault]]:
    """With those bars of a file that the account has not had, or had in doubt."""
    _require_same_clock(account, panel)
    if not account.screen.several:  # its one instrument may go by another name in another file
        panel = replace(panel, symbols=account.screen.symbols)
    panel = panel.ordered(account.screen.symbols)
    if panel.time[-1] >= account.now.screen.time:
        later = panel.time[panel.time > account.settled.screen.time]
        account = account.before(int(later[0]) if len(later) else account.settled.screen.time + 1)
    memory, bars = account.now.screen.memory, panel.bars
    had, close = np.full(len(panel.symbols), EARLIEST), np.ones(len(panel.symbols))
    had[: len(memory)], close[: len(memory)] = memory["good_time"], memory["good_close"]
    revised = (bars.time == had[panel.instrument]) & (np.abs(bars.close / close[panel.instrument] - 1) > 1e-6)
    for row in np.flatnonzero(revised)[:1]:
        k = panel.instrument[row]
        raise DataError(
            f"revised_history: {account.screen.name(k, bars.time[row], bars.utc)} closes at "
            f"{bars.close[row]:.10g}, where the predictor saw {close[k]:.10g}. "
            "If prices were revised since, warm up a new Predictor."
        )
    had[: len(memory)] = memory["time"]
    if len(
        missed := np.unique(
            panel.instrument[(bars.time > had[panel.instrument]) & (bars.time <= account.time)]
        )
    ):
        warn(
            f"Some bars of {listed([panel.symbols[k] for k in missed])} are new, but no later than the "
            "last timestamp taken, and are skipped. Targets will differ from those of `predict`, unless you "
            "warm up a new Predictor."
        )
    new = panel.after(account.time)
    return account.after(new if len(new.bars) else None, waived)


def _require_same_clock(account: PaperAccount, panel: Panel) -> None:
    if panel.utc != account.now.screen.utc:
        had, has = ("no", "one") if panel.utc else ("a", "none")
        raise DataError(
            f"Earlier timestamps had {had} time zone, and {panel.timestamp(0)} has {has}. "
            "Stamp all bars alike."
        )
