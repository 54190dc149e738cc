"""Whole windows through the ledger: a trained policy's, or a list of orders."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.core.jobs import FLATTEN, ORDINARY, Job
from agent.core.members import Policies
from agent.core.track import RUINED, Track
from agent.data.bars import Floats
from agent.data.features import Market
from agent.data.steps import STEP
from agent.reference.seed_account import SeedAccount

if TYPE_CHECKING:
    from agent.backend import Backend

SETTLED = 1e-14  # a change in exposure that is only rounding


def run_accounts(
    market: Market, policies: Policies, windows: Sequence[range], backend: "Backend", close: bool = True
) -> list[Track]:
    """Member i trades `windows[i]` as one account from flat, with its Kelly cap, cooldown and stop.

    With `close`, the last two targets are 0: it pays to close at the last bar's open.
    """
    jobs = [Job(k, rows, np.full(len(rows), ORDINARY, np.int8)) for k, rows in enumerate(windows)]
    for job in jobs if close else ():
        job.cues[-2:] |= FLATTEN
    return [one.track for one in backend.module("trade").trade(market, policies, jobs, backend.device)]


def replay_orders(steps: Floats, targets: Floats, isv: NDArray[np.float32]) -> Track:
    """These targets, a bar each, through the ledger at the row's costs. NaN keeps the position.

    It gives what a `SeedAccount` would with no stop, vectorised. Between two orders
    the units held are constant, so each stretch has a closed form in the exposure it inherits. That
    exposure depends on the stretch before only through one gap and one fee, so a few passes settle them all.
    """
    account, ordered = SeedAccount(isv), ~np.isnan(targets)
    ordered[0] = True
    starts, stretch = np.flatnonzero(ordered), np.cumsum(ordered) - 1
    wanted = np.nan_to_num(targets[starts])
    gap, move, years = (np.append(steps[:-1, column], 0.0) for column in (STEP.gap, STEP.move, STEP.years))

    # Values and profits are over the equity at their stretch's start.
    price = np.cumprod(np.append(1.0, 1 + move))
    units = wanted / price[starts]
    value = units[stretch] * price[:-1]
    profit = value * (
        move - np.where(value > 0, account.terms.carry_long, -account.terms.carry_short) * years
    )
    kept, final = 1 + np.add.reduceat(profit, starts), units[:-1] * price[starts[1:]]
    inherited, first_gap = np.zeros(len(starts)), gap[starts]
    for _ in range(len(starts) + 1):
        traded = np.abs(wanted - inherited) * (1 + first_gap) * (starts < len(targets) - 1)
        filling = (inherited - wanted) * first_gap - account.terms.rate * traded
        before, inherited = inherited, np.append(0.0, _over(final, (kept + filling)[:-1]))
        if np.abs(inherited - before).max() <= SETTLED:
            break
    profit[starts] += filling
    earlier = np.cumsum(profit) - profit
    equity = 1 + earlier - earlier[starts][stretch]

    net, target = _over(profit, equity), _over(value, equity)
    target[starts] = wanted
    exposure, turnover = target.copy(), np.zeros(len(net))
    exposure[starts], turnover[starts] = inherited, traded
    ended = (exposure * target <= 0) & (turnover > 0)
    closing = ended * (exposure * gap - account.terms.rate * np.abs(exposure) * (1 + gap))
    direction = np.select([np.isnan(targets), target > 0, target < 0], [c.HOLD, c.LONG, c.SHORT], c.FLAT)
    flags = np.zeros(len(net), np.int8)
    track = Track(
        exposure, target, net, closing, turnover, np.zeros(len(net)), direction.astype(np.int8), flags
    )
    if (net <= -1).any():
        _ruin(track, int(np.argmax(net <= -1)))
    return track


def _over(top: Floats, equity: Floats) -> Floats:
    return np.divide(top, equity, out=np.zeros_like(top), where=equity > 0)


def _ruin(track: Track, bar: int) -> None:
    track.net[bar], track.closing[bar], track.flags[bar:] = -1, max(track.closing[bar], -1), RUINED
    track.direction[bar + 1 :] = c.FLAT
    for column in (track.exposure, track.target, track.net, track.closing, track.turnover):
        column[bar + 1 :] = 0
