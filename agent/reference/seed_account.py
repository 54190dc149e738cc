"""One seed's evaluated account in plain float64: cap, cooldown, stop and ledger, a bar at a time.

An account runs bar after bar, so there is no batch to vectorise over, and Python floats are a hundred
times quicker than one-element tensors. The `trade` kernel does the same on a GPU.
"""

from collections.abc import Mapping, Sequence
from math import copysign, floor
from typing import Any, NamedTuple

from agent import constants as c
from agent.core.track import COOLING, KELLY_BOUND, RUINED, STOPPED, WARMING_UP
from agent.data.steps import STEP
from agent.isv import slots as s

STATE = (
    *("equity", "exposure", "target", "stop", "pnl", "cap", "entry_vol", "streak", "cooldown"),
    *("trades", "weight", "wins", "gains", "losses"),
)


class Order(NamedTuple):
    direction: int
    target: float
    flags: int


class Settlement(NamedTuple):
    net: float
    closing: float
    turnover: float
    flags: int


class SeedAccount:
    """Call `decide` or `order` at each close, then `settle` once the next bar is known."""

    def __init__(self, isv: Any, state: Mapping[str, float] | None = None) -> None:
        def read(slot: s.Slot) -> float:
            return float(isv[slot.index])

        self.cost = (read(s.FEE_BPS) + read(s.SLIPPAGE_BPS)) * c.BASIS_POINT
        self.carry_long, self.carry_short = read(s.CARRY_LONG), read(s.CARRY_SHORT)
        self.allow_short, self.stop_vols = read(s.ALLOW_SHORT) > 0, read(s.STOP_LOSS_VOLS)
        self.max_exposure, self.drift_limit = read(s.MAX_EXPOSURE), read(s.DRIFT_LIMIT)
        self.streak_limit, self.cooldown_bars = read(s.COOLDOWN_STREAK), read(s.COOLDOWN_BARS)
        self.kelly_fraction, self.kelly_alpha = read(s.KELLY_FRACTION), read(s.KELLY_ALPHA)
        self.min_trades, self.warmup_floor = read(s.KELLY_MIN_TRADES), read(s.KELLY_WARMUP_FLOOR)

        self.equity, self.exposure, self.target = 1.0, 0.0, 0.0
        self.stop = 0.0  # the stop's price over the close, less 1
        self.pnl = 0.0  # the open trade's profit over equity
        self.cap, self.entry_vol = self.max_exposure, 1.0  # the open trade's; both are fixed as it opens
        self.streak, self.cooldown = 0.0, read(s.COOLDOWN_BARS_REMAINING)
        self.trades = self.weight = self.wins = self.gains = self.losses = 0.0  # Kelly's running sums
        self._opening = (self.cap, self.entry_vol)  # the same two, of the trade that an order would open
        if state is not None:
            for name in STATE:
                setattr(self, name, float(state[name]))
            self._opening = (float(state["opening_cap"]), float(state["opening_vol"]))

    def state(self) -> dict[str, float]:
        """All that the account remembers, as JSON data. It may be taken between any two calls."""
        opening = {"opening_cap": self._opening[0], "opening_vol": self._opening[1]}
        return {name: float(getattr(self, name)) for name in STATE} | opening

    def inputs(self, vol: float) -> tuple[float, float, float]:
        """What the networks see: position in caps, its size, and the way to the stop in stop distances.

        All three move in quarters, so that a drifting position does not change the decision.
        """
        if not self.exposure:
            return 0.0, 0.0, 0.0
        side = copysign(1.0, self.exposure)
        size = max(floor(abs(self.exposure) / self.cap * 4 + 0.5), 1) / 4
        if not self.stop_vols:
            return side * size, size, 0.0
        distance = min(max(-side * self.stop / (self.stop_vols * vol), 0.0), c.MAX_STOP_INPUT)
        return side * size, size, floor(distance * 4 + 0.5) / 4

    def kelly_cap(self, conviction: float, vol: float) -> float:
        """The cap of a trade that opens now. It never sees the Hold floor: conviction comes from e_dir."""
        if self.trades < self.min_trades:
            return self.max_exposure * (self.warmup_floor + (1 - self.warmup_floor) * conviction)
        win_rate = self.wins / self.weight
        mean_gain = self.gains / max(self.wins, c.TINY)
        mean_loss = max(self.losses / max(self.weight - self.wins, c.TINY), c.EPS_PNL)
        risked = win_rate - (1 - win_rate) / max(mean_gain / mean_loss, c.TINY)
        exposure = self.kelly_fraction * risked / (mean_loss * vol)
        return min(max(exposure, c.MIN_CAP_SHARE * self.max_exposure), self.max_exposure)

    def decide(self, direction: int, size: int, conviction: float, vol: float) -> Order:
        """Turn the policy's choice into an order. `size` indexes `SIZES`."""
        held, flags = self.exposure, 0
        if not self.equity:
            self.target = 0.0
            return Order(c.FLAT, 0.0, RUINED)
        if self.cooldown > 0:
            direction, flags, self.cooldown = c.HOLD, COOLING, self.cooldown - 1
        if direction == c.HOLD:
            self.target = copysign(self.cap, held) if abs(held) > self.drift_limit * self.cap else held
            return Order(c.HOLD, self.target, flags)
        side = 1 if direction == c.LONG else -1 if direction == c.SHORT and self.allow_short else 0
        cap = self.cap
        if held * side <= 0:
            if held and self._count(self.pnl - self.cost * abs(held)):
                side = 0
            if side:
                cap = self.kelly_cap(conviction, vol)
                self._opening = (cap, vol)
        if side and cap < self.max_exposure:
            flags = KELLY_BOUND | (WARMING_UP if self.trades < self.min_trades else 0)
        self.target = side * c.SIZES[size] * cap
        return Order((c.SHORT, c.FLAT, c.LONG)[side + 1], self.target, flags)

    def order(self, target: float, vol: float) -> Order:
        """Order a plain target, past the cap and the cooldown."""
        self.target = target = target if self.equity else 0.0
        self._opening = (self.max_exposure, vol)
        return Order(
            c.LONG if target > 0 else c.SHORT if target < 0 else c.FLAT, target, 0 if self.equity else RUINED
        )

    def settle(self, step: Sequence[float]) -> Settlement:
        """Fill the order at the next open and carry it to the close. `step` is a row of `Market.steps`."""
        held, target, gap, move = self.exposure, self.target, step[STEP.gap], step[STEP.move]
        if not (held or target):
            return Settlement(0.0, 0.0, 0.0, 0 if self.equity else RUINED)
        closing = 0.0
        if held * target <= 0:
            if held:
                closing = held * gap - self.cost * abs(held) * (1 + gap)
                self._record(self.pnl + closing)
            self.pnl = 0.0
            if target:
                self.cap, self.entry_vol = self._opening
                self.stop = gap - copysign(self.stop_vols * step[STEP.vol], target) * (1 + gap)

        stopped = bool(self.stop_vols and target) and (
            step[STEP.low] <= self.stop if target > 0 else step[STEP.high] >= self.stop
        )
        end = (min(gap, self.stop) if target > 0 else max(gap, self.stop)) if stopped else move
        turnover = abs(target - held) * (1 + gap) + (abs(target) * (1 + end) if stopped else 0.0)
        carry = (self.carry_long if target > 0 else self.carry_short) * step[STEP.years] * abs(target)
        net = held * gap + target * (end - gap) - self.cost * turnover - carry
        if net <= -1:
            self.equity = self.exposure = self.target = self.pnl = 0.0
            return Settlement(-1.0, max(closing, -1.0), turnover, RUINED)

        self.equity *= 1 + net
        self.pnl = (self.pnl + net - closing) / (1 + net)
        self.stop = (self.stop - move) / (1 + move)
        self.exposure = self.target = 0.0 if stopped else target * (1 + move) / (1 + net)
        if stopped:
            self._count(self.pnl)
            self._record(self.pnl)
        if not self.exposure:
            self.pnl = self.stop = 0.0
        return Settlement(net, closing, turnover, STOPPED if stopped else 0)

    def _count(self, pnl: float) -> bool:
        """Count a finished trade toward the losing streak, and say whether it started a cooldown."""
        self.streak = self.streak + 1 if pnl < 0 else 0.0
        if self.streak < self.streak_limit or not self.cooldown_bars:
            return False
        self.streak, self.cooldown = 0.0, self.cooldown_bars
        return True

    def _record(self, pnl: float) -> None:
        """Add a finished trade, per unit of its cap and in its entry's volatilities, to Kelly's sums."""
        unit, keep = pnl / (self.cap * self.entry_vol), 1 - self.kelly_alpha
        self.trades += 1
        self.weight = keep * self.weight + 1
        self.wins = keep * self.wins + (unit > 0)
        self.gains = keep * self.gains + max(unit, 0.0)
        self.losses = keep * self.losses + max(-unit, 0.0)
