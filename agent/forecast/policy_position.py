"""The position that one seed of the discrete policy keeps in one instrument: its cap, cooldown and stop.

The networks see that position, so each seed follows its own through the ledger's formula. What the real
account holds is decided later, from all the seeds' together.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from agent import constants as c
from agent.core.records import LedgerTerms
from agent.dataset.steps import Step
from agent.jit import in_place
from agent.ledger.flags import COOLING, KELLY_BOUND, WARMING_UP
from agent.ledger.flows import settle


class Kelly(NamedTuple):
    """Running sums over closed trades, each per unit of its cap and in its entry's volatilities."""

    trades: float = 0.0
    weight: float = 0.0  # this and the rest decay by `kelly_alpha` a trade
    wins: float = 0.0
    gains: float = 0.0
    losses: float = 0.0
    squares: float = 0.0


def _record_of(*names: str) -> np.dtype:
    return np.dtype([(name, np.float64) for name in names])


# The slots that a seed reads.
SETTINGS = _record_of(
    *("fee_bps", "slippage_bps", "carry_long", "carry_short", "stop_loss_vols"),
    *("allow_short", "max_exposure", "drift_limit", "cooldown_streak", "cooldown_bars"),
    *("kelly_fraction", "kelly_alpha", "kelly_min_trades", "kelly_warmup_floor", "kelly_two_outcomes"),
    *("q_scale", "hold_floor_gain", "hold_floor_steepness", "hold_floor_threshold"),
)
POSITION = _record_of(
    "exposure",  # position value over the seed's equity, at the latest close
    "target",  # the same, as ordered there
    "stop",  # its price over that close, less 1
    "volatility",  # at that close
    "pnl",  # the open trade's profit over equity
    *("cap", "entry_vol"),  # the open trade's, fixed as it opened
    *("opening_cap", "opening_vol"),  # the same two, of the trade that the order would open
    *("streak", "cooldown"),  # losing trades in a row, and the bars for which it must still Hold
    *("unfilled_streak", "unfilled_cooldown"),  # the same two, should the order not fill
    *Kelly._fields,
    "deciding",  # 1 if it decided at the latest close
    "conviction",  # as last decided
    "signal",  # what it asks of the portfolio, in caps
    "growth",  # the logarithm of its equity
    "ruined",
)


@in_place
def network_inputs(
    exposure: float, cap: float, stop: float, stop_distance: float
) -> tuple[float, float, float]:
    """The position in caps, its size, and the way to the stop in `stop_distance`s, if there is one.

    All three move in quarters, so that a drifting position does not change the decision.
    """
    if not exposure:
        return 0.0, 0.0, 0.0
    side, size = math.copysign(1.0, exposure), max(np.floor(abs(exposure) / cap * 4 + 0.5), 1.0) / 4
    distance = min(max(-side * stop / stop_distance, 0.0), c.MAX_STOP_INPUT) if stop_distance else 0.0
    return side * size, size, np.floor(distance * 4 + 0.5) / 4


@in_place
def kelly_cap(own: Any, settings: Any) -> float:
    """The cap of a trade that opens now. It never sees the Hold floor, since conviction does not."""
    if own.trades < settings.kelly_min_trades:
        floor = settings.kelly_warmup_floor
        return settings.max_exposure * (floor + (1 - floor) * own.conviction)
    stake = (own.gains - own.losses) / max(own.squares, c.TINY)  # the mean over the mean square
    if settings.kelly_two_outcomes:
        win_rate = own.wins / max(own.weight, c.TINY)
        mean_gain = own.gains / max(own.wins, c.TINY)
        mean_loss = max(own.losses / max(own.weight - own.wins, c.TINY), c.EPS_PNL)
        stake = (win_rate - (1 - win_rate) / max(mean_gain / mean_loss, c.TINY)) / mean_loss
    exposure = settings.kelly_fraction * stake / own.volatility
    return min(max(exposure, c.MIN_CAP_SHARE * settings.max_exposure), settings.max_exposure)


