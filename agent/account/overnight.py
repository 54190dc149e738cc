"""`account.flat_at`: no position from a time of day to the day's end."""

import numpy as np

from agent.config import Config
from agent.dataset.bars import NS_PER_SECOND, Bars, Floats, Ints, Mask
from agent.dataset.reader.zones import to_local, zone_setting
from agent.dataset.steps import Step
from agent.errors import SettingsError

SELDOM = 0.5  # of days
_DAY = 86_400 * NS_PER_SECOND


def flat_bars(bars: Bars, config: Config) -> Mask:
    """The bars at which the target is 0."""
    if config.account.flat_seconds is None:
        return np.zeros(len(bars), bool)
    return _local(bars, config) % _DAY >= config.account.flat_seconds * NS_PER_SECOND


def check_flat_at(bars: Bars, fill: str, config: Config) -> None:
    """Refuse a time whose order could seldom fill before the day ends."""
    if config.account.flat_seconds is None:
        return
    day, flat = _local(bars, config) // _DAY, flat_bars(bars, config)
    fills = flat if fill == "close" else flat & np.append(day[1:] == day[:-1], False)
    share, name = len(np.unique(day[fills])) / len(np.unique(day)), f" of {bars.symbol}" * bool(bars.symbol)
    zone = f"in {config.data.timezone}" if config.data.timezone else "as the bars are stamped"
    if share < SELDOM:
        raise SettingsError(
            f"account.flat_at={config.account.flat_at} ({zone}) could close the position on the same day on "
            f"only {share:.0%} of the days{name}. It needs intraday bars, with one stamped at or after that "
            "time and another to fill on. Give an earlier time, or set --data.timezone."
        )
    if flat.all():
        raise SettingsError(
            f"account.flat_at={config.account.flat_at} ({zone}) comes before every bar{name}, so nothing "
            "would ever be held. Give a later time, or set --data.timezone."
        )


def without_nights(steps: Floats, flat: Mask, rate: float) -> Floats:
    """Steps for training, on which a position kept overnight earns nothing and pays to leave and return."""
    by_day = steps.copy(order="K")
    step, before = Step(*by_day.T), np.append(False, flat[:-1])
    leaves, returns = flat & ~before, before & ~flat
    for column in (step.move, step.low, step.high, step.stop_from, step.gap):
        column[returns] = (1 + column[returns]) / (1 + step.gap[returns]) - 1
    step.gap[flat & before] = step.income[before] = step.years[flat] = 0
    for column in (step.move, step.low, step.high, step.stop_from):
        column[flat] = step.gap[flat]
    for column in (step.long_charge, step.short_charge):
        column[flat] = 2 * (rate + step.cost[flat]) * leaves[flat]
    step.log_return[:] = np.log1p(step.move)
    return by_day


def _local(bars: Bars, config: Config) -> Ints:
    """The stamps in `data.timezone`, or else as they were written."""
    if config.data.timezone and bars.utc:
        return to_local(bars.time, zone_setting(config.data.timezone))
    return bars.time if bars.offset is None else bars.time + bars.offset
