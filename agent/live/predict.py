"""A model's decisions over a file, from flat at its first bar."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from agent.dataset.bars import iso_timestamps
from agent.dataset.panel import Panel
from agent.io.outputs import as_datetimes
from agent.live import feed_guards
from agent.live.feed import Timestamp
from agent.live.feed_guards import Now
from agent.live.guards import Fault, Waiver, Warn, refuse, unwaived, warn_of
from agent.live.new_bars import NewBars
from agent.live.screen import Screen, ScreenState
from agent.live.suitability import in_sample
from agent.pipeline import run

DIRECTION_NAMES = ("short", "hold", "long", "flat")  # by the values in `constants`
SETTLING_BARS = 1000  # about twice the slowest trend's span


def predict(
    new: NewBars, strict: bool, waived: Sequence[Waiver], as_of: Timestamp | None, warn: Warn
) -> pd.DataFrame:
    """A row for each bar of each instrument: the decision at its close.

    No row depends on a later bar, so every bar is traded as it stands, even one that later bars undo.
    """
    model, panel = new.model, new.panel
    faults = unwaived(file_faults(new, waived, as_of, fresh=strict), waived)
    refuse(faults) if strict else warn_of(faults, warn)
    warn_if_short(panel, warn)
    outputs, state = run(model.strategy, panel)
    holdings, has_bar = outputs.holdings, outputs.window.has_bar
    if state.ruined:
        warn(ruin_text(int(panel.time[(holdings.equity <= 0).argmax()]), panel.utc))
    time_index, instrument = np.nonzero(has_bar)
    columns = {
        "timestamp": as_datetimes(panel.time[time_index], panel.utc),
        "direction": np.array(DIRECTION_NAMES, object)[outputs.directions[has_bar]],
        "target_exposure": holdings.target[has_bar],
        "conviction": np.broadcast_to(outputs.forecast.conviction, has_bar.shape)[has_bar],
        "in_sample": in_sample(model, panel.time[time_index]),
    }
    if model.several:
        columns["symbol"] = np.array(state.symbols, object)[instrument]
    return pd.DataFrame(columns | {"forecast": outputs.forecast_values[has_bar]})


def file_faults(new: NewBars, waived: Sequence[Waiver], as_of: Timestamp | None, fresh: bool) -> list[Fault]:
    """What the guards find in a file that is traded as it stands. fresh: it should reach to the present."""
    screen = Screen(new.model.profile, new.model.several, new.panel.symbols)
    now = Now.of(as_of, new.panel.utc, new.model.config.data.timezone)
    trusted, revised = screen.compare(new.panel)
    screened = screen.judge(new.panel, ScreenState(), waived, trusted)
    faults = [*screened.faults, *revised, *feed_guards.premature_last_bars(screen, screened.state, now)]
    return faults + feed_guards.dead_feed(screen, screened.state, now) if fresh else faults


def warn_if_short(panel: Panel, warn: Warn) -> None:
    if (longest := int(panel.counts.max())) < SETTLING_BARS:
        warn(
            f"The features start from nothing and settle over about {SETTLING_BARS:,} bars, "
            f"and there are only {longest:,}. Give more history before the bars that matter."
        )


def ruin_text(time: int, utc: bool) -> str:
    return (
        f"The account is ruined: it had lost everything by {iso_timestamps(np.array([time]), utc)[0]}, "
        "so every "
        "later target is 0, and says nothing of the market. Start from later bars (--data.start), or train "
        "with a smaller exposure."
    )