@in_place
def decide(own: Any, settings: Any, direction: int, size: int, flat: bool) -> tuple[int, int]:
    """Set `own.target` from a choice. Returns the direction as the limits leave it, and its flags."""
    held, flags = own.exposure, 0
    if own.ruined:
        own.target = 0.0
        return c.FLAT, 0
    if own.cooldown > 0:
        direction, flags = c.HOLD, COOLING
        own.cooldown -= 1
    if flat:
        direction, flags = c.FLAT, 0
    own.unfilled_streak, own.unfilled_cooldown = own.streak, own.cooldown
    if direction == c.HOLD:
        own.target = math.copysign(own.cap, held) if abs(held) > settings.drift_limit * own.cap else held
        return c.HOLD, flags

    side = 1 if direction == c.LONG else -1 if direction == c.SHORT and settings.allow_short else 0
    cap = own.cap
    if held * side <= 0:
        if held and _count_trade(own, settings, own.pnl - _terms(settings).rate * abs(held)):
            side = 0
        if side:
            cap = kelly_cap(own, settings)
            own.opening_cap, own.opening_vol = cap, own.volatility
    if side and cap < settings.max_exposure:
        flags = KELLY_BOUND | (WARMING_UP if own.trades < settings.kelly_min_trades else 0)
    own.target = side * c.SIZES[size] * cap
    return c.LONG if side > 0 else c.SHORT if side < 0 else c.FLAT, flags


@in_place
def fill_order(own: Any, settings: Any, step: Step, learns: bool, revives: bool) -> bool:
    """Fill the order if it can be, and carry it to the next close. True if a stop or ruin ended the position.

    learns: the step counts toward Kelly's sums and the seed's growth. revives: ruin only leaves it flat.
    """
    held, ordered = own.exposure, own.target
    if not (held or ordered):
        return False
    fill = settle(held, ordered, own.stop, step, _terms(settings))
    if fill.target != ordered:
        own.streak, own.cooldown = own.unfilled_streak, own.unfilled_cooldown
    if fill.ended:
        if learns:
            _add_to_kelly(own, settings, own.pnl + fill.closing)
        own.pnl = 0.0
    if fill.target and held * fill.target <= 0:
        own.cap, own.entry_vol = own.opening_cap, own.opening_vol

    own.pnl = (own.pnl + fill.net - fill.closing) / (1.0 if fill.ruined else 1 + fill.net)
    own.exposure, own.target, own.stop = fill.exposure, fill.exposure, fill.stop
    if not fill.exposure:
        if fill.stopped:
            _count_trade(own, settings, own.pnl)
        if fill.target and learns:
            _add_to_kelly(own, settings, own.pnl)
        own.pnl = 0.0
    if fill.ruined:
        own.ruined = not revives
    elif learns:
        own.growth += math.log1p(fill.net)
    return fill.stopped or own.ruined > 0


@in_place
def _terms(settings: Any) -> LedgerTerms:
    rate = (settings.fee_bps + settings.slippage_bps) * c.BASIS_POINT
    return LedgerTerms(rate, settings.carry_long, settings.carry_short, settings.stop_loss_vols)


@in_place
def _count_trade(own: Any, settings: Any, pnl: float) -> bool:
    """Count a finished trade toward the losing streak, and say whether it started a cooldown."""
    own.streak = own.streak + 1 if pnl < 0 else 0.0
    if own.streak < settings.cooldown_streak or not settings.cooldown_bars:
        return False
    own.streak, own.cooldown = 0.0, settings.cooldown_bars
    return True


@in_place
def _add_to_kelly(own: Any, settings: Any, pnl: float) -> None:
    unit, keep = pnl / (own.cap * own.entry_vol), 1 - settings.kelly_alpha
    own.trades += 1
    own.weight = keep * own.weight + 1
    own.wins = keep * own.wins + (unit > 0)
    own.gains = keep * own.gains + max(unit, 0.0)
    own.losses = keep * own.losses + max(-unit, 0.0)
    own.squares = keep * own.squares + unit**2
